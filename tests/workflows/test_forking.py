"""Attempts are forks where that is safe, and new interpreters where it is not."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

WHY = "gets a new interpreter"
TASKS = """
    import functools, uuid
    note("imported")
    class Job(Step):
        n = luigi.IntParameter()
        def complete(self):
            self.prepare()
            return super().complete()
        def prepare(self): pass
        def work(self): return self.token == Root().token, ask(self.n)
    class Root(luigi.WrapperTask):
        token = functools.cached_property(lambda self: uuid.uuid4().hex)
        def requires(self):
            jobs = [Job(n) for n in range(4)]
            for job in jobs:
                job.token = self.token
            note("tokens", self.token)
            return jobs
"""


def run(project, source):
    project.pipeline(TASKS + source)
    done = project.run_local("Root", "--workers", "4")
    assert done.returncode == 0, done.stdout
    assert [project.read(f"Job-{n}.out") for n in range(4)] == [f"(True, {n})" for n in range(4)]
    is_forked = len(project.lines("imported")) == 2  # by the launcher and by the host
    assert (len(set(project.lines("tokens"))) == 1) == is_forked
    assert done.stdout.count(WHY) == (not is_forked)
    return done.stdout


@pytest.fixture
def echo_port():
    class Echo(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(self.path) - 1))
            self.end_headers()
            self.wfile.write(self.path[1:].encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("when", ["ask(1)", "Job.prepare = lambda self: ask(1)"])
def test_polars_after_a_query(project, when):
    said = run(
        project,
        f"""
    import polars
    def ask(n):
        frame = polars.DataFrame({{"key": [1, 2] * 5000, "value": [n] * 10_000}})
        return frame.lazy().group_by("key").max().sort("key").collect()["value"][0]
    {when}
    """,
    )
    assert "that a fork would lack" in said


def test_a_thread_that_starts_again_in_a_fork(project):
    assert WHY not in run(
        project,
        """
    import queue, threading
    def start():
        global questions, answers
        questions, answers = queue.Queue(), queue.Queue()
        threading.Thread(target=lambda: answers.put(questions.get()), daemon=True).start()
    start()
    os.register_at_fork(after_in_child=start)
    def ask(n):
        questions.put(n)
        return answers.get(timeout=30)
    """,
    )


@pytest.mark.parametrize("when", ["ask(1)", "Job.prepare = lambda self: ask(1)"])
def test_forks_get_http_connections_of_their_own(project, echo_port, when):
    said = run(
        project,
        f"""
    import urllib3
    pool = urllib3.HTTPConnectionPool("127.0.0.1", {echo_port})
    def ask(n):
        (answer,) = {{int(pool.request("GET", f"/{{n}}").data) for _ in range(3)}}
        note("ports", f"{{os.getpid()}} {{pool.pool.queue[-1].sock.getsockname()[1]}}")
        return answer
    {when}
    """,
    )
    pids, ports = zip(*{tuple(line.split()) for line in project.lines("ports")}, strict=True)
    assert WHY not in said and len(set(ports)) == len(set(pids))


@pytest.mark.parametrize(
    ("choice", "reason"), [(None, "holds a connection to 127.0.0.1:"), (True, None)]
)
def test_any_other_connection_rules_forks_out(project, echo_port, choice, reason):
    said = run(
        project,
        f"""
    import socket
    database = socket.create_connection(("127.0.0.1", {echo_port}))
    ask = int
    Root.swf_wf_fork = {choice}
    """,
    )
    assert reason in said if reason else WHY not in said


def test_the_root_can_forbid_forks(project):
    assert "swf_wf_fork is False" in run(project, "    ask = int\n    Root.swf_wf_fork = False")


def test_macos_never_forks(project):
    said = run(
        project,
        """
    ask = int
    Root.swf_wf_fork = True
    if safety := sys.modules.get("luigi_swf.worker.host.fork_safety"):
        safety.sys = type("sys", (), {"platform": "darwin"})
        del os.fork
    """,
    )
    assert "unsafe on this system" in said


def test_a_new_interpreter_calls_requires_on_the_whole_plan_in_luigis_order(project):
    project.pipeline(
        """
        import collections
        CALLS, RATES, _loaded = [], collections.defaultdict(int), False
        def rates():
            global _loaded
            if not _loaded:
                RATES["EUR"], _loaded = 110, True
            return RATES
        class Node(Step):
            label = luigi.Parameter()
            def requires(self):
                if self.label not in CALLS:
                    CALLS.append(self.label)
                rates()
                return [Node(self.label + n) for n in "ab" if len(self.label) < 2]
            def work(self): return " ".join(CALLS), rates()["EUR"]
        class Root(Step):
            swf_wf_fork = False
            def requires(self): return Node("a"), Node("b")
        """
    )
    assert project.run_local("Root", "--workers", "2").returncode == 0
    seen = {path.read_text() for path in project.path.glob("Node-*.out")}
    assert seen == {"('b bb ba a ab aa', 110)"}


@pytest.mark.parametrize(("seeding", "draws"), [("", 3), ("numpy.random.seed(1)", 1)])
def test_forks_draw_their_own_numbers_unless_a_seed_is_set(project, seeding, draws):
    project.pipeline(
        f"""
        import numpy.random
        {seeding}
        class Draw(Step):
            n = luigi.IntParameter()
            def work(self): note("draws", numpy.random.random())
        class Root(luigi.WrapperTask):
            def requires(self): return map(Draw, range(3))
        """
    )
    assert WHY not in project.run_local("Root").stdout
    assert len(set(project.lines("draws"))) == draws


def test_a_fork_can_log_although_a_thread_of_the_host_held_the_lock(project):
    project.pipeline(
        """
        import logging, threading
        handler, is_held = logging.FileHandler("said.log"), threading.Event()
        def hold():
            with handler.lock:
                is_held.set()
                threading.Event().wait()
        class Root(Step):
            swf_wf_fork = True
            def requires(self):
                if "luigi_swf.worker.host.main" in sys.modules and not is_held.is_set():
                    threading.Thread(target=hold, daemon=True).start()
                    is_held.wait()
            def work(self):
                assert is_held.is_set() and threading.active_count() == 1
                handler.handle(logging.makeLogRecord({"msg": "heard"}))
        """
    )
    assert project.run_local("Root").returncode == 0
    assert project.lines("said") == ["heard"]
