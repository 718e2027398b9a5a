"""Load a pipeline's code, and tell which version it is."""
