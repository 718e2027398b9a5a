"""Private parameters reach the tasks and nothing else."""

import base64
import re
import zlib

import pytest
from harness import DOMAIN

from luigi_swf._text import Secrets, spellings

PIPELINE = """
    def private(**options):
        return luigi.Parameter(visibility=luigi.parameter.ParameterVisibility.PRIVATE, **options)
    class vault(luigi.Config):
        key = private(default="")
        password = luigi.Parameter(default=os.environ.get("PASSWORD", ""))
    class Child(Step):
        how = luigi.Parameter()
        token = private(default="not-this-one")
        def work(self): return self.token
    class Root(Step):
        token = private()
        def requires(self): return Child("required", self.token + "-derived")
        def run(self):
            yield Child("yielded", self.token)
            self.save(f"{self.token} {vault().key}")
            print("printed", self.token, self)
            self.set_status_message(self.token)
            raise ValueError(f"refused {self.token!r} and {vault().key} for {self}")
"""


def everything_stored(folder):
    """Return the server's data and the logs, with compressed payloads opened."""
    data = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    packed = re.findall(rb'"z:([A-Za-z0-9+/=]+)"', data)
    return data + b"".join(zlib.decompress(base64.b64decode(each)) for each in packed)


def assert_values_arrived(project):
    assert project.read("Root.out") == "hush-token hush-key"
    assert project.read("Child-required.out") == "hush-token-derived"
    assert project.read("Child-yielded.out") == "hush-token"


def test_a_local_run_hands_flags_over_privately(project):
    project.pipeline(PIPELINE)
    project.env["PASSWORD"] = "hush-password"
    done = project.run_local("Root", "--token", "hush-token", "--vault-key", "hush-key")
    assert_values_arrived(project)
    assert "refused '***' and *** for Root(token=***)" in done.stdout
    stored = everything_stored(project.path / ".luigi-swf")
    assert b"printed *** Root(token=***)" in stored
    assert b"hush" not in stored and "hush" not in done.stdout


def test_workers_take_them_from_their_own_config(project):
    project.pipeline(PIPELINE)
    project.write("luigi.cfg", "[Root]\ntoken = hush-token\n[vault]\nkey = hush-key\n")
    (worker,) = project.cluster()
    assert project.launch("Root").wait(60).status == "failed"
    assert_values_arrived(project)
    stored = everything_stored(project.path / "swf-data") + everything_stored(
        project.path / "state"
    )
    assert b"refused '***'" in stored
    assert b"hush" not in stored and "hush" not in worker.output()


@pytest.mark.parametrize("flags", [["--token", "hush"], ["--Root-token", "hush"]])
def test_a_remote_launch_refuses_private_flags(project, flags):
    project.pipeline(PIPELINE)
    done = project.cli("run", "--domain", DOMAIN, "--module", "flow", "Root", *flags)
    assert done.returncode == 2 and "set it in the config" in done.stdout
    assert "hush" not in done.stdout


def test_a_remote_launch_refuses_a_private_argument(project):
    project.pipeline(PIPELINE)
    launch = "import flow, luigi_swf as s; s.LuigiSwfExecutor('d', '1', flow.Root('a')).execute()"
    assert "private parameter token was given" in project.call("python", "-c", launch).stdout


INDIRECT = (
    PIPELINE
    + """
    hidden = dict(visibility=luigi.parameter.ParameterVisibility.PRIVATE)
    class Login(luigi.Config):
        pw = private()
        more = luigi.DictParameter(**hidden)
    class Uses(Step):
        login = luigi.Parameter()
        name = "uses"
        resources = property(lambda self: {self.login.pw: 1})
        def work(self): raise OSError(self.login.more["key"])
    class Pin(Step):
        pin = luigi.IntParameter(**hidden)
    class Pinned(Step):
        def requires(self): return Pin()
    class Top(luigi.WrapperTask):
        def requires(self): return [Uses(Login()), Pinned()]
    class Day(Step):
        day = luigi.DateParameter()
        token = private()
        def work(self): return self.token
"""
)


def test_values_that_show_up_indirectly(project):
    project.pipeline(INDIRECT)
    project.write("luigi.cfg", '[Login]\npw=hush1\nmore={"key": "hush2"}\n[Pin]\npin=hush3\n')
    done = project.run_local("Top")
    assert "OSError: ***" in done.stdout and "with base 10: '***'" in done.stdout
    assert "hush" not in done.stdout + project.run_local("Pin", "--pin", "hush4").stdout
    assert b"hush" not in everything_stored(project.path / ".luigi-swf")


def test_values_given_through_a_range(project):
    project.pipeline(INDIRECT)
    args = ["RangeDaily", "--of=Day", '--of-params={"token": "hush"}', "--now=1578000000"]
    args += ["--start=2020-01-01", "--stop=2020-01-02"]
    refused = project.cli("run", "--domain", DOMAIN, "--module", "flow", *args)
    assert "private parameter of_params was given" in refused.stdout
    assert project.run_local(*args).returncode == 0
    assert project.read("Day-2020-01-01.out") == "hush"
    assert b"hush" not in everything_stored(project.path / ".luigi-swf")


def test_a_yield_never_runs_with_another_private_value(project):
    project.pipeline(PIPELINE.replace('"yielded", self.token', '"yielded", "made-up"'))
    done = project.run_local("Root", "--token", "hush")
    assert done.returncode == 1 and "cannot travel with a yield" in done.stdout
    assert not project.has("Child-yielded.log")


@pytest.mark.parametrize(
    ("value", "text", "masked"),
    [
        ("pa'ss\\é", repr("pa'ss\\é") + ascii("pa'ss\\é"), '"***""***"'),
        ("ab", "grab ab, table", "grab ***, table"),
        ("BEGIN KEY\nabcdefghij\n", "line abcdefghij", "line ***"),
        ({"password": "long-enough"}, "got long-enough", "got ***"),
        (None, "None", "None"),
    ],
)
def test_masking(value, text, masked):
    secrets = Secrets()
    secrets.texts = spellings(value)
    assert secrets.mask(text) == masked


@pytest.mark.parametrize("mode", [[], ["--dry-run"]])
def test_what_planning_prints_is_masked(project, mode):
    project.pipeline(
        PIPELINE
        + """
    import logging
    class Top(luigi.WrapperTask):
        def requires(self):
            child = Child("required", vault().key + "-derived")
            logging.warning("logged %s", child)
            subprocess.run(["echo", "echoed", vault().key])
            return child
    """
    )
    project.write("luigi.cfg", "[vault]\nkey = hush-key\n")
    (worker,) = project.cluster()
    said = project.cli("run", "--domain", DOMAIN, *mode, "--module", "flow", "Top").stdout
    for text in [said] if mode else [said, worker.output()]:
        assert "token=***)" in text and "echoed ***" in text and "hush" not in text


def test_masking_changes_no_lock(project):
    project.pipeline(
        PIPELINE
        + """
    class Holder(Step):
        n = luigi.IntParameter()
        token = private(default="postgres")
        resources = {"postgres": 2}
        swf_running_mutex = property(lambda self: f"postgres-{self.n}")
        def work(self): wait_for(f"Holder-{1 - self.n}.log")
    class Top(luigi.WrapperTask):
        def requires(self): return Holder(0), Holder(1)
    """
    )
    project.write("luigi.cfg", "[resources]\npostgres = 4\n")
    assert project.run_local("Top", "--workers", "2").returncode == 0
    assert b"postgres" not in everything_stored(project.path / ".luigi-swf")
