"""An Athena query that holds no worker while it runs. It needs an AWS account.

luigi-swf run --module luigi_swf.examples.athena Query --sql "SELECT 1" --results s3://BUCKET/
"""

import csv
from typing import Any

import boto3
import luigi

from luigi_swf import JobFailed, SwfExternalJob


class Query(SwfExternalJob, luigi.Task):
    sql = luigi.Parameter()
    results = luigi.Parameter(significant=False, description="where in S3 Athena may write")

    swf_wait_interval = 10
    swf_wait_timeout = 3600

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(f"{self.task_id}.csv")

    def submit(self, token: str) -> Any:
        started = boto3.client("athena").start_query_execution(
            QueryString=self.sql,
            ResultConfiguration={"OutputLocation": self.results},
            ClientRequestToken=token,  # For a token that it knows, Athena starts no second query.
        )
        return started["QueryExecutionId"]

    def poll(self, handle: str) -> bool:
        query = boto3.client("athena").get_query_execution(QueryExecutionId=handle)
        status = query["QueryExecution"]["Status"]
        if status["State"] in ("FAILED", "CANCELLED"):
            raise JobFailed(f"{handle}: {status.get('StateChangeReason', status['State'])}")
        return bool(status["State"] == "SUCCEEDED")

    def finish(self, handle: str) -> None:
        paginator = boto3.client("athena").get_paginator("get_query_results")
        with self.output().open("w") as out:
            for page in paginator.paginate(QueryExecutionId=handle):
                rows = (row["Data"] for row in page["ResultSet"]["Rows"])
                cells = ([cell.get("VarCharValue", "") for cell in row] for row in rows)
                csv.writer(out, lineterminator="\n").writerows(cells)

    def cancel(self, handle: str) -> None:
        boto3.client("athena").stop_query_execution(QueryExecutionId=handle)
