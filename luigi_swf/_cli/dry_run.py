"""`luigi-swf run --dry-run`: plan on this machine, and show the result."""

import luigi

from luigi_swf._pipeline import construction, failures
from luigi_swf._pipeline.launch import launching
from luigi_swf._pipeline.plan import ranges
from luigi_swf._pipeline.plan.planner import Planner
from luigi_swf._pipeline.settings import attributes, options
from luigi_swf._pipeline.settings.options import task_limit
from luigi_swf._pipeline.transport import naming, private
from luigi_swf._pipeline.transport.references import is_external
from luigi_swf._state.execution.graph.graph import Graph, describe_cycle
from luigi_swf._state.execution.graph.task_states import Move, State
from luigi_swf._text import one_line, plural
from luigi_swf.errors import PipelineError


def show_plan(root: luigi.Task, unit: str = "") -> int:
    """With a `unit`, the root is that of a backfill."""
    construction.watch("dry-run")
    ranges.watch()
    private.keep_arguments(type(root), root.param_kwargs)
    planner = Planner(None, task_limit(), fire_events=False)
    try:
        with private.masked_output():
            planner.start_at(naming.identity(root), root)
            entries = planner.walk()
    except construction.TooManyTasks:
        raise PipelineError(
            f"the workflow has more than {task_limit():,} tasks (max-tasks)"
        ) from None
    by_list: dict[str, list[str]] = {}
    problems = _root_problems(root)
    graph = Graph(only_list=None)
    if cycle := graph.find_cycle(graph.merge(entries)):
        problems.append(describe_cycle(cycle))
    for node in graph.nodes:
        if node.output.found_complete:
            graph.move(node, Move.NOTHING_TO_DO)
    idle = {node.id for node in graph.in_state(State.COMPLETE)}
    for found in planner.found.values():
        entry = found.entry
        if found.error:
            problem = failures.describe(found.error).summary
            problems.append(problem if entry.id in problem else f"{entry.id}: {problem}")
        elif entry.id not in idle:
            remark = " (external data, missing)" if is_external(found.task) else ""
            by_list.setdefault(entry.options.task_list, []).append(entry.id + remark)
    for task_list, task_ids in sorted(by_list.items()):
        print(f"Task list {one_line(task_list)}: {len(task_ids)} to run")
        for task_id in task_ids if unit else reversed(task_ids):
            print(f"  {one_line(task_id)}")
    count = sum(map(len, by_list.values()))
    if unit:
        days = [day.id for day in graph.root.required]
        left = sum(day not in idle for day in days)
        print(f"{plural(len(days), unit)}: {left:,} to run, {len(days) - left:,} already complete.")
    print(f"{count} would run, {len(idle)} already complete. Nothing was started.")
    for warning in (*launching.unknown_attributes(root), *ranges.notes(planner.found)):
        print(f"Warning: {one_line(warning)}")
    for problem in problems:
        print(f"Error: {one_line(problem)}")
    return 1 if problems else 0


def _root_problems(root: luigi.Task) -> list[str]:
    try:
        attributes.timeout(root, "swf_wf_start_to_close_timeout")
        options.workflow_settings(root)
    except PipelineError as error:
        return [private.secrets.mask(str(error))]
    return []
