"""Ask about tasks' outputs, and replace them."""
