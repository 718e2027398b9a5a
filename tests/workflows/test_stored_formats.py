"""What a release stored must open in every later one. Never regenerate the fixtures."""

import json
import shutil
import threading
import time
from pathlib import Path

import pytest
from harness import DOMAIN

from luigi_swf.client.execution import Execution
from luigi_swf.decider.events import Event
from luigi_swf.decider.fold import replay
from luigi_swf.local.engine import Engine
from luigi_swf.local.server import Server
from luigi_swf.local.store import Store

pytestmark = pytest.mark.parametrize(
    "folder",
    sorted((Path(__file__).parents[1] / "fixtures").glob("format-*")),
    ids=lambda p: p.name,
)


def runs(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


@pytest.mark.parametrize(
    ("name", "ending", "counts"),
    [
        ("finished", "completed", {"done": 23, "complete": 1}),
        ("half", None, {"done": 20, "backoff": 1, "waiting": 3}),
    ],
)
def test_histories_fold(folder, name, ending, counts):
    states = [
        replay(run, map(Event.from_swf, events)) for run, events in runs(folder, name).items()
    ]
    assert (states[0].ending, states[-1].ending) == ("continued", ending)
    assert (states[-1].counts(), states[-1].wf_run_id) == (counts, states[0].run_id)


def test_the_database_opens_and_its_open_workflow_finishes(folder, project):
    (project.path / "data").mkdir()
    shutil.copy(folder / "swf.sqlite3", project.path / "data")
    shutil.copy(folder / "stored.py", project.path)
    for name in ("half.in", *(f"Part-half{n}.out" for n in range(20))):
        project.write(name, "as it was")
    # The clock resumes when the backoff ends, however old the fixture has become.
    stored_at = list(runs(folder, "half").values())[-1][-1]["eventTimestamp"]
    behind = time.time() - stored_at - 3600
    with Store(project.path / "data") as store:
        server = Server(Engine(store, clock=lambda: time.time() - behind), "testing")
        serving = threading.Thread(target=server.serve)
        serving.start()
        try:
            project.connect(f"http://127.0.0.1:{server.port}")
            project.decider()
            project.worker()
            for name in ("finished", "half"):
                first_run, events = next(iter(runs(folder, name).items()))
                root_id = replay(first_run, map(Event.from_swf, events)).graph.root.id
                assert Execution(project.swf, DOMAIN, root_id, first_run).wait(60).succeeded
        finally:
            server.stop()
            serving.join()
    assert project.read("Wired-half.out") == first_run
    assert project.read("Part-half19.out") == "as it was"
