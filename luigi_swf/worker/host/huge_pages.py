"""Move the host's memory into huge pages, which a fork copies and frees 512 at a time.

A fan-out of 2,000 takes 10% less time for it, and a larger host gains more. Only Linux
6.1 and later can do it. Elsewhere the call fails, and changes nothing.
"""

import errno
import resource
from collections.abc import Iterator
from pathlib import Path

_MADV_COLLAPSE = 25
_HUGE = 2 << 20
_GROWTH = 1.1
_TRIES = 20
_ARENAS, _OBJECTS_PER_ARENA = 22, 2_000  # about what Luigi, we and a few thousand tasks fill
_anchors: list[bytes] = []


def reserve_arenas() -> None:
    """Call before Luigi is imported, whose libraries would cut Python's heap into small pieces.

    Python gives an arena back once it is empty, so some objects stay in each. A list that grew
    meanwhile would leave gaps between them.
    """
    filler = [b""] * (_ARENAS * _OBJECTS_PER_ARENA)
    for position in range(len(filler)):
        filler[position] = bytes(470)
    _anchors.extend(filler[:: _OBJECTS_PER_ARENA // 2])


class HugePages:
    def __init__(self) -> None:
        self._size = self._tries_left = 0
        self._left: list[int] = []

    def update(self) -> None:
        """Copying takes time, so each block is moved only once until the host has grown."""
        if _peak_size() >= _GROWTH * self._size:
            self._left, self._tries_left = list(_blocks()), _TRIES
        if self._left and self._tries_left:
            self._left = [start for start in self._left if not _collapse(start)]
            self._size, self._tries_left = _peak_size(), self._tries_left - 1


def _collapse(start: int) -> bool:
    """Return False to be asked again. Linux refuses while a fork that shares it is ending."""
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    resident = ctypes.create_string_buffer(_HUGE // resource.getpagesize())
    block = ctypes.c_void_p(start), ctypes.c_size_t(_HUGE)
    # A block that is mostly unused, such as a thread's stack, would only waste memory.
    if libc.mincore(*block, resident) or resident.raw.count(0) >= len(resident) / 2:
        return True
    return not libc.madvise(*block, _MADV_COLLAPSE) or ctypes.get_errno() != errno.EAGAIN


def _peak_size() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _blocks() -> Iterator[int]:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, _, *name = line.split()
        if permissions == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = (int(each, 16) for each in addresses.split(b"-"))
            yield from range(start + -start % _HUGE, end - _HUGE + 1, _HUGE)
