"""What the events of an activity mean for its tasks."""
