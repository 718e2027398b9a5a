"""Work out how a task is to be scheduled, from its attributes and from Luigi's settings."""

import inspect
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import luigi
import luigi.scheduler
import luigi.worker
from luigi.tools.range import RangeBase

from luigi_swf import config, notify
from luigi_swf._mail.luigi_errors import error_mail
from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.settings import attributes, task_attribute
from luigi_swf._pipeline.settings.attributes import BadAttribute
from luigi_swf._pipeline.settings.declared_notifications import declared, of_every_workflow
from luigi_swf._pipeline.transport import parameters, private
from luigi_swf._pipeline.transport.references import is_external
from luigi_swf._protocol import names
from luigi_swf._protocol.limits import YEAR_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import MUTEX, RESOURCE, Options
from luigi_swf._protocol.waiting import DEFAULT_INTERVAL, LOOK_SECONDS
from luigi_swf._text import cut
from luigi_swf.errors import ConfigError
from luigi_swf.tasks import SwfExternalJob

_LUIGIS_FOR_EVER = 999_999_999
_MAX_TASKS = 450_000
_RUN_EVENTS = (luigi.Event.START, luigi.Event.SUCCESS, luigi.Event.PROCESSING_TIME)


@cache
def worker_config() -> Any:
    return luigi.worker.worker()


@cache
def _scheduler_config() -> Any:
    return luigi.scheduler.scheduler()


def is_wrapper(task: luigi.Task) -> bool:
    """Tell whether the task is complete exactly when its dependencies are."""
    complete = getattr(task.complete, "__func__", None)
    return complete is luigi.WrapperTask.complete and not is_external(task)


def has_no_run(task: luigi.Task) -> bool:
    return getattr(task.run, "__func__", None) is luigi.Task.run


def has_hooks(task: luigi.Task) -> bool:
    """Tell whether running the task would run any of the pipeline's code."""
    cls = type(task)
    if cls.run is not luigi.Task.run or cls.on_success is not luigi.Task.on_success:
        return True
    by_class = luigi_internals.event_handlers(task)
    handlers = (found for base, found in by_class.items() if isinstance(task, base))
    return any(found.get(event) for found in handlers for event in _RUN_EVENTS)


def own_list(task: luigi.Task) -> str:
    return attributes.task_list(task) or names.DEFAULT_TASK_LIST


def real_tasks(tasks: list[luigi.Task]) -> Iterator[luigi.Task]:
    """Yield each of these once, but for a wrapper the tasks below it."""
    stack, seen = tasks[::-1], set()
    while stack:
        if (task := stack.pop()).task_id not in seen:
            seen.add(task.task_id)
            if is_wrapper(task):
                stack += reversed(task.deps())
            else:
                yield task


def real_lists(wrapper: luigi.Task) -> Iterator[str]:
    return map(own_list, real_tasks([wrapper]))


def of_task(task: luigi.Task, task_list: str, interactive: bool) -> Options:
    attributes.no_retry_on(task)
    count, fraction = attributes.tolerance(task)
    chosen = Options(
        family=task.get_task_family(),
        task_list=task_list,
        start_to_close=attributes.timeout(task, "swf_start_to_close_timeout"),
        schedule_to_start=attributes.timeout(task, "swf_schedule_to_start_timeout"),
        heartbeat=attributes.timeout(task, "swf_heartbeat_timeout"),
        **_holds(task),
        tolerated_count=count,
        tolerated_fraction=fraction,
        wrapper=is_wrapper(task),
        does_nothing=is_external(task) or (is_wrapper(task) and not has_hooks(task)),
        is_external=is_external(task),
        can_clear=hasattr(task, "swf_clear"),
        fixed_requires=isinstance(task, RangeBase),
        notify=tuple(
            _events([error_mail(task, interactive), *declared(task, "swf_notifications")])
        ),
        **_retry_policy(task),
        **_batching(task),
        **_waiting(task),
    )
    if chosen.is_external and chosen.wait_timeout:
        # Its attempt is its last look, and may hang too.
        chosen = replace(chosen, start_to_close=chosen.start_to_close or LOOK_SECONDS)
    return replace(chosen, may_group=True) if _may_group(task, chosen) else chosen


def _may_group(task: luigi.Task, chosen: Options) -> bool:
    if False in (attributes.switch(task, "swf_group"), attributes.rerun_on_loss(task)):
        return False
    timeouts = (
        chosen.start_to_close,
        chosen.schedule_to_start,
        chosen.heartbeat,
        task.worker_timeout,
    )
    needs_an_activity = any(timeouts) or chosen.holds or chosen.batch or _has_alarms(task)
    return not (needs_an_activity or chosen.wrapper or chosen.is_outside_job or is_external(task))


def _has_alarms(task: luigi.Task) -> bool:
    """Tell whether a task may declare alarms.

    A property is not called: it may need what only the machine that syncs alarms has.
    """
    return bool(vars(task).get("swf_cw_alarms", getattr(type(task), "swf_cw_alarms", None)))


def priority(task: luigi.Task) -> float:
    value = task_attribute.read(task, "priority") or 0
    if math.isnan(attributes.number(int(value) if isinstance(value, bool) else value)):
        attributes.refuse(task, "priority", value, "a number")
    return value if type(value) is int else max(-1e300, min(float(value), 1e300))


def workflow_settings(root: luigi.Task) -> Json:
    for check in (attributes.fork, attributes.wf_priority, attributes.max_running):
        check(root)
    wanted = declared(root, "swf_wf_notifications")
    with suppress(ConfigError):  # A launch refuses it, and a worker notes it.
        wanted += of_every_workflow()
    return {
        "retry_window": attributes.seconds(root, "swf_wf_retry_window") or 0,
        "notify": _events(wanted),
        "keeps_release": bool(attributes.switch(root, "swf_wf_keep_release")),
        "reuses_process": bool(attributes.switch(root, "swf_wf_reuse_process")),
        "late_after": attributes.seconds(root, "swf_wf_late_after", zero_allowed=False),
    }


def task_limit() -> int:
    return int(config.number("max-tasks", _MAX_TASKS))


def machine_settings() -> Json:
    """Return only what this machine's config sets, so that it amends what is recorded."""
    settings: Json = {}
    if resources := luigi.configuration.get_config().getintdict("resources"):
        settings["resources"] = {names.lock_key(k): v for k, v in resources.items()}
    if config.text("worker-lost-timeout"):
        timeout = config.number("worker-lost-timeout", 0)
        settings["lost_timeout"] = min(math.ceil(timeout), YEAR_SECONDS)
    if config.text("stalled-after-sec"):
        settings["stalled_after"] = min(config.number("stalled-after-sec", 0), YEAR_SECONDS)
    return settings


def _events(wanted: Iterable[notify.Notification | None]) -> list[str]:
    return sorted({event for notification in wanted if notification for event in notification.on})


def _holds(task: luigi.Task) -> Json:
    resources = task.process_resources() or {}
    if not all(0 <= attributes.number(amount) < math.inf for amount in resources.values()):
        attributes.refuse(task, "resources", resources, "a dict of amounts")
    wanted = [(RESOURCE, str(name), float(amount)) for name, amount in resources.items()]
    if (mutex := attributes.mutex(task)) is not None:
        wanted.append((MUTEX, mutex, 1))
    holds = sorted((kind + names.lock_key(name), amount, name) for kind, name, amount in wanted)
    return {
        "holds": tuple((key, amount) for key, amount, _ in holds),
        "hold_names": tuple(cut(private.secrets.mask(name), 200) for *_, name in holds),
    }


def _waiting(task: luigi.Task) -> Json:
    timeout, name = attributes.wait_timeout(task), task.task_id
    is_job = isinstance(task, SwfExternalJob) and not is_external(task)
    if not (is_job or timeout):
        return {}
    if not (is_job or is_external(task)):
        raise BadAttribute(f"{name}: only an ExternalTask or a SwfExternalJob has swf_wait_timeout")
    if is_job and getattr(task.run, "__func__", None) is not SwfExternalJob.run:
        raise BadAttribute(f"{name}: list SwfExternalJob before luigi.Task, and define no run()")
    for method in ("submit", "poll") if is_job else ():
        if getattr(type(task), method) is getattr(SwfExternalJob, method):
            raise BadAttribute(f"{name}: a SwfExternalJob needs a {method}() method")
    for method in ("submit", "poll", "finish", "cancel") if is_job else ():
        # Calling such a function runs none of its code.
        code = getattr(task, method)
        if inspect.iscoroutinefunction(code) or inspect.isgeneratorfunction(code):
            raise BadAttribute(f"{name}: {method}() may neither be async nor yield")
    interval = attributes.seconds(task, "swf_wait_interval", zero_allowed=False) or DEFAULT_INTERVAL
    return {"is_outside_job": is_job, "wait_timeout": timeout, "wait_interval": interval}


def _retry_policy(task: luigi.Task) -> Json:
    retries = attributes.retries(task)
    delay = attributes.seconds(task, "swf_retry_delay")
    backoff = attributes.backoff(task)
    longest = attributes.seconds(task, "swf_retry_max_delay")
    are_luigis = retries is None and _luigi_would_retry(task)
    if are_luigis:
        scheduler = _scheduler_config()
        attempts = scheduler.retry_count if task.retry_count is None else task.retry_count
        retries = math.inf if attempts >= _LUIGIS_FOR_EVER else max(0, attempts - 1)
        delay = scheduler.retry_delay if delay is None else delay
    if retries == math.inf and not delay:
        delay, backoff = 1, backoff or 2
    delay = delay or 0
    if longest is None:
        longest = max(Options.retry_max_delay, delay)
    return {
        "retries": None if retries == math.inf else int(retries or 0),
        "retries_are_luigis": are_luigis,
        "retry_delay": delay,
        "retry_backoff": backoff or 1,
        "retry_max_delay": max(longest, 1) if retries == math.inf else longest,
    }


def _luigi_would_retry(task: luigi.Task) -> bool:
    """Tell whether Luigi's worker would still be there for a retry.

    Luigi's worker leaves when it has nothing to do, unless it is told to stay.
    """
    worker, delay = worker_config(), _scheduler_config().retry_delay
    if is_external(task) and not worker.retry_external_tasks:
        return False
    return bool(delay == 0 or (worker.keep_alive and delay > 0))


def _batching(task: luigi.Task) -> Json:
    batched = batched_names(type(task))
    if not batched or not task.batchable or is_external(task) or isinstance(task, SwfExternalJob):
        return {}
    # One run has one set of private values, and the history must not tell them apart.
    if not all(parameters.is_configured(task, n) for n in parameters.private_names(type(task))):
        return {}
    texts = task.to_str_params()
    same = [task.get_task_family(), *(f"{k}={v}" for k, v in texts.items() if k not in batched)]
    key = names.digest(same)
    size = task.max_batch_size
    return {"batch": key, "batch_size": None if size == math.inf else max(1, int(size))}


@cache
def batched_names(cls: type[luigi.Task]) -> tuple[str, ...]:
    return tuple(cls.batch_param_names())
