"""See one activity through: run its job, or each task of its group, and tell SWF how it ended."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import Job, RunJob
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import Report
from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf._text import cut, cut_middle, one_line
from luigi_swf.worker.answers import Answers
from luigi_swf.worker.context import WorkerContext
from luigi_swf.worker.endings import HandedBack, JobEnd, Killed, Unable
from luigi_swf.worker.forks_ahead import ForksAhead
from luigi_swf.worker.group_run import GroupRun, is_plain_success
from luigi_swf.worker.host import channel
from luigi_swf.worker.host.channel import Failed, Finished, Interrupted, Order, Planned
from luigi_swf.worker.lease import Lease
from luigi_swf.worker.supervisor import Supervisor
from luigi_swf.worker.turn import Turn

logger = logging.getLogger("luigi_swf.attempts")
_TICK_SECONDS = 0.1
_LAST_WORD_SECONDS = 10


class ActivityRun:
    def __init__(
        self, context: WorkerContext, task: Json, job: Job, worker: str, polled_at: float
    ) -> None:
        """`polled_at` is when the poll was sent."""
        self._context, self._job, self._worker = context, job, worker
        self._id: str = task["activityId"]
        self.leaves_slot = Future[None]()  # done once only our check and our report are left
        self._lease = Lease(context, task, job, polled_at)
        self._group = GroupRun(job) if isinstance(job, RunJob) and job.group else None
        execution = task["workflowExecution"]
        where = (context.domain, execution["workflowId"], execution["runId"])
        self._info = WorkerInfo(
            *where,
            context.interactive,
            context.is_test,
            context.private_flags,
            context.private_values,
        )
        self._current, self._name = job, self._id
        self._early: Turn | None = None  # of the task after the current one
        self._has_run = -1  # the latest position of which only the check is left
        self._moving_on = threading.RLock()
        self._log: str | None = None
        self._input: str = task["input"]
        self._ahead = ForksAhead(
            self._input, self._info, len(job.group) if isinstance(job, RunJob) else 0
        )

    def run(self, ended: Callable[[JobEnd, float], None]) -> JobEnd:
        """Do the job, report to SWF, and return how it ended.

        `ended` is told of each job or task, and how many seconds it took.
        """
        with self._lease as lease, closing(self._ahead):
            turn = self._make_current(self._turn(0))
            while True:
                ending, supervisor = turn.run(), turn.supervisor
                ended_at, lease.last_sign_of_life = time.monotonic(), math.inf
                ended(ending, ended_at - turn.began)
                if isinstance(ending, Killed) and ending.is_left_to_swf and not self._early:
                    lease.stop()
                    telling = _in_background(self._tell_late, False, ending.why)
                    supervisor.finish(ending)
                    self._wait_for(telling)
                    return ending
                self._log = supervisor.finish(ending)
                self._log_ending(ending)
                if not ((group := self._group) and (self._early or self._goes_on(group, ending))):
                    if is_plain_success(ending):
                        self._leave_slot()
                    self._report(ending)
                    return ending
                with self._moving_on:
                    is_unrecorded = self._early and group.beats_each
                    turn, self._early = self._early or self._turn(group.position + 1), None
                    group.go_on(ending, ended_at, self._log, turn.began)
                    self._make_current(turn)
                    self._let_next_begin(group)
                if is_unrecorded:
                    lease.beat_for_good()

    def _turn(self, position: int) -> Turn:
        job, name, order, ahead = self._job, self._id, Order(self._input, self._info), None
        if self._group:
            (job, name), order.position = self._group.member(position), position
            ahead = partial(self._ahead.take, position=position)
        about = (job, order, name, partial(self._listen, position), ahead)
        return Turn(job, name, Supervisor(self._context, self._lease, *about))

    def _make_current(self, turn: Turn) -> Turn:
        self._current, self._name, group = turn.job, turn.name, self._group
        # A heartbeat says that all the tasks before its position have succeeded.
        if group is None or group.is_whole:
            details = {"group": {"finished": group.position}} if group else {}
            where = {"host": self._context.host_name, "log": turn.supervisor.log_location}
            self._lease.details = {**details, **where}
        return turn

    def _let_next_begin(self, group: GroupRun) -> None:
        is_free = self._has_run == group.position and not (self._early or group.beats_each)
        if is_free and group.may_go_on and self._is_wanted():
            self._early = self._turn(group.position + 1)
            self._early.begin_early()
        elif is_free and not group.has_more:
            self._leave_slot()

    def _leave_slot(self) -> None:
        if not self.leaves_slot.done():
            self.leaves_slot.set_result(None)

    def _goes_on(self, group: GroupRun, ending: JobEnd) -> bool:
        """Put on record that the current task has finished, and tell whether the next may begin."""
        if not (is_plain_success(ending) and group.may_go_on and self._is_wanted()):
            return False
        if not group.beats_each:
            return True
        progress = {"finished": group.position + 1}
        self._lease.details = {"group": progress, "host": self._context.host_name}
        return self._lease.beat_for_good() and self._is_wanted()

    def _is_wanted(self) -> bool:
        lease = self._lease
        return not (lease.is_withdrawn or lease.cancel_requested or self._context.draining.is_set())

    def _listen(self, position: int, message: channel.Message | None) -> None:
        group = self._group
        match message:
            case channel.ResourcesKept():
                self._signal(names.RELEASE_SIGNAL, keep=message.amounts)
            case channel.PlannedSoFar():
                self._signal(names.PLANNING_SIGNAL, planned=message.tasks)
            case channel.HasRun() if group:
                with self._moving_on:
                    self._has_run = position
                    self._let_next_begin(group)
            case channel.LeftNoRecord() if group:
                group.beats_each = True
            case None if group:
                with self._moving_on:
                    if not self._early and group.should_split():
                        host = self._context.host_name
                        self._signal(names.SPLIT_SIGNAL, group=group.progress, host=host)

    def _signal(self, name: str, **fields: object) -> None:
        text = payload.encode({"activity": self._id, **fields})
        _in_background(self._say, lambda answers: not answers.signal(name, text))

    def _say(self, send: Callable[[Answers], bool]) -> bool:
        """Tell whether SWF took it, in this run or in a later one."""
        while True:
            answers = self._answers(task := self._lease.task)
            is_taken = send(answers)
            if not (answers.was_unknown and self._lease.follow(task)):
                return is_taken

    def _answers(self, task: Json) -> Answers:
        answers = Answers(self._context, task)
        answers.log, answers.group = self._log, self._group.progress if self._group else {}
        return answers

    def _tell_late(self, finished: bool, why: str = "") -> None:
        has_more = bool(self._group and self._group.has_more)
        self._answers(self._lease.task).tell_late(self._current, finished, why, has_more)

    def _wait_for(self, telling: threading.Thread) -> None:
        """Wait until our late report is sent, or only briefly if the worker is draining.

        The retry should know of that report, but we may still be cut off.
        """
        telling.join(_LAST_WORD_SECONDS)
        while telling.is_alive() and not self._context.draining.is_set():
            telling.join(_TICK_SECONDS)

    def _log_ending(self, ending: JobEnd) -> None:
        match ending:
            case HandedBack():
                logger.info("Handing %s back: %s", self._name, ending.reason)
            case Interrupted():
                logger.info("%s was cancelled", self._name)
            case Planned() if isinstance(self._job, RunJob):
                logger.info("%s waits", self._name)
            case Planned():
                logger.info("Finished %s", self._name)
            case Finished() if ending.report.handed_back:
                logger.info("Handing %s back: %s", self._name, ending.report.handed_back)
            case Finished() if ending.report.handle is not None:
                logger.info("%s waits for its outside job", self._name)
            case Finished() if not ending.report.incomplete:
                if ending.report.lacks_address:
                    logger.warning("Leaving %s to another: a webhook has no address", self._name)
                for problem in ending.report.problems:
                    logger.warning("%s: %s", self._name, one_line(problem))
                logger.info("Finished %s", self._name)

    def _report(self, ending: JobEnd) -> None:
        if not self._say(partial(self._answer, ending)):
            logger.warning(
                "%s: SWF did not take the report, which may have come too late", self._id
            )
            self._tell_late(finished=isinstance(ending, Finished))

    def _answer(self, ending: JobEnd, answers: Answers) -> bool:
        """Return False if SWF has refused a success or a failure."""
        match ending:
            case Failed():
                return answers.fail(ending.failure)
            case Finished() if ending.report.is_a_success:
                report = self._group.whole(ending.report) if self._group else ending.report
                return answers.complete(answers.report(report))
            case Finished():
                answers.cancel(answers.report(ending.report))
            case HandedBack():
                answers.hand_back(ending.reason, ending.is_cut_short)
            case Unable():
                unable = {
                    "worker": self._worker,
                    "traceback": cut_middle(ending.failure.traceback, 4_000),
                    "has_other_code": ending.has_other_code,
                }
                answers.hand_back(cut(ending.failure.summary, 1_000), ending.is_cut_short, unable)
            case Interrupted():
                answers.cancel(answers.report(Report()))
            case Planned() if self._group:
                answers.cancel(answers.report(self._group.whole(Report.decode(ending.text))))
            case Planned() if isinstance(self._job, RunJob):
                answers.cancel(ending.text)
            case Planned():
                answers.complete(ending.text)
        return True


def _in_background(call: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=call, args=args, daemon=True)
    thread.start()
    return thread
