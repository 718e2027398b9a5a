"""How a workflow ended."""

from dataclasses import dataclass
from typing import Literal, cast

from luigi_swf._client.shown_states import ShownStates
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.notices import failure_reason, timeout_reason
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.workflow import Workflow

# The public spellings of `Ending` and `State`.
WorkflowStatus = Literal["completed", "failed", "cancelled", "timed-out", "terminated"]
TaskState = Literal[
    "unplanned",
    "planning",
    "waiting",
    "ready",
    "queued",
    "running",
    "awaiting-data",
    "awaiting-job",
    "backoff",
    "done",
    "complete",
    "marked",
    "failed",
    "blocked",
    "cancelled",
]
# See `shown_states.py`.
ClosedState = TaskState | Literal["interrupted", "not-run", "unknown"]


@dataclass(frozen=True)
class Outcome:
    """How a workflow ended. It is true only if the workflow completed."""

    status: WorkflowStatus
    reason: str
    failed_tasks: list[str]
    errors: dict[str, str]  # the last error of each failed task
    skipped_tasks: list[str]  # what a completed workflow did without: failed, blocked or marked
    counts: dict[ClosedState, int]

    @property
    def succeeded(self) -> bool:
        return self.status == "completed"

    def __bool__(self) -> bool:
        return self.succeeded

    @classmethod
    def of(cls, workflow: Workflow) -> "Outcome":
        if workflow.run.ending is None or workflow.run.end is None:
            raise ValueError("the workflow is still open")
        graph, facts = workflow.graph, workflow.run.end.attributes
        reason = facts.get("reason") or facts.get("cause") or ""
        if workflow.run.ending is Ending.FAILED and workflow.course.verdict:
            reason = failure_reason(workflow)  # SWF's copy is cut short.
        elif workflow.run.ending is Ending.TIMED_OUT:
            reason = timeout_reason(workflow)
        failed = graph.in_state(State.FAILED)
        is_completed = workflow.run.ending is Ending.COMPLETED
        skipped = graph.in_state(State.FAILED, State.BLOCKED, State.MARKED) if is_completed else []
        return cls(
            status=cast(WorkflowStatus, workflow.run.ending.value),
            reason=reason,
            failed_tasks=[node.id for node in failed],
            errors={node.id: node.tries.failure.summary for node in failed if node.tries.failure},
            skipped_tasks=[node.id for node in skipped],
            counts=cast(dict[ClosedState, int], ShownStates(workflow).counts()),
        )
