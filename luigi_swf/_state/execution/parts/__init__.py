"""The parts of a `Workflow`. Each makes its own changes, and saves its part of a checkpoint."""
