"""What to do next for an execution. It starts in `decisions.py`."""
