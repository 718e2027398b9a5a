"""Everything that `--local` needs on one machine: a server, a decider and worker slots."""
