"""Tasks that each write one small file. Writing one twice is an error."""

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
