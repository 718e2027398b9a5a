"""Keep the domain's stale tasks, from when a rerun names them until they are redone or marked."""

from collections.abc import Container, Iterable, Iterator

from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.sharing import Line, Operation
from luigi_swf.decider.broker.state import Broker, Member, Rerun


def obey(broker: Broker, member: Member, operation: Operation) -> None:
    name = member.first_run_id
    match operation:
        case ["rerun", what, wrappers]:
            # One that joins again keeps what it had.
            rerun = broker.reruns.setdefault(name, Rerun(member.workflow_id, str(what)))
            rerun.member, rerun.is_abandoned, rerun.wrappers = member.id, False, list(wrappers)
            _introduce(_others(broker, name), name, rerun)
        case ["stale", family, tasks]:
            broker.reruns[name].add(family, tasks)
            for line in _others(broker, name):
                line.put_keys("stale", tasks, name, family)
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


def welcome(broker: Broker, member: Member) -> None:
    member.heeded = broker.round
    for name, rerun in broker.reruns.items():
        if name != member.first_run_id:
            _introduce([member.line], name, rerun)
            for family, tasks in rerun.families.items():
                member.line.put_keys("stale", tasks, name, family)


def mark(broker: Broker, families: Json, closed: Container[str] = ()) -> None:
    """Take these tasks from the abandoned reruns, and from those that are known to have closed."""
    for name, rerun in list(broker.reruns.items()):
        for family, tasks in families.items() if rerun.is_abandoned or name in closed else ():
            _release(broker, name, family, tasks)
        if rerun.is_abandoned:
            _end_if_done(broker, name)


def settle(broker: Broker, member: Member, left: Json | None) -> None:
    """A member has closed. `left` is what its history shows to be stale, if it can be read."""
    name = member.first_run_id
    if (rerun := broker.reruns.get(name)) is None or rerun.member != member.id:
        return
    for family, tasks in list(rerun.families.items()) if left is not None else ():
        still = set((left or {}).get(family, ()))
        _release(broker, name, family, [task for task in tasks if task not in still])
    rerun.is_abandoned, rerun.asked = True, 0
    if not _end_if_done(broker, name):
        _introduce(_others(broker, name), name, rerun)


def accept(broker: Broker) -> None:
    """An accepted rerun takes over from abandoned ones what it is to redo."""
    closed = {each.id for each in broker.members.values() if each.closed_at is not None}
    if closed & unsettled(broker):
        return
    for rerun in [each for each in broker.reruns.values() if each.asked]:
        if all(each.heeded >= rerun.round or each.id in closed for each in broker.members.values()):
            for name, other in list(broker.reruns.items()):
                is_alike = (other.workflow_id, other.what) == (rerun.workflow_id, rerun.what)
                if other.is_abandoned and is_alike:
                    _end(broker, name)
            mark(broker, rerun.families)
            broker.members[rerun.member].line.put("accepted", rerun.asked)
            rerun.asked = 0


def owes_an_answer(broker: Broker, member: Member) -> bool:
    return member.heeded < broker.round and member.closed_at is None


def unsettled(broker: Broker) -> set[str]:
    """Return the members whose end must be read, since it decides what stays stale."""
    return {rerun.member for rerun in broker.reruns.values() if not rerun.is_abandoned}


def _release(broker: Broker, name: str, family: str, tasks: Iterable[str]) -> None:
    if removed := broker.reruns[name].remove(family, tasks):
        for line in _others(broker, name):
            line.put_keys("fresh", removed, name, family)


def _end_if_done(broker: Broker, name: str) -> bool:
    rerun = broker.reruns[name]
    if is_done := rerun.families.keys() <= set(rerun.wrappers):
        _end(broker, name)
    return is_done


def _end(broker: Broker, name: str) -> None:
    del broker.reruns[name]
    for line in _others(broker, name):
        line.put("ended", name)


def _introduce(lines: Iterable[Line], name: str, rerun: Rerun) -> None:
    for line in lines:
        line.put("rerun", name, rerun.workflow_id, rerun.what, rerun.is_abandoned)


def _others(broker: Broker, name: str) -> Iterator[Line]:
    members = broker.members.values()
    return (each.line for each in members if each.closed_at is None and each.first_run_id != name)
