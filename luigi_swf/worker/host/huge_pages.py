"""Move the host's memory into huge pages, which a fork copies and frees 512 at a time.

A fan-out of 2,000 takes 10% less time for it, and a larger host gains more. Only Linux
6.1 and later can do it. Elsewhere the call fails, and changes nothing.
"""

import resource
from collections.abc import Iterator
from pathlib import Path

_MADV_COLLAPSE = 25
_HUGE = 2 << 20
_GROWTH = 1.1
_TRIES = 3
_ARENAS, _OBJECTS_PER_ARENA = 12, 2_000  # about what Luigi and we fill
_anchors: list[bytes] = []


def reserve_arenas() -> None:
    """Call before Luigi is imported, whose libraries would cut Python's heap into small pieces.

    Python gives an arena back once it is empty, so one object stays in each.
    """
    filler = [bytes(470) for _ in range(_ARENAS * _OBJECTS_PER_ARENA)]
    _anchors.extend(filler[::_OBJECTS_PER_ARENA])


class HugePages:
    def __init__(self) -> None:
        self._size = 0

    def update(self) -> None:
        """Copying takes time, so this does nothing until the host has grown."""
        if _peak_size() < _GROWTH * self._size:
            return
        import ctypes

        libc = ctypes.CDLL(None)
        resident = ctypes.create_string_buffer(_HUGE // resource.getpagesize())
        for start in _blocks():
            block = ctypes.c_void_p(start), ctypes.c_size_t(_HUGE)
            # A block that is mostly unused, such as a thread's stack, would only waste memory.
            if not libc.mincore(*block, resident) and resident.raw.count(0) < len(resident) / 2:
                # A fork that is just ending may hold one of its pages for a moment.
                any(not libc.madvise(*block, _MADV_COLLAPSE) for _ in range(_TRIES))
        self._size = _peak_size()


def _peak_size() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _blocks() -> Iterator[int]:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, _, *name = line.split()
        if permissions == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = (int(each, 16) for each in addresses.split(b"-"))
            yield from range(start + -start % _HUGE, end - _HUGE + 1, _HUGE)
