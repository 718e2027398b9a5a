"""Start and steer executions, schedules and the domain."""
