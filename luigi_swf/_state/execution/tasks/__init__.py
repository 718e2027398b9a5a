"""What becomes of a task when it is planned, attempted or steered."""
