"""An SWF client that notes what its calls take, cost and are denied, and which runs they start."""

import re
import time
from collections import Counter, defaultdict
from functools import partial
from typing import Any

from luigi_swf._swf import aws

_BILLED = {"ScheduleActivityTask", "StartTimer", "RecordMarker"}


def is_denial(error: BaseException) -> bool:
    return aws.error_code(error) in aws.DENIED


class Meter:
    def __init__(self, swf: Any) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)  # by operation
        self.denied: set[str] = set()
        self.cost: Counter[str] = Counter()
        self.workflow_ids: set[str] = set()
        self.outage: Exception | None = None  # once SWF has stopped answering, we stop asking
        self.unmetered = swf

    def __getattr__(self, name: str) -> Any:
        operation = self.unmetered.meta.method_to_api_mapping.get(name)
        found = getattr(self.unmetered, name)
        return partial(self._call, operation, found) if operation else found

    def _call(self, operation: str, method: Any, **request: Any) -> Any:
        if operation == "StartWorkflowExecution":  # Noted first, as its reply may be lost.
            self.workflow_ids.add(request["workflowId"])
        if self.outage:
            raise self.outage
        began = time.monotonic()
        try:
            reply = method(**request)
        except aws.AWS_ERRORS as error:
            if aws.is_transient(error) and not aws.error_code(error) and "Poll" not in operation:
                self.outage = error
            if is_denial(error):
                # A reply to a decision task may be denied for one of its decisions.
                named = re.search(r"perform: swf:(\w+)", str(error))
                self.denied.add(named[1] if named else operation)
            raise
        self.seconds[operation].append(time.monotonic() - began)
        decisions = [each["decisionType"] for each in request.get("decisions", ())]
        self.cost["units"] += sum(map(_BILLED.__contains__, decisions))
        self.cost["units"] += operation == "SignalWorkflowExecution"
        self.cost["runs"] += [operation, *decisions].count("ContinueAsNewWorkflowExecution")
        self.cost["runs"] += operation == "StartWorkflowExecution"
        return reply
