"""The interpreter that holds one workflow's pipeline, and forks a process for each attempt."""
