"""Start an execution, registering what is missing."""

import dataclasses
import logging
import secrets
import time
from functools import partial
from typing import Any

from luigi_swf._client.execution import Execution
from luigi_swf._protocol import names
from luigi_swf._protocol.launch import Launch
from luigi_swf._swf import aws, history, registration
from luigi_swf._swf.history import LAG_SECONDS
from luigi_swf._swf.retry import retry
from luigi_swf.errors import AlreadyRunning, ConfigError, FormatError

logger = logging.getLogger("luigi_swf")
_PIECE_SECONDS = 30
_VERSION_CHARS = 64


def start(
    swf: Any,
    domain: str,
    version: str,
    launch: Launch,
    decision_list: str = names.DECISION_TASK_LIST,
    nonce: str | None = None,
    may_overlap: bool = False,
) -> Execution:
    """Start an execution, and return a handle on it.

    Raises AlreadyRunning if the root's id is open, unless it was started with this `nonce`. With
    `may_overlap`, the new execution gets another id instead.
    """
    check_names(domain, version)
    launch, pieces = dataclasses.replace(launch, nonce=nonce or secrets.token_hex(8)).fitted()
    begin = partial(_start, swf, domain, version, launch, decision_list)
    try:
        name = f"{names.PREVIEW}.{launch.nonce}" if launch.is_preview else launch.root.id
        execution = begin(names.swf_name(name))
    except AlreadyRunning:
        if not may_overlap:
            raise
        stamp = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{launch.nonce[:4]}"
        execution = begin(names.overlapping_id(launch.root.id, stamp))
    run = {"domain": domain, "workflowId": execution.workflowId, "runId": execution.runId}
    send = partial(swf.signal_workflow_execution, signalName=names.PIECE_SIGNAL, **run)
    with aws.explained():
        for piece in pieces:
            retry(partial(send, input=piece), history.may_read_later, _PIECE_SECONDS, logger.debug)
    return execution


def _start(
    swf: Any, domain: str, version: str, launch: Launch, decision_list: str, workflow_id: str
) -> Execution:
    request = {"domain": domain, "workflowId": workflow_id}
    request |= launch.attributes(version, decision_list)

    def try_start() -> Execution:
        try:
            run_id = swf.start_workflow_execution(**request)["runId"]
        except aws.AWS_ERRORS as error:
            if _is_clash(error) and (found := _open_execution(swf, domain, workflow_id)):
                return _if_ours(found, launch)
            raise
        return Execution(swf, domain, workflow_id, run_id)

    def is_temporary(error: Exception) -> bool:
        """Tell whether to try again.

        A new type may be unknown for a moment, and a clash may not be listed yet.
        """
        return history.may_be_lag(error) or _is_clash(error) or aws.may_have_arrived(error)

    with aws.explained():
        try:
            return try_start()
        except (history.HistoryLags, *aws.AWS_ERRORS) as error:
            if aws.is_unknown(error):
                register(swf, domain, launch.type_name, version)
            elif not is_temporary(error):
                raise
        return retry(try_start, is_temporary, LAG_SECONDS, logger.debug, longest_pause=1)


def _is_clash(error: Exception) -> bool:
    return aws.error_code(error) == "WorkflowExecutionAlreadyStartedFault"


def check_names(domain: str, version: str) -> None:
    if not names.is_swf_name(domain):
        raise ConfigError(f"SWF does not allow the domain name {domain!r}")
    if not (isinstance(version, str) and names.is_swf_name(version, _VERSION_CHARS)):
        raise ConfigError(f"a version is 1 to 64 characters without : / or |, not {version!r}")


def register(swf: Any, domain: str, type_name: str, version: str) -> None:
    # Few launchers may register a domain, so try only if it is missing.
    try:
        registration.register_workflow_type(swf, domain, type_name, version)
    except aws.AWS_ERRORS as error:
        if not aws.is_unknown(error):
            raise
        registration.register_domain(swf, domain)
        logger.warning("Registered the new domain %r", domain)
        registration.register_workflow_type(swf, domain, type_name, version)


def _open_execution(swf: Any, domain: str, workflow_id: str) -> Execution | None:
    listed = swf.list_open_workflow_executions(
        domain=domain,
        startTimeFilter={"oldestDate": 0},
        executionFilter={"workflowId": workflow_id},
    )
    for info in listed["executionInfos"]:
        if info["execution"]["workflowId"] == workflow_id:
            return Execution(swf, domain, workflow_id, info["execution"]["runId"])
    return None


def _if_ours(execution: Execution, launch: Launch) -> Execution:
    """Return the open execution if this very launch has started it, and otherwise raise.

    A start whose reply was lost is sent again, and then clashes with itself.
    """
    where = (execution.swf, execution.domain, execution.workflowId, execution.runId)
    first = history.patiently(lambda: next(history.read(*where, maximumPageSize=1)))
    try:
        theirs = Launch.decode(first["workflowExecutionStartedEventAttributes"].get("input"))
        if theirs.nonce == launch.nonce:
            return execution
        is_same = theirs.asks_the_same_as(launch)
    except FormatError:
        is_same = False
    detail = "" if is_same else " with other parameters or flags: wait for it, or cancel it"
    raise AlreadyRunning(f"{execution.workflowId} is already running{detail}", execution, is_same)
