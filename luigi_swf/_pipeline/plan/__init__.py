"""Find the graph of tasks. It starts in `planner.py`."""
