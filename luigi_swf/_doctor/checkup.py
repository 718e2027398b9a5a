"""Make the doctor's checks in turn, and close every workflow that they have started."""

import platform
import secrets
import signal
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

from luigi_swf import config
from luigi_swf._client.control.starting import check_names
from luigi_swf._doctor import behaviours, permissions, trial
from luigi_swf._doctor.bare_run import LIFETIME_SECONDS, TYPE, BareRun
from luigi_swf._doctor.findings import OK, PROBLEM, SKIPPED, Findings
from luigi_swf._doctor.meter import Meter, is_denial
from luigi_swf._swf import aws, registration
from luigi_swf._task_logs import LogStore
from luigi_swf._version import __version__
from luigi_swf.errors import LuigiSwfError

_LATER_CHECKS = ("permissions", "workflow", "decider")


def examine(given_domain: str | None) -> Findings:
    findings, swf = Findings(), None
    findings.setup["versions"] = (
        f"luigi-swf {__version__}, Luigi {version('luigi')}, botocore {version('botocore')}, "
        f"Python {platform.python_version()} on {platform.system()}"
    )
    is_configured = _check_config(findings)
    with _checking("connection", findings):
        swf = _connect(findings)
        findings.setup["domain"] = domain = config.domain(given_domain)
        check_names(domain, TYPE["version"])
        is_new = _register(swf, domain, findings)
        try:
            _use(swf, domain, is_new, is_configured, findings)
        finally:
            with _undisturbed():
                _close_all(swf, domain, findings)
        with _checking("retention", findings):
            _check_retention(swf, domain, findings)
    made = {each["name"] for each in findings.checks}
    for name in (name for name in _LATER_CHECKS if name not in made):
        findings.add(name, SKIPPED, "mend the problems above first")
    if swf:
        _sum_up(swf, findings)
    return findings


@contextmanager
def _checking(name: str, findings: Findings) -> Iterator[None]:
    try:
        yield
    except (LuigiSwfError, *aws.AWS_ERRORS) as error:
        findings.add(name, PROBLEM, aws.explain(error))


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A second Ctrl-C must not leave workflows open."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = [signal.signal(number, signal.SIG_IGN) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, handlers, strict=True):
            signal.signal(number, handler)


def _check_config(findings: Findings) -> bool:
    """Tell whether the settings can be used at all."""
    errors = config.bad_values()
    problems = list(errors)
    with suppress(LuigiSwfError):  # That is among the errors.
        problems += config.unknown_keys()
        problems += LogStore().problems()
    for problem in problems:
        findings.add("config", PROBLEM, problem)
    if not problems:
        findings.add("config", OK, "no unknown key or bad value")
    return not errors


def _connect(findings: Findings) -> Meter:
    session, swf = aws.session(), aws.client("swf")
    findings.setup["region"] = "{}, from {}".format(*aws.find_region(session))
    findings.setup["endpoint"] = aws.endpoint(swf)
    method = getattr(session.get_credentials(), "method", "none found")
    sources = {"explicit": f"the keys in [{config.SECTION}]", "env": "environment variables"}
    findings.setup["credentials"] = sources.get(method, method)
    return Meter(swf)


def _register(swf: Meter, domain: str, findings: Findings) -> bool:
    """Tell whether our type is new. As at a first launch, a missing domain is registered."""
    text, is_new = "SWF answers, and the domain exists", False
    for register in (swf.register_activity_type, swf.register_workflow_type):
        try:
            try:
                register(domain=domain, **TYPE)
            except aws.AWS_ERRORS as error:
                if not aws.is_unknown(error):
                    raise
                registration.register_domain(swf, domain)
                text = "SWF answers; the domain did not exist, and is now registered"
                register(domain=domain, **TYPE)
            is_new = True
        except aws.AWS_ERRORS as error:
            is_known = aws.error_code(error) == "TypeAlreadyExistsFault"
            if not (is_known or is_denial(error)) or "RegisterDomain" in swf.denied:
                raise
            text = text if is_known else "SWF answers"
    findings.add("connection", OK, text)
    return is_new


def _use(swf: Meter, domain: str, is_new: bool, is_configured: bool, findings: Findings) -> None:
    name = f"{TYPE['name']}.{secrets.token_hex(4)}"
    try:
        tries = BareRun(swf, domain, f"{name}.first").start()
        answer = "yes" if tries == 1 else "no"
        seen = answer if is_new else "not tried: that takes the domain's first checkup"
        findings.behaviours["a new type can be used at once"] = seen
    except aws.AWS_ERRORS:
        if not swf.denied:
            raise
    if unanswered := permissions.try_calls(swf, domain, name):
        text = f"SWF did not say whether these are allowed, so try again: {', '.join(unanswered)}"
        findings.add("permissions", PROBLEM, text)
    is_whole = False
    try:
        if "StartWorkflowExecution" not in swf.denied:
            permissions.try_decisions(swf, domain, name)
            is_whole = True
    except aws.AWS_ERRORS:
        if not swf.denied:
            raise
    if swf.denied and not is_whole:
        findings.add("decisions", SKIPPED, "they cannot be tried without the actions below")
    if swf.denied or not is_configured:
        _tell_permissions(swf, findings)
        return
    asked, asked_at = trial.start_for_deciders(swf, domain, name), time.monotonic()
    with _checking("behaviours", findings):
        behaviours.observe(swf, domain, name, findings)
    with _checking("workflow", findings):
        if _erases_closed_runs(swf, domain):
            findings.add("workflow", SKIPPED, "it needs a domain that keeps closed runs")
        elif not swf.denied:
            trial.run(swf, domain, name, findings)
    _tell_permissions(swf, findings)
    with _checking("decider", findings):
        trial.check_deciders(asked, asked_at, findings)


def _tell_permissions(swf: Meter, findings: Findings) -> None:
    for action in sorted(swf.denied):
        roles = [role for role in permissions.roles_that_need(f"swf:{action}") if role != "doctor"]
        findings.add("permissions", PROBLEM, f"swf:{action} is missing (for: {', '.join(roles)})")
    if not any(each["name"] == "permissions" for each in findings.checks):
        findings.add("permissions", OK, "every SWF action that the roles need is allowed")


def _retention_days(swf: Any, domain: str) -> int:
    configuration = swf.describe_domain(name=domain)["configuration"]
    days = configuration["workflowExecutionRetentionPeriodInDays"]
    return 0 if days == "NONE" else int(days)


def _erases_closed_runs(swf: Meter, domain: str) -> bool:
    """No role needs this call, so its denial must skip no check. The retention check reports it."""
    with suppress(*aws.AWS_ERRORS):
        return not _retention_days(swf.unmetered, domain)
    return False


def _check_retention(swf: Meter, domain: str, findings: Findings) -> None:
    if days := _retention_days(swf, domain):
        findings.add("retention", OK, f"days for which the domain keeps closed runs: {days}")
        return
    text = (
        "the domain keeps no closed runs, so `retry` cannot start one again, and a large workflow "
        "may fail where it continues as new. SWF cannot change that: use a new domain"
    )
    findings.add("retention", PROBLEM, text)


def _close_all(swf: Meter, domain: str, findings: Findings) -> None:
    left = 0
    for workflow_id in sorted(swf.workflow_ids):
        try:
            with aws.ignoring("UnknownResourceFault"):
                reason = "the checkup is over"
                swf.terminate_workflow_execution(
                    domain=domain, workflowId=workflow_id, reason=reason
                )
        except aws.AWS_ERRORS:
            left += bool(swf.cost["runs"])
    if left:
        text = f"its workflows could not be terminated; they time out in {LIFETIME_SECONDS} s"
        findings.add("clean-up", PROBLEM, text)


def _sum_up(swf: Meter, findings: Findings) -> None:
    findings.missing_actions = sorted(f"swf:{action}" for action in swf.denied)
    calls = [s for name, each in swf.seconds.items() if not name.startswith("Poll") for s in each]
    if calls:
        findings.timings_ms["median call"] = round(1000 * statistics.median(calls))
        findings.timings_ms["slowest call"] = round(1000 * max(calls))
    if pages := swf.seconds.get("GetWorkflowExecutionHistory"):
        findings.timings_ms["median history page"] = round(1000 * statistics.median(pages))
    findings.cost = {"units": swf.cost["units"], "runs": swf.cost["runs"]}
