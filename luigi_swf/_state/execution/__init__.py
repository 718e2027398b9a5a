"""One launch of a root task: its state is in `workflow.py`, and `fold.py` applies events to it."""
