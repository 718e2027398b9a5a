"""What workers need beside the graph: the launch's context, pinned defaults and large values."""

from luigi_swf._protocol import payload, pins
from luigi_swf._protocol.formats import from_json, to_json
from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.rerun import Rerun

_CHARS_IN_A_JOB = 8_000


class JobContext:
    def __init__(self, launch: Launch) -> None:
        self.awaited = launch.parcel  # the rest of a large launch, until it has arrived
        self.whole: Json = {}  # a RunContext
        self.for_jobs: Json = {}  # the same, or its digest if it is too large for every job
        self.rerun: Rerun | None = None
        self.values = dict(launch.values)  # large parameter values, by digest
        self._set(to_json(launch.context))

    @property
    def defaults(self) -> Json:
        defaults: Json = self.whole["defaults"]
        return defaults

    def save(self) -> Json:
        return {"context": self.whole, "values": self.values, "awaited": self.awaited}

    def restore(self, saved: Json) -> None:
        """Take what `save` returned, or the parcel of a large launch."""
        self.awaited = saved.get("awaited", "")
        if "context" not in saved:  # A checkpoint of format 1 holds only the defaults.
            saved = {**saved, "context": {**self.whole, "defaults": saved["defaults"]}}
        self.values.update(saved.get("values", {}))
        self._set(saved["context"])

    def add(self, defaults: Json, values: dict[str, str]) -> None:
        """Take what a plan has found. A default keeps the value that came first."""
        self.values.update(values)
        fresh = {key: value for key, value in defaults.items() if key not in self.defaults}
        if fresh:
            self._set({**self.whole, "defaults": self.defaults | fresh})

    def release_defaults(self) -> None:
        self._set({**self.whole, "defaults": pins.released(self.defaults)})

    def change(self, parts: Json) -> None:
        self.rerun = None
        self._set({name: part for name, part in (self.whole | parts).items() if part})

    def _set(self, whole: Json) -> None:
        self.whole = self.for_jobs = {**whole, "defaults": whole.get("defaults", {})}
        if self.rerun is None and "rerun" in whole:
            self.rerun = from_json(Rerun, whole["rerun"])
        if len(text := payload.compact(self.whole)) > _CHARS_IN_A_JOB:
            self.for_jobs = {"digest": digest([text])}
