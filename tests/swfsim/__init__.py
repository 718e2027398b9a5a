"""The real decider against the real local engine, with a skipped clock and model workers.

Run any range of seeds with `PYTHONPATH=tests python -m swfsim 0 10000`.
"""
