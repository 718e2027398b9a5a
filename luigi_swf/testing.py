"""Test a pipeline with real SWF behaviour: a server, a decider and workers, and a clock to skip.

with testing.start(Report()) as workflow:
    assert workflow.wait().succeeded
    assert workflow.attempts(Fetch()) == 3
"""

import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import luigi

from luigi_swf._client.execution import Execution
from luigi_swf._client.outcome import Outcome, TaskState
from luigi_swf._pipeline.launch import launching
from luigi_swf._pipeline.transport import naming
from luigi_swf._protocol import names
from luigi_swf._standalone import embedded
from luigi_swf._standalone.routing import Router, TaskLists
from luigi_swf._state.execution.graph.lookup import Lookup
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import Follower, has_ended
from luigi_swf._swf import aws, registration
from luigi_swf._task_logs import LogStore
from luigi_swf.local.engine import Engine
from luigi_swf.local.server import Server

__all__ = ["Outcome", "TaskState", "TestWorkflow", "run", "start"]

_DOMAIN = _KEY = "test"
_TICK_SECONDS = 0.01

TaskName = luigi.Task | str


class _SkippingServer:
    def __init__(self) -> None:
        self._skipped = 0.0
        self._engine = Engine(clock=lambda: time.time() + self._skipped)
        self.server = Server(self._engine, _KEY)

    def skip_to_timer(self, workflow_id: str, run_id: str, last_seen: int) -> None:
        """Skip only while nothing runs, and only past a state that the test has had a look at."""
        run = {"domain": _DOMAIN, "execution": {"workflowId": workflow_id, "runId": run_id}}

        def skip() -> None:
            engine = self._engine
            newest = {**run, "reverseOrder": True, "maximumPageSize": 1}
            last = engine.call("GetWorkflowExecutionHistory", newest)["events"][0]["eventId"]
            if last == last_seen and not _is_busy(engine) and (due := engine.next_timer()):
                self._skipped += max(0, due - engine.clock())

        self.server.run_in_loop(skip)


def _is_busy(engine: Engine) -> bool:
    """Tell whether the workflow or the broker has an activity open or a decision to make."""
    every_run = {"domain": _DOMAIN, "startTimeFilter": {"oldestDate": 0}}
    for info in engine.call("ListOpenWorkflowExecutions", every_run)["executionInfos"]:
        run = {"domain": _DOMAIN, "execution": info["execution"]}
        counts = engine.call("DescribeWorkflowExecution", run)["openCounts"]
        if counts["openActivityTasks"] or counts["openDecisionTasks"]:
            return True
    return False


class TestWorkflow:
    """A running workflow. A task is given as an instance, an id or `Family(param=value)`."""

    __test__ = False

    def __init__(self, execution: Execution, server: _SkippingServer, router: Router) -> None:
        self.execution = execution
        self._router = router
        self._server = server
        self._journal: list[Activity] = []
        self._follower = Follower(
            execution.swf, _DOMAIN, execution.workflowId, execution.runId, self._journal
        )
        self._workflow = self._follower.refresh()

    def wait(self, timeout: float = 60) -> Outcome:
        """Skip every wait until the workflow ends. The timeout is in real seconds."""
        self._wait_until(has_ended, timeout, "the workflow to end")
        return Outcome.of(self._workflow)

    def wait_for(self, task: TaskName, state: TaskState, timeout: float = 60) -> None:
        """Skip waits until the task is in a state such as `running`, `backoff` or `failed`."""
        wanted = State(state)

        def is_there(workflow: Workflow) -> bool:
            return [node.state for node in self._matches(task)] == [wanted]

        self._wait_until(is_there, timeout, f"{_name(task)} to be {state}")

    def signal(self, name: str, input: str | None = None) -> None:
        self.execution.signal(name, input)

    def retry(self, *tasks: TaskName) -> None:
        self.signal(names.RETRY_SIGNAL, "\n".join(self._node(task).id for task in tasks))

    def mark_done(self, *tasks: TaskName) -> None:
        self.signal(names.MARK_DONE_SIGNAL, "\n".join(self._node(task).id for task in tasks))

    def cancel(self) -> None:
        self.execution.request_cancel()

    def state(self, task: TaskName) -> TaskState:
        return self._node(task).state.value

    def task_list(self, task: TaskName) -> str:
        return self._node(task).options.task_list

    def attempts(self, task: TaskName) -> int:
        """Count the attempts that have started. Resuming after a `yield` is not a new one."""
        return self._node(task).tries.attempts

    def errors(self, task: TaskName) -> list[str]:
        """Return the error of each attempt that had one, as `ValueError: message`."""
        task_id = self._node(task).id
        own = (each for each in self._journal if any(node.id == task_id for node in each.nodes))
        return [each.failure.summary for each in own if each.failure]

    @property
    def elapsed(self) -> float:
        """Seconds from the start to the latest event, skipped ones included."""
        return self._workflow.now - self._workflow.chain.started_at

    def _wait_until(self, condition: Callable[[Workflow], bool], timeout: float, what: str) -> None:
        deadline = time.monotonic() + timeout
        while not condition(workflow := self._refresh()):
            if has_ended(workflow):
                outcome = Outcome.of(workflow)
                raise AssertionError(
                    f"waited for {what}, but it {outcome.status}: {outcome.errors}"
                )
            self._router.check(workflow)
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {timeout} s for {what}; tasks: {workflow.counts()}")
            where = (self.execution.workflowId, workflow.run.id, workflow.run.last_event_id)
            self._server.skip_to_timer(*where)
            time.sleep(_TICK_SECONDS)

    def _refresh(self) -> Workflow:
        if not has_ended(self._workflow):
            self._workflow = self._follower.refresh()
        return self._workflow

    def _matches(self, task: TaskName) -> list[Node]:
        return Lookup(self._workflow.graph).find(_name(task))

    def _node(self, task: TaskName) -> Node:
        self._refresh()
        found = self._matches(task)
        if len(found) != 1:
            raise LookupError(f"{_name(task)} matches {len(found)} of the workflow's tasks")
        return found[0]


@contextmanager
def start(
    root: luigi.Task, workers: int = 2, send_mail: bool = False, task_lists: TaskLists | None = None
) -> Iterator[TestWorkflow]:
    """Start a workflow in the current directory. Leaving the block stops whatever still runs."""
    if isinstance(task_lists, str):
        raise TypeError(f"task_lists is a list or a dict: write [{task_lists!r}]")
    flags = {} if send_mail else {"email_format": "none"}
    prepared = launching.prepare([root], is_test=True, flags=flags)
    for warning in prepared.warnings:
        warnings.warn(warning, stacklevel=3)
    with ExitStack() as stack:
        skipping = _SkippingServer()
        serving = threading.Thread(target=skipping.server.serve, daemon=True)
        serving.start()
        stack.callback(serving.join)
        stack.callback(skipping.server.stop)
        swf = aws.local_client(skipping.server.port, _KEY)
        registration.register_domain(swf, _DOMAIN)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="luigi-swf-")))
        logs = LogStore(folder, ignore_config=True)
        daemons = stack.enter_context(
            embedded.Daemons(swf, _DOMAIN, prepared, workers, logs, is_test=True)
        )
        execution = daemons.launch(names.DEFAULT_VERSION, names.DECISION_TASK_LIST, only_list=None)
        router = stack.enter_context(Router(daemons, execution, task_lists))
        workflow = TestWorkflow(execution, skipping, router)
        yield workflow
        if not has_ended(workflow._refresh()):
            execution.terminate("the test is over")
            workflow._refresh()


def run(
    root: luigi.Task,
    workers: int = 2,
    send_mail: bool = False,
    timeout: float = 60,
    task_lists: TaskLists | None = None,
) -> TestWorkflow:
    """Run a workflow to its end, skipping every wait. `wait()` then returns its outcome."""
    with start(root, workers, send_mail, task_lists) as workflow:
        workflow.wait(timeout)
    return workflow


def _name(task: TaskName) -> str:
    return task if isinstance(task, str) else naming.identity(task)
