"""What daemons and commands read of SWF, and what they make of no answer."""

import platform
from collections import Counter
from types import SimpleNamespace
from urllib import request

from swfsim.pipeline import task
from swfsim.service import DOMAIN, Client, client_error
from swfsim.world import World

from luigi_swf._client import execution
from luigi_swf._daemon import detaching
from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf.decider.lookout import Lookout
from luigi_swf.decider.queue_metrics import QueueMetrics
from luigi_swf.worker.open_runs import OpenRuns


def counted(world):
    """Return a client, and its calls. It is throttled while they hold "refuses"."""
    calls = Counter()

    def call(operation, asked):
        calls[operation] += 1
        if calls["refuses"]:
            raise client_error(operation, "ThrottlingException")
        return world.engine.call(operation, asked)

    return Client(call), calls


def test_idle_hosts_share_one_listing_and_stay_if_it_fails():
    world = World([task("a", seconds=100)]).run(5)
    swf, calls = counted(world)
    hosts = [WorkerInfo(DOMAIN, name, world.execution.runId) for name in ("a", "closed")] * 50
    assert list(map(OpenRuns(swf, DOMAIN).may_include, hosts)) == [True, False] * 50
    assert calls == {"ListOpenWorkflowExecutions": 1}
    calls["refuses"] = 1
    assert OpenRuns(swf, DOMAIN).may_include(hosts[1])


def test_following_takes_at_most_a_read_a_second_and_slows_down(monkeypatch):
    world = World([task("a", seconds=3600)])
    swf, calls = counted(world)
    clock = SimpleNamespace(monotonic=lambda: world.now, sleep=world.run)
    monkeypatch.setattr(execution, "time", clock)
    watched = execution.Execution(swf, DOMAIN, "a", world.execution.runId).watch()
    times = [world.elapsed for _ in watched]
    assert sum(each < 10 for each in times) <= 10 and calls.total() == len(times) < 200


def test_the_metrics_of_the_queues_grow_old_and_never_fall_to_zero_for_a_failed_read():
    world = World([task("a", task_list="gpu")], absent_until={"gpu": 100}).run(5)
    swf, calls = counted(world)
    metrics = QueueMetrics(Lookout(swf, DOMAIN, lambda: world.now))

    def unplanned():
        samples = (sample for each in metrics.collect() for sample in each.samples)
        return [(s.labels, s.value) for s in samples if s.name == "luigi_swf_unplanned_tasks"]

    calls["refuses"] = 1
    assert not list(metrics.collect())
    world.run(11)
    calls["refuses"] = 0
    assert unplanned() == [({"task_list": "gpu"}, 1)]
    world.run(11)
    calls["refuses"] = 1
    assert unplanned() == [({"task_list": "gpu"}, 1)]


def test_a_daemon_need_not_ask_macos_for_its_proxies(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(request, "getproxies", lambda: {"https": "http://proxy.invalid"})
    monkeypatch.setattr(request, "getproxies_environment", dict)
    found = detaching._proxy_variables()
    assert found.pop("https_proxy") == "http://proxy.invalid" and list(found) == ["no_proxy"]
