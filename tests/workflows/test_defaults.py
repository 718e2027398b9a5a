"""Defaults hold for a run, and a retry keeps the dates but takes up corrections."""

import datetime

import pytest
from harness import DOMAIN, eventually
from workflows.test_private import everything_stored

TODAY = datetime.date.today()
PIPELINE = """
    def today(): return datetime.date.today() + datetime.timedelta(int(os.environ.get("DAYS", 0)))
    class site(luigi.Config):
        folder = luigi.Parameter(default=f"{{os.environ.get('KEY')}}@{bucket}/{{today()}}")
    class Load(Step):
        day = luigi.DateParameter(default=today())
        size = luigi.IntParameter(default={size}, significant={significant})
        name = "load"
        def output(self): return luigi.LocalTarget(f"load.out")
        def work(self):
            assert self.size == 20
            return str(self.day), site().folder
    class Root(Step):
        swf_wf_retry_window = {window}
        name = "root"
        {body}
"""
BODIES = {
    "required": "def requires(self): return Load()",
    "yielded": "def run(self): yield Load(); self.save()",
    "cloned": """size = luigi.IntParameter(default={size}, significant={significant})
        def requires(self): return self.clone(Load)""",
}


@pytest.mark.parametrize("significant", [True, False])
@pytest.mark.parametrize("window", [0, 600])
@pytest.mark.parametrize("shape", BODIES)
def test_a_retry_keeps_dates_and_takes_corrections(project, shape, window, significant):
    def deploy(**values):
        source = PIPELINE.replace("{body}", BODIES[shape])
        project.pipeline(source.format(window=window, significant=significant, **values))

    deploy(size=10, bucket="wrong")
    project.server()
    project.decider()
    first = project.worker(KEY="hush-one")
    execution = project.launch("Root")
    eventually(lambda: "1 failed" in project.cli("status", "--domain", DOMAIN, "Root").stdout)
    first.terminate()
    first.wait(60)
    deploy(size=20, bucket="right")
    project.worker(DAYS="3", KEY="hush-two")
    assert window or not execution.wait(60)
    assert project.cli("retry", "--domain", DOMAIN, "Root").returncode == 0
    watched = project.cli("status", "--domain", DOMAIN, "--watch", "Root")
    assert watched.returncode == 0, watched.stdout
    assert project.read("load.out") == repr((str(TODAY), f"hush-two@right/{TODAY}"))
    assert project.lines("load") == ["ran", "ran"] and project.has("root.out")
    assert b"hush" not in everything_stored(project.path / "swf-data")


def test_a_corrected_date_is_taken_up_and_a_given_value_is_not(project):
    source = """
        START = datetime.date(2020, 1, {})
        class Root(Step):
            start = luigi.DateParameter(default=START)
            size = luigi.IntParameter(default={})
            name = "root"
            def work(self):
                assert self.start.day == 2
                return self.size
    """
    project.pipeline(source.format(1, 10))
    assert project.run_local("Root", "--size", "10").returncode == 1
    project.pipeline(source.format(2, 20))
    assert project.cli("retry", "--local", "Root").returncode == 0
    assert project.read("root.out") == "10"


@pytest.mark.parametrize(
    "default", ['os.environ["DB"]', 'os.getenv("DB", f"sqlite:///{datetime.date.today()}")']
)
def test_a_secret_that_looks_like_a_date_stays_each_workers_own(project, default):
    project.pipeline(
        f"""
        class db(luigi.Config):
            url = luigi.Parameter(default={default})
        class Root(Step):
            def work(self): return db().url
        """
    )
    project.server()
    project.decider()
    own = f"postgres://app:hush-two@snap-{TODAY:%Y-%m}-01.example/x"
    project.worker(DB=own)
    project.env["DB"] = f"postgres://app:hush-one@snap-{TODAY:%Y-%m}-02.example/x"
    assert project.launch("Root").wait(60)
    assert project.read("Root.out") == own
    assert b"snap-" not in everything_stored(project.path / "swf-data")


def test_no_date_is_dropped_for_size(project):
    names = "".join(f"            day{n} = luigi.DateParameter(default=DAY)\n" for n in range(400))
    project.pipeline(
        f"""
        DAY = datetime.date.today() + datetime.timedelta(int(os.environ.get("DAYS", 0)))
        class days(luigi.Config):
            year = luigi.Parameter(default=[DAY - datetime.timedelta(n) for n in range(365)])
{names}
        class Root(Step):
            def work(self): return str(days().year[0]), str(days().day399)
        """
    )
    project.server()
    project.decider()
    assert project.finish_on_new_workers(project.launch("Root"), DAYS="1")
    assert project.read("Root.out") == repr((str(TODAY), str(TODAY)))
