"""Start, read and steer executions. The commands, the dashboard and the test kit share this."""
