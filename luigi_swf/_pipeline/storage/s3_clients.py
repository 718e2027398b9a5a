"""Share S3 clients among our own questions, since making one takes half as long as a call.

The pipeline's code never gets one of them. Each is made from the same things as the client that it
stands in for: the options, boto3's default session with its hooks and keys, and the environment.
"""

import copy
import json
import os
import sys
import time
import weakref
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from luigi_swf._pipeline.luigi_internals import quicken_s3, unused_s3_options
from luigi_swf._pipeline.storage import outputs

_MOST = 32
_ROLE_SECONDS = 600  # Luigi never renews a role's keys, and they last an hour.
_shared: dict[Hashable, tuple[Any, object]] = {}


def share(targets: list[Any]) -> list[Any]:
    """Replace these with copies that have a shared client, where no one could tell.

    Luigi's client takes its keys at its first use, so one that the pipeline keeps must have that
    use when it would under Luigi. The caller must hold the targets only in this list.
    """
    if are_ready(targets) or not outputs.are_luigis_files(targets):
        return targets
    own = {}
    for n in range(len(targets)):
        if shared := _like(targets[n].fs):
            targets[n] = copy.copy(targets[n])
            own[n], targets[n].fs = weakref.ref(targets[n].fs), shared
    for n, kept in own.items():
        targets[n].fs = kept() or targets[n].fs
    if 0 in own:
        _ = targets[0].fs.s3  # Luigi asks the others only if the first exists.
    return targets


def are_ready(targets: list[Any]) -> bool:
    """Tell whether they have their keys, so that it is all the same when and where we ask."""
    return all(unused_s3_options(getattr(each, "fs", None)) is None for each in targets)


def is_s3(client: object) -> bool:
    return isinstance(client, getattr(sys.modules.get("luigi.contrib.s3"), "S3Client", ()))


def default_session() -> Any:
    """Return boto3's, or None. This neither imports boto3 nor makes one."""
    return getattr(sys.modules.get("boto3"), "DEFAULT_SESSION", None)


def chosen_for_the_session() -> dict[str, object]:
    """Return what code has chosen for boto3's default session: its profile, region and key."""
    if not (session := default_session()):
        return {}
    chosen, keys = dict(session._session.instance_variables()), session._session._credentials
    return chosen | {"key": keys.access_key} if keys and keys.method == "explicit" else chosen


def _like(client: object) -> Any:
    """Return a shared client that is as this unused one would become now, or None."""
    with suppress(Exception):  # The client meets any error itself.
        key, compared = _makings(client)
        if key and key not in _shared and len(_shared) < _MOST:
            fresh: Any = copy.copy(client)
            _ = fresh.s3
            quicken_s3(fresh)
            _shared[key] = fresh, compared
        return _shared[key][0] if key in _shared else None
    return None


def _makings(client: object) -> tuple[Hashable, object]:
    """Return all that an unused client would be made from now, or None.

    The second result must be kept with the first, which holds the ids of its parts.
    """
    options, session = unused_s3_options(client), default_session()
    if options is None or session is None:
        return None, None
    core, boto3 = session._session, sys.modules["boto3"]
    hooks = session.events._emitter._lookup_cache  # a new object after each change
    parts = [hooks, boto3.resource, session, core._credentials, core.get_default_client_config()]
    period = "aws_role_arn" in options and time.monotonic() // _ROLE_SECONDS
    variables = frozenset(v for v in os.environ.items() if not v[0].startswith("LUIGI_"))
    settings = json.dumps(
        [vars(client), core.instance_variables(), core.user_agent_extra], default=_contents
    )
    return (settings, tuple(map(id, parts)), variables, period), parts


def _contents(option: object) -> object:
    return vars(option) if type(option) is sys.modules["botocore.config"].Config else repr(option)
