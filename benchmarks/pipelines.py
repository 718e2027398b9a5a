"""Tasks that each write one small file. Writing one twice is an error."""

import os
import time

import luigi


class Small(luigi.Task):
    n = luigi.IntParameter()

    def output(self):
        return luigi.LocalTarget(f"{self.task_family}-{self.n}.out")

    def run(self):
        with open(self.output().path, "x") as out:
            out.write("done\n")


class FanOut(luigi.WrapperTask):
    n = luigi.IntParameter()

    def requires(self):
        return [Small(n) for n in range(self.n)]


class Daily(Small):
    date = luigi.DateParameter()

    def output(self):
        return luigi.LocalTarget(f"Daily-{self.date}.out")


class Reusing(FanOut):
    swf_wf_reuse_process = True


class Short(Small):
    def run(self):
        time.sleep(0.05)
        super().run()


class Backfill(FanOut):
    def requires(self):
        return [Short(n) for n in range(self.n)]


class Chain(Small):
    def requires(self):
        return [Chain(self.n - 1)] if self.n > 1 else []


class Retried(Small):
    """Fails n times first."""

    @property
    def swf_retries(self):
        return self.n

    def run(self):
        with open("attempts", "a") as attempts:
            if attempts.tell() < self.n:
                attempts.write("x")
                raise OSError("not yet")
        super().run()


class Yield(luigi.Task):
    n = luigi.IntParameter()

    def run(self):
        yield [Small(n) for n in range(self.n)]


def _slow_exists(path, exists=os.path.exists):
    """Stand in for slow storage, below Luigi's own target and file system."""
    time.sleep(0.05 * str(path).endswith(".out"))
    return exists(path)


class Stored(Small):
    def output(self):
        os.path.exists = _slow_exists
        return super().output()


class Summary(Stored):
    """The benchmark writes its inputs beforehand."""

    def requires(self):
        return [Stored(n) for n in range(self.n - 1)]


class Team(FanOut):
    def requires(self):
        return [Small(20 * self.n + n) for n in range(20)]


class Alone(Small):
    swf_group = False


class Last(Small):
    def requires(self):
        return [Alone(n) for n in range(self.n)]


class Long(Small):
    """Ends only once all the others have run."""

    priority = 1

    def run(self):
        with open("starts", "x"):
            began = time.monotonic()
        while not Last(self.n).complete():
            if time.monotonic() > began + 600:
                raise TimeoutError("the other tasks have stalled")
            time.sleep(0.1)
        super().run()


class BesideLong(FanOut):
    def requires(self):
        return [Long(self.n - 2), Last(self.n - 2)]
