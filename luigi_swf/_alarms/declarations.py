"""The alarm classes that pipelines put in `swf_cw_alarms`."""

import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from luigi_swf._alarms import rules
from luigi_swf._alarms.names import Slot
from luigi_swf._alarms.rules import AlarmError, AlarmKind, Rule, Scope
from luigi_swf._pipeline.settings import task_attribute
from luigi_swf._protocol.names import DEFAULT_VERSION

if TYPE_CHECKING:
    import luigi

    from luigi_swf._alarms.single import SingleAlarm


class LuigiSWFAlarm:
    """The base of the six alarms.

    Only the period is checked at once. The rest is checked by a sync, so that a mistake in an
    alarm does not keep workers from importing the pipeline.
    """

    _kind: ClassVar[AlarmKind]

    def __init__(
        self,
        sns_topic_arns: str | Sequence[str],
        period: float | timedelta,
        evaluation_periods: int = 1,
    ) -> None:
        self.sns_topic_arns = sns_topic_arns
        self.period = rules.whole_period(period)
        self.evaluation_periods = evaluation_periods

    def alarm_name(
        self, task: "luigi.Task", version: str = DEFAULT_VERSION, domain: str | None = None
    ) -> str:
        rule, scope = self.rule(task), Scope.checked(domain, version)
        slot = slot_of(task, rule)
        has_sibling = any(other.kind == rule.kind and other != rule for other in rules_of(task))
        return slot.name_for(rule, scope) if has_sibling else slot.name(scope)

    def update(
        self, task: "luigi.Task", version: str = DEFAULT_VERSION, domain: str | None = None
    ) -> bool:
        """Create or correct this one alarm, and tell whether that took a write."""
        return self._in_cloudwatch(task, version, domain).update()

    def activate(
        self, task: "luigi.Task", version: str = DEFAULT_VERSION, domain: str | None = None
    ) -> None:
        """Let the alarm notify its topics again."""
        self._in_cloudwatch(task, version, domain).set_muted(False)

    def deactivate(
        self, task: "luigi.Task", version: str = DEFAULT_VERSION, domain: str | None = None
    ) -> None:
        """Mute the alarm. A sync leaves it muted."""
        self._in_cloudwatch(task, version, domain).set_muted(True)

    def rule(self, task: "luigi.Task") -> Rule:
        try:
            if not hasattr(self, "_kind") or hasattr(self, "alarm_params"):
                raise AlarmError("use one of the six alarm classes; alarm_params is not supported")
            return Rule.checked(
                self._kind,
                self.sns_topic_arns,
                self._threshold(),
                self.period,
                self.evaluation_periods,
            )
        except AlarmError as error:
            raise AlarmError(f"{task.task_id}: {type(self).__name__}: {error}") from None

    def _threshold(self) -> float:
        return 1

    def _in_cloudwatch(self, task: "luigi.Task", version: str, domain: str | None) -> "SingleAlarm":
        from luigi_swf._alarms.single import SingleAlarm

        rule, name = self.rule(task), self.alarm_name(task, version, domain)
        return SingleAlarm(name, slot_of(task, rule), rule, Scope.checked(domain, version))


class _FailedAlarm(LuigiSWFAlarm):
    def __init__(
        self,
        sns_topic_arns: str | Sequence[str],
        min_failures: int = 1,
        period: float | timedelta = 60,
        evaluation_periods: int = 1,
    ) -> None:
        super().__init__(sns_topic_arns, period, evaluation_periods)
        self.min_failures = min_failures

    def _threshold(self) -> float:
        return self.min_failures


class _TimedOutAlarm(LuigiSWFAlarm):
    def __init__(
        self,
        sns_topic_arns: str | Sequence[str],
        min_timeouts: int = 1,
        period: float | timedelta = 60,
        evaluation_periods: int = 1,
    ) -> None:
        super().__init__(sns_topic_arns, period, evaluation_periods)
        self.min_timeouts = min_timeouts

    def _threshold(self) -> float:
        return self.min_timeouts


class TaskFailedAlarm(_FailedAlarm):
    """Fires when attempts of the task's family fail, whether or not they are retried."""

    _kind = rules.TASK_FAILED


class TaskTimedOutAlarm(_TimedOutAlarm):
    """Fires when the task's family times out in the queue or at work, or loses its worker."""

    _kind = rules.TASK_TIMED_OUT


class TaskHasNotCompletedAlarm(LuigiSWFAlarm):
    """Fires when no task of the family has run to completion in `period * evaluation_periods`."""

    _kind = rules.TASK_SILENT


class WFFailedAlarm(_FailedAlarm):
    """On a root task: fires when its workflow fails."""

    _kind = rules.WF_FAILED


class WFTimedOutAlarm(_TimedOutAlarm):
    """On a root task: fires when its workflow passes `swf_wf_start_to_close_timeout`."""

    _kind = rules.WF_TIMED_OUT


class WFHasNotCompletedAlarm(LuigiSWFAlarm):
    """On a root task: fires when its workflow has not completed in the period."""

    _kind = rules.WF_SILENT


def rules_of(task: "luigi.Task") -> list[Rule]:
    value = task_attribute.read(task, "swf_cw_alarms", raising=AlarmError)
    alarms = value if isinstance(value, list | tuple | set) else [] if value is None else [value]
    for alarm in alarms:
        if not isinstance(alarm, LuigiSWFAlarm):
            raise AlarmError(
                f"{task.task_id}: swf_cw_alarms must be a list of alarms from luigi_swf.cw, "
                f"but holds a {type(alarm).__name__}"
            )
    return [alarm.rule(task) for alarm in alarms]


def slot_of(task: "luigi.Task", rule: Rule) -> Slot:
    return Slot(rule.kind, task.task_family, module_of(task))


def module_of(task: "luigi.Task") -> str:
    """A script's alarms get the same names whether it is run or imported."""
    name = type(task).__module__
    if name != "__main__":
        return name
    main = sys.modules[name]
    return main.__spec__.name if main.__spec__ else Path(getattr(main, "__file__", name)).stem
