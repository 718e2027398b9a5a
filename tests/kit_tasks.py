"""Tasks for tests that use the test kit. Workers import them from here."""

import datetime
import math
import os
import time
from pathlib import Path

import luigi


class Flaky(luigi.Task):
    """Fails until its `works_on`-th run, or until the file `fixed` exists."""

    name = luigi.Parameter(default="flaky")
    works_on = luigi.IntParameter(default=1)

    def output(self):
        return luigi.LocalTarget(f"{self.name}.out")

    def run(self):
        with open(f"{self.name}.log", "a") as log:
            log.write("x")
        runs = os.path.getsize(f"{self.name}.log")
        if runs < self.works_on and not os.path.exists("fixed"):
            raise ConnectionError(f"run {runs} failed")
        Path(self.output().path).write_text(self.swf_wf_run_id)


class Patient(Flaky):
    swf_retries = 5
    swf_retry_delay = datetime.timedelta(hours=6)
    swf_retry_backoff = 2
    swf_retry_max_delay = datetime.timedelta(hours=20)


class Daily(Flaky):
    swf_retries = 1
    swf_retry_delay = datetime.timedelta(days=1)


class Stubborn(Flaky):
    swf_retries = math.inf


class Picky(Flaky):
    swf_retries = 5
    swf_no_retry_on = (OSError,)


class After(Flaky):
    name = luigi.Parameter(default="after")
    swf_wf_retry_window = datetime.timedelta(hours=8)

    def requires(self):
        return Flaky(works_on=99)


class Vendor(luigi.ExternalTask):
    swf_retries = 3
    swf_retry_delay = 3600

    def output(self):
        return luigi.LocalTarget("vendor.csv")


class Import(Flaky):
    def requires(self):
        return Vendor()


class Gather(luigi.Task):
    """Ten dependencies, of which `dead` fail; half of them are required and half yielded."""

    dead = luigi.IntParameter()
    tolerance = luigi.Parameter()

    @property
    def swf_tolerate_failures(self):
        return self.tolerance

    def part(self, n):
        return Flaky(f"part{n}", 99 if n % 5 < self.dead // 2 + self.dead % 2 * (n < 5) else 1)

    def requires(self):
        return [self.part(n) for n in range(5)]

    def output(self):
        return luigi.LocalTarget("gathered.out")

    def run(self):
        yield [self.part(n) for n in range(5, 10)]
        Path("gathered.out").write_text("\n".join(self.swf_failed_deps))


class Lenient(luigi.WrapperTask):
    swf_tolerate_failures = 1

    def requires(self):
        return [After(), Flaky("fine")]


class AboveLenient(Flaky):
    def requires(self):
        return Lenient()


class Both(luigi.WrapperTask):
    def requires(self):
        return [AboveLenient("above"), After(name="strict")]


class Slow(luigi.Task):
    def run(self):
        time.sleep(600)


class OnDatabase(luigi.Task):
    swf_task_list = "db"

    def output(self):
        return luigi.LocalTarget(f"{os.environ['SECRET_FOLDER']}/rows")

    def run(self):
        self.output().open("w").close()


class Polite(luigi.Task):
    def requires(self):
        return OnDatabase()

    def complete(self):
        return False


class Nosy(Polite):
    def complete(self):
        return self.requires().complete()
