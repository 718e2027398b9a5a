"""The doctor's workflow. Its tasks run in turn, and write into the working directory."""

import time
from collections.abc import Iterator
from pathlib import Path

import luigi

STEPS = 16


class DoctorTask(luigi.Task):
    task_namespace = "luigi-swf"
    name = luigi.Parameter()  # of the task list

    @property
    def swf_task_list(self) -> str:
        return str(self.name)

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(self.task_id)

    def run(self) -> Iterator[luigi.Task] | None:
        Path(self.task_id).touch()
        return None

    def is_first_try(self) -> bool:
        tried = Path(f"{self.task_id}.tried")
        is_first = not tried.exists()
        tried.touch()
        return is_first


class DoctorStep(DoctorTask):
    number = luigi.IntParameter()

    def requires(self) -> luigi.Task:
        return DoctorStep(self.name, self.number - 1) if self.number else DoctorSignal(self.name)


class DoctorYielded(DoctorTask):
    pass


class DoctorYield(DoctorTask):
    def run(self) -> Iterator[luigi.Task]:
        yield DoctorYielded(self.name)
        super().run()


class DoctorRetry(DoctorTask):
    swf_retries, swf_retry_delay = 1, 1

    def requires(self) -> luigi.Task:
        return DoctorYield(self.name)

    def run(self) -> None:
        if self.is_first_try():
            raise RuntimeError("this failure is planned")
        super().run()


class DoctorTimeout(DoctorTask):
    swf_retries, swf_start_to_close_timeout = 3, 2

    def requires(self) -> luigi.Task:
        return DoctorRetry(self.name)

    def run(self) -> None:
        if self.is_first_try():
            time.sleep(600)
        super().run()


class DoctorSignal(DoctorRetry):
    swf_retries = 0

    def requires(self) -> luigi.Task:
        return DoctorTimeout(self.name)


class Doctor(DoctorTask):
    swf_wf_retry_window = 60

    def requires(self) -> luigi.Task:
        return DoctorStep(self.name, STEPS)

    def run(self) -> None:
        try:
            Path("begun").touch()
            time.sleep(600)
        finally:
            Path("interrupted").touch()
