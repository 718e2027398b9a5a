"""CloudWatch alarms on tasks and workflows. Declare them in `swf_cw_alarms`, then sync."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from luigi_swf._alarms.declarations import (
    LuigiSWFAlarm,
    TaskFailedAlarm,
    TaskHasNotCompletedAlarm,
    TaskTimedOutAlarm,
    WFFailedAlarm,
    WFHasNotCompletedAlarm,
    WFTimedOutAlarm,
)
from luigi_swf._alarms.rules import Scope
from luigi_swf._protocol.names import DEFAULT_VERSION
from luigi_swf._text import one_line

if TYPE_CHECKING:
    import luigi

    from luigi_swf._alarms.changes import Change

__all__ = [
    "LuigiSWFAlarm",
    "TaskFailedAlarm",
    "TaskHasNotCompletedAlarm",
    "TaskTimedOutAlarm",
    "WFFailedAlarm",
    "WFHasNotCompletedAlarm",
    "WFTimedOutAlarm",
    "cw_update_workflows",
]

logger = logging.getLogger(__name__)


def cw_update_workflows(
    wf_tasks: Iterable["luigi.Task"],
    delete_obsolete: bool = True,
    version: str = DEFAULT_VERSION,
    domain: str | None = None,
) -> list["Change"]:
    """Write the alarms of these root tasks that differ, and return what was done.

    With `delete_obsolete`, pass every workflow of the domain and version: our other alarms there
    are deleted.
    """
    from luigi_swf._alarms.changes import Prune
    from luigi_swf._alarms.sync import Sync

    prune = Prune.WHOLE_SCOPE if delete_obsolete else Prune.NOTHING
    sync = Sync(wf_tasks, Scope.checked(domain, version), prune)
    for note in sync.plan.notes:
        logger.warning("%s", one_line(note))
    sync.apply()
    for change in sync.plan.changes:
        logger.info("%sd %s: %s", change.action, change.name, change.detail)
    return sync.plan.changes
