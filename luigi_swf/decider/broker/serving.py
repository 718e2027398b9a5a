"""Answer the broker's decision tasks, and run its errands."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.payload import Json
from luigi_swf._state.broker import recovery, rules
from luigi_swf._state.broker.fold import BrokerRun, Letter
from luigi_swf._state.broker.state import Broker, Member
from luigi_swf._state.cursor import Cursor
from luigi_swf._swf import aws, broker_mail, history
from luigi_swf._swf.decision_tasks import DecisionTask
from luigi_swf._swf.history import SHORT_LAG_SECONDS, HistoryLags
from luigi_swf._swf.retry import warn
from luigi_swf.decider.broker import leftovers

logger = logging.getLogger("luigi_swf")
_LONGEST_PAUSE = 5


class BrokerDecider:
    def __init__(self, swf: Any, domain: str) -> None:
        self._swf, self._domain = swf, domain
        self._cursor: Cursor[BrokerRun] | None = None

    def decide(self, task: DecisionTask) -> list[Json]:
        run = self._fold(task)
        # Whatever does not get done now is tried again later, so stop well before the timeout.
        deadline = time.monotonic() + int(run.start["taskStartToCloseTimeout"]) * 2 / 3
        errands: list[Callable[[], None]] = [partial(self._restore, run)]
        if broker := run.broker:
            errands = [partial(self._deliver, broker, run, letter) for letter in run.letters()]
            probed = (broker.members[name] for name in run.errands.probes)
            errands += [partial(self._look_at, broker, member, run.now) for member in probed]
        for errand in errands:
            if time.monotonic() > deadline:
                break
            try:
                errand()
            except HistoryLags as error:
                logger.info("The broker waits: %s", error)
            except aws.AWS_ERRORS as error:
                warn(error)
                if aws.is_refusal(error) and not aws.is_unknown(error):
                    self._tell_problem(run, f"The broker cannot work: {aws.explain(error)}")
                    break
        if run.refusals:  # Each refusal brings the next decision task at once.
            time.sleep(min(run.refusals, _LONGEST_PAUSE, max(0, deadline - time.monotonic())))
        return run.decisions()

    def _fold(self, task: DecisionTask) -> BrokerRun:
        cursor = self._cursor
        if not cursor or cursor.run_id != task.run_id or cursor.last_event_id > task.last_event_id:
            cursor = self._cursor = Cursor(task.run_id, BrokerRun, BrokerRun.fold)
        return cursor.advance(task.events_after)

    def _restore(self, run: BrokerRun) -> None:
        read = partial(recovery.state_before, self._swf, self._domain, run, may_wait=True)
        try:
            state = history.patiently(read, SHORT_LAG_SECONDS)
        except recovery.TooEarly:
            return  # A timer brings us back.
        # A stale state must never reach a later run.
        self._tell_broker({"state": state.save()}, run.run_id)

    def _deliver(self, broker: Broker, run: BrokerRun, letter: Letter) -> None:
        if self._signal(letter):
            return
        if member := broker.members.get(letter.message.get("member", "")):
            self._look_at(broker, member, run.now)
        elif "roll_call" in letter.message and not self._call_by_id(letter.workflow_id):
            self._tell_broker({"not_open": letter.workflow_id})

    def _signal(self, letter: Letter) -> bool:
        """Return False if the execution has closed."""
        text = payload.encode(letter.message)
        run_id, where = letter.run_id, (self._swf, self._domain, letter.workflow_id)
        with aws.ignoring("UnknownResourceFault"):
            while not broker_mail.signal(*where, run_id, names.BROKER_SIGNAL, text):
                run_id, closed = history.latest_run(*where, run_id), run_id
                if run_id == closed:
                    return False
            return True
        return False

    def _look_at(self, broker: Broker, member: Member, now: float) -> None:
        since = max(rules.earliest_start(broker, member), now - rules.MEMORY_SECONDS)
        try:
            left = leftovers.read(self._swf, self._domain, member, since)
        except aws.AWS_ERRORS as error:
            if not aws.is_unknown(error):
                raise
            is_open = self._may_be_open(broker, member)
            left = None if is_open else {"member": member.id, "is_unreadable": True}
        if left:
            self._tell_broker({"estate": left})

    def _may_be_open(self, broker: Broker, member: Member) -> bool:
        """SWF may deny knowing a new run to a reader, but not to a signal by the workflow's id."""
        namesakes = [m for m in broker.members.values() if m.workflow_id == member.workflow_id]
        # An execution that has planned afresh joins again, with the same start.
        latest = max(reversed(namesakes), key=lambda each: each.started_at)
        if member.closed_at is not None or member is not latest:
            return False
        return self._call_by_id(member.workflow_id)

    def _call_by_id(self, workflow_id: str) -> bool:
        """Tell whether any run of that id is open. Unlike a read, a signal does not lag."""
        text = payload.encode({"roll_call": True})
        where = (self._swf, self._domain, workflow_id)
        return broker_mail.signal(*where, None, names.BROKER_SIGNAL, text)

    def _tell_broker(self, message: Json, run_id: str | None = None) -> None:
        broker_mail.send_if_open(self._swf, self._domain, message, run_id)

    def _tell_problem(self, run: BrokerRun, problem: str) -> None:
        """Fail the workflows that would otherwise wait for ever."""
        senders = {m["workflow"]: m["run"] for m, _ in run.inbox if {"workflow", "run"} <= m.keys()}
        if run.broker:
            senders = {
                m.workflow_id: m.run_id for m in run.broker.members.values() if not m.closed_at
            }
        for workflow_id, run_id in senders.items():
            try:
                self._signal(Letter(workflow_id, run_id, {"problem": problem}))
            except aws.AWS_ERRORS as error:
                warn(error)
