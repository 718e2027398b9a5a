"""The release, in a module of its own so that any layer may read it."""

__version__ = "1.2.0"
