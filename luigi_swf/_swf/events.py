"""History events and decisions as plain values."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

ENDS = {
    f"WorkflowExecution{how}"
    for how in ("Completed", "Failed", "Canceled", "TimedOut", "Terminated")
}


class Event(NamedTuple):
    id: int
    type: str
    time: float
    attributes: Mapping[str, Any]

    @classmethod
    def from_swf(cls, event: Mapping[str, Any]) -> "Event":
        """Take an event as boto3 returns it, or in wire form."""
        kind, time = event["eventType"], event["eventTimestamp"]
        attributes = event.get(f"{kind[0].lower()}{kind[1:]}EventAttributes", {})
        seconds = time.timestamp() if isinstance(time, datetime) else time
        return cls(event["eventId"], kind, seconds, attributes)


def decision(kind: str, **attributes: object) -> dict[str, Any]:
    return {"decisionType": kind, f"{kind[0].lower()}{kind[1:]}DecisionAttributes": attributes}
