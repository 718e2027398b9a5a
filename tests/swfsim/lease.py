"""A model worker's hold on an activity, which follows it into later runs."""

import math

from botocore.exceptions import ClientError

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import JobKind
from swfsim.service import DOMAIN

_LOOK_SECONDS = 0.5


class Lease:
    """Its generators yield the seconds that pass."""

    def __init__(self, world, polled, job):
        self.polled, self.is_cancelled, self.details = polled, False, {}
        self.timeout = job.heartbeat * job.patience if job.is_timed_by_swf else math.inf
        self.expires = world.now + self.timeout
        self._world, self._job, self._acknowledged = world, job, world.now
        self._list = names.carry_list(self.run_id, polled["activityId"])

    @property
    def run_id(self):
        return self.polled["workflowExecution"]["runId"]

    @property
    def token(self):
        return {"taskToken": self.polled["taskToken"]}

    def beat(self):
        """Tell whether a cancel is requested. Raises ClientError."""
        details = payload.encode(self.details)
        reply = self._world.swf.record_activity_task_heartbeat(**self.token, details=details)
        self._acknowledged, self.expires = self._world.now, self._world.now + self.timeout
        return reply["cancelRequested"]

    def get_cancel_requested(self, if_needed=False):
        """A server that is like AWS takes no cancel that nobody asked for."""
        if not self._world.is_like_aws or (if_needed and not self.is_cancelled):
            return
        text = payload.encode({"activity": self.polled["activityId"]})
        run = {"domain": DOMAIN, **self.polled["workflowExecution"]}
        self._world.swf.signal_workflow_execution(
            **run, signalName=names.WITHDRAW_SIGNAL, input=text
        )
        pause = 0.1
        while not self.beat():
            yield (pause := min(2 * pause, 2))

    def follow(self, until=math.inf):
        """Call when SWF has refused the token. Tell whether there is a new one."""
        world, job = self._world, self._job
        if job.kind is not JobKind.RUN or not world.has_continued(self.run_id):
            return False
        self.expires = max(self.expires, self._acknowledged + max(self.timeout, job.lost_timeout))
        is_cut_off = job.is_timed_by_swf and world.faults.strikes("lost-in-rollover")
        while world.now < min(self.expires, until) and (is_cut_off or world.goes_on(self.run_id)):
            if not is_cut_off and world.engine.has_task("PollForActivityTask", DOMAIN, self._list):
                polled = world.swf.poll_for_activity_task(
                    domain=DOMAIN, taskList={"name": self._list}
                )
                if polled["taskToken"]:
                    self.polled = polled
                    self.is_cancelled |= payload.decode(polled["input"])["is_cancelled"]
                    self.beat()
                    world.referee.totals["carried attempts"] += 1
                    return True
            yield _LOOK_SECONDS
        return False

    def across_runs(self, send):
        """Repeat a generator's calls in each run that the attempt goes on in. Return success."""
        while True:
            try:
                yield from send()
                return True
            except ClientError as error:
                assert error.response["Error"]["Code"] == "UnknownResourceFault", error
                if not (yield from self.follow()):
                    return False
