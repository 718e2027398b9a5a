"""The keys under which a workflow holds parameter defaults steady.

A default is named `module:Class.parameter`, and has up to three sorts of key:

- The bare name holds its value until someone retries a task or starts the workflow again.
- `name~digest` is what the bare name held before that. It shows a worker which default changed.
- `name@digest` holds a date, or whatever else must outlast a retry.
"""

from luigi_swf._protocol import payload
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.payload import Json

FORMER = "~"
LASTING = "@"


def released(pins: Json) -> Json:
    """Return the pins after a retry, which lets defaults that were corrected take effect."""
    after = {}
    for key, value in pins.items():
        if FORMER in key or LASTING in key:
            after[key] = value
            continue
        after[f"{key}{FORMER}{digest([payload.compact(value)])}"] = value
    return after
