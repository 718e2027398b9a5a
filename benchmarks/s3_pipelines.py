"""Tasks that each write one small object, with Luigi's own target."""

import luigi
from luigi.contrib.s3 import S3Target


class Small(luigi.Task):
    night = luigi.Parameter()
    n = luigi.IntParameter()

    def output(self):
        return S3Target(f"s3://bench/{self.night}-{self.task_family}-{self.n}")

    def run(self):
        with self.output().open("w") as out:
            out.write("x")


class FanOut(luigi.WrapperTask):
    night = luigi.Parameter()
    n = luigi.IntParameter()

    def requires(self):
        return [Small(self.night, n) for n in range(self.n)]


class Second(Small):
    def requires(self):
        return Small(self.night, self.n)


class Pairs(FanOut):
    def requires(self):
        return [Second(self.night, n) for n in range(self.n // 2)]


class Chain(Small):
    def requires(self):
        return [Chain(self.night, self.n - 1)] if self.n > 1 else []


class Summary(Small):
    """The benchmark stores its inputs beforehand."""

    def requires(self):
        return [Small(self.night, n) for n in range(self.n - 1)]
