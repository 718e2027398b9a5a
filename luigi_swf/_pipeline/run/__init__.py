"""What a host's child does. For a task that starts in `attempt.py`."""
