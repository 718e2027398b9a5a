"""The shipped deployment files, with only their paths changed."""

import grp
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import events, eventually, every, is_gone

from luigi_swf._client.execution import Execution

PIPELINE = """
class Job(Step):
    label = luigi.Parameter()

    def work(self):
        note(f"{ROOT}/{self.label}", f"{RELEASE} {os.getpid()}")
        wait_for(f"{ROOT}/{self.label}.go")

    def output(self):
        return luigi.LocalTarget(f"{ROOT}/{self.label}.out")
"""
DAEMONS = ("swfdecider", "swfworker-0", "swfworker-1", "swfworker-2")


def program(name):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if not found and os.environ.get("CI") != "true":
        pytest.skip(f"{name} is not installed")
    assert found, f"CI must install {name}"
    return found


@pytest.fixture
def run_folder():
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture
def site(run_folder, project, examples):
    paths = {
        "/srv/pipelines": project.path,
        "/run/luigi-swf": run_folder,
        "/var/log/luigi-swf": project.path / "logs",
    }
    for source in [*examples.glob("systemd/*"), *filter(Path.is_file, examples.iterdir())]:
        text = source.read_text()
        for shipped, ours in paths.items():
            text = text.replace(shipped, str(ours))
        project.write(source.name, text)
        (project.path / source.name).chmod(0o700 if source.suffix == ".sh" else 0o600)
    (project.path / "venv").symlink_to(sys.prefix)
    (project.path / "logs").mkdir(mode=0o750)
    for release in ("one", "two"):
        constants = f"ROOT, RELEASE = {str(project.path)!r}, {release!r}"
        project.pipeline(constants + PIPELINE, module=f"{release}/flow")
    (project.path / "current").symlink_to("one")
    return project


def launch(site, label):
    done = site.cli("run", "--detach", "--module", "flow", "Job", "--label", label)
    assert done.returncode == 0, done.stdout
    ids = dict(line.split(": ", 1) for line in done.stdout.splitlines() if " id: " in line)
    return Execution(site.swf, "pipelines", ids["Workflow id"], ids["Run id"])


def releases_run(site, execution, label):
    site.write(f"{label}.go", "")
    eventually(lambda: events(execution, "WorkflowExecutionCompleted"))
    return [line.split()[0] for line in site.lines(label)]


def busy_worker(site, execution, label):
    eventually(lambda: site.lines(label))
    return (
        f"swfworker-{events(execution, 'ActivityTaskStarted')[-1]['identity'].rpartition('-')[2]}"
    )


@pytest.fixture
def monit(site):
    command = [program("monit"), "-c", str(site.path / "monitrc")]
    # Only so that the test need not wait two minutes for the lost worker.
    site.write("luigi.cfg", site.read("luigi.cfg").replace("timeout: 120", "timeout: 5"))
    site.server()
    process = subprocess.Popen([*command, "-I"], env=site.env, stdin=subprocess.DEVNULL)
    site.env["PYTHONPATH"] = "current"
    yield command
    process.kill()
    process.wait()


def test_monit_starts_revives_and_deploys(site, monit, run_folder, pid_in):
    def pid(name):
        return pid_in(run_folder / f"{name}.pid")

    eventually(lambda: every(map(pid, DAEMONS)))
    assert releases_run(site, launch(site, "plain"), "plain") == ["one"]

    killed = launch(site, "killed")
    victim = busy_worker(site, killed, "killed")
    dead = pid(victim)
    os.kill(dead, signal.SIGKILL)
    eventually(lambda: is_gone(site.lines("killed")[0].split()[1]))
    assert releases_run(site, killed, "killed") == ["one", "one"]
    eventually(lambda: pid(victim) != dead)

    long = launch(site, "long")
    busy = busy_worker(site, long, "long")
    old = {name: pid(name) for name in DAEMONS}
    deployed = site.call("./deploy.sh", "two")
    assert deployed.returncode == 0, deployed.stdout
    assert releases_run(site, launch(site, "next"), "next") == ["two"]
    assert pid(busy) == old[busy]
    assert releases_run(site, long, "long") == ["one"]
    eventually(lambda: every(map(is_gone, old.values())))
    assert sorted(path.stem for path in run_folder.glob("swf*")) == list(DAEMONS)

    decider = pid("swfdecider")
    restarted = site.call(*monit, "-g", "swfdeciders", "restart")
    assert restarted.returncode == 0, restarted.stdout
    eventually(lambda: is_gone(decider))
    assert not is_gone(pid("swfdecider"))


def test_a_deploy_with_a_bad_config_changes_nothing(site):
    assert site.call("./swf_worker.sh", "start", "-i", "0").returncode == 0
    status = site.call("./swf_worker.sh", "status", "-i", "0").stdout
    site.write("luigi.cfg", site.read("luigi.cfg").replace("timeout: 120", "timeout: soon"))
    deployed = site.call("./deploy.sh", "two")
    assert deployed.returncode == 1
    assert "worker-lost-timeout must be a number" in deployed.stdout
    assert os.readlink(site.path / "current") == "one"
    assert site.call("./swf_worker.sh", "status", "-i", "0").stdout == status
    assert "draining" not in site.read("logs/worker.log-0")


def test_logrotate_takes_each_log_once(site):
    command = [program("logrotate"), "--force", "--state", "rotation", "logrotate.conf"]
    owner = f"{pwd.getpwuid(os.getuid()).pw_name} {grp.getgrgid(os.getgid()).gr_name}"
    site.write("logrotate.conf", site.read("logrotate.conf").replace("luigi luigi", owner))
    # With no server to reach, it keeps logging.
    assert site.call("./swf_worker.sh", "start", "-i", "0").returncode == 0
    for _ in range(2):
        eventually(lambda: "trying again" in site.read("logs/worker.log-0"))
        rotated = site.call(*command)
        assert (rotated.returncode, rotated.stdout) == (0, "")
    assert sorted(os.listdir(site.path / "logs/old")) == ["worker.log-0.1", "worker.log-0.2.gz"]


@pytest.mark.parametrize("unit", ["luigi-swf-decider.service", "luigi-swf-worker@.service"])
def test_a_systemd_units_command_serves_and_drains(site, unit):
    def settings(name):
        lines = site.read(name).replace("%i", "default").splitlines()
        return dict(line.split("=", 1) for line in lines if "=" in line and line[0] != "#")

    service = settings(unit)
    executable, *args = service["ExecStart"].split()
    assert os.access(executable, os.X_OK)
    environment = settings(service["EnvironmentFile"])
    process = site.spawn(*args, cwd=service["WorkingDirectory"], **environment)
    eventually(lambda: "trying again" in process.output())
    assert "of domain 'pipelines'" in process.output()
    process.terminate()
    assert process.wait(60) == 0
