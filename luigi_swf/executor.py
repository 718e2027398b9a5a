"""Launch a workflow from Python."""

import logging
import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

import luigi

from luigi_swf._client import caller
from luigi_swf._pipeline.code import loading
from luigi_swf._pipeline.launch import launching
from luigi_swf._protocol import names

if TYPE_CHECKING:
    from luigi_swf._client.execution import Execution

logger = logging.getLogger("luigi_swf")


class LuigiSwfExecutor:
    """Pipelines import this at their top, so boto3 is loaded only when a method needs it."""

    def __init__(
        self,
        domain: str,
        version: str,
        workflow_task: luigi.Task,
        aws_access_key_id: str | None = None,
        aws_secret_access_key: str | None = None,
    ) -> None:
        self.domain = domain
        self.version = version
        self.workflow_task = workflow_task
        self._keys = (aws_access_key_id, aws_secret_access_key)

    def register(self) -> None:
        """Register the domain, the workflow type and the activity types. It may be repeated."""
        from luigi_swf._client.control.starting import check_names
        from luigi_swf._swf import aws, registration

        loading.refuse_launch_at_import()
        check_names(self.domain, self.version)
        where = (self._swf, self.domain)
        family = self.workflow_task.get_task_family()
        with aws.explained():
            # The domain may well exist although we may not register one.
            with aws.ignoring(*aws.DENIED):
                registration.register_domain(*where)
            registration.register_workflow_type(*where, names.swf_name(family), self.version)
            for name in {names.PLAN_TYPE, names.NOTIFY_TYPE, family, *launching.families()}:
                registration.register_activity_type(*where, names.swf_name(name), self.version)

    def execute(self) -> "Execution":
        """Start the workflow and return at once."""
        from luigi_swf._client.control.starting import start
        from luigi_swf._swf import aws

        prepared = launching.prepare([self.workflow_task])
        prepared.refuse_private()
        prepared.refuse_lost_changes()
        for warning in prepared.warnings:
            warnings.warn(warning, stacklevel=2)
        prepared.sign(caller.author())
        logger.info("Launching in the domain %r in %s", self.domain, aws.place(self._swf))
        return start(self._swf, self.domain, self.version, prepared.launch)

    @cached_property
    def _swf(self) -> Any:
        from luigi_swf._swf import aws

        return aws.client("swf", *self._keys)
