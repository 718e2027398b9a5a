"""Decide whether an HTTP request may reach the engine, and what it asks for."""

import hmac
import json
import re

from luigi_swf.local.call import Call
from luigi_swf.local.faults import Fault
from luigi_swf.local.wire import Json

# Any port, so that a forwarded one works.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_CREDENTIAL = re.compile(r"Credential=(\S*)/[0-9]{8}/")


def check_sender(request: Call, access_key_id: str) -> None:
    """Keep out web pages, which can reach loopback, and other users of the machine."""
    host = request.headers.get("host", "")
    if not _LOOPBACK_HOST.fullmatch(host):
        raise Fault("AccessDeniedException", "the Host header must be 127.0.0.1 or localhost")
    if request.headers.get("origin") not in (None, f"http://{host}"):
        raise Fault("AccessDeniedException", "requests from another Origin are refused")
    credential = _CREDENTIAL.search(request.headers.get("authorization", ""))
    if not credential:
        raise Fault("MissingAuthenticationTokenException", "the request is not signed")
    if not hmac.compare_digest(credential[1].encode("latin-1"), access_key_id.encode()):
        raise Fault(
            "UnrecognizedClientException",
            "the local SWF server accepts only the AWS_ACCESS_KEY_ID that it printed at its start",
        )


def read_call(request: Call) -> tuple[str, Json]:
    service, _, operation = request.headers.get("x-amz-target", "").rpartition(".")
    if request.method != "POST" or service.rpartition(".")[2] != "SimpleWorkflowService":
        raise Fault(
            "UnknownOperationException",
            "only SWF is served: POST with X-Amz-Target: SimpleWorkflowService.<Operation>",
        )
    try:
        return operation, json.loads(request.body)
    except (ValueError, RecursionError) as error:
        raise Fault("SerializationException", f"the body is not JSON: {error}") from None
