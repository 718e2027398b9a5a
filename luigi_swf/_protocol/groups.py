"""How far a worker has got with a group: quick tasks that share one activity.

The tasks run in order, and the group ends with the first that does not simply succeed. So however
the activity ends, that is the ending of one task. All before it have succeeded, and none after it
has begun.

If the worker is lost, the outputs show how far it got. That holds because of three rules. A task
begins only once it has marked the output of the one before as finished, if that can hold a mark.
For outputs that cannot, it begins only if the next one is still incomplete. And the second begins
only once a heartbeat has said so, so SWF knows whether the group ever got that far.
"""

from dataclasses import dataclass, field

# The work that one group should hold. A task that takes this long by itself ends its group.
GROUP_SECONDS = 2


@dataclass
class GroupProgress:
    finished: int = 0  # how many have succeeded, and so the position of the current one
    goes_on: bool = False  # the second is about to begin
    # For each finished one, when it ended and when the next began, in milliseconds from the
    # activity's start. A heartbeat has no room for these or for the logs.
    times: list[int] = field(default_factory=list)
    logs: list[str | None] = field(default_factory=list)
