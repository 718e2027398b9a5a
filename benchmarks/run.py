"""Measure luigi-swf against its targets: `python benchmarks/run.py [NAME...]`."""

import os
import sys

import backfill
import daemons
import fleet
import on_s3
import whole_runs

MEASURES = {
    "s3-fan-out": on_s3.race("fan-out of 300", "FanOut", 300, target=4, rounds=3),
    "s3-large": on_s3.race("fan-out of 3,000", "FanOut", 3000, target=4),
    "s3-pairs": on_s3.race("fan-out of 150 chains of two", "Pairs", 300, target=1),
    "s3-chain": on_s3.race("chain of 150", "Chain", 150, target=1),
    "s3-finished": on_s3.race("600 finished tasks", "Summary", 601, target=8, rounds=3),
    "reuse": whole_runs.reused_process,
    "daemons": daemons.at_a_distance,
    "fan-out": whole_runs.fan_out,
    "chain": whole_runs.chain,
    "two-tasks": whole_runs.two_tasks,
    "slow-storage": whole_runs.slow_storage,
    "long-task": whole_runs.long_task,
    "backfill": backfill.ten_years,
    "decision": daemons.warm_decision,
    "flat-memory": daemons.flat_memory,
    "fair-share": daemons.fair_share,
    "open-workflows": daemons.open_workflows,
    "throttled": daemons.throttled,
    "fleet": fleet.quotas,
    "large": whole_runs.large_fan_out,
    "task-limit": whole_runs.task_limit,
    "sizes": whole_runs.sizes,
}


def main(names):
    if unknown := set(names) - MEASURES.keys():
        sys.exit(f"no such measure: {', '.join(unknown)}; choose from {', '.join(MEASURES)}")
    print(f"{os.cpu_count()} cores, {os.uname().machine}, Python {sys.version.split()[0]}")
    missed = 0
    for name in names or MEASURES:
        for what, value, (lowest, highest), detail in MEASURES[name]():
            is_met = lowest <= value <= highest
            missed += not is_met
            target = f">= {lowest:.3g}" if lowest else f"<= {highest:g}"
            verdict = "met" if is_met else "MISSED"
            if (lowest, highest) == daemons.NO_TARGET:
                target = verdict = ""
            print(f"{what:<56}{value:>8.2f}  {target:<8}{verdict:<7} {detail}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
