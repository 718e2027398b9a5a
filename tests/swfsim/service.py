"""The local engine behind the interface of a boto3 client."""

import itertools
from functools import partial

import botocore.session
from botocore.exceptions import ClientError
from botocore.paginate import Paginator

from luigi_swf.local.engine import Engine
from luigi_swf.local.faults import Fault
from luigi_swf.local.quirks import Quirks
from luigi_swf.local.store import Store

DOMAIN = "sim"
_SERVICE = botocore.session.get_session().get_service_model("swf")
_PAGING = botocore.session.get_session().get_paginator_model("swf")


def client_error(operation, code, message="injected", status=400):
    reply = {"Error": {"Code": code, "Message": message}}
    return ClientError({**reply, "ResponseMetadata": {"HTTPStatusCode": status}}, operation)


class Client:
    """Makes `call(operation, request)` look like boto3. Timestamps stay numbers."""

    def __init__(self, call):
        self._call = call

    def get_paginator(self, name):
        operation = name.title().replace("_", "")
        model = _SERVICE.operation_model(operation)
        return Paginator(getattr(self, name), _PAGING.get_paginator(operation), model)

    def __getattr__(self, name):
        method = partial(self._send, name.title().replace("_", ""))
        setattr(self, name, method)
        return method

    def _send(self, operation, **request):
        try:
            return self._call(operation, request)
        except Fault as fault:
            raise client_error(operation, fault.code, fault.message) from None


class _Tapped(Store):
    def __init__(self, listener):
        super().__init__()
        self._listener, self._ids, self._events = listener, {}, {}

    def add_run(self, ids):
        super().add_run(ids)
        self._ids[ids.number], self._events[ids.number] = ids, []

    def add_event(self, number, event):
        self._events[number].append(event)  # SQLite would cost a quarter of a simulation's time.
        self._listener(self._ids[number], event)

    def closed_events(self, number, first_id, last_id):
        return self._events[number][first_id - 1 : last_id]


def new_engine(clock, quotas, listener=lambda ids, event: None, quirks=None):
    """Return an engine with the domain registered, whose listener sees each event's run too."""
    run_ids = (f"run/{number}=" for number in itertools.count(1))
    engine = Engine(_Tapped(listener), clock, quotas, lambda: next(run_ids), quirks or Quirks())
    engine.call("RegisterDomain", {"name": DOMAIN, "workflowExecutionRetentionPeriodInDays": "90"})
    return engine
