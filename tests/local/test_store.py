import gc
import sqlite3
import stat
import tracemalloc
from contextlib import closing

import pytest
from local.swf_driver import DAY, EngineDriver, decision, markers, schedule, timer

from luigi_swf.errors import LuigiSwfError
from luigi_swf.local.store import DATABASE_NAME, FORMAT_VERSION, Store


def test_the_directory_is_private_and_has_one_user_at_a_time(tmp_path):
    directory = tmp_path / "new" / "data"
    with Store(directory):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        assert {stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()} == {0o600}
        with pytest.raises(LuigiSwfError, match="another local SWF server"):
            Store(directory)
    Store(directory).close()


def test_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / DATABASE_NAME)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(LuigiSwfError, match="upgrade luigi-swf"):
        Store(tmp_path)


def test_other_files_in_the_way_get_a_clear_error(tmp_path):
    (tmp_path / DATABASE_NAME).write_text("not a database " * 100)
    for directory in (tmp_path, tmp_path / DATABASE_NAME):
        with pytest.raises(LuigiSwfError, match="cannot keep the local SWF server's data"):
            Store(directory)


def test_a_heartbeat_outlasts_a_restart(tmp_path):
    with Store(tmp_path) as store:
        swf = EngineDriver(store).register()
        swf.start()
        swf.decide(schedule(heartbeatTimeout="10"))
        task = swf.poll_activity()
        swf.skip(8)
        swf.on_task("RecordActivityTaskHeartbeat", task, details="half")
    with Store(tmp_path) as store:
        swf.restart(store)
        assert swf.engine.next_deadline() == swf.now + 10
        swf.skip(10)
        assert swf.all_of("ActivityTaskTimedOut")[0]["details"] == "half"


def test_retention_frees_the_rows_after_a_restart(tmp_path):
    with Store(tmp_path) as store:
        swf = EngineDriver(store).register()
        swf.start()
        swf.terminate()
    with Store(tmp_path) as store:
        swf.restart(store)
        swf.skip(DAY)
    with closing(sqlite3.connect(tmp_path / DATABASE_NAME)) as database:
        for table in ("runs", "events"):
            assert database.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)


def test_closed_runs_take_no_memory_even_after_a_restart(tmp_path):
    def run_workflows(count):
        for index in range(count):
            swf.start(f"w{index}")
            work = schedule(taskList={"name": f"list{index}"}, scheduleToStartTimeout="99")
            swf.decide(work, timer(), *markers(20), decision("CompleteWorkflowExecution"))

    def traced_bytes():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with Store(tmp_path) as store:
        swf = EngineDriver(store).register()
        run_workflows(10)
        tracemalloc.start()
        try:
            run_workflows(200)
            assert traced_bytes() < 50_000
            swf.restart(store)
            assert traced_bytes() < 50_000
        finally:
            tracemalloc.stop()
