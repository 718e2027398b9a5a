"""Hand the broker's state to its next run in that run's input.

The next run could read it from the closed one, but a domain may keep no closed runs.
"""

from dataclasses import replace

from luigi_swf._protocol import payload
from luigi_swf._state.broker.state import Broker


def written(broker: Broker, history_events: int) -> str:
    """Return the input with as much as fits. The open executions can tell the rest again."""
    settings = Broker(overrides=broker.overrides, is_paused=broker.is_paused)
    reruns = {name: replace(each, round=0, asked=0) for name, each in broker.reruns.items()}
    stale = replace(settings, reruns=reruns)
    told = replace(stale, pause_by=broker.pause_by, set_by=broker.set_by, changes=broker.changes)
    for part in (broker, told, stale, settings):
        handed = {"handed": part.save(), "is_whole": part is broker}
        if payload.fits(text := payload.encode({"history_events": history_events, **handed})):
            return text
    return payload.encode({"history_events": history_events})


def read(text: str) -> tuple[Broker, bool]:
    """Return what a run's input holds, and whether that is the whole state."""
    given = payload.decode(text)
    broker = Broker.restored(given["handed"]) if "handed" in given else Broker()
    return broker, given.get("is_whole", False)
