"""Bring CloudWatch in line with the declarations. Importing this module loads boto3."""

from collections.abc import Iterable

import luigi

from luigi_swf._alarms import changes, existing, names
from luigi_swf._alarms.changes import Prune
from luigi_swf._alarms.cloudwatch import CloudWatch
from luigi_swf._alarms.rules import Scope
from luigi_swf._alarms.walk import walk


class Sync:
    """Making one checks every declaration and reads CloudWatch. Only apply() writes."""

    def __init__(self, roots: Iterable[luigi.Task], scope: Scope, prune: Prune) -> None:
        declared = walk(roots)
        self._cloudwatch = CloudWatch()
        current = existing.ours(self._cloudwatch.alarms(names.PREFIX), scope)
        self.plan = changes.plan(declared, current, scope, prune)
        self._cloudwatch.check(c.request for c in self.plan.changes if c.action != "delete")

    def apply(self) -> None:
        # Deleting comes last, so that a sync which fails midway leaves nothing unwatched.
        for change in self.plan.changes:
            if change.action != "delete":
                self._cloudwatch.put(change.request)
        self._cloudwatch.delete([c.name for c in self.plan.changes if c.action == "delete"])
