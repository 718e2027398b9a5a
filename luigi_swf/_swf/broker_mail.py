"""Send messages to a domain's broker.

They go as API calls and not as decisions, so that commands and workers can send them too, and so
that a workflow runs on moto.
"""

from typing import Any

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.limits import DECISION_SECONDS, YEAR_SECONDS, Limits
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._swf import aws, history, registration

_VERSION = "1"
# The deciders of local runs come and go with their commands, and may take a task with them.
_LOCAL_DECISION_SECONDS = 3


def send(
    swf: Any,
    domain: str,
    message: Json,
    is_local: bool = False,
    history_events: int = Limits.history_events,
) -> bool:
    """Start the broker if it is not open. Return False if the message still did not get there."""
    if send_if_open(swf, domain, message):
        return True
    request = {
        "domain": domain,
        "workflowId": names.BROKER,
        "workflowType": {"name": names.BROKER, "version": _VERSION},
        "taskList": {"name": names.BROKER},
        "input": payload.encode({"history_events": history_events}),
        "executionStartToCloseTimeout": str(YEAR_SECONDS),
        "taskStartToCloseTimeout": str(_LOCAL_DECISION_SECONDS if is_local else DECISION_SECONDS),
        "childPolicy": "TERMINATE",
    }
    with aws.ignoring("WorkflowExecutionAlreadyStartedFault"):
        try:
            swf.start_workflow_execution(**request)
        except aws.AWS_ERRORS as error:
            if not aws.is_unknown(error):
                raise
            registration.register_workflow_type(swf, domain, names.BROKER, _VERSION)
            history.patiently(lambda: swf.start_workflow_execution(**request))
    return send_if_open(swf, domain, message)


def send_if_open(swf: Any, domain: str, message: Json, run_id: str | None = None) -> bool:
    text, where = payload.encode(message), (swf, domain, names.BROKER, run_id)
    if payload.fits(text):
        return signal(*where, names.BROKER_SIGNAL, text)
    return all(signal(*where, names.PIECE_SIGNAL, piece) for piece in Parcel(text).pieces)


def signal(
    swf: Any, domain: str, workflow_id: str, run_id: str | None, name: str, text: str
) -> bool:
    """Return False if the run is not open."""
    run = {"domain": domain, "workflowId": workflow_id, **({"runId": run_id} if run_id else {})}
    with aws.ignoring("UnknownResourceFault"):
        swf.signal_workflow_execution(**run, signalName=name, input=text)
        return True
    return False
