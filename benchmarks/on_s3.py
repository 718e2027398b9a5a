"""Race daemons against Luigi, with outputs on a stub of S3. Both services are 20 ms away."""

import math
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import urlopen

from daemons import DOMAIN, local_server
from whole_runs import BIN, HERE, LUIGI


@contextmanager
def s3_stub(keys):
    argv = [sys.executable, HERE.parent / "tests/s3_stub.py"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as stub:
        try:
            stub.stdin.write("\n".join(keys))
            stub.stdin.close()
            yield f"http://127.0.0.1:{int(stub.stdout.readline())}"
        finally:
            stub.kill()


def seconds(task, size, is_ours):
    """Time one command. Our daemons have run the pipeline before, so its types are registered."""
    stored = [f"timed-Small-{n}" for n in range(size - 1)] if task == "Summary" else []
    with s3_stub(stored) as url, local_server("--like-aws") as (_, spawn):
        spawn.env |= {"AWS_ENDPOINT_URL_S3": url, "AWS_SECRET_ACCESS_KEY": "bench"}
        command = [*LUIGI, "--workers", "2"]

        def launch(task, night, size):
            argv = [*command, "--module", "s3_pipelines", task, "--night", night, "--n", str(size)]
            began = time.perf_counter()
            done = subprocess.run(argv, cwd=spawn.folder, env=spawn.env, capture_output=True)
            taken = time.perf_counter() - began
            with urlopen(f"{url}/bench?prefix={night}") as listing:
                if done.returncode or listing.read().count(b"<Key>") != size:
                    sys.exit(f"{task} of {size} went wrong:\n{done.stdout + done.stderr}"[-2000:])
            return taken

        if is_ours:
            command = [BIN / "luigi-swf", "run", "--domain", DOMAIN]
            spawn("decider", "run", "--domain", DOMAIN)
            spawn("worker", "run", "--domain", DOMAIN, "--workers", "2")
            launch(task, "first", {"FanOut": 120, "Pairs": 200, "Chain": 100, "Summary": 1}[task])
        return launch(task, "timed", size)


def race(what, task, size, target, rounds=1):
    def measure():
        ours = statistics.median(seconds(task, size, is_ours=True) for _ in range(rounds))
        luigis = seconds(task, size, is_ours=False)
        detail = f"ours {ours:.2f} s, Luigi {luigis:.2f} s"
        yield f"S3, {what}: times as fast as Luigi", luigis / ours, (target, math.inf), detail

    return measure
