import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError
from local.swf_driver import BotoDriver, EngineDriver, schedule, timer, wait_until

from luigi_swf.errors import LuigiSwfError
from luigi_swf.local.server import Server

HEADERS = {
    "Host": "127.0.0.1",
    "Authorization": "AWS4-HMAC-SHA256 Credential=testing/20250101/us-east-1/swf/aws4_request",
    "X-Amz-Target": "SimpleWorkflowService.DescribeDomain",
}
BODY = b'{"name": "d"}'


class Served:
    """A server in a thread, whose engine has one run and a clock that stands still."""

    def __init__(self, quotas=None, **options):
        self.inside = EngineDriver(**quotas or {}).register()
        self.inside.start()
        self.server = Server(self.inside.engine, "testing", **options)
        self.thread = threading.Thread(target=self.server.serve)
        self.thread.start()
        self.connections = []

    def boto(self, access_key_id="testing"):
        return BotoDriver(f"http://127.0.0.1:{self.server.port}", access_key_id)

    def send(self, body=BODY, method="POST", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port)
        self.connections.append(connection)
        merged = {name: value for name, value in {**HEADERS, **headers}.items() if value}
        connection.request(method, "/", body, merged)
        return connection

    def poll(self):
        body = json.dumps({"domain": "d", "taskList": {"name": "workers"}})
        return self.send(body, **{"X-Amz-Target": "SimpleWorkflowService.PollForActivityTask"})

    def wait_for(self, part, count):
        wait_until(lambda: len(getattr(self.server, part)) == count)

    def decide(self, *decisions):
        self.server.run_in_loop(lambda: self.inside.decide(*decisions))


def answer(connection):
    response = connection.getresponse()
    return response.status, json.loads(response.read())


@pytest.fixture
def serve():
    started = []

    def start(**options):
        started.append(Served(**options))
        return started[-1]

    yield start
    for served in started:
        served.server.stop()
        served.thread.join()
        for connection in served.connections:
            connection.close()


def test_the_poll_that_waited_longest_wins_and_stop_answers_the_rest(serve):
    served = serve()
    first = served.poll()
    served.wait_for("_held", 1)
    second = served.poll()
    served.wait_for("_held", 2)
    served.boto().decide(schedule())
    assert answer(first)[1]["activityId"] == "a"
    served.server.stop()
    assert answer(second) == (200, {"taskToken": "", "startedEventId": 0})
    served.thread.join()
    with pytest.raises(LuigiSwfError, match="has stopped"):
        served.server.run_in_loop(list)


def test_an_idle_poll_ends_empty(serve):
    assert serve(poll_seconds=0.01).boto().poll_activity()["taskToken"] == ""


@pytest.mark.parametrize("keep", [False, True])
def test_an_abandoned_poll_wins_a_task_only_on_request(serve, keep):
    served = serve(keep_abandoned_polls=keep)
    poll = served.poll()
    served.wait_for("_held", 1)
    poll.close()
    wait_until(lambda: not served.server._http._connections)
    served.decide(schedule())
    assert served.boto().pending("Activity", "workers") == (0 if keep else 1)


def test_skipping_the_clock_in_the_loop_answers_a_held_poll(serve):
    served = serve()
    served.decide(timer(seconds=1000))

    def skip():
        served.inside.now = served.inside.engine.next_timer()
        return threading.current_thread()

    with ThreadPoolExecutor() as pool:
        poll = pool.submit(served.boto().poll_decision)
        served.wait_for("_held", 1)
        assert served.server.run_in_loop(skip) is served.thread
        assert poll.result()["events"][-3]["eventType"] == "TimerFired"


def test_run_in_loop_passes_errors_on(serve):
    server = serve().server
    with pytest.raises(ZeroDivisionError):
        server.run_in_loop(lambda: 1 / 0)
    assert server.run_in_loop(lambda: 7) == 7


def test_a_held_poll_is_throttled_once(serve):
    served = serve(quotas={"throttle": True, "rates": {"PollForActivityTask": (1, 0)}})
    poll = served.poll()
    served.wait_for("_held", 1)
    served.decide(schedule())
    assert answer(poll)[1]["activityId"] == "a"
    with pytest.raises(ClientError, match="ThrottlingException"):
        served.boto().poll_activity()


def test_too_many_pollers_are_refused(serve):
    served = serve(quotas={"pollers_per_task_list": 1})
    served.poll()
    served.wait_for("_held", 1)
    swf = served.boto()
    with pytest.raises(swf.client.exceptions.LimitExceededFault):
        swf.poll_activity()


def test_an_oversized_request_is_refused_and_a_large_one_is_not(serve):
    swf = serve().boto()
    task = swf.poll_decision()
    decisions = [schedule(str(index), input="é" * 5000) for index in range(100)]
    with pytest.raises(ClientError, match="the limit is 1000000"):
        swf.respond(task, *decisions)
    swf.respond(task, *decisions[:30])
    assert swf.poll_activity()["input"] == "é" * 5000


def test_another_access_key_is_refused(serve):
    with pytest.raises(ClientError, match="UnrecognizedClientException"):
        serve().boto("other").call("DescribeDomain", name="d")


@pytest.mark.parametrize(
    ("changes", "status", "code"),
    [
        ({"Host": "localhost:1234", "Origin": "http://localhost:1234"}, 200, ""),
        ({"Host": "example.test"}, 403, "AccessDeniedException"),
        ({"Host": "127.0.0.1.example.test"}, 403, "AccessDeniedException"),
        ({"Origin": "http://example.test"}, 403, "AccessDeniedException"),
        ({"Origin": "null"}, 403, "AccessDeniedException"),
        ({"Authorization": None}, 403, "MissingAuthenticationTokenException"),
        ({"method": "GET"}, 400, "UnknownOperationException"),
        ({"X-Amz-Target": "DynamoDB_20120810.ListTables"}, 400, "UnknownOperationException"),
        ({"body": b"{"}, 400, "SerializationException"),
        ({"body": b"[]"}, 400, "ValidationException"),
        ({"Content-Length": "-1"}, 400, "MalformedHttpRequestException"),
        ({"Transfer-Encoding": "chunked"}, 400, "MalformedHttpRequestException"),
    ],
)
def test_who_and_what_is_admitted(serve, changes, status, code):
    actual_status, reply = answer(serve().send(**changes))
    assert (actual_status, reply.get("__type", "").rpartition("#")[2]) == (status, code)


def test_requests_may_arrive_in_pieces_or_together(serve):
    def request(**more):
        headers = {**HEADERS, "Content-Length": len(BODY), **more}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST / HTTP/1.1\r\n{lines}\r\n".encode()

    with socket.create_connection(("127.0.0.1", serve().server.port)) as client:
        client.sendall(request(Expect="100-continue"))
        assert client.recv(100).startswith(b"HTTP/1.1 100 ")
        client.sendall(BODY + request() + BODY + request(Connection="close") + BODY)
        with client.makefile("rb") as replies:
            assert replies.read().count(b"HTTP/1.1 200 OK") == 3
