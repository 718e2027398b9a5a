"""Read from a group's outputs how far its lost worker had got.

The tasks ran in order, so an output shows that the task before it had finished. That holds if
nothing else makes the output, and if its existence is all that `complete()` asks.
"""

from itertools import takewhile

import luigi

from luigi_swf._pipeline.storage import outputs, parallel


def count_finished(tasks: list[luigi.Task], forks: parallel.Forks = parallel.no_forks) -> int:
    """Return how many of a group's tasks their outputs show to have finished.

    The last task with an output does not count, since it may have been writing that.
    """
    targets = [outputs.deciding(task) for task in tasks]
    places = dict(enumerate(map(outputs.places, targets)))
    if outputs.Kind.UNKNOWN in map(outputs.kind, targets) or outputs.shared(places):
        return 0
    has_begun = list(parallel.are_complete(tasks, forks))
    for position in reversed(range(1, len(tasks))):
        # In a chain, a task may remove its input.
        if has_begun[position] and tasks[position - 1] in tasks[position].deps():
            has_begun[position - 1] = True
    return max(0, len(list(takewhile(bool, has_begun))) - 1)
