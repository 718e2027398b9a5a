"""Describe a root task, and the command line around it, as a workflow's input."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.task_register import Register
from luigi.tools.range import RangeBase

from luigi_swf._pipeline import (
    attributes,
    defaults,
    imports,
    instances,
    options,
    parameters,
    private,
    references,
)
from luigi_swf._pipeline.planner import shown_params
from luigi_swf._protocol.launch import Launch, RunContext, Settings
from luigi_swf._protocol.limits import PAYLOAD_CHARS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Entry, Options
from luigi_swf.errors import PipelineError

# Luigi does not mark these as private.
_SECRET_FLAGS = {"smtp_password", "sendgrid_apikey"}
# Room for what a continued run adds to the input.
_SPARE_CHARS = 1_000

# True in a host, where the pipeline is only imported, and false again in its attempts.
inside_host = False


@dataclass
class Prepared:
    launch: Launch
    private_flags: Json
    private_values: dict[str, str]
    warnings: list[str]

    def refuse_private(self) -> None:
        """Call unless the private values can be handed to the workers directly."""
        flags = [f"--{name.replace('_', '-')}" for name in self.private_flags]
        if given := [*self.private_values, *flags]:
            raise PipelineError(
                f"the private parameter {given[0]} was given at launch, and private values never "
                "pass through SWF: set it in the config of the launcher and the workers instead, "
                "in the section that is named after its task"
            )


def prepare(root: luigi.Task, is_local: bool = False) -> Prepared:
    if not isinstance(root, luigi.Task):
        raise PipelineError(f"the root must be a Luigi task instance, not {root!r}")
    refuse_inside_host()
    cls = type(root)
    private.keep_arguments(cls, root.param_kwargs)
    wired = [name for name in instances.added_attributes(root) if name != "run"]
    ref = references.standalone(root, wired)
    _withhold_range_params(root, ref)
    chosen = _options(root, is_local)
    entry = Entry(parameters.identity(root), chosen, ref=ref, params=shown_params(root))
    entry.priority = _or_later(lambda: options.priority(root), 0)

    flags, private_flags, module = _flags()
    modules = list(dict.fromkeys(filter(None, [module, cls.__module__])))
    context = RunContext([name for name in modules if name != "abc"], flags=flags)
    context.defaults = defaults.to_carry([root])
    if cls.__module__ == imports.SCRIPT or imports.SCRIPT in str(ref):
        context.script = imports.names_of_this_script()
        if not context.script:
            raise PipelineError(
                f"{cls.__name__} is not defined in a file that workers can import: "
                "move it to a module"
            )
    settings = options.machine_settings() | _or_later(lambda: options.workflow_settings(root), {})
    timeout = attributes.timeout(root, "swf_wf_start_to_close_timeout")
    launch = Launch(entry, context, Settings(**settings), timeout, withheld=list(private_flags))
    if len(launch.encode()) > PAYLOAD_CHARS - _SPARE_CHARS:
        raise PipelineError(
            f"{root.task_id}: its parameters do not fit SWF's limit of {PAYLOAD_CHARS:,} "
            "characters, even compressed: pass a path to the data instead"
        )
    params = parameters.of_class(cls)
    handed = {n: params[n].serialize(root.param_kwargs[n]) for n in ref.get("private", ())}
    return Prepared(launch, private_flags, handed, unknown_attributes(root))


def refuse_inside_host() -> None:
    if inside_host:
        raise PipelineError(
            "importing the pipeline launches a workflow: "
            "put the launch under `if __name__ == '__main__':`"
        )


def families() -> list[str]:
    """Name the task families that the pipeline has defined."""
    runnable = (cls for cls in _pipeline_classes() if not issubclass(cls, luigi.Config))
    return sorted({cls.get_task_family() for cls in runnable})


def _withhold_range_params(root: Any, ref: Json) -> None:
    """A Range task takes its task's parameters, private ones too, in a public one of its own."""
    of: Any = root.of if isinstance(root, RangeBase) else None
    if of and root.of_params.keys() & parameters.private_names(of):
        private.keep_arguments(of, dict(root.of_params))
        del ref["values"]["of_params"]
        ref.setdefault("private", []).append("of_params")


def _pipeline_classes() -> list[Any]:
    return [cls for cls in Register._reg if cls.__module__.partition(".")[0] != "luigi"]


def unknown_attributes(root: luigi.Task) -> list[str]:
    owners = {base for cls in _pipeline_classes() for base in cls.__mro__}
    found = [
        text for each in owners for text in attributes.unknown_names(each.__name__, vars(each))
    ]
    return sorted({*found, *attributes.unknown_names(type(root).__name__, vars(root))})


def _options(root: luigi.Task, is_local: bool) -> Options:
    """Choose the list to plan on. The rest matters only if planning cannot build the root."""
    find = (
        options.first_real_list if options.is_wrapper(root) and not is_local else options.own_list
    )
    task_list = _or_later(lambda: find(root), None) or options.own_list(root)
    fallback = Options(root.get_task_family(), task_list)
    chosen: Options = _or_later(lambda: options.of_task(root, task_list, False), fallback)
    return dataclasses.replace(chosen, batch=None)


def _or_later(read: Any, fallback: Any) -> Any:
    """Leave it to planning if the pipeline's code raises: it may need the run id, or a worker."""
    try:
        return read()
    except attributes.BadAttribute:
        raise
    except Exception:
        return fallback


def _flags() -> tuple[Json, Json, str | None]:
    """Return the `--Other-param` flags, the private ones among them, and `--module`."""
    parser = CmdlineParser.get_instance()
    if parser is None:
        return {}, {}, None
    flags: Json = {}
    withheld: Json = {}
    for family, _, name, param in Register.get_all_params():
        dest = f"{family}_{name}"
        value = getattr(parser.known_args, dest, None)
        if value and (family != "core" or name == "log_level"):
            is_private = param.visibility == luigi.parameter.ParameterVisibility.PRIVATE
            (withheld if is_private or dest in _SECRET_FLAGS else flags)[dest] = value
    return flags, withheld, getattr(parser.known_args, "core_module", None)
