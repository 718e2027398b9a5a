"""What to do next for the broker: send its messages, and look in on silent executions."""
