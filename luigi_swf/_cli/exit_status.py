"""Choose the exit status of `luigi-swf run`, with Luigi's `[retcode]` settings if any are set."""

from luigi_swf import config
from luigi_swf._protocol.results import DISABLED
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import BAD, State
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf.errors import ConfigError


def configured() -> dict[str, int]:
    """Return the codes that the config or the flags set. Call while the flags are in force."""
    from luigi.cmdline_parser import CmdlineParser
    from luigi.retcodes import retcode

    flags = getattr(CmdlineParser.get_instance(), "known_args", None)
    codes = {}
    for name, _ in retcode.get_params():
        if text := getattr(flags, f"retcode_{name}", None) or config.text(name, "retcode"):
            if not (text.strip().isdecimal() and int(text) <= 255):
                raise ConfigError(f"[retcode] {name} must be a number from 0 to 255, not {text!r}")
            codes[name] = int(text)
    return codes


def of(workflow: Workflow, retcodes: dict[str, int]) -> int:
    """As in Luigi the highest code that applies wins, or else `not_run`. With none set it is 1."""
    if workflow.run.ending is Ending.COMPLETED:
        return 0
    causes = set(map(_cause, workflow.graph.in_state(State.FAILED)))
    if workflow.course.fatal:
        causes.add("scheduling_error")
    # Luigi's summary does not follow a yield, so it finds no cause for the task that waits there.
    blocked = workflow.graph.in_state(State.BLOCKED)
    is_unexplained = any(BAD.isdisjoint(dep.state for dep in node.required) for node in blocked)
    if (
        workflow.run.ending is not Ending.FAILED
        or not causes
        or (is_unexplained and "not_run" in retcodes)
    ):
        causes.add("not_run")
    highest = max(retcodes.get(cause, 0) for cause in causes)
    return highest or retcodes.get("not_run") or int(not causes <= retcodes.keys())


def _cause(node: Node) -> str:
    if node.planning.broken:
        return "scheduling_error"
    if node.tries.failure and node.tries.failure.missing_data:
        return "missing_data"
    is_disabled = node.tries.failure and node.tries.failure.reason == DISABLED
    return "task_failed" if node.tries.attempts and not is_disabled else "not_run"
