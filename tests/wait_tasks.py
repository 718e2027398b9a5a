"""Tasks that wait, for the test kit and for real daemons. Files stand for the outside service."""

import os
import time
from pathlib import Path

import luigi

from luigi_swf import JobFailed, SwfExternalJob


def note(text):
    with open("calls.log", "a") as log:
        print(text, file=log)


def calls(name, folder="."):
    log = Path(folder, "calls.log")
    lines = log.read_text().splitlines() if log.exists() else []
    return [line.partition(" ")[2] for line in lines if line.split()[0] == name]


class Vendor(luigi.ExternalTask):
    swf_wait_timeout, swf_wait_interval = 6 * 3600, 2 * 3600

    def output(self):
        return luigi.LocalTarget("vendor.csv")


class Spark(SwfExternalJob, luigi.Task):
    """Each poll gives the next of its `answers`. The last repeats, until the file `done` exists."""

    answers = luigi.Parameter(default="no")
    swf_retries, swf_wait_interval, swf_wait_timeout = 1, 3600, 4 * 3600

    def output(self):
        return luigi.LocalTarget("spark.out")

    def submit(self, token):
        note(f"submit {token}")
        while os.path.exists("slow-submit"):
            time.sleep(0.02)
        return {"id": token}

    def poll(self, handle):
        answers = self.answers.split()
        answer = answers[min(len(calls("poll")), len(answers) - 1)]
        note(f"poll {handle['id']}")
        if os.path.exists("done"):
            return True
        if answer in ("fail", "throttle"):
            raise JobFailed("out of memory") if answer == "fail" else ConnectionError("slow down")
        return {"yes": True, "no": False}.get(answer, answer)

    def finish(self, handle):
        Path("spark.out").write_text(handle["id"])

    def cancel(self, handle):
        note(f"cancel {handle['id']}")


class Quick(Spark):
    swf_wait_interval = 0.01


class Impatient(Quick):
    swf_wait_timeout = 0.05


class Unstoppable(Spark):
    cancel = SwfExternalJob.cancel


class BadHandle(Spark):
    is_large = luigi.BoolParameter()

    def submit(self, token):
        note(f"submit {token}")
        return ["job-17", "x" * 9_000 if self.is_large else {1}]


class BadHandles(luigi.WrapperTask):
    def requires(self):
        return BadHandle(is_large=False), BadHandle(is_large=True), Misplaced(), Ordinary()


class Misplaced(luigi.Task, SwfExternalJob):
    pass


class Ordinary(luigi.Task):
    swf_wait_timeout = 60
