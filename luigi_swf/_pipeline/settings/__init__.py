"""Read how a task wants to be run, from its attributes and Luigi's config."""
