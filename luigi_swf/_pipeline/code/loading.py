"""Import a pipeline on a worker, and set the process up as the `luigi` command would."""

import logging
import sys
from typing import Any

import luigi
import luigi.interface
from luigi.setup_logging import InterfaceLogging

from luigi_swf import config
from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.code import handlers
from luigi_swf._pipeline.settings.declared_notifications import of_every_workflow
from luigi_swf._pipeline.transport import imports
from luigi_swf._protocol.launch import RunContext
from luigi_swf._protocol.payload import Json
from luigi_swf.errors import ConfigError, PipelineError

_is_importing = False


def load(context: RunContext, private_flags: Json) -> list[str]:
    """Return a message for each of the launching script's handlers that is missing here."""
    problems = import_pipeline(context)
    luigi_internals.apply_flags(context.flags | private_flags)
    if mock := sys.modules.get("luigi.mock"):
        mock.MockFileSystem().get_all_data()  # Starts the manager that its users share.
    _set_up_logging()
    try:
        of_every_workflow()
    except ConfigError as error:
        problems.append(str(error))
    return problems


def refuse_launch_at_import() -> None:
    if _is_importing:
        raise PipelineError(
            "importing the pipeline launches a workflow: "
            "put the launch under `if __name__ == '__main__':`"
        )


def import_pipeline(context: RunContext) -> list[str]:
    global _is_importing
    imports.name_the_script(context.script)
    _is_importing = True
    try:
        for name in context.modules:
            imports.load_module(name)
        return handlers.install(context.handlers)
    finally:
        _is_importing = False


def _set_up_logging() -> None:
    setup: Any = InterfaceLogging
    # In luigi.toml our own `[logging] level` shares its table with Luigi's dictConfig.
    if "version" not in getattr(setup.config, "data", {}).get("logging", {}):
        luigi_internals.ignore_logging_section()
    setup.setup(luigi.interface.core())
    root = logging.getLogger()
    if config.has_log_level() and not root.handlers:
        # A handler on the root would make a task's own basicConfig() do nothing.
        logging.lastResort = logging.StreamHandler()
        logging.lastResort.setFormatter(logging.Formatter(config.LOG_FORMAT))
        root.setLevel(config.log_level())
