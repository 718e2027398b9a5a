"""How far a worker has got with a group: quick tasks that share one activity.

The tasks run in order, and the group ends with the first that does not simply succeed. So however
the activity ends, that is the ending of one task. All before it have succeeded, and none after it
has begun.

There is one exception. On slow storage a task may begin while the output of the one before is still
being checked, unless it needs that output. If the check fails, the task that has begun is the last,
and the progress says what became of the other.

After a lost worker, a record must tell how far it had got. Where they can be, the tasks' outputs
are that record, and a survey reads them. Otherwise a task begins only once a heartbeat has told SWF
that the one before has finished. Only a finished task shows that its output is a folder or a mere
flag, so a group may go over to heartbeats on its way.
"""

from dataclasses import dataclass, field

from luigi_swf._protocol.payload import Json

# The work that one group should hold. A task that takes this long by itself ends its group.
GROUP_SECONDS = 2


@dataclass
class GroupProgress:
    finished: int = 0  # how many have succeeded, and so the position of the current one
    # For each finished one, when it ended and when the next began, in milliseconds from the
    # activity's start. A heartbeat has no room for these or for the logs.
    times: list[int] = field(default_factory=list)
    logs: list[str | None] = field(default_factory=list)
    # The last of those has not succeeded after all: its Failure, or {} if the check was cut short.
    unconfirmed: Json | None = None
