"""Where an execution's time went."""
