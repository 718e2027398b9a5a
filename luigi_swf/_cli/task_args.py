"""Tell a task's flags from ours, where both have the same name."""

import argparse
import os
import sys

_SHIELD = "--\0"


def shield_task_flags(argv: list[str], command: argparse.ArgumentParser) -> list[str]:
    """Hide from our parser the flags after the task's name that are also the task's own.

    So `run --version 2 Report --version 7` gives 2 to us and 7 to the task.
    """
    names = [word.partition("=")[0] for word in argv]
    ours = command._option_string_actions.keys() - {"--workers"}
    bare = _bare_words(argv, command)
    # Without --module, the tasks are those of the script that has called us.
    earliest = min([names.index("--module"), *bare]) if "--module" in names else 0
    if ours.isdisjoint(names[earliest:]):
        return argv
    from luigi.task_register import Register

    from luigi_swf._pipeline.launch.command_line import loading

    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--module", nargs="?")
    with loading():
        if module := finder.parse_known_args(argv)[0].module:
            sys.path.append(os.getcwd())
            __import__(module)
        families = set(Register.task_names())
        start = next((n for n in bare if argv[n] in families), None)
        if start is None:
            return argv
        params = Register.get_task_cls(argv[start]).get_params()
    theirs = ours & {"--help", *(f"--{name.replace('_', '-')}" for name, _ in params)}
    return [
        _SHIELD + word if n > start and names[n] in theirs else word for n, word in enumerate(argv)
    ]


def _bare_words(argv: list[str], command: argparse.ArgumentParser) -> list[int]:
    """Return the places where the task's name may stand: not our own values and positionals."""
    flags = command._option_string_actions
    valued = {"--module", *(name for name, action in flags.items() if action.nargs != 0)}
    places = [
        n
        for n in range(command.prog.count(" "), len(argv))
        if not argv[n].startswith("-") and argv[n - 1] not in valued
    ]
    return places[len(command._get_positional_actions()) :]


def unshield(words: list[str]) -> list[str]:
    return [word.removeprefix(_SHIELD) for word in words]
