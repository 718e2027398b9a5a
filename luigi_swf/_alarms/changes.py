"""Work out the writes that turn the existing alarms into the declared ones. No I/O."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from luigi_swf._alarms import names
from luigi_swf._alarms.existing import Existing
from luigi_swf._alarms.names import Slot
from luigi_swf._alarms.owners import description, without_owners
from luigi_swf._alarms.rules import Rule, Scope, type_dimension


@dataclass
class Declared:
    """The alarms that some workflows declare."""

    workflows: set[str] = field(default_factory=set)
    # For each rule, the workflows that declare it.
    rules: dict[Slot, dict[Rule, set[str]]] = field(default_factory=dict)
    # Slots filled by a property or an instance, which another workflow may fill differently.
    varying: set[Slot] = field(default_factory=set)
    families: set[str] = field(default_factory=set)
    # A requires() failed, so a family that was not seen may still be in use.
    has_gaps: bool = False
    notes: list[str] = field(default_factory=list)


class Prune(Enum):
    """Which alarms may go when they are not declared."""

    NOTHING = auto()
    THESE_WORKFLOWS = auto()
    WHOLE_SCOPE = auto()


@dataclass(frozen=True)
class Change:
    action: Literal["create", "change", "delete"]
    name: str
    detail: str
    request: dict[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Plan:
    changes: list[Change]
    unchanged: int
    notes: list[str]


def plan(declared: Declared, existing: dict[str, Existing], scope: Scope, prune: Prune) -> Plan:
    return _ChangeFinder(declared, existing, scope, prune).plan()


def write(
    name: str,
    settings: dict[str, Any],
    rule: Rule,
    owners: Set[str],
    current: Existing | None,
    starts_muted: bool,
) -> Change | None:
    """Return the write that one alarm needs, if any."""
    # PutMetricAlarm replaces everything, so leaving ActionsEnabled out would unmute.
    muted = current.muted if current else starts_muted
    text = description(rule, owners)
    request = {**settings, "AlarmName": name, "AlarmDescription": text, "ActionsEnabled": not muted}
    summary = rule.summary() + (", muted" if muted else "")
    if not current:
        return Change("create", name, summary, request)
    if differences := current.differences(settings):
        return Change("change", name, f"{summary}; differs in {', '.join(differences)}", request)
    if text != current.description:
        return Change("change", name, "only its description and list of workflows", request)
    return None


class _ChangeFinder:
    def __init__(
        self, declared: Declared, existing: dict[str, Existing], scope: Scope, prune: Prune
    ) -> None:
        self._declared = declared
        self._existing = existing
        self._scope = scope
        self._prune = prune
        self._by_slot_name: dict[str, list[Existing]] = {}
        for alarm in existing.values():
            self._by_slot_name.setdefault(names.without_digest(alarm.name), []).append(alarm)

    def plan(self) -> Plan:
        writes = dict(write for slot in self._declared.rules for write in self._writes(slot))
        changes = [change for change in writes.values() if change]
        unchanged = len(writes) - len(changes)
        if self._prune is not Prune.NOTHING:
            changes += self._removals(self._existing.keys() - writes.keys())
        order = ("create", "change", "delete")
        changes.sort(key=lambda change: (order.index(change.action), change.name))
        return Plan(changes, unchanged, self._declared.notes)

    def _writes(self, slot: Slot) -> Iterator[tuple[str, Change | None]]:
        rules = self._declared.rules[slot]
        requests = {rule: rule.request(slot.family, self._scope) for rule in rules}
        in_slot = [
            *self._by_slot_name.get(slot.name(self._scope), []),
            *self._by_slot_name.get(slot.old_name, []),
        ]
        # A rule that is edited may change its name. Its mute then comes from what it replaces.
        replaced = [
            alarm
            for alarm in in_slot
            if all(map(alarm.differences, requests.values()))
            and (not self._other_owners(alarm) or alarm.owners & self._declared.workflows)
        ]
        for rule, request in requests.items():
            name = slot.name(self._scope)
            if len(rules) > 1 or self._is_contested(slot, request, in_slot):
                name = slot.name_for(rule, self._scope)
            current = self._existing.get(name)
            owners = rules[rule] | (self._kept_owners(current) if current else set())
            forerunners = [alarm for alarm in in_slot if not alarm.differences(request)] or replaced
            muted = bool(forerunners) and all(alarm.muted for alarm in forerunners)
            yield name, write(name, request, rule, owners, current, muted)

    def _is_contested(self, slot: Slot, request: dict[str, Any], in_slot: list[Existing]) -> bool:
        """Tell whether a workflow out of sight may want another rule under the plain name."""
        plain = self._existing.get(slot.name(self._scope))
        if slot not in self._declared.varying or (plain and not plain.differences(request)):
            return False
        return any(map(self._other_owners, in_slot))

    def _other_owners(self, alarm: Existing) -> Set[str]:
        if self._prune is Prune.WHOLE_SCOPE:
            return set()
        return alarm.owners - self._declared.workflows

    def _kept_owners(self, alarm: Existing) -> Set[str]:
        return alarm.owners if self._prune is Prune.NOTHING else self._other_owners(alarm)

    def _removals(self, undeclared: Set[str]) -> Iterator[Change]:
        old_names = {slot.old_name for slot in self._declared.rules}
        reached = set(map(type_dimension, self._declared.families))
        for name in undeclared:
            alarm = self._existing[name]
            is_ours = self._prune is Prune.WHOLE_SCOPE or alarm.owners & self._declared.workflows
            if name in old_names:
                yield Change("delete", name, "made by 0.14.1, and replaced")
            elif not is_ours or (self._declared.has_gaps and alarm.type_name not in reached):
                continue
            elif others := self._other_owners(alarm):
                request = {
                    **alarm.settings,
                    "AlarmName": name,
                    "AlarmDescription": without_owners(alarm.description, self._declared.workflows),
                    "ActionsEnabled": not alarm.muted,
                }
                detail = f"no longer declared here; kept for {', '.join(sorted(others))}"
                yield Change("change", name, detail, request)
            else:
                yield Change("delete", name, "no longer declared")
