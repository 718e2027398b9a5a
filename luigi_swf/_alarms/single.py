"""Write or mute one alarm by itself, outside a sync."""

from luigi_swf._alarms import changes, existing, names
from luigi_swf._alarms.cloudwatch import CloudWatch
from luigi_swf._alarms.names import Slot
from luigi_swf._alarms.rules import Rule, Scope
from luigi_swf.errors import ServiceError


class SingleAlarm:
    def __init__(self, name: str, slot: Slot, rule: Rule, scope: Scope) -> None:
        self._rule = rule
        self._settings = rule.request(slot.family, scope)
        self._cloudwatch = CloudWatch()
        current = existing.ours(self._cloudwatch.alarms(f"{names.PREFIX}{rule.kind.label}"), scope)
        # A sync that saw other rules on other tasks of the family has used the longer name.
        longer = slot.name_for(rule, scope)
        self._name = longer if longer in current else name
        self._current = current.get(self._name)
        self._old = current.get(slot.old_name)

    def update(self) -> bool:
        owners = self._current.owners if self._current else frozenset()
        muted = self._old is not None and self._old.muted
        change = changes.write(self._name, self._settings, self._rule, owners, self._current, muted)
        if change:
            self._cloudwatch.check([change.request])
            self._cloudwatch.put(change.request)
        return change is not None

    def set_muted(self, muted: bool) -> None:
        found = [alarm for alarm in (self._current, self._old) if alarm]
        if not found:
            raise ServiceError(f"there is no alarm {self._name!r}: sync or update() it first")
        for alarm in found:
            self._cloudwatch.set_muted(alarm.name, muted)
