"""Tell which idle hosts' workflows are still open, from one listing for all of them."""

from functools import cached_property
from typing import Any

from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf._swf import aws, history
from luigi_swf._swf.events import ENDS


class OpenRuns:
    """Lists them when it is first asked. A listing that lags costs only a new host."""

    def __init__(self, swf: Any, domain: str) -> None:
        self._swf, self._domain = swf, domain

    def may_include(self, info: WorkerInfo) -> bool:
        if self._listed is None:
            return True
        run_id = self._listed.get(info.workflow_id)
        if run_id in (None, info.run_id):
            return run_id is not None
        try:  # It has continued as new, or another execution has taken its id.
            _, last = history.end_of_chain(self._swf, self._domain, info.workflow_id, info.run_id)
        except (history.HistoryLags, *aws.AWS_ERRORS) as error:
            return not aws.is_unknown(error)
        return last.type not in ENDS

    @cached_property
    def _listed(self) -> dict[str, str] | None:
        """The run id of each workflow id, or None if SWF has not answered."""
        pages = self._swf.get_paginator("list_open_workflow_executions").paginate(
            domain=self._domain, startTimeFilter={"oldestDate": 0}
        )
        try:
            runs = [info["execution"] for page in pages for info in page["executionInfos"]]
        except aws.AWS_ERRORS:
            return None
        return {run["workflowId"]: run["runId"] for run in runs}
