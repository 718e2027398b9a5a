"""Deliver a batch of notifications. Runs on a worker, with the pipeline imported."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import luigi.notifications

from luigi_swf import config
from luigi_swf._mail import transports, webhooks
from luigi_swf._mail.callbacks import call_all
from luigi_swf._mail.luigi_errors import ErrorEmail
from luigi_swf._mail.mail_queue import MailQueue
from luigi_swf._mail.message import Mail, shortened, split_recipients
from luigi_swf._mail.render import Renderer
from luigi_swf._protocol.limits import NOTICES_PER_ALLOWANCE
from luigi_swf._text import one_line
from luigi_swf.errors import ConfigError, LuigiSwfError
from luigi_swf.notify import Callback, Context, Email, Notification, Webhook

# Together these stay under the ten minutes after which the worker kills a delivery.
_CALLBACKS_TOTAL_SEC = 240
_LONGEST_RETRY_SEC = 240


def lacks_address(notifications: Iterable[Notification]) -> bool:
    return any(isinstance(each, Webhook) and not (each.url or "").strip() for each in notifications)


def deliver(items: Sequence[tuple[Notification, Context]], mask: Callable[[str], str]) -> list[str]:
    """Send mails and posts, and call callbacks. Never raises: returns one line per problem."""
    problems = _Problems(mask)
    with problems.caught("notifications not delivered"):
        started = time.monotonic()
        masked = [(target, _masked_context(context, mask)) for target, context in items]
        mails = [(target, context) for target, context in masked if isinstance(target, Email)]
        calls = [(target, context) for target, context in masked if isinstance(target, Callback)]
        queue, patience = None, min(_seconds("mail-retry-sec", 60, problems), _LONGEST_RETRY_SEC)
        hooks: dict[str | None, list[Context]] = {}
        for target, context in masked:
            if isinstance(target, Webhook):
                hooks.setdefault(target.url, []).append(context)
        threads = ThreadPoolExecutor()
        posts = [threads.submit(webhooks.post, *each, patience) for each in hooks.items()]
        # First the mail, which a callback could take down with the process; its retries last,
        # so that a mail server's outage does not delay a callback that pages someone.
        with problems.caught("mail not sent"):
            if mails and luigi.notifications.email().format != "none":
                queue = _filled_queue(mails, mask, problems)
                queue.send_once()
        if calls:
            timeout = _seconds("callback-timeout-sec", 30, problems)
            allowances = math.ceil(
                len({(c.task_id, c.attempt) for _, c in calls}) / NOTICES_PER_ALLOWANCE
            )
            call_all(calls, timeout, started + _CALLBACKS_TOTAL_SEC * allowances, problems.add)
        if queue:
            queue.retry_for(patience)
        threads.shutdown()
        for problem in filter(None, (each.result() for each in posts)):
            problems.add(problem)
    return problems.lines()


class _Problems:
    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._counts: Counter[str] = Counter()

    def add(self, text: str) -> None:
        self._counts[shortened(one_line(self._mask(text)), 500)] += 1

    @contextmanager
    def caught(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            kind = "" if isinstance(error, LuigiSwfError) else f"{type(error).__name__}: "
            self.add(f"{consequence}: {kind}{error}")

    def lines(self) -> list[str]:
        return [line if n == 1 else f"{line} ({n} times)" for line, n in self._counts.items()]


def _filled_queue(
    items: list[tuple[Email, Context]], mask: Callable[[str], str], problems: _Problems
) -> MailQueue:
    settings = luigi.notifications.email()
    renderer = Renderer(settings.prefix, settings.traceback_max_length, mask, problems.add)
    queue = MailQueue(transports.configured(), problems.add)
    batches: dict[Email, dict[object, tuple[Email, Context]]] = {}
    for email, context in items:
        # An Email that is declared twice gets an event once.
        event = (context.event, context.scope, context.task_id, context.attempt, context.exception)
        batches.setdefault(email, {}).setdefault(event, (email, context))
    for email, batch in batches.items():
        with problems.caught("mail not sent"):
            to = split_recipients(email.to)
            if isinstance(email, ErrorEmail) and settings.method == "sns":
                # Luigi publishes to the first and ignores the owners' addresses after it.
                to = to[:1]
            sender = (email.sender or settings.sender).strip()
            queue.add(Mail(sender, tuple(to), renderer.render(list(batch.values()))))
    return queue


def _seconds(key: str, default: float, problems: _Problems) -> float:
    try:
        return config.number(key, default)
    except ConfigError as error:
        problems.add(f"{error}; using {default:g}")
        return default


def _masked_context(context: Context, mask: Callable[[str], str]) -> Context:
    """Mask before rendering: an escaped or shortened value is no longer recognised."""

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [masked(entry) for entry in value]
        return mask(value) if isinstance(value, str) else value

    values = {name: masked(value) for name, value in vars(context).items()}
    values.update(event=context.event, scope=context.scope)
    return Context(**values)
