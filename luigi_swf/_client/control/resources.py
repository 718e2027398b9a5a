"""Read and set the limits of a domain's resources, and see who holds and waits for them."""

import math
from collections.abc import Iterator
from functools import partial

from luigi_swf._client.backend import Backend, lacks_domain
from luigi_swf._client.reading import story
from luigi_swf._client.shown_states import ShownStates
from luigi_swf._client.waits import Waits
from luigi_swf._protocol.authors import Author
from luigi_swf._protocol.names import lock_key
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._protocol.sharing import task_key
from luigi_swf._state.broker import recovery
from luigi_swf._state.broker.state import Broker
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf import broker_mail
from luigi_swf._swf.history import LONGEST_LAG_SECONDS, HistoryLags, may_read_later, warn_unless_lag
from luigi_swf._swf.retry import retry
from luigi_swf.errors import ConfigError


def broker_state(backend: Backend) -> Broker:
    def may_pass(error: Exception) -> bool:
        return may_read_later(error) and not lacks_domain(error)

    read = partial(recovery.current_state, backend.swf, backend.domain)
    return retry(read, may_pass, LONGEST_LAG_SECONDS, warn_unless_lag)


def overview(backend: Backend) -> list[Json]:
    broker, configured = broker_state(backend), _configured()
    found: dict[str, Json] = {}
    limits: dict[str, list[float]] = {}

    def entry(key: str, name: str) -> Json:
        return found.setdefault(key, {"name": name, "holders": [], "waiters": []})

    here = {RESOURCE + lock_key(name): (name, limit) for name, limit in configured.items()}
    for key, (name, _) in (here | broker.overrides).items():
        entry(key, name)
    # An execution that is a resource's only user tells the broker nothing of its attempts.
    workflows = backend.open_workflows.read()
    for workflow_id, workflow in workflows.items():
        for key, name, role, user in _uses(workflow) if not workflow.launch.is_solitary else ():
            if role:
                entry(key, name)[role].append({"workflow_id": workflow_id, **user})
            if (limit := workflow.settings.resources.get(key.removeprefix(RESOURCE))) is not None:
                limits.setdefault(key, []).append(limit)
    for claim in broker.claims.values():
        for key, amount in claim.needs.items() if claim.expires_at else ():
            user = {"workflow_id": broker.members[claim.member].workflow_id, "amount": amount}
            entry(key, key)["holders"].append(
                {**user, "task": claim.activity, "state": "interrupted"}
            )
    ages = {name: age for age, name in enumerate(broker.claims)}
    for key, each in found.items():
        each["waiters"].sort(key=lambda user: _turn(workflows[user["workflow_id"]], user, ages))
        each["in_use"] = sum(holder["amount"] for holder in each["holders"])
        each["change"] = story.shown(broker.set_by[key]) if key in broker.set_by else None
        if key in broker.overrides:
            each["limit"], each["source"] = broker.overrides[key][1], "set"
        elif key in limits or (key in here and not each["holders"] + each["waiters"]):
            each["limit"], each["source"] = min(limits.get(key) or [here[key][1]]), "config"
        else:
            each["limit"], each["source"] = 1, "default"
    return sorted(found.values(), key=lambda each: each["name"])


def changes(backend: Backend) -> list[Json]:
    return [story.shown(each) for each in broker_state(backend).changes]


def set_limit(backend: Backend, name: str, limit: float | None, by: Author) -> None:
    """Set a resource's limit for the whole domain. None goes back to the workers' config."""
    tell_broker(backend, {"set": name, "limit": limit, "by": by})


def tell_broker(backend: Backend, message: Json) -> None:
    def send() -> None:
        if not broker_mail.send(backend.swf, backend.domain, message, backend.is_local):
            raise HistoryLags("the broker closed just as it was told")

    retry(send, lambda error: isinstance(error, HistoryLags), LONGEST_LAG_SECONDS, warn_unless_lag)


def _turn(workflow: Workflow, waiter: Json, ages: dict[str, int]) -> tuple[float, ...]:
    """Rank a waiter as the broker and the decider do: by priority, and then by its claim's age."""
    node = workflow.graph.by_id[waiter["task"]]
    age = ages.get(f"{workflow.membership.member} {task_key(node.id)}", math.inf)
    is_held_back = workflow.starts_nothing or workflow.open_days.holds_back(node)
    return is_held_back, -(node.priority + workflow.launch.priority), age, node.index


def _configured() -> dict[str, int]:
    """This machine's `[resources]`, for those that no open workflow uses."""
    from luigi.configuration import get_config

    try:
        return dict(get_config().getintdict("resources"))
    except ValueError as error:
        raise ConfigError(f"[resources] takes whole numbers: {error}") from None


def _uses(workflow: Workflow) -> Iterator[tuple[str, str, str, Json]]:
    """Yield each use of a resource: its key and name, "holders", "waiters" or "", and by whom."""
    waits = Waits(workflow, ShownStates(workflow))
    held = {each.nodes[0]: each.holds for each in workflow.activities.open.values() if each.holds}
    held |= {node: dict(node.options.holds) for node in workflow.activities.outside_jobs}
    for node in workflow.graph.nodes:
        for key, amount in node.holds if not node.output.found_complete else ():
            if not key.startswith(RESOURCE) or node.state is State.COMPLETE:
                continue
            name, role = node.options.name_of_hold(key), ""
            if node in held:
                role, amount = "holders", held[node].get(key, 0)
            elif node.state is State.READY and not node.output.running_in:
                role = "waiters"
            user = {"task": node.id, "amount": amount, "state": node.state.value}
            if role == "waiters" and (wait := waits.of(node)):
                user["wait"] = wait._asdict()
            yield key, name, role, user
