"""Build tasks from their references, and make sure that they are the ones that were planned."""

from typing import Any

import luigi
from luigi.task import externalize

from luigi_swf._pipeline import imports, instances, parameters, values
from luigi_swf._pipeline.references import may_be_set, step
from luigi_swf._protocol.payload import Json
from luigi_swf.errors import PipelineError


class Rebuilder:
    def __init__(self, handed: Json) -> None:
        self._handed = handed  # the root's private values, in a local run
        self._anchors: dict[str, luigi.Task] = {}
        self._sighted: dict[tuple[str, int, tuple[str, ...], str], luigi.Task] = {}

    def task(self, task_id: str, refs: dict[str, Json]) -> luigi.Task:
        chain = [task_id]
        while (anchor := refs[chain[-1]].get("anchor")) and anchor not in self._anchors:
            if anchor in chain:
                raise PipelineError(f"{task_id} is described in terms of itself")
            chain.append(anchor)
        for each in reversed(chain[1:]):
            self._anchors[each] = self._build(each, refs[each])
        return self._anchors.get(task_id) or self._build(task_id, refs[task_id])

    def needs_host(self, ref: Json) -> bool:
        """Tell whether building it runs the pipeline's code, which Luigi would run only once."""
        return "depth" in ref or instances.has_own_init(imports.task_class(ref["class"]))

    def _build(self, task_id: str, described: Json) -> luigi.Task:
        ref, anchor = described["ref"], described.get("anchor", "")
        if "depth" in ref:
            return self._by_origin(task_id, ref, anchor)
        task = self._by_value(ref, self._anchors.get(anchor))
        if parameters.identity(task) != task_id:
            raise PipelineError(
                f"{task_id} became {task.task_id} when it was built again on the worker: "
                "is the same code deployed everywhere, and are its parameters deterministic?"
            )
        return task

    def _by_value(self, ref: Json, lender: luigi.Task | None) -> luigi.Task:
        cls = imports.task_class(ref["class"])
        params = parameters.of_class(cls)
        given = {name: values.decode(data) for name, data in ref.get("values", {}).items()}
        given |= {name: params[name].parse(text) for name, text in ref.get("texts", {}).items()}
        for name, source in ref.get("lent", {}).items():
            if lender is None or name not in parameters.private_names(cls):
                raise PipelineError(f"{name!r} is not a private parameter of {ref['class']}")
            given[name] = lender.param_kwargs[source]
        for name in ref.get("private", ()):
            if name not in self._handed:
                raise PipelineError(f"the private parameter {name!r} was not handed to this worker")
            given[name] = params[name].parse(self._handed[name])
        task: luigi.Task = cls(**given)
        for name, data in ref.get("options", {}).items():
            if not may_be_set(name):
                raise PipelineError(f"a payload may not set the attribute {name!r}")
            setattr(task, name, values.decode(data))
        return externalize(task) if ref.get("external") else task

    def _by_origin(self, task_id: str, ref: Json, anchor: str) -> luigi.Task:
        key = (anchor, ref["depth"], tuple(ref["path"]), task_id)
        error = None if key in self._sighted else self._search(*key)
        task = self._sighted.get(key)
        if task is None:
            raise PipelineError(
                f"{task_id} can only be built by the requires() of the tasks above it, from "
                f"{anchor} down, and on this worker they no longer return it"
            ) from error
        if missing := [name for name in ref.get("wired", ()) if name not in vars(task)]:
            raise PipelineError(
                f"{task_id} was planned with the attribute {missing[0]!r}, which the requires() "
                "of the tasks above it do not set: make it a parameter"
            )
        for name, data in ref.get("values", {}).items():
            if name in task.param_kwargs and name not in parameters.private_names(type(task)):
                task.param_kwargs[name] = vars(task)[name] = values.decode(data)
        return task

    def _search(
        self, anchor: str, depth: int, path: tuple[str, ...], task_id: str
    ) -> Exception | None:
        """Go down level by level, noting every task in sight so that a fan-out is walked once."""
        level: dict[str, Any] = {anchor: self._anchors[anchor]}
        error = None
        for distance in range(1, depth + 1):
            below: dict[str, luigi.Task] = {}
            for parent in level.values():
                try:
                    for dep in parent.deps():
                        below.setdefault(parameters.identity(dep), dep)
                except Exception as raised:
                    # Past the end of the path, this may be a branch that planning pruned.
                    error = raised
            for dep_id, dep in below.items():
                route = (*path[: distance - 1], step(dep_id)) if distance <= len(path) else path
                self._sighted.setdefault((anchor, distance, route, dep_id), dep)
            if distance <= len(path):
                below = {key: dep for key, dep in below.items() if step(key) == path[distance - 1]}
            level = below
        return error
