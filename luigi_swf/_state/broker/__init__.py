"""One workflow for each domain, through which executions share tasks and resources."""
