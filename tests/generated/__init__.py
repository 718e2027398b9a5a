"""Seeded pipelines that are run under Luigi and under luigi-swf, and must leave the same files."""
