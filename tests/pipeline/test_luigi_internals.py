"""Each private name of Luigi's that we use still works, and only one file uses any.

To try another release: `pip install --no-deps --target X luigi==N`, and run this with PYTHONPATH=X.
"""

import ast
import datetime as dt
import logging
import multiprocessing
import traceback
from pathlib import Path
from types import SimpleNamespace

import luigi
import pytest
from luigi.cmdline_parser import CmdlineParser
from luigi.local_target import LocalFileSystem
from luigi.setup_logging import InterfaceLogging
from luigi.task import externalize
from luigi.task_register import Register, TaskClassNotFoundException
from luigi.tools.range import RangeDaily

from luigi_swf._pipeline import luigi_internals as internals

OURS = Path(internals.__file__)
CHECKS = {}


def checks(*names):
    return lambda function: CHECKS.update(dict.fromkeys(names, function))


class Probe(luigi.Task):
    day = luigi.DateParameter(default=dt.date(2020, 1, 1), batch_method=max)
    size = luigi.IntParameter(default=1, config_path={"section": "elsewhere", "name": "size"})

    def complete(self):
        raise AssertionError("storage was asked")

    def on_failure(self, error):
        return f"explained {error}"


def configure(section, name, value):
    luigi.configuration.get_config().read_dict({section: {name: value}})


def process(run_task, may_run=lambda: True):
    """Run a task, and return its status and explanation."""
    reporter = SimpleNamespace(**dict.fromkeys(internals.HookedProcess.forward_reporter_attributes))
    results = luigi.worker.DequeQueue()
    internals.HookedProcess("", Probe(), "worker", results, reporter).run_with(may_run, run_task)
    return [result[1:3] for result in results]


@checks("_path_to_bucket_and_key", "_exists")
def _():
    from luigi.contrib.s3 import S3Client

    client = S3Client()
    client.s3 = SimpleNamespace(meta=SimpleNamespace(client=SimpleNamespace(head_object=dict)))
    assert internals.s3_head(client, "s3://bucket/a/b") == {"Bucket": "bucket", "Key": "a/b"}
    internals.quicken_s3(client)
    assert client.exists("s3://bucket/a/b")
    S3Client._exists, S3Client.isdir = lambda *_: False, lambda *_: False
    assert not client.exists("s3://bucket/a/b")


@checks("_is_root", "_add_path_delimiter")
def _():
    from luigi.contrib.s3 import S3Client

    keys = ("", "/", "a", "a/")
    assert list(map(S3Client._is_root, keys)) == [True, True, False, False]
    assert list(map(S3Client._add_path_delimiter, keys)) == ["", "/", "a/", "a/"]


@checks("_options", "_s3")
def _():
    from luigi.contrib.s3 import S3Client

    unused, used = S3Client(region_name="a"), S3Client()
    used.s3 = object()
    found = list(map(internals.unused_s3_options, (unused, used, object())))
    assert found == [{"region_name": "a"}, None, None]


@checks("_reg")
def _():
    classes = internals.task_classes()
    assert type("Late", (luigi.Task,), {}) is classes[-1]


@checks("_Register__instance_cache")
def _():
    assert Probe(size=7) in internals.made_tasks()


@checks("_Task__hash")
def _():
    assert vars(Probe())[internals.HASH_ATTRIBUTE] == hash(Probe().task_id)


@checks("_unconsumed_params")
def _():
    configure("Probe", "size", "2")
    assert internals.WARNED_ATTRIBUTE in dir(type(Probe()))


@checks("_visible_in_registry")
def _():
    hidden = type("Hidden", (internals.UnlistedWrapper,), {})
    assert internals.is_found_by_name(Probe) and not internals.is_found_by_name(hidden)
    with pytest.raises(TaskClassNotFoundException):
        Register.get_task_cls("Hidden")
    assert internals.declared_class(externalize(Probe)()) is Probe


@checks("_event_callbacks")
def _():
    Probe.event_handler("ring")(print)
    assert print in internals.event_handlers()[Probe]["ring"]


@checks("_cached_requires", "_missing_datetimes", "_emit_metrics")
def _():
    days = {"start": dt.date.today() - dt.timedelta(5), "stop": dt.date.today() - dt.timedelta(2)}
    task, metrics = RangeDaily(of=Probe, task_limit=1, **days), []
    Probe.bulk_complete = classmethod(lambda cls, days: [])
    counts = []
    internals.on_range_checked(lambda task, missing, start: counts.append(len(missing)))
    assert (len(task.requires()), counts) == (1, [3])
    RangeDaily.event_handler("event.tools.range.delay")(lambda *told: metrics.append(told))
    Probe.bulk_complete = classmethod(lambda cls, days: days)
    assert len(internals.with_whole_window(task).requires()) == 3 and not metrics


@checks("_default", "_no_value")
def _():
    param = dict(Probe.get_params())["size"]
    assert internals.has_default(param) and not internals.has_default(luigi.Parameter())
    internals.set_default(param, 5)
    assert Probe().size == internals.default_of(param) == 5


@checks("_get_value")
def _():
    param = dict(Probe.get_params())["day"]
    assert internals.falls_to_default(param, "Probe", "day")
    configure("Probe", "day", "2020-01-01")
    assert not internals.falls_to_default(param, "Probe", "day")


@checks("_config_path", "_get_value_from_config")
def _():
    param = dict(Probe.get_params())["size"]
    assert not internals.is_in_config(param, "Probe", "size")
    configure("elsewhere", "size", "3")
    assert internals.is_in_config(param, "Probe", "size")


@checks("_parse_list")
def _():
    days = [dt.date(2020, 1, 9), dt.date(2020, 1, 2)]
    assert internals.batched_value(dict(Probe.get_params())["day"], days) == days[0]


@checks("_build_parser")
def _():
    given = internals.new_parser().parse_known_args(["--module", "flow", "Probe"])[0]
    assert (given.core_module, given.root_task) == ("flow", "Probe")


@checks("_get_task_cls")
def _():
    assert internals.root_class(CmdlineParser(["Probe"])) is Probe


@checks("_instance")
def _():
    internals.apply_flags({"Probe_size": "4"})
    assert Probe().size == 4


@checks("_sections")
def _():
    configure("paths", "home", "${HOME}")
    assert internals.config_tables()["paths"]["home"] == "${HOME}"


@checks("_section")
def _():
    InterfaceLogging._configured = False
    InterfaceLogging.config = type("Config", (dict,), {"getboolean": lambda *_: False})(
        logging={"level": "INFO"}
    )
    internals.ignore_logging_section()
    assert InterfaceLogging.setup(luigi.interface.core())


@checks("Register.__call__")
def _():
    original = internals.intercept_construction(lambda cls, **given: [original(cls, **given)])
    assert [each.size for each in Probe(size=3)] == [3]


@checks("Task.get_params")
def _():
    changes, before = [], Probe.get_params()
    internals.cache_parameter_lists(lambda: changes.append(1))
    assert Probe.get_params() == before
    Probe.more = luigi.IntParameter(default=8)
    assert Probe.get_params() == [*before, ("more", Probe.more)] and changes == [1]


@checks("Parameter.task_value")
def _():
    with internals.values_not_given() as asked:
        Probe(size=1)
    assert {each[:2] for each in asked} == {("Probe", "day")}


@checks("RunAnywayTarget.unique")
def _():
    from luigi.contrib.simulate import RunAnywayTarget

    RunAnywayTarget.temp_dir, paths = "markers", []
    for run_id in "aba":
        internals.name_the_run(run_id)
        paths.append(RunAnywayTarget(Probe()).get_path())
    assert paths[0] == paths[2] != paths[1]


@checks("FileSystem.rename_dont_move")
def _():
    Path("out").write_text("old")
    cleared = []
    internals.let_overwrite(LocalFileSystem, {"out"}, lambda fs, path: cleared.append(path))
    with luigi.LocalTarget("out").temporary_path() as path:
        Path(path).write_text("new")
    assert (Path("out").read_text(), cleared) == ("new", ["out"])


@checks("_run_get_new_deps")
def _():
    assert process(lambda: False) == [("DONE", None)]
    assert process(lambda: True) == [("PENDING", "")]
    assert process(lambda: False, may_run=lambda: False) == []


@checks("_handle_run_exception")
def _():
    own = internals.HookedProcess.handle_error
    internals.HookedProcess.handle_error = lambda self, error: own(self, error).upper()
    assert process(lambda: 1 / 0) == [("FAILED", "EXPLAINED DIVISION BY ZERO")]


@checks("worker.logger")
def _():
    lines, logger = [], logging.getLogger("luigi-interface")
    logger.setLevel("INFO")
    logger.addFilter(lambda record: lines.append(record.msg))
    process(lambda: luigi.worker.logger.info("nested"))
    assert lines == ["nested"]


@pytest.mark.filterwarnings("ignore")  # of forks beside threads, and of Luigi's old ways
@pytest.mark.parametrize("name", CHECKS)
def test_luigi_has_not_changed(name, tmp_path, monkeypatch):
    """Each check runs in a fork, since it may patch Luigi."""
    monkeypatch.chdir(tmp_path)
    context = multiprocessing.get_context("fork")
    errors = context.SimpleQueue()

    def check():
        try:
            CHECKS[name]()
        except BaseException:
            errors.put(traceback.format_exc()[-3000:])
            raise

    fork = context.Process(target=check)
    fork.start()
    fork.join()
    told = "" if errors.empty() else errors.get()
    errors.close()
    assert fork.exitcode == 0, f"Luigi {luigi.__version__} has changed {name}:\n{told}"


def private_names(path):
    """Return the names with an underscore that a file uses of other objects, and all it defines."""
    used, defined = set(), set()
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls"), ctx=ast.Store()):
                defined.add(node.attr)
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                pass
            case ast.Attribute():
                used.add(node.attr)
            case ast.ImportFrom() if (node.module or "").split(".")[0] == "luigi":
                used.update(each.name for each in node.names)
            case ast.Constant(value=str()) if node.value.isidentifier():
                used.add(node.value)
            case ast.FunctionDef():
                defined.add(node.name)
            case ast.Name(ctx=ast.Store()):
                defined.add(node.id)
            case ast.ClassDef() if any("luigi" in ast.unparse(each) for each in node.bases):
                used.update(overridden(node))
    return [{n for n in names if n[:1] == "_" and n[-1] != "_"} for names in (used, defined)]


def overridden(cls):
    for node in cls.body:
        yield from [node.name] if isinstance(node, ast.FunctionDef) else ()
        yield from map(ast.unparse, getattr(node, "targets", ()))


def luigis_private_names():
    """Collect them from the modules whose objects we handle."""
    folder = Path(luigi.__file__).parent
    patterns = (
        "task task_reg* param* cmdline* setup_logging worker interface *target tools/range conf*/*"
    )
    files = [path for each in patterns.split() for path in folder.glob(f"{each}.py")]
    found = {name for path in files for name in private_names(path)[1]}
    mangled = {f"_{cls}{name}" for name in found for cls in ("Task", "Register", "Parameter")}
    return found | mangled | {name for name in CHECKS if name.startswith("_")}


def test_each_private_name_that_we_use_has_a_check():
    assert private_names(OURS)[0] == {name for name in CHECKS if name.startswith("_")}


def test_no_other_file_uses_a_private_name():
    luigis = luigis_private_names()
    others = [path for path in OURS.parents[1].rglob("*.py") if path != OURS]
    assert len(others) > 100
    found = {str(path): private_names(path)[0] & luigis for path in others}
    assert {path: names for path, names in found.items() if names} == {}
