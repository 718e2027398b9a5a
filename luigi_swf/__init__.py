"""Run Luigi pipelines on Amazon SWF."""

__version__ = "1.0.0"
