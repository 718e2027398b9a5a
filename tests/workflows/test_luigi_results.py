"""Each pipeline runs under Luigi and under `run --local`, and must leave the same files."""

import pytest
from harness import Project

RETCODES = [f"--retcode-{name}=1" for name in ("missing-data", "not-run", "scheduling-error")]

CASES = {
    "pruning and shared dependencies": (
        """
        class Below(Step):
            pass
        class Kept(Step):
            def complete(self): return True
            def requires(self): return Below()
        class Rung(Step):
            level = luigi.IntParameter()
            side = luigi.Parameter()
            def requires(self):
                return [Rung(self.level - 1, s) for s in "ab"] if self.level else Kept()
        class Root(Step):
            def requires(self): return Rung(20, "a")
        """,
    ),
    "objects, functions and None in plain parameters": (
        """
        class Source:
            def __init__(self, table): self.table = table
        def double(n): return 2 * n
        SOURCES = [Source("users"), Source("orders")]
        class Load(Step):
            source = luigi.Parameter()
            convert = luigi.Parameter()
            pool = luigi.Parameter(default=None)
            name = property(lambda self: self.source.table)
            def work(self): return self.convert(4), self.pool
        class Root(Step):
            def requires(self): return [Load(SOURCES[0], double), Load(SOURCES[1], lambda n: n)]
        """,
    ),
    "classes made inside requires": (
        """
        import functools
        @functools.cache
        def loader(table):
            class Load(Step):
                task_namespace = table
                suffix = luigi.Parameter(default=table.upper())
                def work(self): return table, self.suffix
            return Load
        class Root(Step):
            def requires(self): return [loader(table)() for table in ("users", "orders")]
        """,
    ),
    "a grandparent that wires by attribute": (
        """
        class Leaf(Step):
            folder = "unwired"
            name = property(lambda self: self.folder)
        class Middle(Step):
            def requires(self): return Leaf()
            def work(self): return self.input().path
        class Listing(Step):
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)
                self.upstream = []
            def requires(self): return self.upstream
            def work(self): return [target.path for target in self.input()]
        class Root(luigi.WrapperTask):
            def requires(self):
                Leaf().folder = "wired"
                if not Listing().upstream:
                    Listing().upstream.append(Middle())
                return Listing()
        """,
    ),
    "constructors of their own": (
        """
        class Shifted(Step):
            n = luigi.IntParameter()
            m = luigi.IntParameter(default=5)
            def __init__(self, n):
                super().__init__(n=n + 1)
        class Root(Step):
            def requires(self): return [Shifted(1), Shifted(n=7)]
        """,
    ),
    "a long chain that passes a private value down": (
        """
        class Link(Step):
            n = luigi.IntParameter()
            key = luigi.Parameter(visibility=luigi.parameter.ParameterVisibility.PRIVATE)
            def requires(self): return [Link(self.n - 1, self.key)] if self.n else []
            def work(self): return self.key
        class Root(Step):
            def requires(self): return Link(40, "made-by-the-parent")
        """,
    ),
    "flags of other tasks and of config classes": (
        """
        class site(luigi.Config):
            owner = luigi.Parameter(default="nobody")
        class Other(Step):
            size = luigi.IntParameter(default=1)
            def work(self): return site().owner
        class Root(Step):
            version = luigi.Parameter()
            domain = luigi.Parameter()
            def requires(self): return Other()
        """,
        *("--Other-size", "9", "--site-owner", "ada", "--version", "7", "--domain=retail"),
    ),
    "a time worked out at import": (
        """
        NOW = time.time_ns()
        class Early(luigi.Task):
            stamp = luigi.IntParameter(default=NOW)
            def output(self): return luigi.LocalTarget(f".hidden/{self.stamp}")
            def run(self): self.output().open("w").close()
        class Root(Step):
            started = luigi.IntParameter(default=NOW, significant=False)
            def requires(self): return Early()
            def work(self): return Early().stamp == self.started
        """,
    ),
    "yields in every form": (
        """
        class Part(Step):
            n = luigi.IntParameter()
            span = luigi.TimeDeltaParameter(default=datetime.timedelta(hours=3), significant=False)
            def run(self):
                if self.n > 5:
                    yield Part(self.n - 5, datetime.timedelta(minutes=1))
                self.save(self.span)
        class Group(luigi.WrapperTask):
            def requires(self): return Part(4)
        class Root(Step):
            def run(self):
                one = yield Part(1)
                named = yield {"deep": Part(12), "more": (Part(3), Group())}
                yield []
                yield luigi.DynamicRequirements([Part(0)], custom_complete=lambda _: True)
                self.save((one.path, named["deep"].path, named["more"][0].path))
        """,
    ),
    "a wrapper whose listing grows": (
        """
        class Unpack(Step):
            item = luigi.Parameter()
            def work(self):
                if self.item == "first":
                    pathlib.Path("second.in").touch()
        class Root(luigi.WrapperTask):
            def requires(self):
                return [Unpack("first"), *(Unpack(p.stem) for p in pathlib.Path().glob("*.in"))]
        """,
    ),
    "a range with a task limit and an event handler": (
        """
        @luigi.Task.event_handler(luigi.Event.SUCCESS)
        def succeeded(task): note(task.task_family)
        class Daily(Step):
            day = luigi.DateParameter()
        """,
        *("RangeDaily", "--of=Daily", "--start=2024-01-01", "--stop=2024-01-09"),
        *("--now=1705000000", "--task-limit=2"),
    ),
    "priorities are inherited": (
        """
        class Job(Step):
            rank = luigi.FloatParameter()
            priority = property(lambda self: self.rank)
            def requires(self): return [Job(-3.0)] if self.rank == 9 else []
            def work(self): note("order", self.rank)
        class Root(luigi.WrapperTask):
            priority = -9
            def requires(self): return [Job(rank) for rank in (1.0, 1.5, 9.0, -1.0)]
        """,
    ),
    "batches have a largest size": (
        """
        class Load(luigi.Task):
            n = luigi.Parameter(batch_method=lambda values: "+".join(sorted(values)))
            max_batch_size = 3
            def complete(self): return os.path.exists(f"{self.n}.done")
            def run(self):
                note("sizes", len(self.n.split("+")))
                for n in self.n.split("+"):
                    pathlib.Path(f"{n}.done").touch()
        class Root(Step):
            def requires(self): return [Load(str(n)) for n in range(6)]
        """,
    ),
    "output written by on_success": (
        """
        class Marked(Step):
            def run(self): note("marked")
            def on_success(self): self.save()
        class Root(Step):
            def requires(self): return Marked()
        """,
    ),
    "dependencies need not be complete when the check is off": (
        """
        luigi.configuration.get_config().set("worker", "check_unfulfilled_deps", "false")
        class Silent(luigi.Task):
            def run(self): note("silent")
        class Root(Step):
            def requires(self): return Silent()
        """,
    ),
    "the root follows check_complete_on_run": (
        """
        class Root(Step):
            def run(self): note("root")
            def on_success(self): note("success")
        """,
        "--worker-check-complete-on-run",
    ),
    "Luigi's own retries": (
        """
        class Root(Step):
            retry_count = 3
            def work(self): raise ValueError
        """,
        *("--scheduler-retry-delay=0.05", "--worker-keep-alive"),
        *("--worker-wait-interval=0.05", "--worker-wait-jitter=0.01"),
    ),
    "external data is looked for again": (
        """
        class Late(luigi.ExternalTask):
            def complete(self):
                note(".hidden/asked")
                return count(".hidden/asked") > 3
        class Root(Step):
            def requires(self):
                os.makedirs(".hidden", exist_ok=True)
                return Late()
        """,
        *("--scheduler-retry-delay=0.05", "--worker-keep-alive", "--worker-retry-external-tasks"),
        *("--worker-wait-interval=0.05", "--worker-wait-jitter=0.01"),
    ),
    "events of broken, missing, dying and slow tasks": (
        """
        for event in ("BROKEN_TASK", "DEPENDENCY_MISSING", "DEPENDENCY_PRESENT", "FAILURE",
                      "PROCESS_FAILURE", "TIMEOUT", "DEPENDENCY_DISCOVERED"):
            def handle(task, *_, event=event):
                pathlib.Path(f"{task.task_family}.{event}").touch()
            luigi.Task.event_handler(getattr(luigi.Event, event))(handle)
        class BadRequires(Step):
            def requires(self): raise KeyError("region")
        class BadComplete(Step):
            def complete(self): raise OSError("catalogue")
        class Absent(luigi.ExternalTask):
            def output(self): return luigi.LocalTarget("absent")
        class Present(Step):
            def complete(self): return True
        class Dies(Step):
            def work(self): os._exit(3)
        class Exits(Step):
            def work(self): sys.exit(0)
        class Slow(Step):
            worker_timeout = 1
            def work(self): time.sleep(60)
        class Off(Step):
            disabled = True
        class Root(Step):
            kinds = (BadRequires, BadComplete, Absent, Present, Dies, Exits, Slow, Off)
            def requires(self): return [kind() for kind in self.kinds]
        """,
        *("--worker-force-multiprocessing", "--worker-wait-interval=0.1"),
    ),
    "pools, threads and reporting": (
        """
        import multiprocessing, threading
        def square(n): return n * n
        class Root(Step):
            def work(self):
                self.set_tracking_url("https://jobs.example/1")
                self.set_status_message("busy")
                self.set_progress_percentage(50)
                threading.Timer(0.2, note, ["late"]).start()
                for _ in range(40):  # Each pool's SIGTERM comes while its forks are starting.
                    multiprocessing.Pool(4).terminate()
                with multiprocessing.Pool(2) as pool:
                    return pool.map(square, range(4))
        """,
    ),
    "tasks that their dependencies make complete": (
        """
        class Part(Step):
            def output(self): return luigi.LocalTarget("out/part")
        class Folder(Step):
            def requires(self): return Part()
            def output(self): return luigi.LocalTarget("out")
            def run(self): note("folder")
        class Create(Step): pass
        class Check(Step):
            def requires(self): return Create()
            def output(self): return self.input()
            def run(self): note("check")
        class Announce(Step):
            def requires(self): return Create()
            def complete(self): return self.requires().complete()
        class Proclaim(Announce):
            def complete(self): return Create().output().exists()
        class Root(Step):
            def requires(self): return [Folder(), Check(), Announce(), Proclaim()]
        """,
    ),
    "threads started at import": (
        """
        import atexit, concurrent.futures
        POOL = concurrent.futures.ThreadPoolExecutor(1)
        POOL.submit(int).result()
        class Dep(Step):
            def complete(self): return POOL.submit(super().complete).result()
            def work(self): return POOL.submit(sum, [1, 2]).result()
        class Root(Step):
            def requires(self): return Dep()
        """,
    ),
    "managers and mock targets": (
        """
        import luigi.mock, multiprocessing
        class Dep(Step):
            def output(self): return luigi.mock.MockTarget("memory")
            def work(self):
                self.manager = multiprocessing.Manager()
                return "remembered"
        class Root(Step):
            def requires(self): return Dep()
            def work(self): return self.input().open().read()
        """,
    ),
    "files left open": (
        """
        JOURNAL = open("journal.txt", "a")
        class Dep(Step):
            def run(self):
                JOURNAL.write("dep\\n")
                self.extra = open("extra.txt", "w")
                self.extra.write("never closed")
                self.save()
        class Root(Step):
            def requires(self): return Dep()
        """,
    ),
    "a yield with a priority and a named tuple": (
        """
        import collections
        Point = collections.namedtuple("Point", "x y")
        class site(luigi.Config):
            owner = luigi.Parameter(default="at-import")
        OWNER = site().owner
        class Dep(Step):
            point = luigi.Parameter()
            name = "dep"
            def complete(self): return os.path.exists("dep.out")
            def work(self): return str(self.point), OWNER, site().owner
        class Root(Step):
            def run(self):
                dep = Dep(Point(1, 2))
                dep.priority = 10
                yield dep
                self.save()
        """,
        "--site-owner=flag",
    ),
    "what planning leaves on a task or in a module": (
        """
        import functools, tempfile, uuid
        SETTINGS = {"currency": "USD"}
        class Stage(Step):
            batch = luigi.Parameter()
            name = "stage"
            def output(self): return luigi.LocalTarget(f".staging/{self.batch}")
        class Day(Step):
            n = luigi.IntParameter()
            def work(self):
                pathlib.Path("late.in").touch()
                return SETTINGS["currency"]
        class Root(Step):
            batch = functools.cached_property(lambda self: uuid.uuid4().hex)
            def complete(self):
                self.arrived = sorted(map(str, pathlib.Path().glob("*.in")))
                return super().complete()
            def requires(self):
                SETTINGS["currency"] = "EUR"
                return Stage(self.batch), Day(0)
            def run(self):
                yield Day(1)
                self.save((self.arrived, self.input()[0].exists()))
        """,
    ),
    "a forced task and a second parent": (
        """
        class Leaf(Step):
            _mode, _cleared = "default", False
            def complete(self):
                if not self._cleared:
                    self._cleared = True
                    note("cleared")
                return super().complete()
            def work(self): return self._mode
        class Middle(Step):
            n = luigi.IntParameter()
            def requires(self):
                if self.n == 2:
                    Leaf()._mode = "wired"
                return Leaf()
        class Root(luigi.WrapperTask):
            def requires(self): return Middle(1), Middle(2)
        """,
    ),
    "logging of a task's own, and a nested build": (
        """
        import logging
        class Inner(Step): pass
        class Root(Step):
            def work(self):
                logging.basicConfig(filename="own.log", level="INFO", format="%(message)s")
                logging.getLogger("billing").info("charged")
                logging.disable()
                assert luigi.interface.core().local_scheduler and luigi.build([Inner()])
                return logging.getLogger("luigi-interface").level
        """,
        *("--local-scheduler", "--log-level=WARNING"),
    ),
    "a task cleans up after its timeout": (
        """
        class Root(Step):
            worker_timeout = 1
            def work(self):
                def tidy(*_): time.sleep(0.3), note("tidy"), os._exit(1)
                signal.signal(signal.SIGTERM, tidy)
                time.sleep(60)
        """,
        "--worker-wait-interval=0.1",
    ),
    "a context around each run": (
        """
        class Around:
            def __init__(self, process): self.task = process.task
            def __enter__(self): note("around", f"enter {self.task.task_family}")
            def __exit__(self, *_): note("around", "exit")
        class Root(Step):
            def work(self): note("around")
        """,
        "--worker-task-process-context=flow.Around",
    ),
}


def files(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("name", CASES)
def test_same_result_as_luigi(name, tmp_path):
    source, *flags = CASES[name]
    args = ["--module", "flow", *([] if "RangeDaily" in flags else ["Root"]), *flags]
    theirs, ours = Project(tmp_path / "luigi"), Project(tmp_path / "swf")
    theirs.pipeline(source)
    ours.pipeline(source)
    luigi_flags = ["--local-scheduler", "--no-lock", "--retcode-task-failed=1", *RETCODES]
    wanted = theirs.call("luigi", *args, *luigi_flags, PYTHONPATH=".")
    got = ours.cli("run", "--local", *args)
    assert len(files(theirs.path)) > 1, wanted.stdout
    assert files(ours.path) == files(theirs.path), got.stdout
    assert got.returncode == wanted.returncode, got.stdout
    assert not ours.survivors()
