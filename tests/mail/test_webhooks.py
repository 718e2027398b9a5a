import pytest

from luigi_swf._mail.delivery import deliver
from luigi_swf.notify import Webhook


def test_users_text_stays_text(webhook, event):
    hostile = event(exception="<!channel> *bold* <http://x|y> & \x1b", parameters={"a": "<@U1>"})
    assert deliver([(Webhook(webhook.url), hostile)], str) == []
    (post,) = webhook.posts
    assert post["mrkdwn"] is False and not set("<>\x1b") & set(post["text"])
    assert "Task failed: Load(a=&lt;@U1&gt;)\n&lt;!channel&gt;" in post["text"]


def test_many_events_make_one_short_post_after_an_outage(webhook, event):
    webhook.statuses = [503, 429]
    events = [event(task_id=f"t{n}", exception=f"{chr(97 + n % 26)} failed") for n in range(500)]
    assert deliver([(Webhook(webhook.url), each) for each in events], str) == []
    (post,) = webhook.posts
    assert post["text"].startswith("500 tasks failed") and len(post["text"]) < 4_000


@pytest.mark.parametrize("status", [302, 404, None])
def test_a_problem_never_shows_the_address(webhook, event, configure, status):
    configure(swfscheduler={"mail-retry-sec": 0})
    webhook.statuses = [status]
    hook = Webhook(webhook.url if status else "http://127.0.0.1:9/s3cr3t")
    (problem,) = deliver([(hook, event())], str)
    assert str(status or "could not be reached") in problem and "s3cr3t" not in problem + repr(hook)
