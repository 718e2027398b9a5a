"""What the broker does before each decision: answer, recall, grant, and check on silent members."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from luigi_swf._protocol.sharing import OWN, SHARED, is_task_key
from luigi_swf._state.broker import messages, reruns
from luigi_swf._state.broker.state import RECALLED, Broker, Claim, Member

# How long a closed execution's results are kept for those who were planning at the time.
MEMORY_SECONDS = 2 * 3600
_LONGEST_PROBE_SECONDS = 20
_IDLE_PROBE_SECONDS = 24 * 3600
_ROLL_CALL_SECONDS = 10
_NO_NEWS = ["", "", 0, "", None]


@dataclass
class Errands:
    """What the decider is to do for the broker in this decision, besides sending messages."""

    probes: list[str] = field(default_factory=list)  # members who may have closed, or have
    wake_at: float = math.inf


def step(broker: Broker, now: float) -> Errands:
    if now >= broker.absent_until:
        broker.absent = {}
    _expire(broker, now)
    holders = {claim.task: claim.member for claim in broker.claims.values() if claim.is_granted}
    if not broker.absent:
        reruns.abandon_orphans(broker)
        reruns.accept(broker)
        _resolve(broker, holders)
        _grant(broker, holders)
    errands = _probe(broker, holders, now)
    for member in broker.members.values():
        if member.closed_at is None and not is_held_back(broker, member):
            member.line.tick(now)
            errands.wake_at = min(errands.wake_at, member.line.wake_at)
    if broker.absent:
        errands.wake_at = min(errands.wake_at, now + _ROLL_CALL_SECONDS)
    if broker.members or broker.absent or not broker.busy_at:
        broker.busy_at = now
    return errands


def is_held_back(broker: Broker, member: Member) -> bool:
    """A stream of signals would keep it from continuing as new."""
    return member.is_quiet and not (member.recalls or reruns.owes_an_answer(broker, member))


def earliest_start(broker: Broker, other_than: Member | None = None) -> float:
    """No open member has planned anything before this."""
    open_ones = (each for each in broker.members.values() if each.closed_at is None)
    return min((each.started_at for each in open_ones if each is not other_than), default=math.inf)


def _expire(broker: Broker, now: float) -> None:
    for claim in list(broker.claims.values()):
        if claim.expires_at is not None and now >= claim.expires_at:
            messages.end_attempt(broker, claim, claim.last_outcome, claim.expires_at)
    earliest = earliest_start(broker)
    needed = {each.member for each in broker.claims.values() if each.expires_at is not None}
    needed |= reruns.unsettled(broker)
    for member in list(broker.members.values()):
        if member.closed_at is None or member.closed_at > now or member.id in needed:
            continue
        is_unreadable = member.is_settled and member.recalls
        if is_unreadable or member.closed_at < earliest or now > member.closed_at + MEMORY_SECONDS:
            messages.drop_topics(broker, member)
            del broker.members[member.id]
            broker.results = {k: v for k, v in broker.results.items() if v[2] != member.id}


def _resolve(broker: Broker, holders: dict[str, str]) -> None:
    answers: dict[tuple[str, str], list[str]] = defaultdict(list)
    keys, broker.unresolved = broker.unresolved, {}
    for key in keys:
        users = broker.topics.get(key, {})
        for name in (name for name, told in users.items() if not told):
            # It has closed before our answer, and only its history says what it had done.
            users[name] = "" if broker.members[name].closed_at is None else OWN
        owner = next((name for name, told in users.items() if told in (OWN, RECALLED)), None)
        if not users:
            broker.topics.pop(key, None)
        elif owner:
            if len(users) > 1 and users[owner] == OWN:
                users[owner] = RECALLED
                broker.members[owner].recalls += 1
                answers[owner, "recall"].append(key)
        else:
            mode = OWN if len(users) == 1 else SHARED
            for name, told in users.items():
                if told != mode and broker.members[name].closed_at is None:
                    users[name] = mode
                    answers[name, mode].append(key)
                    if is_task_key(key) and (key in holders or key in broker.results):
                        broker.newsworthy[key] = None
    # A member must have a task's news by the time that it may act on the task.
    _tell_news(broker, holders)
    for (name, operation), listed in answers.items():
        broker.members[name].line.put_keys(operation, listed)


def _tell_news(broker: Broker, holders: dict[str, str]) -> None:
    tasks, broker.newsworthy = broker.newsworthy, {}
    for task in tasks:
        for name, told in broker.topics.get(task, {}).items():
            if told:
                _tell(broker, broker.members[name], task, holders.get(task))


def _tell(broker: Broker, member: Member, task: str, holder: str | None) -> None:
    outcome, time, by = broker.results.get(task, ("", 0, member.id))
    news = [
        _name(broker.members[holder]) if holder and holder != member.id else "",
        *(("", 0, "", None) if by == member.id else (outcome, time, *_about(broker.members[by]))),
    ]
    # Many members may wait for one task, and each has to hear a thing only once.
    if member.closed_at is None and member.told.get(task, _NO_NEWS) != news:
        member.told[task] = news
        member.line.put("news", task, *news)


def _name(holder: Member) -> str:
    remark = ", which has closed, until its attempt is dead" if holder.is_settled else ""
    return holder.workflow_id + remark


def _about(member: Member) -> tuple[str, float | None]:
    return member.workflow_id, member.closed_at


def _grant(broker: Broker, holders: dict[str, str]) -> None:
    """Grant all that a claim needs at once, in order of priority and then of age."""
    used: Counter[str] = Counter()
    waiting = []
    for claim in broker.claims.values():
        if claim.is_granted:
            used.update(claim.needs)
        elif broker.members[claim.member].closed_at is None:
            waiting.append(claim)
    limits = {key: broker.limit(key) for key in {key for each in waiting for key in each.needs}}
    reserved: set[str] = set()
    for claim in sorted(waiting, key=lambda claim: -claim.priority):
        if claim.task in holders:
            _tell(broker, broker.members[claim.member], claim.task, holders[claim.task])
            _overtake(broker, claim, broker.claims[f"{holders[claim.task]} {claim.task}"])
            continue
        needs = {key: amount for key, amount in claim.needs.items() if amount}
        short = {key for key, amount in needs.items() if used[key] + amount > limits[key] + 1e-9}
        if short or reserved & needs.keys():
            # Smaller claims must not keep overtaking one that could be met.
            if all(amount <= limits[key] for key, amount in needs.items()):
                reserved |= short
            continue
        claim.is_granted, holders[claim.task] = True, claim.member
        used.update(claim.needs)
        broker.members[claim.member].line.put("grant", claim.task, claim.number)


def _overtake(broker: Broker, claim: Claim, held: Claim) -> None:
    """Ask a less urgent holder to give the task up, since it may be far back in a queue."""
    holder = broker.members[held.member]
    if claim.may_overtake and claim.priority > held.priority and holder.closed_at is None:
        claim.may_overtake = False
        holder.line.put("give-way", claim.task)


def _probe(broker: Broker, holders: dict[str, str], now: float) -> Errands:
    """An execution can be terminated without a word, so look in on those that others wait for."""
    errands, awaited = Errands(), _awaited(broker, holders)
    to_settle = {claim.member for claim in broker.claims.values()} | reruns.unsettled(broker)
    due = [claim.expires_at for claim in broker.claims.values() if claim.expires_at is not None]
    for member in broker.members.values():
        if member.closed_at is not None:
            forgotten_at = member.closed_at + MEMORY_SECONDS + 1
            due.append(member.closed_at if member.closed_at > now else forgotten_at)
            if member.is_settled or not (member.recalls or member.id in to_settle):
                continue
        is_awaited = member.id in awaited or member.closed_at is not None
        pause = member.probe_seconds if is_awaited else _IDLE_PROBE_SECONDS
        is_first_look = member.closed_at is not None and member.heard_at <= member.closed_at
        if is_first_look or now >= member.heard_at + pause:
            errands.probes.append(member.id)
            member.heard_at = now + 1e-3
            member.probe_seconds = min(2 * member.probe_seconds, _LONGEST_PROBE_SECONDS)
        due.append(member.heard_at + (member.probe_seconds if is_awaited else pause))
    errands.wake_at = min((time for time in due if time > now), default=math.inf)
    return errands


def _awaited(broker: Broker, holders: dict[str, str]) -> set[str]:
    awaited = {member.id for member in broker.members.values() if member.recalls}
    awaited |= {n for n, member in broker.members.items() if reruns.owes_an_answer(broker, member)}
    if sum(member.closed_at is None for member in broker.members.values()) > 1:
        awaited |= reruns.unsettled(broker)
    awaited |= {name for task, name in holders.items() if len(broker.topics.get(task, ())) > 1}
    waiting: list[Claim] = [claim for claim in broker.claims.values() if not claim.is_granted]
    wanted = {key for claim in waiting for key in claim.needs}
    awaited |= {
        c.member for c in broker.claims.values() if c.is_granted and wanted & c.needs.keys()
    }
    for key in wanted - broker.overrides.keys():
        # The smallest limit holds only while its execution is open.
        limits = {
            n: broker.members[n].limits.get(key, math.inf) for n in broker.topics.get(key, ())
        }
        if len(set(limits.values())) > 1:
            awaited.add(min(limits, key=limits.__getitem__))
    return awaited
