"""Apply one message to the broker's state. What follows from it is left to `rules.py`."""

from luigi_swf._protocol import authors
from luigi_swf._protocol.names import lock_key
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._protocol.sharing import DOMAIN_KEY, SHARED, AttemptEnd, Operation
from luigi_swf._state.broker import reruns
from luigi_swf._state.broker.state import FIRST_PROBE_SECONDS, RECALLED, Broker, Claim, Member

_CHANGES_KEPT = 50


def apply(broker: Broker, message: Json, now: float) -> None:
    if "set" in message:
        _set_limit(broker, message, now)
    elif "pause" in message:
        broker.is_paused = bool(message["pause"])
        kind = "pause" if broker.is_paused else "resume"
        change = _note(broker, message, now, kind, f"{kind.capitalize()}d the domain")
        broker.pause_by = change["by"]
        _tell_everyone(broker)
    elif "marked" in message:
        reruns.mark(broker, message["marked"], message["closed"])
        if "tasks" in message:
            text = f"Marked as no longer stale: {message['tasks']}"
            _note(broker, message, now, "mark-done", text)["run"] = message["run"]
    elif "late" in message:
        _reported_late(broker, message, now)
    elif "estate" in message:  # the stored name for what a closed execution has left
        _settle(broker, message["estate"], now)
    elif "not_open" in message:
        broker.absent.pop(message["not_open"], None)
    else:
        _from_member(broker, message, now)


def release(broker: Broker, claim: Claim) -> None:
    del broker.claims[f"{claim.member} {claim.task}"]
    if claim.is_granted:
        broker.newsworthy[claim.task] = None


def end_attempt(broker: Broker, claim: Claim, outcome: str, now: float) -> None:
    """An attempt that outlived its execution has ended."""
    member = broker.members[claim.member]
    member.closed_at = max(member.closed_at or 0, now)
    release(broker, claim)
    _record(broker, member, claim.task, outcome, now)


def drop_topics(broker: Broker, member: Member) -> None:
    for claim in [each for each in broker.claims.values() if each.member == member.id]:
        release(broker, claim)
    for key, users in broker.topics.items():
        if users.pop(member.id, None) is not None:
            broker.unresolved[key] = None
    member.recalls, member.told = 0, {}


def _from_member(broker: Broker, message: Json, now: float) -> None:
    member = broker.members.get(message["member"])
    if member is None and "left" not in message:
        member = _admit(broker, message)
    if member is None or member.closed_at is not None:
        return
    member.heard_at, member.probe_seconds = now, FIRST_PROBE_SECONDS
    if "first" in message:
        member.run_id, member.grace = str(message["run"]), float(message["grace"])
        for operation in member.line.take(message):
            _obey(broker, member, operation)
    if "left" in message:
        member.closed_at, member.last_event_id = now, int(message["left"])


def _admit(broker: Broker, message: Json) -> Member | None:
    name, workflow_id, run_id = (str(message[key]) for key in ("member", "workflow", "run"))
    if message["first"] or message["ack"]:
        broker.strangers[name] = [workflow_id, run_id]  # It joined a broker whose state is lost.
        return None
    facts = (str(message["first_run"]), float(message["started"]), float(message["grace"]))
    broker.members[name] = member = Member(name, workflow_id, run_id, *facts)
    reruns.welcome(broker, member)
    _tell_settings(broker, member)
    return member


def _obey(broker: Broker, member: Member, operation: Operation) -> None:
    match operation:
        case ["use", keys]:
            for key in keys:
                _use(broker, member, str(key), "")
            if DOMAIN_KEY in keys:
                broker.absent.pop(member.workflow_id, None)
        case ["returned", keys]:
            for key in keys:
                if broker.topics[key].get(member.id) == RECALLED:
                    broker.topics[key][member.id], broker.unresolved[key] = SHARED, None
                    member.recalls -= 1
        case ["limits", limits]:
            member.limits |= _amounts(limits)
        case ["claim", task, needs, priority, number, *may_overtake]:
            claim = Claim(member.id, str(task), _amounts(needs), float(priority), number)
            claim.may_overtake = any(may_overtake)
            _add(broker, claim)
        case ["hold", task, needs]:
            _add(broker, Claim(member.id, str(task), _amounts(needs), is_granted=True))
        case ["keep", task, needs]:
            broker.claims[f"{member.id} {task}"].needs = _amounts(needs)
        case ["release", task]:
            release(broker, broker.claims[f"{member.id} {task}"])
        case ["result", task, outcome, time]:
            _record(broker, member, task, outcome, float(time))
        case ["quiet", is_quiet]:
            member.is_quiet = bool(is_quiet)
        case _:
            reruns.obey(broker, member, operation)


def _amounts(given: Json) -> dict[str, float]:
    return {name: float(amount) for name, amount in given.items()}


def _use(broker: Broker, member: Member, key: str, told: str) -> None:
    broker.topics.setdefault(key, {}).setdefault(member.id, told)
    broker.unresolved[key] = None


def _add(broker: Broker, claim: Claim) -> None:
    broker.claims[f"{claim.member} {claim.task}"] = claim
    # The claimant learns who holds the task, and the others that it is held.
    broker.newsworthy[claim.task] = None


def _record(broker: Broker, member: Member, task: str, outcome: str, time: float) -> None:
    result, known = [AttemptEnd(outcome).value, time, member.id], broker.results.get(task)
    if task in broker.topics and known != result and (known is None or known[1] <= time):
        broker.results[task], broker.newsworthy[task] = result, None


def _note(broker: Broker, message: Json, now: float, kind: str, text: str) -> Json:
    change = authors.change(now, kind, text, message.get("by"))
    broker.changes = [*broker.changes, change][-_CHANGES_KEPT:]
    return change


def _set_limit(broker: Broker, message: Json, now: float) -> None:
    name, limit = str(message["set"]), message["limit"]
    key = RESOURCE + lock_key(name)
    if limit is None:
        broker.overrides.pop(key, None)
        broker.set_by.pop(key, None)
        _note(broker, message, now, "unset", f"Unset the limit of {name}")
    else:
        broker.overrides[key] = name, float(limit)
        text = f"Set the limit of {name} to {float(limit):g}"
        broker.set_by[key] = _note(broker, message, now, "set", text)
    _tell_everyone(broker)


def _tell_everyone(broker: Broker) -> None:
    for member in broker.members.values():
        if member.closed_at is None:
            _tell_settings(broker, member)


def _tell_settings(broker: Broker, member: Member) -> None:
    member.line.put("overrides", {key: limit for key, (_, limit) in broker.overrides.items()})
    member.line.put("paused", broker.is_paused, *filter(None, [broker.pause_by]))


def _reported_late(broker: Broker, message: Json, now: float) -> None:
    """A worker has killed or finished an attempt, and found its execution closed."""
    outcome = AttemptEnd("succeeded" if message["finished"] else message.get("end", "failed")).value
    for member in broker.members.values():
        if member.first_run_id == message["late"]:
            member.late_reports[str(message["activity"])] = outcome
            member.heard_at = 0
            _end_reported_attempts(broker, member, now)


def _end_reported_attempts(broker: Broker, member: Member, now: float) -> None:
    for claim in list(broker.claims.values()):
        if claim.member == member.id and claim.activity in member.late_reports:
            end_attempt(broker, claim, member.late_reports[claim.activity], now)


def _settle(broker: Broker, leftovers: Json, now: float) -> None:
    """Replace all that a closed execution owned with what its history says. See `leftovers.py`."""
    member = broker.members.get(leftovers["member"])
    if member is None or member.is_settled:
        return
    member.is_settled = True
    reruns.settle(broker, member, leftovers.get("rerun"))
    if leftovers.get("is_unreadable"):
        # Nothing is known, so it keeps what it has until every attempt must be dead.
        member.closed_at = member.closed_at or now + member.grace
        return
    member.closed_at = member.closed_at or float(leftovers["closed_at"])
    drop_topics(broker, member)
    # A setback that it told us of may have been followed by a success too old to be among them.
    broker.results = {
        task: result
        for task, result in broker.results.items()
        if result[2] != member.id or result[0] == AttemptEnd.SUCCEEDED
    }
    _use(broker, member, DOMAIN_KEY, SHARED)
    for family, results in leftovers["results"].items():
        _use(broker, member, family, SHARED)
        for task, outcome, time in results:
            _use(broker, member, task, SHARED)
            _record(broker, member, task, outcome, time)
    for attempt in leftovers["attempts"]:
        for key in (attempt.pop("family"), attempt["task"], *attempt["needs"]):
            _use(broker, member, key, SHARED)
        _add(broker, Claim(member.id, is_granted=True, **attempt))
    _end_reported_attempts(broker, member, now)
