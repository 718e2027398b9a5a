"""What becomes of the tasks that a closed rerun has left stale."""

from collections.abc import Iterable, Sequence

from luigi_swf._client.control.resources import broker_state, tell_broker
from luigi_swf._client.reading.happenings import some
from luigi_swf._client.reading.record import Record
from luigi_swf._protocol.authors import Author
from luigi_swf._protocol.launch import RunContext
from luigi_swf._protocol.sharing import Fate, StaleTasks, family_key, keyed, task_key
from luigi_swf._state.execution.graph.lookup import Lookup
from luigi_swf._state.execution.sharing.staleness import left_undone, rest_of_rerun


def go_on(record: Record, context: RunContext) -> None:
    """Put into the context of a `retry` what this rerun has left stale."""
    workflow = record.workflow
    if not (left := left_undone(workflow)):
        return
    if workflow.membership.reruns.was_accepted:
        reruns = broker_state(record.backend).reruns.values()
        held = [each for each in reruns if each.fate != Fate.HALF_CLEARED]
        # Someone has redone or marked these since.
        for task_id in [n for n, family in left.items() if not _is_in(held, n, family)]:
            del left[task_id]
            context.unfinished.pop(task_id, None)
    context.rerun = rest_of_rerun(workflow, left) if left else {}


def holds_tasks(record: Record) -> bool:
    """Tell whether this is a rerun whose stale tasks no later one has taken over."""
    if record.workflow.context.rerun is None:
        return False
    ours = broker_state(record.backend).reruns.get(record.workflow.chain.first_run_id)
    return bool(ours and ours.fate != Fate.DROPPED)


def mark(record: Record, names: Sequence[str], by: Author) -> list[str]:
    """End the staleness of these tasks or families, and return those that were stale."""
    broker, workflow = broker_state(record.backend), record.workflow
    # The broker may have had no decider since some of them closed, as with `--local`.
    closed = {
        name: rerun
        for name, rerun in broker.reruns.items()
        if rerun.fate in (Fate.ABANDONED, Fate.DROPPED)
        or name == workflow.chain.first_run_id
        or (rerun.fate == Fate.OPEN and broker.members[rerun.member].closed_at)
    }
    lookup, rerun = Lookup(workflow.graph), workflow.context.rerun
    named = {node.id: node.options.family for name in names for node in lookup.find(name)}
    named |= {name: rerun.families[name] for name in names if rerun and name in rerun.families}
    stale = {n: family for n, family in named.items() if _is_in(closed.values(), n, family)}
    marked, shown = keyed(stale), list(stale)
    for name in names:
        if keys := [k for each in closed.values() for k in each.families.get(family_key(name), ())]:
            shown += [f"The family {name}"] * (family_key(name) not in marked)
            marked[family_key(name)] = keys
    if marked:
        story = {"by": by, "run": workflow.chain.first_run_id, "tasks": some(workflow, shown)}
        tell_broker(record.backend, {"marked": marked, "closed": list(closed), **story})
    return shown


def _is_in(reruns: Iterable[StaleTasks], task_id: str, family: str) -> bool:
    return any(each.has(family_key(family), task_key(task_id)) for each in reruns)
