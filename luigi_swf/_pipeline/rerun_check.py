"""Check a rerun against the code on this machine, before it is started. Workers check it too."""

from contextlib import suppress

from luigi_swf._pipeline import defaults, loading, patches, private, rebuilding
from luigi_swf._pipeline.naming import dependencies, remember
from luigi_swf._pipeline.stale import Stale, could_load_twice
from luigi_swf._protocol.launch import Launch


def examine(launch: Launch) -> tuple[list[str], list[str]]:
    """Return the tasks that could load their rows twice, and those that cannot be checked here."""
    stale, refused, checked = Stale(launch.context.stale), [], set()
    stack = []
    with private.masked_output():
        with suppress(Exception):
            patches.watch_construction(launch.wf_run_id or "")
            defaults.hold(launch.context.defaults)
            loading.import_pipeline(launch.context)
            patches.apply_flags(launch.context.flags)
            root = launch.root
            stack.append((root.id, rebuilding.by_value(root.id, root.ref, launch.values)))
        seen = set()
        while stack:
            task_id, task = stack.pop()
            if task_id in seen or task_id not in stale.paths:
                continue
            seen.add(task_id)
            remember(task_id, task)
            with suppress(Exception):  # It may work only on its own task list.
                required = dependencies(task)
                stack += (required | stale.below(task_id, required)).items()
                if task_id in stale.again and could_load_twice(task):
                    refused.append(task_id)
                checked.add(task_id)
    return refused, sorted(stale.again - checked)
