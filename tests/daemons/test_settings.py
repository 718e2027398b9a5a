import configparser
import re

import pytest

from luigi_swf import config

GOOD = "[swfscheduler]\ndomain: d\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[swfscheduler]\ndomain:", "no SWF domain"),
        (GOOD + "num-workers: two", "num-workers must be a number"),
        (GOOD + "num-workers: 3\nworker-lost-timeout: 0", "worker-lost-timeout must be"),
        (GOOD + "worker-pid-file-wait-sec: 1w", "worker-pid-file-wait-sec must be"),
        (GOOD + "worker-task-list: a:b", "task list name 'a:b'"),
        (GOOD + "worker-task-list: big  # for now", "worker-task-list ends in a comment"),
        (GOOD + "worker-log: luigi.cfg/log", "luigi.cfg: Not a directory"),
        (GOOD + "worker-pid-file-dir: luigi.cfg/run", "luigi.cfg/run: Not a directory"),
        (GOOD + "[logging]\nlevel: loud", "[logging] level must be"),
        ("\ufeff" + GOOD, "without a byte order mark"),
        (GOOD + "domain: e", "'domain' in section 'swfscheduler' already exists"),
    ],
)
def test_start_names_a_bad_setting(project, text, cause):
    project.write("luigi.cfg", text)
    done = project.cli("worker", "start")
    (line,) = done.stdout.splitlines()
    assert (done.returncode, cause in line) == (2, True), line
    assert list(project.path.rglob("*.pid*")) == []


def test_start_reports_missing_credentials(project):
    del project.env["AWS_ACCESS_KEY_ID"], project.env["AWS_SECRET_ACCESS_KEY"]
    done = project.cli("decider", "start", "--domain", "d")
    assert done.returncode == 2
    assert done.stdout.startswith("luigi-swf: no AWS credentials found")
    assert list(project.path.rglob("*.pid*")) == []


def test_spellings_are_forgiven_and_unknown_keys_get_a_hint(project):
    lines = ["[DEFAULT]", "base: x", "[SwfScheduler]", 'Domain = "d" ', "Worker_Task_List: 'big'"]
    project.write("luigi.cfg", "\r\n".join([*lines, "num-wokers: 4", "worker-log: ''"]))
    warning, started = project.cli("worker", "start").stdout.splitlines()
    assert warning.endswith("unknown key 'num-wokers'; did you mean num-workers?")
    assert started.startswith("worker-0: started")
    assert "task list 'big' of domain 'd'" in project.read("state/luigi-swf/logs/worker.log-0")


def test_every_key_in_use_is_known(examples):
    sources = "".join(path.read_text() for path in examples.parents[1].rglob("*.py"))
    used = re.findall(r'config\.(?:text|number|integer|words|path)\(\s*"([\w-]+)"', sources)
    example = configparser.ConfigParser()
    example.read(examples / "luigi.cfg")
    assert {*used, *example[config.SECTION]} - set(config.KEYS) == set()
