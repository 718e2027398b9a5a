"""Short ways for tests to read what a World recorded."""

from luigi_swf._protocol import payload
from luigi_swf._protocol.job import Job, JobKind
from swfsim.clock import EPOCH


def jobs(world, kind=JobKind.RUN):
    """Return the seconds since the start and the Job of every activity that was scheduled."""
    scheduled = [each for each in world.events("ActivityTaskScheduled") if not _carries(each)]
    found = [(event.time - EPOCH, Job.decode(event.attributes["input"])) for event in scheduled]
    return [(time, job) for time, job in found if job.kind is kind]


def carried(world):
    """Return the ids of the activities that went on in a later run, once for each such run."""
    return [
        e.attributes["activityId"] for e in world.events("ActivityTaskScheduled") if _carries(e)
    ]


def _carries(event):
    return event.attributes["taskList"]["name"].startswith("luigi-swf.carry.")


def scheduled_at(world, task_id):
    return [time for time, job in jobs(world) if task_id in job.tasks]


def order(world):
    return [task_id for _, job in jobs(world) for task_id in job.tasks]


def waits(world, task_id):
    """Return the seconds from each failure to the next attempt, where one task alone fails."""
    failures = [event.time - EPOCH for event in world.events("ActivityTaskFailed")]
    pairs = zip(failures, scheduled_at(world, task_id)[1:], strict=False)
    return [round(retried - failed, 3) for failed, retried in pairs]


def markers(world, name):
    recorded = (event.attributes for event in world.events("MarkerRecorded"))
    return [payload.decode(each["details"]) for each in recorded if each["markerName"] == name]


def mail(world):
    return [(notice["event"], notice["task"]) for notice in world.referee.mail]


def reason(world):
    assert world.status == "Failed"
    return world.end.attributes["reason"]
