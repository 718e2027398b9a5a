"""Write a task down as data, and build it again on another machine."""
