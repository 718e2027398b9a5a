from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import DOMAIN
from ui.large_workflow import WORKFLOW_ID, Simulation

from luigi_swf._client.backend import Backend
from luigi_swf._protocol.limits import Limits
from luigi_swf._swf.rate_limit import TokenBucket
from luigi_swf._task_logs import LogStore
from luigi_swf._ui.reading import Reader
from luigi_swf.errors import ServiceError
from luigi_swf.local.store import Store


def test_many_tabs_cost_swf_no_more_than_one(project):
    with Store(project.path / "swf-data") as store:
        limits = Limits(history_events=400)
        Simulation(store, DOMAIN, 200, lambda task: task == "Index", limits).run(retry_window=600)
    project.server()
    now, calls = [0], Counter()
    project.swf.meta.events.register(
        "before-call.swf", lambda model, **_: calls.update([model.name])
    )
    reader = Reader(Backend(project.swf, DOMAIN, LogStore()), clock=lambda: now[0])
    (listed,) = reader.catalogue().executions

    def look(run_id):
        reader.catalogue()
        with reader.record(WORKFLOW_ID, run_id) as record:
            return record

    record = look(listed.run_id)
    assert record.earliest_run_id != listed.run_id and look(record.earliest_run_id) is record
    calls.clear()
    with ThreadPoolExecutor(8) as tabs:
        for now[0] in range(1, 11):
            list(tabs.map(look, [listed.run_id, record.earliest_run_id] * 20))

    assert calls == {
        "GetWorkflowExecutionHistory": 5,
        "ListOpenWorkflowExecutions": 1,
        "ListClosedWorkflowExecutions": 1,
    }
    calls.clear()
    refused = Reader(Backend(project.swf, "no-such-domain", LogStore()), clock=lambda: 0)
    for _ in range(5):
        with pytest.raises(ServiceError, match="nothing has been launched in the domain"):
            refused.catalogue()
    assert calls.total() == 1


def test_a_token_bucket_allows_a_burst_and_then_its_rate():
    bucket = TokenBucket(size=4, rate=2, now=0)
    waits = [wait for now in (0, 100) for _ in range(6) if (wait := bucket.reserve(now))]
    assert waits == [0.5, 1.0, 0.5, 1.0]
