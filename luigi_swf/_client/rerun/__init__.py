"""Work out which tasks a rerun is for. It starts in `choosing.py`."""
