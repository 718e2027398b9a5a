"""What a worker tells its host: one byte, with four descriptors for each fork.

They are a channel, on which the job comes as one line, pipes for stdout and stderr, and a lifeline.
"""

JOB = b"j"  # read the job, prepare for it, then fork
SPARES = b"s"  # fork now; each fork reads its own job
DESCRIPTORS = 4
MOST_SPARES = 16
