"""The tasks of a workflow, their edges and their states."""
