import functools
import sys
import threading

import pytest

from luigi_swf._mail import delivery
from luigi_swf._mail.delivery import deliver
from luigi_swf.notify import Callback, Email


def test_a_callback_gets_each_event_in_order(event):
    seen, events = [], [event(attempt=n) for n in range(3)]
    assert deliver([(Callback(seen.append), each) for each in events], str) == []
    assert seen == events


def test_an_async_callback_is_run(event):
    seen = []

    async def page(context):
        seen.append(context["family"])

    assert deliver([(Callback(page), event())], str) == []
    assert seen == ["Load"]


def fail(context, token=None):
    raise ValueError("no\n\x1b[2Jroute")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (fail, "callback fail raised ValueError: no \\x1b[2Jroute"),
        (functools.partial(fail, token="private"), "callback fail raised"),
        (lambda context: sys.exit(3), "SystemExit: 3"),
        (lambda: None, "TypeError"),
    ],
)
def test_a_raising_callback_stops_nothing_else(inbox, event, function, cause):
    seen = []
    targets = [Callback(function)] * 2 + [Callback(seen.append), Email("ops@example.com")]
    (problem,) = deliver([(target, event()) for target in targets], str)
    assert cause in problem
    assert problem.endswith("(2 times)")
    assert "private" not in problem
    assert len(seen) == len(inbox.mails) == 1


def test_a_hanging_callback_is_left_behind_and_then_skipped(inbox, event, configure):
    configure(swfscheduler={"callback-timeout-sec": 0.3})
    release, called = threading.Event(), threading.Event()
    targets = [Callback(lambda context: release.wait())] * 50
    targets += [Callback(lambda context: called.set()), Email("ops@example.com")]
    problems = deliver([(target, event()) for target in targets], str)
    release.set()
    assert problems[0].endswith("did not return within 0.3 s (3 times)")
    assert problems[-1].endswith("it hung 3 times (47 times)")
    assert called.wait(60)
    assert len(inbox.mails) == 1


def test_callbacks_past_the_total_time_are_reported(event, monkeypatch):
    monkeypatch.setattr(delivery, "_CALLBACKS_TOTAL_SEC", 0)
    assert "used up the time" in deliver([(Callback(fail), event())], str)[0]


def test_callbacks_do_not_wait_for_a_dead_mail_server(event, clock):
    times = []
    callback = Callback(lambda context: times.append(clock.now))
    deliver([(Email("ops@example.com"), event()), (callback, event())], str)
    assert (times, clock.now) == ([0], 60)


def test_bad_mail_settings_do_not_stop_callbacks(event, configure):
    configure(email={"method": "pigeon"})
    seen = []
    items = [(Email("ops@example.com"), event()), (Callback(seen.append), event())]
    (problem,) = deliver(items, str)
    assert problem.startswith("mail not sent")
    assert len(seen) == 1
