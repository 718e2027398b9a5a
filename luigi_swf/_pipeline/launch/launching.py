"""Describe a root task, and the command line around it, as a workflow's input."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.task_register import Register
from luigi.tools.range import RangeBase

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.build_wrapper import Build
from luigi_swf._pipeline.code import handlers, loading, release
from luigi_swf._pipeline.launch import ignored_settings, script_changes
from luigi_swf._pipeline.plan.planner import shown_params
from luigi_swf._pipeline.settings import attributes, options
from luigi_swf._pipeline.settings.declared_notifications import of_every_workflow
from luigi_swf._pipeline.transport import (
    defaults,
    imports,
    instances,
    naming,
    parameters,
    private,
    references,
)
from luigi_swf._protocol.authors import Author
from luigi_swf._protocol.launch import Launch, RunContext, Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Entry, Options
from luigi_swf._protocol.reference import Reference
from luigi_swf.errors import PipelineError

# Luigi does not mark these as private.
_SECRET_FLAGS = {"smtp_password", "sendgrid_apikey"}
_PLANNING_LISTS = 20
_MODULES_TOLD = 100
# These concern only the launcher. Luigi's other core flags matter to a nested `luigi.build()`.
_LAUNCHER_FLAGS = ("core_module", "core_help", "retcode_")

# Makes the root from the tasks that were given, and their references.
Wrap = Callable[[list[luigi.Task], list[Reference]], luigi.Task]


@dataclass
class Prepared:
    launch: Launch
    private_flags: Json
    private_values: dict[str, str]
    warnings: list[str]
    refusal: str = ""

    def sign(self, by: Author) -> None:
        private.keep_values([*self.private_flags.values(), *self.private_values.values()])
        self.launch.by = private.masked_author(by)

    def refuse_lost_changes(self) -> None:
        if self.refusal:
            raise PipelineError(self.refusal)

    def refuse_private(self) -> None:
        """Raise if a private value was given at launch. Only a local run can hand one over."""
        flags = [f"--{name.replace('_', '-')}" for name in self.private_flags]
        if given := [*self.private_values, *flags]:
            raise PipelineError(
                f"the private parameter {given[0]} was given at launch, and private values never "
                "pass through SWF: set it in the config of the launcher and the workers instead, "
                "in the section that is named after its task"
            )


def prepare(
    roots: Sequence[luigi.Task],
    is_local: bool = False,
    *,
    has_script: bool = True,
    is_test: bool = False,
    are_parsed: bool = False,
    flags: Json | None = None,
    wrap: Wrap | None = None,
) -> Prepared:
    """Check the roots, and build their launch.

    `are_parsed` says that the roots come straight from a command line, untouched by a script. With
    `is_test`, only the script's event handlers are looked at.
    """
    loading.refuse_launch_at_import()
    for root in roots:
        if not isinstance(root, luigi.Task):
            raise PipelineError(f"the root must be a Luigi task instance, not {root!r}")
        private.keep_arguments(type(root), root.param_kwargs)
    members = list({root.task_id: root for root in roots}.values())
    found_handlers = handlers.of_this_script() if has_script else []
    is_compared = has_script and not (is_test and all(map(handlers.is_plain, found_handlers)))
    comparison = script_changes.Comparison(is_local) if is_compared else None
    with private.masked_output():
        of_every_workflow()
        launch, handed = _launch(members, is_local, are_parsed, wrap)
    context = launch.context
    context.flags, private_flags, module = _flags(flags or {})
    launch.withheld = [*private_flags, *handed]
    modules = [module, *(type(root).__module__ for root in members)]
    context.modules = [name for name in dict.fromkeys(modules) if name and name != "abc"]
    context.defaults = defaults.to_carry(members)
    context.handlers = found_handlers
    launch.code = {} if is_local else release.of_launcher(_MODULES_TOLD)
    needs_script = imports.SCRIPT in f"{context.modules} {launch.root.ref} {launch.values}"
    if needs_script or any("script" in handler for handler in context.handlers):
        context.script = imports.names_of_this_script()
    if needs_script and not context.script:
        raise PipelineError(
            f"{type(members[0]).__name__} is not defined in a file that workers can import: "
            "move it to a module"
        )
    warnings = [
        *unknown_attributes(*members),
        *ignored_settings.warning(context.flags | private_flags),
    ]
    lost = comparison.lost(launch, members, handed) if comparison else script_changes.Lost([])
    context.handlers = [
        h for h in context.handlers if not any(h["label"] in t for t in lost.handlers)
    ]
    return Prepared(launch, private_flags, handed, warnings + lost.handlers, lost.refusal)


def _launch(
    members: list[luigi.Task], is_local: bool, are_parsed: bool, wrap: Wrap | None
) -> tuple[Launch, Json]:
    """Return the launch without its context, and the private values that it leaves out."""
    large, is_single = references.LargeValues(), len(members) == 1 and not wrap
    refs = [_reference(each, large if is_single else None, are_parsed) for each in members]
    handed = {}
    for task, ref in zip(members, refs, strict=True):
        if not is_single and "private" in ref:
            ref["handed_as"] = f" of {naming.identity(task)}"
        for name in ref.get("private", ()):
            text = parameters.of_class(type(task))[name].serialize(task.param_kwargs[name])
            handed[name + ref.get("handed_as", "")] = text
    root = members[0] if is_single else (wrap or Build.of)(members, refs)
    ref = refs[0] if is_single else references.standalone(root, [], large)
    first_list, *other_lists = _planning_lists(root, is_local)
    # Apart from the list, the options matter only if planning cannot build the root.
    entry = Entry(naming.identity(root), Options(root.get_task_family(), first_list), ref=ref)
    with _or_left_to_planning():
        entry.options = replace(options.of_task(root, first_list, False), batch=None)
    entry.params = shown_params(root)
    with _or_left_to_planning():
        entry.priority = options.priority(root)
    settings = options.machine_settings()
    with _or_left_to_planning():
        settings |= options.workflow_settings(root)
    timeout = attributes.timeout(root, "swf_wf_start_to_close_timeout")
    launch = Launch(entry, RunContext(), Settings(**settings), timeout, values=large.texts)
    launch.other_lists, launch.limits = other_lists, Limits(tasks=options.task_limit())
    launch.priority, launch.max_running = attributes.wf_priority(root), attributes.max_running(root)
    return launch, handed


def _reference(
    root: luigi.Task, large: references.LargeValues | None, is_parsed: bool
) -> Reference:
    wired = [] if is_parsed else [n for n in instances.set_by_script(root) if n != "run"]
    typed = CmdlineParser.get_instance().known_args if is_parsed else None
    defaulted = defaults.left_alone(
        root, (n for n in root.param_kwargs if not getattr(typed, n, 0))
    )
    is_secret = _has_private_range_params(root)
    ref = references.standalone(root, wired, None if is_secret else large, defaulted)
    if "wired" in ref:
        raise references.attribute_cannot_travel(root.task_id, ref["wired"][0])
    if is_secret:
        del ref["values"]["of_params"]
        ref.setdefault("private", []).append("of_params")
    return ref


def families() -> list[str]:
    """Name the task families that the pipeline has defined."""
    runnable = (cls for cls in _pipeline_classes() if not issubclass(cls, luigi.Config))
    return sorted({cls.get_task_family() for cls in runnable})


def _has_private_range_params(root: Any) -> bool:
    """Tell whether a Range task was given private values, and note them for masking.

    A Range task takes its task's parameters, private ones too, in a public one of its own.
    """
    of: Any = root.of if isinstance(root, RangeBase) else None
    if of and root.of_params.keys() & parameters.private_names(of):
        private.keep_arguments(of, dict(root.of_params))
        return True
    return False


def _pipeline_classes() -> list[Any]:
    return [
        cls
        for cls in luigi_internals.task_classes()
        if cls.__module__.partition(".")[0] != "luigi"
        and not issubclass(cls, luigi_internals.UnlistedWrapper)
    ]


def unknown_attributes(*roots: luigi.Task) -> list[str]:
    owners = {base for cls in _pipeline_classes() for base in cls.__mro__}
    found = [
        text for each in owners for text in attributes.unknown_names(each.__name__, vars(each))
    ]
    for root in roots:
        found += attributes.unknown_names(type(root).__name__, vars(root))
    return sorted(set(found))


def _planning_lists(root: luigi.Task, is_local: bool) -> list[str]:
    """Name the lists that can plan a root. For a wrapper, that of any task below it can."""
    found: dict[str, None] = {}
    if not is_local:
        with _or_left_to_planning():
            found.update((name, None) for name in options.real_lists(root))
    return list(found)[:_PLANNING_LISTS] or [options.own_list(root)]


@contextmanager
def _or_left_to_planning() -> Iterator[None]:
    """Leave it to planning if the pipeline's code raises: it may need the run id, or a worker."""
    try:
        yield
    except attributes.BadAttribute:
        raise
    except Exception:
        pass


def _flags(more: Json) -> tuple[Json, Json, str | None]:
    """Return the public `--Other-param` flags, the private ones, and `--module`."""
    given = {**vars(getattr(CmdlineParser.get_instance(), "known_args", Namespace())), **more}
    flags: Json = {}
    withheld: Json = {}
    for family, _, name, param in Register.get_all_params():
        dest = f"{family}_{name}"
        if (value := given.get(dest)) and not dest.startswith(_LAUNCHER_FLAGS):
            is_private = param.visibility == luigi.parameter.ParameterVisibility.PRIVATE
            has_password = dest == "core_scheduler_url" and "@" in value
            is_secret = is_private or has_password or dest in _SECRET_FLAGS
            (withheld if is_secret else flags)[dest] = value
    return flags, withheld, given.get("core_module")
