"""The local engine behind the interface of a boto3 client."""

import itertools
from functools import partial

from botocore.exceptions import ClientError

from luigi_swf.local.engine import Engine
from luigi_swf.local.faults import Fault
from luigi_swf.local.storage import MemoryStorage

DOMAIN = "sim"


def client_error(operation, code, message="injected", status=400):
    reply = {"Error": {"Code": code, "Message": message}}
    return ClientError({**reply, "ResponseMetadata": {"HTTPStatusCode": status}}, operation)


class Client:
    """Makes `call(operation, request)` look like boto3. Timestamps stay numbers."""

    def __init__(self, call):
        self._call = call

    def __getattr__(self, name):
        method = partial(self._send, name.title().replace("_", ""))
        setattr(self, name, method)
        return method

    def _send(self, operation, **request):
        try:
            return self._call(operation, request)
        except Fault as fault:
            raise client_error(operation, fault.code, fault.message) from None


class _TappedStorage(MemoryStorage):
    def __init__(self, listener):
        super().__init__()
        self._listener = listener

    def add_event(self, number, event):
        super().add_event(number, event)
        self._listener(event)


def new_engine(clock, quotas, listener=lambda event: None):
    """Return an engine with the domain registered, which shows the listener every event."""
    run_ids = (f"run/{number}=" for number in itertools.count(1))
    engine = Engine(_TappedStorage(listener), clock, quotas, lambda: next(run_ids))
    engine.call("RegisterDomain", {"name": DOMAIN, "workflowExecutionRetentionPeriodInDays": "90"})
    return engine
