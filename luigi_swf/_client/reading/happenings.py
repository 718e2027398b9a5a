"""Note, while a history is folded, the parts of its story that neither state nor journal keeps."""

from luigi_swf._protocol import authors, names, payload
from luigi_swf._protocol.authors import Author, change
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution import signals
from luigi_swf._state.execution.tasks import task_signals
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf.events import Event
from luigi_swf._text import cut

_NAMED = 3
_LABEL_CHARS = 200
# A name that has waited longer belongs to a cancel request that was never sent.
_CANCEL_SECONDS = 120
_SIGNALS = {
    names.RETRY_SIGNAL: "Asked to retry {}",
    names.MARK_DONE_SIGNAL: "Asked to mark {} done",
    names.PAUSE_SIGNAL: "Asked to pause",
    names.RESUME_SIGNAL: "Asked to resume",
    names.DRAIN_SIGNAL: "Asked to stop once the running tasks have finished",
}


class Happenings(list[Json]):
    def __init__(self) -> None:
        super().__init__()
        self._canceller: tuple[Author, float] = {}, 0
        self._is_domain_paused = False

    def see(self, workflow: Workflow, event: Event) -> None:
        """Note what an event adds to the story. Call once it has been folded."""
        facts = event.attributes
        match event.type:
            case "WorkflowExecutionSignaled":
                self._signalled(workflow, event)
            case "WorkflowExecutionCancelRequested":
                (by, named_at), self._canceller = self._canceller, ({}, 0)
                by = by if event.time < named_at + _CANCEL_SECONDS else {}
                self.append(change(event.time, "cancel", "Asked to cancel", by))
            case "MarkerRecorded" if facts["markerName"] == names.IGNORED_MARKER:
                notes = payload.decode(facts["details"]).get("notes", ())
                self.extend(change(event.time, "note", note) for note in notes)
            case "DecisionTaskStarted":
                self._note_domain(workflow, event.time)
            case "ActivityTaskTimedOut" if facts["timeoutType"] == "HEARTBEAT":
                job = workflow.activities.open.get(facts["scheduledEventId"])
                if job and job.kind is not JobKind.RUN:  # The journal has the attempts.
                    text = f"The worker {job.where} was lost during a {job.kind.value} job"
                    self.append(change(event.time, "lost-worker", text))

    def _signalled(self, workflow: Workflow, event: Event) -> None:
        name, text = signals.name_of(event), event.attributes.get("input", "")
        if name == names.CANCELLER_SIGNAL:
            self._canceller = authors.split(text)[0], event.time
        elif name in _SIGNALS:
            by, rest = authors.split(text)
            tasks = some(workflow, task_signals.named_in(rest))
            kind = "cancel" if name == names.DRAIN_SIGNAL else name
            self.append(change(event.time, kind, _SIGNALS[name].format(tasks), by))

    def _note_domain(self, workflow: Workflow, time: float) -> None:
        ours = workflow.membership
        if ours.is_answered and ours.is_domain_paused != self._is_domain_paused:
            self._is_domain_paused = ours.is_domain_paused
            kind = "pause" if ours.is_domain_paused else "resume"
            text = f"{kind.capitalize()}d with the whole domain"
            self.append(change(time, kind, text, ours.pause_by))


def some(workflow: Workflow, tasks: list[str]) -> str:
    """Name the first few tasks, and count the others."""
    nodes = workflow.graph.by_id
    labels = (nodes[each].label if each in nodes else each for each in tasks[:_NAMED])
    more = f" and {len(tasks) - _NAMED:,} more" * (len(tasks) > _NAMED)
    return ", ".join(cut(label, _LABEL_CHARS) for label in labels) + more or "no task"
