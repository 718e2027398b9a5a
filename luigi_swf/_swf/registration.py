"""Register a domain and types. Doing so twice is harmless."""

from typing import Any

from luigi_swf._protocol.limits import RETENTION_DAYS
from luigi_swf._swf import aws


def register_domain(swf: Any, domain: str) -> None:
    with aws.ignoring("DomainAlreadyExistsFault"):
        swf.register_domain(name=domain, workflowExecutionRetentionPeriodInDays=str(RETENTION_DAYS))


def register_workflow_type(swf: Any, domain: str, name: str, version: str) -> None:
    with aws.ignoring("TypeAlreadyExistsFault"):
        swf.register_workflow_type(domain=domain, name=name, version=version)


def register_activity_type(swf: Any, domain: str, name: str, version: str) -> None:
    with aws.ignoring("TypeAlreadyExistsFault"):
        swf.register_activity_type(domain=domain, name=name, version=version)
