"""Time a backfill of ten years against one of one year, and against a plain fan-out."""

import datetime

from daemons import NO_TARGET
from whole_runs import BIN, OURS, run

DAYS = 3650
LAST = datetime.date(2025, 12, 31)


def _backfill(days, *flags):
    ends = ["--from", str(LAST - datetime.timedelta(days - 1)), "--to", str(LAST)]
    return run([BIN / "luigi-swf", "backfill", "--local", *ends, *flags], "Daily", days)


def ten_years():
    """Ten times the days may take ten times as much, with the margin of the other benchmarks."""
    plain = run(OURS, "FanOut", DAYS)
    for flags, target in (((), (0, 1.5)), (("--at-once", "5"), NO_TARGET)):
        small, large = _backfill(DAYS // 10, *flags), _backfill(DAYS, *flags)
        name = " ".join([f"Backfill of {DAYS:,} days", *flags])
        detail = f"{large.seconds:.1f} s against {small.seconds:.1f} s for a tenth"
        yield f"{name}: growth in time", large.seconds / small.seconds, (0, 15), detail
        detail = f"{large.peak_mb:.0f} MB against {small.peak_mb:.0f} MB"
        yield "Its growth in memory", large.peak_mb / small.peak_mb, (0, 10), detail
        detail = f"the fan-out took {plain.seconds:.1f} s"
        yield "Its time against a fan-out's", large.seconds / plain.seconds, target, detail
