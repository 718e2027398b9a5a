"""Real processes for tests: a project folder, the local server, daemons and commands."""

import json
import os
import shlex
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import boto3
import psutil

from luigi_swf._client.execution import Execution

BIN = Path(sys.executable).parent
DOMAIN = "test"
# With this, servers are as awkward as AWS and deciders come in pairs. See `make test-like-aws`.
LIKE_AWS = bool(os.environ.get("TEST_LIKE_AWS"))

# Every pipeline that a test writes starts with this.
PRELUDE = """\
import datetime, math, os, pathlib, signal, subprocess, sys, time
import luigi
from luigi_swf import SwfHeartbeatCancel

def note(name, text="ran"):
    with open(f"{name}.log", "a") as log:
        print(text, file=log)

def count(name):
    return len(open(f"{name}.log").readlines()) if os.path.exists(f"{name}.log") else 0

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)

class Step(luigi.Task):
    '''Logs each run in NAME.log, calls work(), and writes NAME.out.'''

    @property
    def name(self):
        shown = self.to_str_params(only_significant=True, only_public=True)
        return "-".join([self.task_family, *shown.values()])

    def output(self):
        return luigi.LocalTarget(f"{self.name}.out")

    def work(self):
        pass

    def save(self, text="done"):
        with self.output().open("w") as out:
            out.write(str(text))

    def run(self):
        note(self.name)
        self.save(self.work())

"""

_LAUNCH_WITH = """
import json, sys, flow
from luigi_swf._swf import aws
from luigi_swf._client.control.starting import start
from luigi_swf._pipeline.launch import launching
from luigi_swf._protocol.limits import Limits
launch = launching.prepare([getattr(flow, sys.argv[1])()]).launch
launch.limits = Limits(**json.loads(sys.argv[2]))
execution = start(aws.client("swf"), "test", "1", launch)
print(execution.workflowId, execution.runId)
"""


def use_dummy_settings():
    """No test may find real credentials, a real endpoint or the user's Luigi config."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "LUIGI_")):
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        NO_PROXY="127.0.0.1,localhost",
    )


def eventually(condition, seconds=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def every(answers):
    """Tell whether all are true and there is at least one, since `all` passes on nothing."""
    answers = list(answers)
    return bool(answers) and all(answers)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Project:
    """A folder with a pipeline in it, and the processes that a test starts there."""

    def __init__(self, path):
        self.path = path
        self.env = {
            **os.environ,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "XDG_STATE_HOME": str(path / "state"),
            "PYTHONDONTWRITEBYTECODE": "1",
            # A test that forgets its server fails here, without leaving loopback.
            "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
            "LUIGI_SWF_TEST": str(path),
        }
        self.processes = []
        self.port = 0
        self.closers = []

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))

    def pipeline(self, source, module="flow"):
        self.write(f"{module}.py", PRELUDE + textwrap.dedent(source))

    def read(self, name):
        return (self.path / name).read_text() if self.has(name) else ""

    def has(self, name):
        return (self.path / name).exists()

    def lines(self, name):
        return self.read(f"{name}.log").splitlines()

    def call(self, *argv, **env):
        """Run a program to its end. Its `stdout` holds its stderr too."""
        return subprocess.run(
            argv,
            cwd=self.path,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=200,
        )

    def cli(self, *args, **env):
        return self.call("luigi-swf", *args, **env)

    def run_local(self, *args, module="flow"):
        return self.cli("run", "--local", "--module", module, *args)

    def spawn(self, *args, cwd=None, **env):
        return self.start("luigi-swf", *args, cwd=cwd, **env)

    def start(self, *argv, cwd=None, **env):
        """Start a program. `process.output()` returns what it has printed so far."""
        log = self.path / f"process-{len(self.processes)}.txt"
        with log.open("w") as stream:
            process = subprocess.Popen(
                argv,
                cwd=cwd or self.path,
                env=self.env | env,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        process.output = log.read_text
        self.processes.append(process)
        return process

    def server(self, *flags):
        """Start the local server, on the same port and data as before if this is a restart."""
        where = ("--port", str(self.port), "--data", "swf-data")
        process = self.spawn(
            "server", *where, "--poll-seconds", "1", *flags, *["--like-aws"] * LIKE_AWS
        )
        eventually(lambda: "AWS_ACCESS_KEY_ID" in process.output())
        words = shlex.split(process.output())
        self.env.update(word.split("=", 1) for word in words if word.startswith("AWS_"))
        self.connect(self.env["AWS_ENDPOINT_URL_SWF"])
        return process

    def connect(self, url):
        self.env["AWS_ENDPOINT_URL_SWF"] = url
        self.port = int(url.rpartition(":")[2])
        self.swf = boto3.Session().client("swf", endpoint_url=url)

    def moto(self):
        self.connect(self.moto_server())

    def moto_server(self):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        process = self.start("moto_server", "-H", "127.0.0.1", "-p", str(port))
        eventually(lambda: "Running on" in process.output())
        return f"http://127.0.0.1:{port}"

    def decider(self, **env):
        if LIKE_AWS and not any("decider" in each.args for each in self.processes):
            self.spawn("decider", "run", "--domain", DOMAIN, **env)
        return self.spawn("decider", "run", "--domain", DOMAIN, **env)

    def worker(self, task_list="default", slots=1, **env):
        flags = ("--domain", DOMAIN, "--task-list", task_list, "--workers", str(slots))
        return self.spawn("worker", "run", *flags, **env)

    def cluster(self, *task_lists, slots=2):
        self.server()
        self.decider()
        return [self.worker(name, slots) for name in task_lists or ["default"]]

    def finish_on_new_workers(self, execution, task_list="default", **env):
        """Give each of the workflow's remaining jobs to a worker that has seen no other."""
        if not self.has("luigi.cfg"):  # A job that none of them can start then fails soon.
            self.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 6\n")
        once = (
            f"from luigi_swf.worker import LuigiSwfWorker as W; W({DOMAIN!r}, {task_list!r}).run()"
        )
        while execution.describe()["executionInfo"]["executionStatus"] == "OPEN":
            print(self.call("python", "-c", once, **env).stdout)
        return execution.wait(60)

    def launch(self, *args, module="flow", command="run"):
        done = self.cli(command, "--domain", DOMAIN, "--detach", "--module", module, *args)
        assert done.returncode == 0, done.stdout
        ids = dict(line.split(": ", 1) for line in done.stdout.splitlines() if " id: " in line)
        execution = Execution(self.swf, DOMAIN, ids["Workflow id"], ids["Run id"])
        execution.poll_seconds = 0.2
        return execution

    def launch_with(self, root, **limits):
        """Start a workflow whose limits are shrunk."""
        ids = self.call("python", "-c", _LAUNCH_WITH, root, json.dumps(limits)).stdout.split()[-2:]
        return Execution(self.swf, DOMAIN, *ids)

    def closed_status(self, workflow):
        """Return `status --json` once it shows the end, which a new process may see late."""

        def read():
            shown = json.loads(self.cli("status", "--domain", DOMAIN, "--json", workflow).stdout)
            return shown["status"] != "running" and shown

        return eventually(read)

    def survivors(self):
        """Return the live processes that descend from this project's commands."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("LUIGI_SWF_TEST") == str(self.path):
                    found.append(process)
        return [process for process in found if not is_gone(process.pid)]

    def close(self, quietly=False):
        for process in self.processes:
            process.kill()
            process.wait()
            if not quietly:
                print(f"--- {shlex.join(process.args)}\n{process.output()[-4000:]}")
        for process in self.survivors():
            with suppress(psutil.Error):
                process.kill()
        for close in self.closers:
            close()


def events(execution, kind):
    """Return the attributes of the latest run's events of one type."""
    key = f"{kind[0].lower()}{kind[1:]}EventAttributes"
    return [event[key] for event in execution.history() if event["eventType"] == kind]
