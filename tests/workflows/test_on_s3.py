"""With outputs on S3, tasks have Luigi's own clients, and a group's next one waits for no check."""

import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import boto3
import pytest
from harness import events, eventually
from proxy import Proxy

from luigi_swf._protocol import payload
from luigi_swf._protocol.job import Job
from luigi_swf._protocol.results import Report

PARTS = """
from luigi.contrib.s3 import S3Target
import boto3
class Part(Step):
    n = luigi.IntParameter()
    def output(self): return S3Target(f"s3://bucket/{self.n}")
    def run(self):
        note("runs", self.n)
        self.save()
class Root(luigi.WrapperTask):
    def requires(self): return [Task(n) for n in range(40)]
"""


@pytest.fixture
def s3(project):
    argv = [sys.executable, Path(__file__).parents[1] / "s3_stub.py"]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as stub:
        url = project.env["AWS_ENDPOINT_URL_S3"] = f"http://127.0.0.1:{int(stub.stdout.readline())}"
        project.write(
            "luigi.cfg", "[swfscheduler]\nlate-output-sec = 0.3\nworker-lost-timeout = 4\n"
        )

        def count():
            with urlopen(f"{url}/bucket") as listing:
                return listing.read().count(b"<Key>")

        yield count
        stub.kill()


def launch(project, source):
    project.pipeline(PARTS + source)
    project.server()
    project.decider()
    return project.worker(), project.launch_with("Root", group_from=10)


def runs(project):
    return sorted(map(int, project.lines("runs")))


def states(project, execution):
    tasks = project.closed_status(execution.workflowId)["tasks"]
    return {int(each["params"]["n"]): each for each in tasks if each["params"]}


# The check of the task that calls hold_check() lasts until a file appears.
HELD_CHECK = """
from botocore import handlers
awaited = []
hold_check = awaited.append
def before_a_call(**_):
    if awaited: wait_for(awaited[0])
handlers.BUILTIN_HANDLERS.append(("before-send.s3", before_a_call))
def place(task):
    group = open("group").read().split() if os.path.exists("group") else []
    return group.index(str(task.n)) if str(task.n) in group else None
"""


def launch_and_find_a_group(project, source):
    """Groups vary with the machine's speed, so tell the tasks which are in the first of three."""
    group = []

    def after(operation, _, reply):
        if operation == "PollForActivityTask" and reply.get("taskToken") and not group:
            names = Job.decode(reply["input"]).tasks
            if len(names) >= 3:
                group.extend(int(name.split("_")[1]) for name in names)
                project.write("group", " ".join(map(str, group)))

    project.pipeline(PARTS + HELD_CHECK + source)
    project.server()
    project.decider()
    worker = project.worker(**Proxy(project, after=after).env)
    execution = project.launch_with("Root", group_from=10)
    eventually(lambda: group)
    return worker, execution, group


@pytest.mark.parametrize("empty", [(1,), (1, 2)], ids=["alone", "with the next"])
def test_a_task_without_output_fails_though_the_next_has_begun(project, s3, empty):
    _, execution, group = launch_and_find_a_group(
        project,
        f"""
class Task(Part):
    def save(self):
        if place(self) == 1: hold_check("begun.log")
        if place(self) == 2: note("begun")
        if place(self) not in {empty}: super().save()
""",
    )
    assert not execution.wait(90)
    tasks = states(project, execution)
    failed = {n: each["error"] for n, each in tasks.items() if each["state"] != "done"}
    error = "run() finished, but the task is not complete: s3://bucket/{} not found"
    assert failed == {group[place]: error.format(group[place]) for place in empty}
    assert (runs(project), s3()) == ([*range(40)], 40 - len(empty))
    assert {each["attempts"] for each in tasks.values()} == {1}


def test_a_worker_that_is_lost_during_such_a_check_has_confirmed_nothing(project, s3):
    worker, execution, group = launch_and_find_a_group(
        project,
        """
class Task(Part):
    def save(self):
        if count("hanging"):
            if place(self) != 0: super().save()  # The stub takes each key only once.
            return
        if place(self) == 1: return hold_check("never")
        if place(self) == 2:
            note("hanging")
            wait_for("never")
        super().save()
""",
    )
    eventually(lambda: project.lines("hanging"))
    worker.kill()
    project.worker()
    assert execution.wait(90) and s3() == 40
    repeated = {n for n in range(40) if runs(project).count(n) > 1}
    assert set(group[1:3]) <= repeated <= set(group[:3])


def test_each_task_that_leaves_a_flag_is_put_on_record(project, s3):
    told, ran = set(), set()

    def before(operation, request):
        if operation.endswith("Heartbeat"):
            group = payload.decode(request["details"]).get("group", {})
            told.add((request["taskToken"], group.get("finished")))
        if operation == "RespondActivityTaskCompleted":
            count = Report.decode(request["result"]).group.get("finished", 0)
            ran.update((request["taskToken"], n + 1) for n in range(count))

    project.pipeline(f"{PARTS}class Task(Part):\n    def save(self): super().save('')")
    project.server()
    project.decider()
    project.worker(**Proxy(project, before).env)
    assert project.launch_with("Root", group_from=10).wait(90)
    assert ran and ran <= told


def test_a_chain_stops_at_a_task_without_output(project, s3):
    _, execution = launch(
        project,
        """
class Task(Part):
    def requires(self): return [Task(self.n - 1)] if self.n else []
    def save(self):
        if self.n != 25: super().save()
Root.requires = lambda self: Task(39)
""",
    )
    outcome = execution.wait(90)
    assert (runs(project), outcome.counts) == (
        [*range(26)],
        {"done": 25, "failed": 1, "blocked": 15},
    )
    assert len(events(execution, "ActivityTaskScheduled")) < 20


def test_a_second_worker_does_not_ask_again_about_each_task(project, s3):
    _, execution = launch(
        project,
        """
from botocore import handlers
handlers.BUILTIN_HANDLERS.append(("before-send.s3.ListObjects", lambda **_: note("missing")))
class Task(Part):
    def save(self):
        if count("runs") == 1: wait_for("go")
        super().save()
""",
    )
    eventually(lambda: runs(project))
    project.worker()
    eventually(lambda: s3() == 39)
    project.write("go", "")
    assert execution.wait(60) and runs(project) == [*range(40)]
    assert 40 < len(project.lines("missing")) <= 42


CLIENTS = """
import functools, random, re
from botocore.config import Config
from botocore import handlers
from luigi.contrib.s3 import S3Client
def sent(request, **_):
    signer = re.search(b"Credential=(.*?)/", request.headers["Authorization"])[1]
    if request.method == "GET" and "prefix=" not in request.url: return  # a folder's marker
    path = re.search(os.environ["NIGHT"] + "([-0-9]+)", request.url)[1]
    marks = re.findall(b"app/\\\\w+", request.headers["User-Agent"]), request.headers.get("Hook")
    note("calls", f"{request.method} {path} {signer} {marks}")
handlers.BUILTIN_HANDLERS.append(("before-send.s3", sent))
def change(how, name):
    def hook(params, **_): params["headers"]["Hook"] = name
    if how == "session":
        boto3.setup_default_session(aws_access_key_id=name, aws_secret_access_key="x")
    if how == "keys": boto3.DEFAULT_SESSION._session.set_credentials(name, "x")
    if how == "hook": boto3.DEFAULT_SESSION.events.register("before-call.s3", hook)
    if how == "variable": os.environ["AWS_SDK_UA_APP_ID"] = name
    core = boto3.DEFAULT_SESSION._session
    if how == "agent": core.user_agent_extra = f"app/{name}"
    if how == "config": core.set_default_client_config(Config(user_agent_extra=f"app/{name}"))
    if how == "setting": core.set_config_variable("user_agent_appid", name)
    if how == "patch":
        make, settings = boto3.resource, Config(user_agent_extra=f"app/{name}")
        boto3.resource = lambda *args, **given: make(*args, **{"config": settings, **given})
CHANGES = ["session", "keys", "hook", "variable", "", "agent", "config", "setting", "patch"]
HELD = [S3Client() for _ in range(4)]
# Luigi's forks would share their connections.
os.register_at_fork(after_in_child=lambda: [c._s3.meta.client.close() for c in HELD if c._s3])
class Task(Part):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        chance = random.Random(self.n)
        kinds = ["new", "held", "own", "keyed"]
        self.kinds = [kinds[self.n % 4], *chance.choices(kinds, k=chance.randint(0, 1))]
        self.change, self.held = chance.choice(CHANGES), chance.choice(HELD)
    @functools.cached_property
    def own(self): return S3Client()
    def output(self):
        config = Config(user_agent_extra=f"app/c{self.n % 3}")
        keyed = S3Client(f"k{self.n % 5 % 2}", "x", config=config)
        clients = {"held": self.held, "own": self.own, "keyed": keyed}
        path = f"s3://bucket/{os.environ['NIGHT']}-{self.n}"
        return [S3Target(f"{path}-{n}", client=clients.get(k)) for n, k in enumerate(self.kinds)]
    def run(self):
        change(self.change, f"run{self.n}")
        for target in self.output():
            with target.open("w") as file: file.write("x")
class Branch(luigi.Task):
    n = luigi.IntParameter()
    def complete(self): return False
    def requires(self):
        change(CHANGES[self.n], f"plan{self.n}")
        return [Task(self.n * 6 + n) for n in range(6)]
class Top(luigi.Task):
    def complete(self): return False
    def requires(self): return [Task(99), *map(Branch, range(len(CHANGES)))]
"""


def test_each_call_has_the_keys_and_hooks_that_it_has_under_luigi(project, s3):
    project.pipeline(PARTS + CLIENTS)
    project.write("luigi.cfg", "[worker]\ncheck_unfulfilled_deps = false\n")
    results = []
    for command in (["luigi", "--local-scheduler"], ["luigi-swf", "run", "--local"]):
        argv = (*command, "--workers=2", "--module", "flow", "Top")
        assert project.call(*argv, PYTHONPATH=".", NIGHT=command[0]).returncode == 0
        results.append(sorted(project.lines("calls")))
        (project.path / "calls.log").unlink()
    assert results[0] == results[1] and len(results[0]) > 90


ASTRAY = """
class Task(Part):
    how, when = luigi.Parameter(), luigi.Parameter()
    def output(self): return S3Target(f"s3://bucket/{os.environ['NIGHT']}-{self.name}")
    def stray(self):
        def rename(params, **_): params["Key"] += "-elsewhere"
        if self.how == "variable": os.environ["AWS_ENDPOINT_URL_S3"] += "/elsewhere"
        if self.how == "session":
            boto3.setup_default_session()
            for call in ("PutObject", "HeadObject"):
                boto3.DEFAULT_SESSION.events.register(f"before-parameter-build.s3.{call}", rename)
    def run(self):
        if self.when == "before": self.stray()
        self.save()
        if self.when == "after": self.stray()
class Above(luigi.WrapperTask):
    how, when = luigi.Parameter(), luigi.Parameter()
    def requires(self): return Task(0, self.how, self.when)
    def run(self): note(os.environ["NIGHT"], f"{self.how} {self.when}")
CASES = [(how, when) for how in ("variable", "session") for when in ("before", "after")]
Root.requires = lambda _: [Above(*case) for case in CASES]
"""


def test_an_output_is_looked_for_where_a_dependant_would_look(project, s3):
    project.pipeline(PARTS + ASTRAY)
    for command in (["luigi", "--local-scheduler"], ["luigi-swf", "run", "--local"]):
        argv = (*command, "--workers=2", "--module", "flow", "Root")
        project.call(*argv, PYTHONPATH=".", NIGHT=command[0])
        assert sorted(project.lines(command[0])) == ["session after", "variable after"]


def test_a_lost_attempts_folder_is_accepted_once_every_file_is_replaced(project):
    project.pipeline(
        """
        from luigi.contrib.s3 import S3Client, S3FlagTarget
        class Parts(luigi.Task):
            names = luigi.Parameter()
            def output(self): return S3FlagTarget(f"s3://bucket/{self.names}/")
            def run(self):
                note(self.names)
                folder, attempt = self.output().path, count(self.names)
                S3Client().put_string("rows", f"{folder}{attempt * (self.names == 'new')}")
                if attempt == 1:
                    note("hanging")
                    wait_for("never")
                S3Client().put_string("", f"{folder}_SUCCESS")
        class Root(luigi.WrapperTask):
            def requires(self): return [Parts("same"), Parts("new")]
        """
    )
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 4\n")
    url = project.env["AWS_ENDPOINT_URL_S3"] = project.moto_server()
    boto3.Session().client("s3", "us-east-1", endpoint_url=url).create_bucket(Bucket="bucket")
    (worker,) = project.cluster(slots=2)
    execution = project.launch("Root")
    eventually(lambda: len(project.lines("hanging")) == 2)
    worker.kill()
    project.worker()
    outcome = execution.wait(90)
    (error,) = outcome.errors.values()
    assert error.endswith("s3://bucket/new/1") and outcome.counts["done"] == 1
