"""Let a host do a job only with the code that planned its workflow."""

import os

from luigi_swf._pipeline.code.release import Release
from luigi_swf._pipeline.session import Ask
from luigi_swf._protocol.job import NotifyJob, WorkflowJob
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.release import Code, digest_of
from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf.errors import PipelineError
from luigi_swf.worker.host.channel import OtherCode


class CodeCheck:
    def __init__(self) -> None:
        self._release = Release()
        self._known: dict[str, Code] = {}  # by the digest that a job may give

    def before_import(self, job: WorkflowJob, info: WorkerInfo, ask: Ask) -> OtherCode | None:
        """Turn to the workflow's own folder, if that is beside ours."""
        if not self._applies(job, ask):
            return None
        # Data files have no digest, so the folder that planned is better than an equal one.
        folder, planned_in = info.release_folder, job.release["folder"]
        is_elsewhere = planned_in and planned_in != os.path.basename(folder)
        if job.release.get("may_move"):
            return OtherCode("") if is_elsewhere and folder else None
        other = (
            self._release.matching_sibling(folder, job.task_list, planned_in)
            if is_elsewhere
            else None
        )
        if other is None and self._release.difference(job.task_list):
            other = self._release.matching_sibling(folder, job.task_list)
        return OtherCode("", other) if other else None

    def after_import(
        self, job: WorkflowJob, info: WorkerInfo, ask: Ask, on_disk: bool = False
    ) -> OtherCode | None:
        """Return None if the host has the job's code, or else how it differs and where to turn.

        `on_disk` is for a new interpreter, which will import everything again.
        """
        release = self._release
        if not (self._applies(job, ask) and (module := release.difference(job.task_list, on_disk))):
            return None
        if release.matches_on_disk(job.task_list):
            return OtherCode(module, info.release_folder)
        folder = "" if job.release.get("may_move") else info.release_folder
        return OtherCode(module, release.matching_sibling(folder, job.task_list))

    def is_known_to_match(self, job: WorkflowJob) -> bool:
        """Tell whether `after_import` would pass, without a line to the worker to ask on."""
        if not job.release:
            return True
        if (code := self._known.get(job.release["digest"])) is None:
            return False
        self._release.recorded = code
        return not self._release.difference(job.task_list)

    def for_report(self, job: WorkflowJob, info: WorkerInfo) -> Json:
        code = self._release.additions(job.task_list)
        folder = os.path.basename(info.release_folder)
        whole = self._release.recorded | code
        self._known[digest_of(whole)] = whole  # So the planner need not read the history.
        return {"code": code, "name": info.release_name, "folder": folder} if code else {}

    def _applies(self, job: WorkflowJob, ask: Ask) -> bool:
        """Fetch the job's recorded code, and tell whether to check it.

        Mail must go out whatever has been deployed.
        """
        if isinstance(job, NotifyJob) or not job.release:
            return False
        if (digest := job.release["digest"]) not in self._known:
            lineage = ask([], everything=True)
            if lineage.problem:
                raise PipelineError(lineage.problem)
            self._known[digest] = lineage.code
        self._release.recorded = self._known[digest]
        return True
