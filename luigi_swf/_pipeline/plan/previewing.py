"""Plan through complete tasks too, and say of each what a rerun must know."""

from dataclasses import dataclass, field, replace

import luigi

from luigi_swf._pipeline.plan import whole_graph
from luigi_swf._pipeline.plan.planner import Found, Planner
from luigi_swf._pipeline.storage import overwriting
from luigi_swf._protocol.calls import is_named
from luigi_swf._protocol.plan import Finding
from luigi_swf._protocol.rerun import Preview


@dataclass
class PreviewPlanner(Planner):
    preview: Preview = field(default_factory=Preview)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.fire_events, self._to_check = False, set(self.preview.check)

    def _expand(self, found: Found, bad_options: Exception | None) -> dict[str, luigi.Task]:
        task, entry, preview = found.task, found.entry, self.preview
        params = entry.params if isinstance(entry.params, dict) else {}
        is_kept = any(is_named(n, entry.id, entry.options.family, params) for n in preview.keep)
        is_checked = bool(found.is_complete) and entry.id in self._to_check
        facts = replace(
            entry.options,
            has_old_output=bool(found.is_complete),
            may_yield=not is_kept and whole_graph.may_yield(task),
            may_load_twice=is_checked and overwriting.could_load_twice(task),
        )
        entry.options, entry.finding = self._share(facts), Finding.PENDING
        if is_kept:
            return {}
        yielded = whole_graph.built(task, preview.yields.get(entry.id, {}), preview.values)
        return yielded | whole_graph.dependencies(task)
