"""Run a range of seeds, and print the failures and what was reached."""

import argparse
import logging
import time
from collections import Counter

from swfsim import domain, scenarios


def main():
    parser = argparse.ArgumentParser("python -m swfsim", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int, nargs="?", help="the first seed not to run")
    parser.add_argument("--domain", action="store_true", help="several executions that share tasks")
    parser.add_argument("--waits", action="store_true", help="add late data and outside jobs")
    given = parser.parse_args()
    simulate = domain.simulate if given.domain else scenarios.simulate
    logging.disable()
    seeds = range(given.first, given.stop or given.first + 1)
    totals, failed, began = Counter(), 0, time.monotonic()
    for seed in seeds:
        try:
            totals += simulate(seed, given.waits)
        except Exception as error:
            if len(seeds) == 1:
                raise
            failed += 1
            print(f"seed {seed}: {error!r}", flush=True)
    for name, count in sorted(totals.items()):
        print(f"{count:>10,} {name}")
    seconds = f"{time.monotonic() - began:.0f} s ({time.process_time():.0f} s of CPU)"
    print(f"{len(seeds):,} seeds, {failed} failed, {seconds}")
    return bool(failed)


raise SystemExit(main())
