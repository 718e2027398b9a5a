"""Launching from a script: `build()`, `run()`, attributes on the root, and event handlers."""

import re

import pytest

TASKS = """
    class Job(Step):
        n = luigi.IntParameter()
        def work(self):
            assert self.n >= 0
            return luigi.interface.core().log_level
    class Silent(luigi.Task):
        def run(self): note("silent")
    class Custom(Step):
        def __init__(self):
            super().__init__()
            self.mode, self.made = "real", time.time_ns()
        def output(self):
            self._target = super().output()
            return self._target
"""


def script(project, body, top="", *args):
    project.pipeline(TASKS)
    lines = "".join(f"    {line.strip()}\n" for line in body.splitlines())
    imports = "import luigi, luigi_swf\nfrom flow import *\n"
    project.write("launch.py", f"{imports}{top}\nif __name__ == '__main__':\n{lines}")
    return project.call("python", "launch.py", *args).stdout


@pytest.mark.parametrize("where", ["", "local=True,"])
def test_build_takes_a_list_waits_and_tells(project, where):
    if not where:
        project.write("luigi.cfg", "[swfscheduler]\ndomain = test\n")
        project.cluster()
    said = script(
        project,
        f"""tasks = [Job(1), Job(2), Silent(), Job(1)]
        note("told", luigi_swf.build(tasks, {where} workers=2, log_level="ERROR"))
        note("told", luigi_swf.build([Job(3), Job(-1)], {where} local_scheduler=True))
        note("told", luigi_swf.build([Job(-2)], {where} detailed_summary=True).failed_tasks[0][:5])
        note("told", luigi_swf.build([], {where}))""",
    )
    assert project.lines("told") == ["True", "False", "Job__", "True"], said
    assert project.read("Job-1.out") == "ERROR" and project.has("Job-3.out")
    assert project.lines("Job-1") == project.lines("silent") == ["ran"]


def test_run_reads_the_command_line(project):
    said = script(project, 'note("told", luigi_swf.run())', "", "--local", "Job", "--n", "4")
    assert project.lines("told") == ["True"] and project.has("Job-4.out"), said


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Job(1), local=True", "takes a list"),
        ("[Job(1)], local=True, wokers=2", "no option 'wokers'"),
        ("[Job(1)]", "no SWF domain"),
    ],
)
def test_build_names_what_is_wrong(project, call, message):
    assert message in script(project, f"luigi_swf.build({call})")


@pytest.mark.parametrize(
    ("root", "change", "refused"),
    [
        ("Job(1)", "root._dry = True", "_dry"),
        ("Custom()", "root._dry = True", "_dry"),
        ("Custom()", "root.mode = 'dry'", "mode"),
        ("Custom()", "root.complete(); root.swf_retries = 1", None),
    ],
)
def test_an_attribute_that_a_script_sets_travels_or_is_refused(project, root, change, refused):
    said = script(project, f"root = {root}; {change}\nluigi_swf.build([root], local=True)")
    assert (f"the attribute {refused!r} was set" if refused else "Workflow completed") in said


def test_a_scripts_handlers_run_on_the_workers(project):
    project.pipeline(
        """
        @luigi.Task.event_handler(luigi.Event.SUCCESS)
        def by_import(task): note("fired", "by import")
        def by_name(task): note("fired", "by name")
        """,
        "alerts",
    )
    said = script(
        project,
        """Job.event_handler(luigi.Event.START)(alerts.by_name)
        Job.event_handler(luigi.Event.START)(own)
        Job.event_handler(luigi.Event.FAILURE)(lambda *_: None)
        luigi_swf.build([Job(1)], local=True)""",
        "import alerts\ndef own(task): note('fired', 'own')\n"
        "luigi.Task.event_handler(luigi.Event.START)(lambda _: note('fired', 'lambda'))",
    )
    assert sorted(project.lines("fired")) == ["by import", "by name", "lambda", "own"]
    (warning,) = [line for line in said.splitlines() if line.startswith("Warning")]
    assert "Workers cannot have the handler <lambda> for event.core.failure on Job" in warning


def test_a_script_without_a_guard_is_not_run_again(project):
    project.pipeline(TASKS)
    project.write(
        "launch.py",
        """
        import luigi, luigi_swf, flow
        flow.note("script")
        @luigi.Task.event_handler(luigi.Event.START)
        def started(task): pass
        luigi_swf.build([flow.Job(1)], local=True)
        """,
    )
    said = project.call("python", "launch.py").stdout
    assert "Warning: Workers cannot have the handler started" in said
    assert project.lines("script") == ["ran"] and project.has("Job-1.out")


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ("Top().requires()._dry = True", "the attribute '_dry' of Job_1_"),
        ("Top.dry = True", "top.Top.dry"),
        ("luigi.configuration.get_config().set('site', 'mode', 'dry')", "the setting [site] mode"),
        ("Top().requires(); Top().complete()", None),
    ],
)
def test_what_else_a_script_sets_is_refused(project, change, refused):
    project.pipeline(
        """
        from flow import Job
        luigi.configuration.get_config().set("site", "owner", "set at import")
        class Top(Step):
            dry = False
            def requires(self):
                Job(1).label = "wired"
                return Job(1)
        Top.size = 3
        """,
        "top",
    )
    said = script(project, f"{change}\nluigi_swf.build([Top()], local=True)", "from top import Top")
    assert (f"script has set {refused}" if refused else "Workflow completed") in said


ETL = """
    import argparse, dataclasses, enum, functools, json, logging, sqlite3, types, uuid
    COLUMNS, PARSER, backend = list({"a", "b"}), argparse.ArgumentParser(), json
    PROGRAM = sys.argv[0]
    @dataclasses.dataclass(slots=True)
    class Run:
        began: datetime.datetime
        dry: bool = False
    RUN = Run(datetime.datetime.now())
    class Mode(enum.Flag):
        A, B = 1, 2
    def policy(name): return lambda: name
    POLICY = policy("real")
    DRY_RUN, OPTIONS, SPACE, _cache = False, {"sizes": [1]}, types.SimpleNamespace(dry=False), {}
    STARTED, SECOND, BATCH = datetime.datetime.now(), int(time.time()), uuid.uuid4()
    DB, log = sqlite3.connect(":memory:", check_same_thread=False), logging.getLogger("etl")
    class Site:
        dry = False
    class Options(luigi.Config):
        dry = luigi.BoolParameter()
    class Proxy:
        def __getattribute__(self, name): note("touched")
    site, proxy = Site(), Proxy()
    def configure():
        global DRY_RUN
        DRY_RUN = True
    def backdate():
        global STARTED
        STARTED -= datetime.timedelta(1)
    def delete(): pass
    @functools.cache
    def settings(): return {"dry": False}
    def log_in(): DB.row_factory = sqlite3.Row
    def hang_up():
        global DB
        DB.close()
    def trace(): DB.set_trace_callback(print)
    def ping():
        DB = sqlite3.connect(":memory:")
        DB.row_factory = None
    class Purge(Step):
        n = luigi.IntParameter(default=0)
        def requires(self): _cache[self.n] = "listed"
        def work(self):
            import later
            return os.environ.get("MODE")
"""


def launch_etl(project, change, where="local=True"):
    project.pipeline(ETL, "etl")
    project.write("later.py", "LEVEL = 1")
    project.write("unrelated.py", "STATE = []")
    top = "import etl, later, unrelated, logging, os, sqlite3, time\nfrom etl import OPTIONS"
    return script(project, f"{change}\nluigi_swf.build([etl.Purge()], {where})", top)


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ("etl.DRY_RUN = True", "etl.DRY_RUN"),
        ("etl.configure()", "etl.DRY_RUN"),
        ("OPTIONS['sizes'].append(2)", "etl.OPTIONS"),
        ("etl.SPACE.dry = True", "etl.SPACE"),
        ("etl.site.dry = True", "etl.site"),
        ("setattr(etl.Site, 'dry', True)", "etl.Site.dry"),
        ("etl.delete = lambda: None", "etl.delete"),
        ("etl.NEW = 1", "etl.NEW"),
        ("etl.log_in()", "etl.DB"),
        ("etl.trace()", "etl.DB"),
        ("etl.hang_up()", "etl.DB"),
        ("chosen = etl.settings(); chosen['dry'] = True", "etl.settings"),
        ("for name in ['BATCH']: setattr(etl, name, etl.uuid.uuid4())", "etl.BATCH"),
        ("class Steps: first = lambda: etl.backdate()\nSteps.first()", "etl.STARTED"),
        ("import boto3; boto3.setup_default_session(region_name='x')", "boto3's default session"),
        ("del etl.DRY_RUN", "etl.DRY_RUN"),
        ("etl.backend = os", "etl.backend"),
        ("etl.POLICY = etl.policy('dry')", "etl.POLICY"),
        ("setattr(etl.RUN, 'dry', True)", "etl.RUN"),
        ("later.LEVEL += 1", "later.LEVEL"),
        ("etl.DB = sqlite3.connect('staging')", "etl.DB"),
        ("etl.backdate()", "etl.STARTED"),
        ("setattr(etl, 'STARTED', None)", "etl.STARTED"),
        ("etl.DB.set_authorizer(print)", "etl.DB"),
        ("kept = etl.DB.set_authorizer(print)", "etl.DB"),
        ("etl.DB.cursor().execute('pragma foreign_keys = on')", "etl.DB"),
        ("def connect(): return etl.DB\nconnect().execute('begin')", "etl.DB"),
        ("def dry(given): given['dry'] = True\ndry(etl.settings())", "etl.settings"),
        ("etl.Options().dry = True", "Options().dry"),
        ("with etl.DB as db: db.execute('create temp table t (n)')", "etl.DB"),
        ("def tune(how, db): db.row_factory = how\ntune(sqlite3.Row, etl.DB)", "etl.DB"),
    ],
)
def test_a_global_that_a_script_sets_is_refused_by_name(project, change, refused):
    assert f"script has set {refused}," in launch_etl(project, change)
    assert not project.has("Purge-0.log")


def test_what_a_script_does_beside_the_pipeline_is_no_change(project):
    said = launch_etl(
        project,
        """logging.basicConfig(level="INFO"); etl.log.info("hello"); etl.DB.execute("select 1")
        unrelated.STATE.append(1); etl.DRY_RUN = False; os.environ["MODE"] = "dry"
        while int(time.time()) == etl.SECOND: time.sleep(0.05)
        import boto3; boto3.client("s3", region_name="eu-west-1")
        etl.settings()["dry"]; etl.ping(); etl.Mode.A | etl.Mode.B; etl.log.propagate = False
        etl.Options().dry; etl.Purge().requires()""",
    )
    assert project.read("Purge-0.out") == "dry" and not project.has("touched.log"), said


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ("etl.DRY_RUN = True", "etl.DRY_RUN"),
        ("os.environ.update(MODE='dry')", "the environment variable MODE"),
    ],
)
def test_a_remote_launch_refuses_them_too(project, change, refused):
    assert f"script has set {refused}," in launch_etl(project, change, "domain='test'")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("os.environ['DB']", r"KeyError: 'DB' in \S*etl.py, line \d+\. So"),
        ("assert os.getenv('DB'), 'Set DB.\\nThanks'", r"AssertionError: Set DB.*Thanks in "),
        (
            "os.getenv('DB') or print('Set DB') or exit(2)",
            r"SystemExit\(2\) in .*printing 'Set DB'",
        ),
    ],
)
def test_a_launch_is_refused_if_nothing_can_be_compared(project, line, cause):
    project.pipeline(f"{ETL}    {line}\n", "etl")
    top = "import os\nos.environ['DB'] = 'staging'\nimport etl"
    body = "etl.OPTIONS['sizes'].append(2)\nluigi_swf.build([etl.Purge()], domain='test')"
    assert re.search(f"without the script, has failed: {cause}", script(project, body, top))


def test_a_global_of_the_script_that_holds_the_tasks(project):
    project.pipeline(
        """
        import luigi_swf
        DRY_RUN, results = False, []
        class Purge(Step):
            def work(self): return DRY_RUN
        if __name__ == "__main__":
            for DRY_RUN in (False, False, True):
                results.append(luigi_swf.build([Purge()], local=True))
                note("told", results[-1])
        """
    )
    assert "script has set __main__.DRY_RUN," in project.call("python", "flow.py").stdout
    assert project.lines("told") == ["True", "True"]


def test_run_takes_a_rerun_and_leaves_a_task_its_own_flags(project):
    project.pipeline("""
        class Report(Step):
            force = luigi.BoolParameter(significant=False)
            def work(self): return self.force
    """)
    project.write("launch.py", "import luigi_swf, flow\nluigi_swf.run(local=True)")
    project.call("python", "launch.py", "Report")
    said = project.call("python", "launch.py", "--rerun", "Report", "Report", "--force").stdout
    assert (project.lines("Report"), project.read("Report.out")) == (["ran"] * 2, "True"), said


LIBRARY = """
options = type("Options", (), {"wide": False})()
def set_option(*_): pass
def load(): return options
class Logger:
    def info(self, text): pass
logger = Logger()
import threading
MODE, HOSTS, _lock = "real", {"db": "live"}, None
def pretend(): globals().update(MODE="dry")
def point_at(host): HOSTS["db"] = host
def save(): globals().update(_lock=threading.Lock())
"""
HELPERS = """
    import csv, decimal, random, tempfile
    import numpy as np
    def prepare(): _deeper()
    def _deeper(): np.random.seed(0)
    class Setup:
        def apply(self): prepare()
    class Draw(Step):
        def __init__(self):
            super().__init__()
            prepare()
        def work(self):
            import frames
        def parse_args(self): prepare()
"""


def launch_with_libraries(project, body, where="local=True"):
    project.pipeline(HELPERS, "etl")
    for name in ("frames", "plots"):
        project.write(f"site-packages/{name}.py", LIBRARY)
    project.env["PYTHONPATH"] = "site-packages"
    top = "import csv, decimal, etl, frames, locale, numpy, plots, random, socket, tempfile\n"
    top += "from numpy.random import seed\ndef report(): frames.set_option()\n"
    top += f"def launch(): luigi_swf.build([etl.Draw()], {where})"
    return script(project, body if "launch()" in body else f"{body}\nlaunch()", top)


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ("numpy.random.seed(1)", "numpy.random.seed"),
        ("seed(1)", "numpy.random.seed"),
        ("etl.Setup().apply()", "numpy.random.seed"),
        ("for _ in [1]: launch(); seed(1)", "numpy.random.seed"),
        ("random.seed(1)", "random.seed"),
        ("frames.pretend()", "frames.MODE"),
        ("from frames import point_at as go; go('test')", "frames.HOSTS"),
        ("etl.np.seterr(all='raise')", "numpy.seterr"),
        ("report()", "frames.set_option"),
        ("frames.set_option(filter(None, 'ab'))", "frames.set_option"),
        ("short = frames.options; short.wide = True", "frames.options.wide"),
        ("with numpy.errstate(all='raise'): launch()", "numpy.errstate"),
        ("with numpy.errstate(all='raise') as before: launch()", "numpy.errstate"),
        ("@numpy.errstate(all='raise')\ndef go(): launch()\ngo()", "numpy.errstate"),
        ("import warnings; warnings.simplefilter('error')", "warnings.simplefilter"),
        ("import sys; sys.setrecursionlimit(5000)", "sys.setrecursionlimit"),
        ("tempfile.tempdir = '.'", "tempfile.tempdir"),
        ("context = decimal.getcontext(); context.prec = 4", "the decimal context"),
        ("before = csv.field_size_limit(10**9)", "csv.field_size_limit"),
        ("csv.register_dialect('excel', delimiter=';')", "the csv dialect 'excel'"),
        ("locale.setlocale(locale.LC_TIME, 'C.UTF-8')", "the locale"),
    ],
)
def test_what_a_script_sets_in_a_library_is_refused_by_name(project, change, refused):
    assert f"script has set {refused}," in launch_with_libraries(project, change)
    assert not project.has("Draw.log")


def test_a_librarys_object_in_a_global_of_the_pipeline_counts_as_the_pipelines(project):
    project.write("site-packages/store.py", "import sqlite3\ndb = sqlite3.connect(':memory:')")
    project.env["PYTHONPATH"] = "site-packages"
    project.pipeline("from store import db\nclass Load(Step): pass", "etl")
    body = "etl.db.execute('pragma foreign_keys = on')\nluigi_swf.build([etl.Load()], local=True)"
    assert "script has set etl.db," in script(project, body, "import etl")


def test_a_remote_launch_refuses_a_call_and_names_the_way_on(project):
    said = launch_with_libraries(project, "seed(1)", "domain='test'")
    assert re.search(
        r"numpy.random.seed, .* See \S*launch.py, line 8\. If tasks need nothing", said
    )


def test_a_script_may_use_libraries(project):
    said = launch_with_libraries(
        project,
        """plots.set_option(); frames.logger.info("start"); rows = frames.load()
        plots.pretend(); frames.save(); frames.point_at("live")
        _ = frames.set_option(); import warnings; warnings.filterwarnings("ignore")
        import sqlite3; sqlite3.connect("own.db").execute("create table t (n)")
        os.makedirs("out"); random.shuffle([1]); numpy.save("out/zeros", numpy.zeros(3))
        import argparse; parser = argparse.ArgumentParser(); parser.parse_args()
        decimal.Decimal(1) / 3; sys.path.append("out"); sys.argv[1:] = []
        with numpy.errstate(all="raise"): etl.Draw().complete()
        launch()
        report(); seed(1)""",
    )
    assert project.lines("Draw") == ["ran"], said


def test_what_a_fixture_has_set_counts_for_the_tests_that_use_it(project):
    project.pipeline(HELPERS, "etl")
    project.write(
        "test_etl.py",
        """
        import etl, luigi_swf, pytest
        from unittest import mock
        @pytest.fixture
        def fixed():
            with mock.patch("random.random"): yield
        def test_with(fixed):
            with pytest.raises(Exception, match="has set random.random,"):
                luigi_swf.build([etl.Draw()], local=True)
        @pytest.fixture
        def test_data():
            with mock.patch("random.random"): yield
        def test_with_a_fixture_named_like_a_test(test_data):
            with pytest.raises(Exception, match="has set random.random,"):
                luigi_swf.build([etl.Draw()], local=True)
        def test_without(): assert luigi_swf.build([etl.Draw()], local=True)
        """,
    )
    project.write(
        "test_seeded.py",
        """
        import etl, luigi_swf, random, unittest
        class Seeded(unittest.TestCase):
            def setUp(self): random.seed(1)
            def test(self):
                with self.assertRaisesRegex(Exception, "has set random.seed,"):
                    luigi_swf.build([etl.Draw()], local=True)
        """,
    )
    project.write("frames.py", "")
    assert "4 passed" in (said := project.call("pytest").stdout), said
