"""A nightly report with retries, a timeout, a mutex, alarms and mail.

    luigi-swf run --local --module luigi_swf.examples.task_basic NightlyReport
    luigi --local-scheduler --module luigi_swf.examples.task_basic NightlyReport
    python -m luigi_swf.examples.task_basic    # launches on SWF, in [swfscheduler] domain

It writes under `report/` in the current directory. Mail goes out only if EXAMPLE_MAIL_TO is set.
"""

import datetime
import os
import random

import luigi

from luigi_swf import LuigiSwfExecutor, config, cw, notify

REGIONS = ("north", "south", "east", "west")
TOPICS = ["arn:aws:sns:us-east-1:123456789012:pipeline-alerts"]
MAIL_TO = os.environ.get("EXAMPLE_MAIL_TO")


class Sales(luigi.Task):
    day = luigi.DateParameter()
    region = luigi.Parameter()

    swf_retries = 3
    swf_retry_delay = 10
    swf_retry_backoff = 2
    swf_start_to_close_timeout = datetime.timedelta(minutes=10)
    swf_running_mutex = "sales-database"
    swf_cw_alarms = [cw.TaskFailedAlarm(TOPICS), cw.TaskTimedOutAlarm(TOPICS)]

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(f"report/{self.day}/{self.region}.txt")

    def run(self) -> None:
        made_up = random.Random(f"{self.day} {self.region}")
        with self.output().open("w") as out:
            out.writelines(f"{made_up.randint(1, 99)}\n" for _ in range(20))


class NightlyReport(luigi.Task):
    day = luigi.DateParameter(default=datetime.date.today())

    swf_wf_start_to_close_timeout = datetime.timedelta(hours=6)
    swf_cw_alarms = [cw.WFFailedAlarm(TOPICS), cw.WFHasNotCompletedAlarm(TOPICS, period=26 * 3600)]
    swf_wf_notifications = (
        [notify.Email(MAIL_TO, on=("success", "failure", "task-failure"))] if MAIL_TO else []
    )

    def requires(self) -> dict[str, Sales]:
        return {region: Sales(day=self.day, region=region) for region in REGIONS}

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(f"report/{self.day}/summary.txt")

    def run(self) -> None:
        with self.output().open("w") as out:
            out.write(f"Sales on {self.day}\n")
            for region, target in self.input().items():
                with target.open() as sales:
                    out.write(f"{region:<6}{sum(map(int, sales)):>6}\n")


if __name__ == "__main__":
    executor = LuigiSwfExecutor(config.domain(), "unspecified", NightlyReport())
    executor.register()
    outcome = executor.execute().wait()
    print(outcome.status, outcome.reason)
    raise SystemExit(0 if outcome.succeeded else 1)
