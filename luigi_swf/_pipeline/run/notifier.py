"""Send a batch of notices to whoever the tasks declare."""

import shlex
from collections.abc import Callable, Iterator
from functools import cache, partial
from urllib.parse import urlencode

import luigi

from luigi_swf import config
from luigi_swf._mail.luigi_errors import error_mail
from luigi_swf._pipeline.settings.declared_notifications import declared, of_every_workflow
from luigi_swf._pipeline.transport.private import secrets
from luigi_swf._protocol.job import Notice, NotifyJob
from luigi_swf._protocol.results import Report
from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf.notify import Context, Email, Event, Notification, Webhook

_PROBLEMS_TOLD = 10


def send(job: NotifyJob, info: WorkerInfo, build: Callable[[str], luigi.Task]) -> Report:
    # Jinja and smtplib are of no use to an ordinary attempt.
    from luigi_swf._mail.delivery import deliver, lacks_address

    items, problems = [], []
    of_root = cache(lambda: declared(build(job.tasks[0]), "swf_wf_notifications"))
    of_all = cache(_mail_of_every_workflow if info.is_test else of_every_workflow)
    finders = [partial(_of_workflow, of_all)]
    # Without the pipeline, only the config can say who is to be told.
    if not job.is_bare:
        finders += [partial(_of_workflow, of_root), partial(_of_task, build, info.interactive)]
    for data in job.notices:
        notice = Notice(**data)
        wanted: list[tuple[Notification, Event]] = []
        for find in finders:
            try:
                wanted += [each for each in find(notice) if each not in wanted]
            except Exception as error:
                problems.append(secrets.mask(f"{notice.task}: {error}"))
        if info.is_test:
            wanted = [each for each in wanted if not isinstance(each[0], Webhook)]
        items += [(each, _context(event, notice, job, info)) for each, event in wanted]
    if job.may_decline and lacks_address(each for each, _ in items):
        return Report(lacks_address=True)
    problems += deliver(items, secrets.mask)
    return Report(problems=[text[:500] for text in problems[:_PROBLEMS_TOLD]])


_Wanted = Iterator[tuple[Notification, Event]]


def _mail_of_every_workflow() -> list[Notification]:
    """Return only the config's mail, for the test kit.

    The config's callbacks are the site's, and may page someone. The kit can turn mail off.
    """
    return [each for each in of_every_workflow() if isinstance(each, Email)]


def _of_workflow(find: Callable[[], list[Notification]], notice: Notice) -> _Wanted:
    event = notice.event if notice.of_workflow else f"task-{notice.event}"
    return _asking_for(event, find())


def _of_task(build: Callable[[str], luigi.Task], interactive: bool, notice: Notice) -> _Wanted:
    if notice.of_workflow or not notice.for_task:
        return
    task = build(notice.task)
    wanted = declared(task, "swf_notifications")
    # Luigi does not mail about data that has yet to arrive.
    if not notice.missing_data and (luigis := error_mail(task, interactive)):
        wanted.append(luigis)
    yield from _asking_for(notice.event, wanted)


def _asking_for(event: str, notifications: list[Notification]) -> _Wanted:
    return ((each, on) for each in notifications for on in set(each.on) if on == event)


def _context(event: Event, notice: Notice, job: NotifyJob, info: WorkerInfo) -> Context:
    went_wrong = notice.event in ("failure", "retry")
    of_task = not notice.of_workflow
    place = ["--local"] if job.task_list is None else ["--domain", info.domain]
    subject = [info.workflow_id, *([notice.task] if of_task else [])]

    def url(action: str) -> str | None:
        base = config.text("ui-url")
        query = {"workflow": info.workflow_id, "run": info.run_id}
        if task := notice.task if of_task else notice.culprit * (action == "log"):
            query["task"] = task
        if of_task and notice.attempt:
            query["attempt"] = str(notice.attempt)
        return base and f"{base.rstrip('/')}/#{urlencode({**query, 'action': action})}"

    def command(name: str, *flags: str) -> str:
        """Spell a command that names this run, so that an old mail starts nothing twice."""
        return shlex.join(["luigi-swf", name, *place, *subject, f"--run-id={info.run_id}", *flags])

    can_mark = went_wrong and of_task
    answers = [f"--attempt={notice.attempt}"] if of_task and notice.attempt else []
    return Context(
        event=event,
        scope="task" if of_task else "workflow",
        task_id=notice.task,
        family=notice.family,
        parameters=notice.params,
        attempt=notice.attempt,
        max_attempts=notice.max_attempts,
        exception=notice.exception,
        traceback=notice.traceback,
        host=notice.host,
        release=notice.release,
        duration=notice.duration,
        log_location=notice.log,
        domain=info.domain,
        workflow_id=info.workflow_id,
        run_id=info.run_id,
        counts=job.counts,
        failed_tasks=job.failed_tasks,
        retry_command=command("retry", *answers) if went_wrong else "",
        mark_done_command=command("mark-done", "--start-again") * can_mark,
        log_url=url("log"),
        retry_url=url("retry") if went_wrong else None,
        mark_done_url=url("mark-done") if can_mark else None,
    )
