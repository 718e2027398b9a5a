"""Describe a root task as a workflow's input. It starts in `launching.py`."""
