"""Fetch the notices of a job that has too many to carry."""

import dataclasses
from typing import Any

from luigi_swf._protocol.job import NotifyJob
from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf._state.execution.notices import for_job
from luigi_swf._state.follower import Follower
from luigi_swf._swf import history
from luigi_swf._swf.retry import retry

_READ_SECONDS = 120


def filled_in(swf: Any, job: NotifyJob, info: WorkerInfo) -> NotifyJob:
    """Return the job with its notices, read from the history.

    Raises botocore's errors, and HistoryLags.
    """
    follower = Follower(swf, info.domain, info.workflow_id, info.run_id)

    def read() -> NotifyJob:
        workflow, at = follower.refresh(), job.notices_at
        if workflow.run.id != info.run_id or workflow.run.last_event_id < at["event"]:
            raise history.HistoryLags("SWF has yet to return the history up to this job")
        notices = workflow.outbox.channels[at["channel"]].notices[: at["count"]]
        return dataclasses.replace(job, **for_job(workflow, notices), notices_at={})

    return retry(read, history.may_read_later, _READ_SECONDS, longest_pause=1)
