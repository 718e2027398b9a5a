"""Let Luigi's S3 clients share a connection where each would have made an equal one."""

import os
import sys
import threading
from collections.abc import Hashable, Mapping
from typing import Any

from luigi_swf._pipeline import luigi_internals


def share() -> None:
    luigi_internals.share_s3_clients(_scope)


def _scope(options: Mapping[str, Any]) -> Hashable | None:
    """Return all that goes into a boto3 resource made now, or None if it is not to be shared."""
    boto3 = sys.modules.get("boto3")
    are_plain = all(isinstance(value, str | int | None) for value in options.values())
    # A role's keys expire, and a resource is not for several threads.
    is_main = threading.current_thread() is threading.main_thread()
    if not (boto3 and boto3.DEFAULT_SESSION and are_plain and is_main) or "aws_role_arn" in options:
        return None
    # Ours differ in each attempt, and mean nothing to boto3.
    variables = frozenset(e for e in os.environb.items() if not e[0].startswith(b"LUIGI_SWF_"))
    return frozenset(options.items()), boto3.DEFAULT_SESSION, variables
