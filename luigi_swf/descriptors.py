"""Look at a pipe or a socket without waiting."""

import select
import socket


def has_news(source: int | socket.socket) -> bool:
    """Tell whether there is something to read, or the other end has closed."""
    poller = select.poll()
    poller.register(source, select.POLLIN)
    return bool(poller.poll(0))
