"""Which code a workflow runs.

*Code* is a digest of each module of the pipeline, by name. Code may do without a module that it
imports in an indented line, so for those it also says whether a task list has them.

A plan's report has a `release` with the
"code" that it adds, the worker's "name" for it and the "folder" that it lies in. A job's has the
"digest" and the "size" of all the code so far, that "folder", and "may_move" after a retry.
"""

from luigi_swf._protocol.names import digest

Code = dict[str, str]


def digest_of(code: Code) -> str:
    return digest((f"{name} {each}" for name, each in code.items()), 12)


def presence_key(module: str, task_list: str | None) -> str:
    return f"{module} on the list {task_list or ''}".strip()


def first_difference(ours: Code, theirs: Code) -> str | None:
    """Name a module that both have, with different digests.

    Only modules that both have count, since task lists may need different ones.
    """
    return next((name for name, each in theirs.items() if ours.get(name, each) != each), None)
