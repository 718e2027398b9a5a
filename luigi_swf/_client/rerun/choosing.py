"""Work out which tasks a rerun is for, and whether it must be refused."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from luigi_swf._client.backend import Backend
from luigi_swf._client.control.steering import Restart
from luigi_swf._client.days import earlier_and_later
from luigi_swf._client.reading.task_names import find_all
from luigi_swf._client.rerun.previews import Previews
from luigi_swf._client.rerun.yield_records import YieldRecords
from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.rerun import Edges, Preview, Rerun, by_family
from luigi_swf._state.execution.graph.graph import reach
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf.errors import LuigiSwfError

_NAMED = 5


@dataclass
class Request:
    names: Sequence[str]
    is_downstream: bool = False
    is_forced: bool = False
    keep: Sequence[str] = ()


@dataclass
class Plan:
    restart: Restart
    tasks: list[Node]  # those that will run again, the lowest first
    refusal: str


def plan(backend: Backend, restart: Restart, request: Request, previews: Previews) -> Plan:
    """Run previews until no more are needed, and return what to rerun.

    Each preview may show tasks whose yields, or whose outputs, call for another.
    """
    records, preview = YieldRecords(backend, restart.launch.root), Preview(keep=list(request.keep))
    while True:
        workflow = previews.of(restart, preview)
        # Tasks may be named after this id, so the rerun must have the same.
        restart = replace(restart, launch=replace(restart.launch, wf_run_id=workflow.wf_run_id))
        # A backfill keeps to its range, though its first day may need the day before.
        if beyond := [n.id for n in earlier_and_later(workflow) if n.id not in preview.keep]:
            preview.keep += beyond
            request = replace(request, keep=preview.keep)
            continue
        if yielders := [node for node in workflow.graph.nodes if node.options.may_yield]:
            has_run = _below(node for node in workflow.graph.nodes if node.options.has_old_output)
            records.read({node.id for node in yielders if node in has_run})
        edges = records.at_and_below([node.id for node in yielders])
        if any(refs != preview.yields.get(task_id) for task_id, refs in edges.items()):
            preview.yields |= edges
            preview.values = _large_values(edges, records.values)
            continue
        choice = _Choice(workflow, request, records)
        unchecked = {node.id for node in choice.listed if node.options.has_old_output}
        if request.is_forced or unchecked <= set(preview.check):
            rerun, context = choice.as_rerun(), restart.launch.context
            # What an earlier attempt has left of these is replaced anyway.
            checked = set(rerun.checked)
            unfinished = {n: each for n, each in context.unfinished.items() if n not in checked}
            context = replace(context, rerun=to_json(rerun), unfinished=unfinished)
            restart = replace(restart, launch=replace(restart.launch, context=context))
            return Plan(restart, choice.listed, choice.refusal())
        preview.check = sorted(unchecked.union(preview.check))


class _Choice:
    def __init__(self, workflow: Workflow, request: Request, records: YieldRecords) -> None:
        self._workflow, self._request, self._records = workflow, request, records
        self._nodes = nodes = workflow.graph.nodes
        self._kept = set(self._find(request.keep))
        self._named = named = [n for n in self._find(request.names) if n not in self._kept]
        if not named:
            raise LuigiSwfError("--keep leaves none of the named tasks to run")
        self._affected = self._with_dependants(named) if request.is_downstream else set(named)
        real = {node for node in self._affected if not _is_idle(node)}
        listed = {node for node in real if node.options.has_old_output} | (real & set(named))
        self._blind = self._unknown() if request.is_downstream else []
        may_yield = any(node.options.may_yield for node in self._affected)
        if not (listed or self._blind or may_yield):
            what = "nothing that depends on it is complete"
            hint = "add --downstream for the tasks that need it"
            raise LuigiSwfError(
                f"{named[0].id} is a wrapper or external, so there is nothing to run: "
                + (what if request.is_downstream else hint)
            )
        self.listed = [node for node in reversed(nodes) if node in listed]
        self._stale = reach(real, lambda node: (n for n in node.dependants if n.options.wrapper))
        self._stale |= {n for n in self._affected if n.options.wrapper}

    def as_rerun(self) -> Rerun:
        request, on_the_way = self._request, _above(self.listed)
        passed = set() if request.is_downstream else on_the_way - self._planned_anyway()
        hidden: Edges = {}
        for node in (each for each in self._nodes if each in on_the_way):
            yielded = self._records.of(node.id) if node in passed else {}
            for dep in (each for each in node.deps if each in on_the_way):
                if node.options.fixed_requires or dep.id in yielded:
                    hidden.setdefault(node.id, {})[dep.id] = yielded.get(dep.id) or dep.ref
        stale = [node for node in self._nodes if node in self._stale]
        seen = self._nodes if request.is_downstream else self._kept
        rest = [node for node in seen if node not in self._stale]
        return Rerun(
            names=sorted(request.names),
            stale=by_family({node.id: node.options.family for node in stale}),
            wrappers=sorted({node.options.family for node in stale if node.options.wrapper}),
            checked=[n.id for n in self.listed if request.is_forced or n.options.has_old_output],
            passed=sorted(node.id for node in passed),
            hidden=hidden,
            values=_large_values(hidden, self._records.values | self._workflow.context.values),
            is_downstream=request.is_downstream,
            sources=[node.id for node in rest if node in self._affected],
            clean=[node.id for node in rest if node not in self._affected],
        )

    def refusal(self) -> str:
        reasons = []
        unsafe = [node for node in self.listed if node.options.may_load_twice]
        if unsafe and not self._request.is_forced:
            reasons.append(
                f"{_some(unsafe)} could load its rows twice, since its output is no file with "
                "data in it. Give it a swf_clear() method, or pass --force"
            )
        if unknown := self._blind:
            reasons.append(
                f"{_some(unknown)} may be made from a stale task: {self._why(unknown[0])}. Name it "
                "too, or pass --keep with it to leave it as it is"
            )
        return ". ".join(reasons)

    def _find(self, names: Sequence[str]) -> list[Node]:
        try:
            return find_all(self._workflow.graph, names)
        except LuigiSwfError as error:
            if blind := [node for node in self._nodes if self._hides_edges(node)]:
                hint = f"It may be below {blind[0].id}: {self._why(blind[0])}"
            elif self._request.keep:
                hint = "It may be below a task that is kept"
            else:
                raise
            raise LuigiSwfError(f"{str(error).rstrip('?')}. {hint}") from None

    def _with_dependants(self, named: list[Node]) -> set[Node]:
        """Add the tasks that once did without a missing input, if the rerun will now make that."""
        affected = _above(named)
        while True:
            made = reach(affected, lambda node: filter(_is_open, node.deps))
            missing = {n for n in made if not (n.options.has_old_output or _is_idle(n))}
            lacking = reach(missing, lambda node: filter(_is_open, node.dependants))
            tolerant = {n for each in lacking for n in each.dependants if n.tolerance}
            if not (more := {n for n in tolerant - affected if n.options.has_old_output}):
                return affected
            affected |= _above(more)

    def _planned_anyway(self) -> set[Node]:
        """Return the tasks that the rerun is to run or to look below, paths aside."""
        starts = [*self.listed, *filter(_is_open, self._nodes[:1])]
        return reach(starts, lambda node: filter(_is_open, node.deps))

    def _unknown(self) -> list[Node]:
        """Return the tasks whose unseen edges could leave a complete task stale."""
        others = [node for node in self._nodes if node not in self._affected]
        blind = set(filter(self._hides_edges, others))
        complete = (node for node in others if node.options.has_old_output) if blind else ()
        blind &= _below(complete)
        # What lies below all the named tasks cannot depend on any of them.
        higher = _above(parent for node in self._named for parent in node.dependants)
        harmless = set(blind)
        for node in (each for each in self._named if each not in higher and harmless):
            harmless &= _below([node])
        return [node for node in others if node in blind and node not in harmless]

    def _hides_edges(self, node: Node) -> bool:
        if node.planning.broken or not node.options.may_yield:
            return node.planning.broken
        found = {dep.id for dep in node.deps}
        records = self._records
        return not (records.is_whole(node.id) and found.issuperset(records.of(node.id)))

    def _why(self, node: Node) -> str:
        if not node.planning.broken:
            return "no record says what it has yielded"
        notes = self._workflow.notes.latest
        own = (note.removeprefix(f"{node.id}: ") for note in notes if note.startswith(node.id))
        return f"planning it raised {next(own, notes[-1] if notes else 'an error')}"


def _is_open(node: Node) -> bool:
    """Tell whether ordinary planning looks below it."""
    return not node.options.has_old_output


def _is_idle(node: Node) -> bool:
    return node.options.does_nothing or node.options.wrapper


def _above(nodes: Iterable[Node]) -> set[Node]:
    return reach(nodes, lambda node: node.dependants)


def _below(nodes: Iterable[Node]) -> set[Node]:
    return reach(nodes, lambda node: node.deps)


def _large_values(edges: Edges, known: dict[str, str]) -> dict[str, str]:
    refs = (ref for each in edges.values() for ref in each.values())
    return {key: known[key] for ref in refs for key in ref.get("large", {}).values()}


def _some(nodes: list[Node]) -> str:
    more = f" and {len(nodes) - _NAMED:,} more" if len(nodes) > _NAMED else ""
    return ", ".join(node.id for node in nodes[:_NAMED]) + more
