"""What a history means. The decider, workers, commands and dashboard all read it here."""
