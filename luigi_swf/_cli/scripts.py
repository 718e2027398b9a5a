"""`luigi_swf.build()` and `luigi_swf.run()`, which take the place of Luigi's in a script."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import luigi
from luigi.interface import core

from luigi_swf._cli import main
from luigi_swf._cli.run import launch, prepare_parsed
from luigi_swf._client.outcome import Outcome
from luigi_swf._pipeline.code import loading
from luigi_swf._pipeline.launch import launching
from luigi_swf.errors import ConfigError, PipelineError


def build(
    tasks: Iterable[luigi.Task],
    *,
    local: bool = False,
    domain: str | None = None,
    version: str | None = None,
    detailed_summary: bool = False,
    **options: Any,
) -> bool | Outcome:
    """Run the tasks as one workflow, wait for it, and tell whether it completed.

    `options` are Luigi's core options, such as `workers` and `log_level`.
    """
    if isinstance(tasks, luigi.Task):
        raise PipelineError(f"build() takes a list of tasks: write [{type(tasks).__name__}(...)]")
    params = dict(core.get_params())
    if unknown := options.keys() - params.keys():
        raise ConfigError(f"build() has no option {min(unknown)!r}")
    if not (roots := list(tasks)):
        return Outcome("completed", "", [], {}, [], {}) if detailed_summary else True
    args = main.parse(["run", *_flags(local, domain, version)])
    args.workers = max(1, int(core(**options).workers))
    flags = {f"core_{name}": params[name].serialize(value) for name, value in options.items()}
    return _wait(args, partial(launching.prepare, roots, local, flags=flags), detailed_summary)


def run(
    cmdline_args: Sequence[str] | None = None,
    main_task_cls: type[luigi.Task] | None = None,
    *,
    local_scheduler: bool = False,
    local: bool = False,
    domain: str | None = None,
    version: str | None = None,
    detailed_summary: bool = False,
) -> bool | Outcome:
    """Like `build`, for the task on the command line. That takes the flags of `luigi-swf run`."""
    if isinstance(cmdline_args, str):
        raise ConfigError("run() takes the command line as a list of words")
    words = list(sys.argv[1:] if cmdline_args is None else cmdline_args)
    words = [main_task_cls.get_task_family(), *words] if main_task_cls else words
    words += ["--local-scheduler"] if local_scheduler else []
    args = main.parse(["run", *_flags(local, domain, version), *words])
    if args.dry_run or (args.local and args.detach):
        return not args.handler(args)
    return _wait(args, partial(prepare_parsed, args, has_script=True), detailed_summary)


def _flags(local: bool, domain: str | None, version: str | None) -> list[str]:
    given = {"domain": None if local else domain, "version": version}
    return ["--local"] * local + [f"--{name}={value}" for name, value in given.items() if value]


def _wait(
    args: argparse.Namespace, prepare: Callable[[], launching.Prepared], is_detailed: bool
) -> bool | Outcome:
    loading.refuse_launch_at_import()
    followed = launch(args, prepare)
    if followed is None:
        return True  # It was started with --detach.
    if followed.workflow is None:
        raise KeyboardInterrupt
    outcome = Outcome.of(followed.workflow)
    return outcome if is_detailed else outcome.succeeded
