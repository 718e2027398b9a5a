"""Real deciders on a faulty connection, watched for purity and for agreement with a cold one."""

import pickle

from botocore.exceptions import ClientError

from luigi_swf._protocol.limits import DECISION_SECONDS
from luigi_swf._state.execution.checkpoint import save
from luigi_swf._state.execution.fold import replay
from luigi_swf.decider import loop
from swfsim.referee import Violation
from swfsim.service import DOMAIN, Client, client_error

_LATENCY = 0.02


class _Killed(BaseException):
    pass


class Deciders:
    def __init__(self, world, count, audit_rate):
        self.replies = []  # the decisions of every answer
        self.expired = set()  # runs whose history is gone
        self.before_answer = None  # called once, while the next decision is under way
        self.before_closing = None  # likewise, for the next decision that closes a run
        self._world, self._audit_rate = world, audit_rate
        self._client = Client(self._call)
        self._deciders = [self._new() for _ in range(count)]

    def restart(self):
        self._deciders = [self._new() for _ in self._deciders]

    def decide(self, for_broker=False):
        world = self._world
        number = world.rng.randrange(len(self._deciders))
        if world.faults.strikes("decider-restart"):
            self._deciders[number] = self._new()
        self._decide, loop.decide = loop.decide, self._audited
        try:
            self._is_for_broker, decider = for_broker, self._deciders[number]
            with world.in_charge():
                (decider.poll_for_broker if for_broker else decider.poll)("sim")
        except _Killed:
            self._deciders[number] = self._new()
        except ClientError as error:
            if error.response["Error"]["Code"] not in ("ThrottlingException", "InternalFailure"):
                raise
            world.pass_time(0.2)
        finally:
            loop.decide = self._decide

    def _new(self):
        return loop.LuigiSwfDecider(DOMAIN, client=self._client)

    def _audited(self, workflow, checkpoint):
        world = self._world
        is_unrepeatable = (
            workflow.chain.restoring and workflow.chain.previous_run_id in self.expired
        )
        if is_unrepeatable or world.rng.random() >= self._audit_rate:
            return self._decide(workflow, checkpoint)
        before = pickle.dumps(workflow)
        decisions = self._decide(workflow, checkpoint)
        if pickle.dumps(workflow) != before:
            raise Violation("impure decision", workflow.run.last_event_id)
        cold, handed = replay(workflow.run.id, world.runs[-1][: workflow.run.last_event_id]), None
        if cold.chain.restoring:
            earlier = replay(
                cold.chain.previous_run_id, world.runs[-2][: cold.chain.continued.last_event_id]
            )
            rest = world.runs[-2][cold.chain.continued.last_event_id :]
            starts = [e for e in rest if e.type == "ActivityTaskStarted"]
            handed = None if earlier.chain.restoring else save(earlier, starts)
        if self._decide(cold, handed) != decisions:
            raise Violation("cold decider differs", workflow.run.last_event_id)
        world.referee.totals["audited decisions"] += 1
        return decisions

    def _call(self, operation, request):
        world, strikes = self._world, self._world.faults.strikes
        if world.is_like_aws and (operation != "PollForDecisionTask" or "nextPageToken" in request):
            world.pass_time(_LATENCY)
        is_answer = operation == "RespondDecisionTaskCompleted"
        is_read = operation == "GetWorkflowExecutionHistory"
        is_signal = operation == "SignalWorkflowExecution"
        if is_signal and strikes("lost-message"):
            return {}
        if is_signal and strikes("repeated-message"):
            world.engine.call(operation, request)
        if strikes("throttled-call"):
            raise client_error(operation, "ThrottlingException")
        if is_answer:
            self._before_answer(request["decisions"])
        elif is_read and request["execution"]["runId"] in self.expired:
            raise client_error(operation, "UnknownResourceFault")
        elif (is_read or operation == "PollForDecisionTask") and strikes("short-pages"):
            request = {**request, "maximumPageSize": world.rng.randint(1, 20)}
        try:
            reply = world.engine.call(operation, request)
        except Exception as error:
            # The decider would only log this, and lose the decision task again and again.
            if getattr(error, "code", "") == "ValidationException":
                raise Violation("invalid request", error) from None
            raise
        if strikes("lost-reply"):
            raise client_error(operation, "InternalFailure", status=500)
        if is_read and not request.get("reverseOrder") and strikes("lagging-history"):
            return {"events": reply["events"][: 1 + len(reply["events"]) // 2]}
        return reply

    def _before_answer(self, decisions):
        world = self._world
        if not self._is_for_broker:
            self._let_tests_meddle(decisions)
        if world.faults.strikes("decider-dies"):
            raise _Killed
        if world.faults.strikes("late-decision"):
            world.pass_time(DECISION_SECONDS + 1)
        elif world.faults.strikes("slow-decision"):
            world.pass_time(world.rng.choice([0.05, 1, 3, 10]))

    def _let_tests_meddle(self, decisions):
        self.replies.append(decisions)
        action, self.before_answer = self.before_answer, None
        if action:
            action()
        if decisions and decisions[-1]["decisionType"].endswith("WorkflowExecution"):
            action, self.before_closing = self.before_closing, None
            if action:
                action()
