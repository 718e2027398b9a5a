from swfsim.domain import Domain
from swfsim.pipeline import task
from swfsim.service import DOMAIN

from luigi_swf._protocol import names
from luigi_swf._state.follower import Follower
from luigi_swf._swf import broker_mail


def test_a_task_that_the_new_release_lacks_does_not_run_and_cannot_be_steered():
    root = task("root", "t0", "t1", family="Root", wrapper=True, does_nothing=True)
    failing = task("t1", script=["fail"], retries=1, retry_delay=30)
    domain = Domain([root, task("t0"), failing, task("t2", seconds=300)])
    domain.fleet.deploy("r0")
    domain.launch("root")
    domain.run(seconds=20).fleet.deploy("r1")
    root.deps = ["t0", "t2"]
    domain.run(seconds=100)
    broker_mail.signal(domain.swf, DOMAIN, "root", None, names.MARK_DONE_SIGNAL, "t1")
    domain.run()
    workflow = Follower(domain.swf, DOMAIN, "root", domain.run_ids["root"][0]).refresh()
    assert sorted(name for _, name, _ in domain.referee.starts) == ["t0", "t1", "t2"]
    assert (workflow.counts(), workflow.release.label) == ({"done": 3, "cancelled": 1}, "r1")
    assert "t1 is from the plan of an earlier release" in workflow.notes.latest[-1]
