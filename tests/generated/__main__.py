"""Compare a range of seeds: `python -m generated FIRST END [FOLDER OF ANOTHER luigi-swf]`."""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import conftest  # noqa: F401  It replaces the AWS settings with dummies.

from generated.comparison import differences


def differs(seed):
    folder = Path(tempfile.mkdtemp(prefix=f"seed-{seed}-"))
    if found := differences(seed, folder, *sys.argv[3:]):
        print(f"Seed {seed} differs in {len(found)}, in {folder}: {found[0][:400]}", flush=True)
    else:
        shutil.rmtree(folder)
    return bool(found)


seeds = range(int(sys.argv[1]), int(sys.argv[2]))
with ThreadPoolExecutor(3) as pool:
    failures = sum(pool.map(differs, seeds))
print(f"{len(seeds) - failures} seeds match, and {failures} differ")
sys.exit(bool(failures))
