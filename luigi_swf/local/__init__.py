"""A local server that speaks Amazon SWF's protocol. It knows nothing of Luigi."""
