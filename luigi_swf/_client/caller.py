"""Name whoever runs this process."""

import getpass
import os
import socket

from luigi_swf._protocol import authors
from luigi_swf._protocol.limits import REASON_CHARS
from luigi_swf._text import cut
from luigi_swf.errors import LuigiSwfError


def author(reason: str = "", via: str = "") -> authors.Author:
    reason = reason.strip().encode(errors="backslashreplace").decode()
    if cut(reason, REASON_CHARS) != reason:
        raise LuigiSwfError(f"a reason may have at most {REASON_CHARS} characters")
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = f"uid {os.getuid()}"
    return authors.read(
        {"user": user, "machine": socket.gethostname(), "via": via, "reason": reason}
    )
