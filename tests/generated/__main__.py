"""Compare a range of seeds: `python -m generated [--reruns] FIRST END [FOLDER OF A luigi-swf]`."""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import conftest  # noqa: F401  It replaces the AWS settings with dummies.

from generated import comparison, reruns

words = [word for word in sys.argv[1:] if word != "--reruns"]
differences = (reruns if "--reruns" in sys.argv else comparison).differences


def differs(seed):
    folder = Path(tempfile.mkdtemp(prefix=f"seed-{seed}-"))
    if found := differences(seed, folder, *words[2:]):
        print(f"Seed {seed} differs in {len(found)}, in {folder}: {found[0][:400]}", flush=True)
    else:
        shutil.rmtree(folder)
    return bool(found)


seeds = range(int(words[0]), int(words[1]))
with ThreadPoolExecutor(3) as pool:
    failures = sum(pool.map(differs, seeds))
print(f"{len(seeds) - failures} seeds match, and {failures} differ")
sys.exit(bool(failures))
