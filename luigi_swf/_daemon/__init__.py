"""Keep a decider or a worker running: signals, pid files, logs and detaching."""
