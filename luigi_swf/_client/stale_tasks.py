"""What becomes of the tasks that a closed rerun has left stale."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from luigi_swf._client.record import Record
from luigi_swf._client.resources import broker_state, tell_broker
from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.rerun import by_family
from luigi_swf._protocol.sharing import StaleTasks, family_key, keyed, task_key
from luigi_swf.decider.lookup import Lookup
from luigi_swf.decider.staleness import left_undone
from luigi_swf.decider.task_states import GOOD


def rest_of_rerun(record: Record) -> Json:
    """Return what a `retry` is to go on with, as a RunContext has it."""
    workflow = record.workflow
    if not ((rerun := workflow.context.rerun) and (left := left_undone(workflow))):
        return {}
    # After a mark, a task may have run above one that is still stale.
    stack = [node for node in workflow.graph.nodes if node.id in left]
    seen = set(stack)
    while stack:
        stack += (fresh := [node for node in stack.pop().dependants if node not in seen])
        seen.update(fresh)
    left |= {node.id: node.options.family for node in seen if node.options.is_stale}
    clean = set(rerun.clean)
    done = [n.id for n in workflow.graph.nodes if n.state in GOOD and n.id not in clean]
    sources = [n for n in dict.fromkeys([*rerun.sources, *done]) if n not in left]
    # What someone has redone or marked since is checked again, since --force was for one time.
    held = _closed_reruns(record).values()
    checked = [n for n in rerun.checked if n in left and _is_in(held, n, left[n])]
    rest = replace(rerun, stale=by_family(left), checked=checked)
    return to_json(replace(rest, sources=sources) if rerun.is_downstream else rest)


def mark(record: Record, names: Sequence[str]) -> list[str]:
    """End the staleness of those of a closed workflow's tasks that are stale, and return them."""
    lookup, rerun = Lookup(record.workflow.graph), record.workflow.context.rerun
    named = {node.id: node.options.family for name in names for node in lookup.find(name)}
    listed = rerun.families.items() if rerun else ()
    named |= {task_id: family for task_id, family in listed if {task_id, family} & set(names)}
    closed = _closed_reruns(record)
    stale = {n: family for n, family in named.items() if _is_in(closed.values(), n, family)}
    if stale:
        tell_broker(record.backend, {"marked": keyed(stale), "closed": list(closed)})
    return list(stale)


def _closed_reruns(record: Record) -> dict[str, StaleTasks]:
    """The broker may have had no decider since they closed, as with `--local`."""
    broker = broker_state(record.backend)
    return {
        name: rerun
        for name, rerun in broker.reruns.items()
        if rerun.is_abandoned
        or name == record.workflow.first_run_id
        or broker.members[rerun.member].closed_at
    }


def _is_in(reruns: Iterable[StaleTasks], task_id: str, family: str) -> bool:
    return any(each.has(family_key(family), task_key(task_id)) for each in reruns)
