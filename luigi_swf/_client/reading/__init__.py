"""Find executions, and read what has happened in them."""
