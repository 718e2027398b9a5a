"""Do a schedule's job in a host: turn its command line into a launch, or send its alert."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import luigi
from luigi.task_register import Register, TaskClassException
from luigi.tools.range import RangeBase

from luigi_swf._mail.luigi_errors import schedule_mail
from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.code import loading
from luigi_swf._pipeline.launch import lateness, launching
from luigi_swf._pipeline.launch.command_line import parsed_task
from luigi_swf._pipeline.settings.declared_notifications import declared, of_every_workflow
from luigi_swf._pipeline.transport import imports
from luigi_swf._pipeline.transport.private import secrets
from luigi_swf._protocol import payload
from luigi_swf._protocol.job import FireJob
from luigi_swf._protocol.launch import Launch, RunContext
from luigi_swf._protocol.results import Report
from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf.errors import PipelineError
from luigi_swf.notify import Context

# It must fit a worker's report, beside the names of the machine and the log.
_MOST_CHARS = 30_000


def do(job: FireJob, info: WorkerInfo) -> Report:
    if "alert" in job.firing:
        return _alert(job, info)
    with _root(job.firing["args"]) as root:
        if why := lateness.why_missed(root, job.firing["due"]):
            return Report(fired={"missed": why})
        launch = launch_of(root)
    for name in ("priority", "max_running"):
        if job.firing[name] is not None:
            setattr(launch, name, job.firing[name])
    return Report(fired={"launch": launch.encode()})


def launch_of(root: luigi.Task) -> Launch:
    """Build a launch that a schedule can store. Call while its command line is in force."""
    prepared = launching.prepare([root], has_script=False, are_parsed=True)
    prepared.refuse_private()
    wrapped = payload.encode({"launch": prepared.launch.encode()})
    if prepared.launch.fitted()[1] or len(wrapped) > _MOST_CHARS:
        raise PipelineError(
            "the task's parameters are too large for a schedule: pass a path instead"
        )
    return prepared.launch


def subject(args: list[str]) -> str:
    """Name a command line's module and family, and a Range task's own, but import nothing."""
    parser = luigi_internals.new_parser()
    parser.add_argument("--of")
    given = parser.parse_known_args(args)[0]
    words = ["--module", given.core_module] * bool(given.core_module) + [str(given.root_task)]
    with suppress(TaskClassException):
        if issubclass(Register.get_task_cls(given.root_task), RangeBase):
            words += ["--of", str(given.of or getattr(given, f"{given.root_task}_of"))]
    return " ".join(words)


@contextmanager
def _root(args: list[str]) -> Iterator[luigi.Task]:
    """Yield a command line's root task, if `allowed-modules` allows its module."""
    if module := luigi_internals.new_parser().parse_known_args(args)[0].core_module:
        loading.import_pipeline(RunContext(modules=[module]))
    with parsed_task(args) as root:
        imports.task_class(imports.name_of(type(root)))
        yield root


def _alert(job: FireJob, info: WorkerInfo) -> Report:
    from luigi_swf._mail.delivery import deliver, lacks_address

    wanted = [*of_every_workflow(), *schedule_mail()]
    # That the pipeline is broken may be the very news.
    with suppress(Exception), _root(job.firing["args"]) as root:
        wanted += declared(root, "swf_wf_notifications")
    context = Context(
        event="failure",
        scope="schedule",
        task_id=job.firing["name"],
        family=job.firing["name"],
        exception=job.firing["alert"]["text"],
        traceback=job.firing["alert"]["traceback"],
        domain=info.domain,
        workflow_id=info.workflow_id,
        run_id=info.run_id,
    )
    told = [
        each for n, each in enumerate(wanted) if "failure" in each.on and each not in wanted[:n]
    ]
    if job.firing["may_decline"] and lacks_address(told):
        return Report(lacks_address=True)
    problems = deliver([(each, context) for each in told], secrets.mask)
    print(context.exception, *problems, sep="\n")
    return Report(problems=problems)
