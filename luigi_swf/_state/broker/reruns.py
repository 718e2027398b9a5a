"""Keep the domain's stale tasks, from when a rerun names them until they are redone or marked."""

from collections.abc import Iterable, Iterator

from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.sharing import Fate, Line, Operation
from luigi_swf._state.broker.state import Broker, Member, Rerun


def obey(broker: Broker, member: Member, operation: Operation) -> None:
    name = member.first_run_id
    match operation:
        case ["rerun", what, wrappers]:
            # One that joins again keeps what it had.
            rerun = broker.reruns.setdefault(name, Rerun(member.workflow_id, str(what)))
            rerun.member, rerun.fate, rerun.wrappers = member.id, Fate.OPEN, list(wrappers)
            _introduce(_others(broker, name), name, rerun)
        case ["stale", family, tasks]:
            _add(broker, name, family, tasks)
        case ["accept", number]:
            broker.round += 1
            broker.reruns[name].round, broker.reruns[name].asked = broker.round, int(number)
            member.heeded += member.heeded == broker.round - 1
            for other in broker.members.values():
                if owes_an_answer(broker, other):
                    other.line.put("heed", broker.round)
        case ["heeded", number]:
            member.heeded = max(member.heeded, int(number))
        case ["fresh", family, tasks]:
            _release(broker, name, family, tasks)
        case ["marked", family, tasks]:
            mark(broker, {family: tasks})
        case ["redone", family, tasks]:
            _take_from(broker, _with_fate(broker, Fate.DROPPED, Fate.HALF_CLEARED), {family: tasks})
        case ["dropped", family, tasks] if family not in (own := broker.reruns[name]).wrappers:
            apart = Rerun(own.workflow_id, own.what, Fate.DROPPED)
            _set_apart(broker, f"{name} dropped", apart, family, tasks)
            _release(broker, name, family, tasks)
        case ["half-cleared", family, tasks]:
            _note_half_cleared(broker, family, tasks)


def welcome(broker: Broker, member: Member) -> None:
    member.heeded = broker.round
    for name, rerun in broker.reruns.items():
        if name != member.first_run_id:
            _introduce([member.line], name, rerun)
            for family, tasks in rerun.families.items():
                member.line.put_keys("stale", tasks, name, family)


def mark(broker: Broker, families: Json, closed: Iterable[str] = ()) -> None:
    """Take these tasks from closed reruns. A command may know of more than the broker does."""
    names = _with_fate(broker, Fate.ABANDONED, Fate.DROPPED)
    _take_from(broker, dict.fromkeys([*names, *filter(broker.reruns.get, closed)]), families)


def settle(broker: Broker, member: Member, left: Json | None) -> None:
    """A member has closed. `left` is from its history, if that can be read."""
    name = member.first_run_id
    if (rerun := broker.reruns.get(name)) is None or rerun.member != member.id:
        return
    rerun.fate, rerun.asked = Fate.ABANDONED, 0
    if left is not None:
        rerun.fate = Fate(left["fate"])
        for family, tasks in left["half-cleared"].items():
            _note_half_cleared(broker, family, tasks)
        for family, tasks in list(rerun.families.items()):
            still = set(left["stale"].get(family, ()))
            _release(broker, name, family, [task for task in tasks if task not in still])
    _introduce(_others(broker, name), name, rerun)
    _end_if_done(broker, name)


def abandon_orphans(broker: Broker) -> None:
    """After a roll call, an open rerun whose execution has not joined again must have closed."""
    for name, rerun in list(broker.reruns.items()):
        if rerun.fate == Fate.OPEN and rerun.member not in broker.members:
            rerun.fate = Fate.ABANDONED
            _introduce(_others(broker, name), name, rerun)
            _end_if_done(broker, name)


def accept(broker: Broker) -> None:
    """An accepted rerun takes over from abandoned ones what it is to redo."""
    closed = {each.id for each in broker.members.values() if each.closed_at is not None}
    if closed & unsettled(broker):
        return
    for rerun in [each for each in broker.reruns.values() if each.asked]:
        if all(each.heeded >= rerun.round or each.id in closed for each in broker.members.values()):
            for name, other in list(broker.reruns.items()):
                is_alike = (other.workflow_id, other.what) == (rerun.workflow_id, rerun.what)
                if other.fate == Fate.ABANDONED and is_alike:  # It has no use for the rest.
                    other.fate = Fate.DROPPED
                    _introduce(_others(broker, name), name, other)
            mark(broker, rerun.families)
            broker.members[rerun.member].line.put("accepted", rerun.asked)
            rerun.asked = 0


def owes_an_answer(broker: Broker, member: Member) -> bool:
    return member.heeded < broker.round and member.closed_at is None


def unsettled(broker: Broker) -> set[str]:
    """Return the members whose end must be read, since it decides what stays stale."""
    return {rerun.member for rerun in broker.reruns.values() if rerun.fate == Fate.OPEN}


def _release(broker: Broker, name: str, family: str, tasks: Iterable[str]) -> None:
    if removed := broker.reruns[name].remove(family, tasks):
        for line in _others(broker, name):
            line.put_keys("fresh", removed, name, family)


def _add(broker: Broker, name: str, family: str, tasks: list[str]) -> None:
    broker.reruns[name].add(family, tasks)
    for line in _others(broker, name):
        line.put_keys("stale", tasks, name, family)


def _set_apart(broker: Broker, name: str, new: Rerun, family: str, tasks: list[str]) -> None:
    """Keep tasks whose fate is not that of their rerun, in an entry of their own."""
    _introduce(_others(broker, name), name, broker.reruns.setdefault(name, new))
    _add(broker, name, family, tasks)


def _note_half_cleared(broker: Broker, family: str, tasks: list[str]) -> None:
    _set_apart(broker, Fate.HALF_CLEARED.value, Rerun("", "", Fate.HALF_CLEARED), family, tasks)


def _with_fate(broker: Broker, *fates: Fate) -> list[str]:
    return [name for name, rerun in broker.reruns.items() if rerun.fate in fates]


def _take_from(broker: Broker, names: Iterable[str], families: Json) -> None:
    for name in names:
        for family, tasks in families.items():
            _release(broker, name, family, tasks)
        _end_if_done(broker, name)


def _end_if_done(broker: Broker, name: str) -> None:
    rerun = broker.reruns[name]
    if rerun.fate != Fate.OPEN and rerun.families.keys() <= set(rerun.wrappers):
        del broker.reruns[name]
        for line in _others(broker, name):
            line.put("ended", name)


def _introduce(lines: Iterable[Line], name: str, rerun: Rerun) -> None:
    for line in lines:
        line.put("rerun", name, rerun.workflow_id, rerun.what, rerun.fate)


def _others(broker: Broker, name: str) -> Iterator[Line]:
    members = broker.members.values()
    return (each.line for each in members if each.closed_at is None and each.first_run_id != name)
