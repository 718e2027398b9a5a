import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from botocore.exceptions import BotoCoreError, ClientError
from local.swf_driver import COMMAND, ServerProcess, decision, markers, schedule, timer, wait_until

NO_AWS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION")


@pytest.fixture
def launch(tmp_path):
    servers = []

    def start(*flags, **options):
        servers.append(ServerProcess(tmp_path / "data", *flags, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


def test_a_workflow_goes_on_after_a_kill(launch):
    server = launch(unset=NO_AWS)
    assert set(server.exports) == {"AWS_ENDPOINT_URL_SWF", *NO_AWS}
    swf = server.driver().register()
    swf.start()
    swf.decide(schedule("running"), schedule("queued"))
    running = swf.poll_activity()
    swf.signal()
    deciding = swf.poll_decision()
    before = swf.history()

    server.kill()
    server = launch("--port", server.port, unset=NO_AWS)
    assert swf.history() == before
    swf.respond(deciding, timer(seconds=1))

    server.kill()
    launch("--port", server.port, unset=NO_AWS)
    woken = swf.poll_decision()
    assert woken["events"][-3]["eventType"] == "TimerFired"
    swf.respond(woken)
    swf.on_task("RespondActivityTaskCompleted", running, result="done")
    assert swf.poll_activity()["activityId"] == "queued"
    swf.decide(decision("CompleteWorkflowExecution"))
    assert swf.describe()["executionInfo"]["closeStatus"] == "COMPLETED"


def test_a_kill_amid_calls_loses_none_that_was_acknowledged(launch):
    server = launch()
    swf = server.driver().register()
    swf.start()
    acknowledged = []

    def signal_until_killed():
        with suppress(BotoCoreError):
            while True:
                swf.signal(input=str(len(acknowledged)))
                acknowledged.append(str(len(acknowledged)))

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(signal_until_killed)
        wait_until(lambda: len(acknowledged) > 50 or sending.done())
        server.kill()
        sending.result()
    launch("--port", server.port)
    stored = [each["input"] for each in swf.all_of("WorkflowExecutionSignaled")]
    assert acknowledged in (stored, stored[:-1])


def test_a_full_disk_stops_the_server_and_keeps_what_was_acknowledged(launch):
    server = launch(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000,) * 2))
    swf = server.driver().register()
    swf.start()
    acknowledged = 0
    with pytest.raises(ClientError, match="StorageFault"):
        while acknowledged < 100:
            swf.signal(input="x" * 30_000)
            acknowledged += 1
    (line,) = server.process.communicate()[1].decode().splitlines()
    assert "cannot keep the local SWF server's data" in line
    assert server.process.returncode == 2
    launch("--port", server.port)
    assert len(swf.all_of("WorkflowExecutionSignaled")) == acknowledged


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(launch, number):
    server = launch()
    assert server.exports == {"AWS_ENDPOINT_URL_SWF": server.url, "AWS_ACCESS_KEY_ID": "testing"}
    server.driver().register()
    server.process.send_signal(number)
    assert server.process.communicate() == (b"", b"")
    assert server.process.returncode == 0


def test_flags_reach_the_engine(launch):
    swf = launch("--history-events", "10", "--poll-seconds", "0", "--throttle").driver().register()
    assert swf.poll_activity()["taskToken"] == ""
    swf.start()
    swf.decide(*markers(10))
    assert len(swf.history()) == 10


def test_a_taken_directory_or_port_and_a_bad_flag_get_a_clear_line(launch, tmp_path):
    port = launch().port
    for flags, message in [
        (["--data", tmp_path / "data"], "another local SWF server is using"),
        (["--data", tmp_path / "other", "--port", port], f"cannot listen on 127.0.0.1:{port}"),
        (["--data", tmp_path / "other", "--poll-seconds", "nan"], "must be a number from 0 to 60"),
    ]:
        result = subprocess.run([*COMMAND, "server", *flags], capture_output=True, text=True)
        assert (result.returncode, result.stdout) == (2, "")
        assert message in result.stderr.splitlines()[-1]
        assert "Traceback" not in result.stderr


def test_the_server_loads_neither_luigi_nor_boto():
    code = (
        "import sys, luigi_swf.local.server, luigi_swf.local.store;"
        "luigi_swf.local.engine.Engine().call('ListDomains', {'registrationStatus': 'REGISTERED'});"
        "print({'luigi', 'boto3', 'botocore'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
