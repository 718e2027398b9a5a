"""Who did what, as text for a terminal."""

from collections.abc import Callable

from luigi_swf._cli.layout import clock
from luigi_swf._protocol.payload import Json
from luigi_swf._text import one_line


def lines(
    entries: list[Json], indent: str = "", clock: Callable[[float], str] = clock
) -> list[str]:
    """A reason has one line of its own, so that it cannot pass for an entry or a name."""
    found = []
    for each in entries:
        time = clock(each["time"])
        who = f"{each['user']}@{each['machine']}" if each["user"] else ""
        who += f", from the {each['via']}" if who and each["via"] else ""
        found.append(f"{indent}{time}  {one_line(each['text'] + f' ({who})' * bool(who))}")
        if each["reason"]:
            found.append(f"{indent}{' ' * len(time)}    Reason: {one_line(each['reason'])}")
    return found
