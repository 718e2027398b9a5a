"""Talking to AWS: clients, retries, paging, history events and registration."""
