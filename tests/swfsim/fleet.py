"""Workers of several releases, and the rule that a task runs on the code that planned it."""

from luigi_swf._protocol.release import digest_of
from luigi_swf._protocol.results import Report
from swfsim.referee import Violation


class Fleet:
    def __init__(self, rng, totals):
        self.releases = []  # each job goes to a worker with one of these; none turns this off
        self._rng, self._totals, self._planned_on = rng, totals, {}

    def deploy(self, *releases):
        self.releases = releases

    def pick(self):
        return self._rng.choice(self.releases) if self.releases else None

    def objection(self, job, release):
        if not job.release or job.release["digest"] == digest_of({"flow": release}):
            return None
        self._totals["jobs for another release"] += 1
        unable = {"worker": release, "traceback": "", "has_other_code": True}
        return Report(handed_back="it has another version", unable=unable)

    def for_report(self, job, release):
        if job.release or release is None:
            return {}
        self._totals["moves to another release"] += job.generation > 0
        # If a report was lost, the next planner's release counts.
        self._planned_on[job.host] = release
        return {"code": {"flow": release}, "name": release, "folder": ""}

    def starts(self, job, release):
        if release and self._planned_on[job.host] != release:
            raise Violation("mixed releases", f"{job.tasks} ran on {release}")
