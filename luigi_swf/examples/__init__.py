"""Pipelines to try, and files for running the daemons."""
