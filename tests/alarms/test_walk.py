import datetime
from collections import Counter

import luigi
import pytest

from luigi_swf import cw
from luigi_swf._alarms.walk import walk
from luigi_swf.errors import PipelineError

OPS = ["arn:aws:sns:us-east-1:123456789012:ops"]
FAILED = [cw.TaskFailedAlarm(OPS)]


def families(declared):
    return {slot.family for slot in declared.rules}


def test_stacked_diamonds_are_visited_once_across_workflows(task):
    visits = Counter()

    class Level(luigi.Task):
        depth = luigi.IntParameter()
        side = luigi.IntParameter()
        swf_cw_alarms = FAILED

        def requires(self):
            visits[self.task_id] += 1
            return [Level(self.depth - 1, side) for side in (0, 1) if self.depth]

        def complete(self):
            raise AssertionError("the walk must not ask")

    declared = walk([task(root, needs=[Level(40, 0)]) for root in ("Daily", "Weekly")])
    assert list(visits.values()) == [1] * 81
    (rules,) = declared.rules.values()
    assert list(rules.values()) == [{"etl.Daily", "etl.Weekly"}]


def test_a_deep_chain_is_followed_to_its_end(task):
    bottom = task("Bottom", FAILED)

    class Link(luigi.Task):
        n = luigi.IntParameter()

        def requires(self):
            return Link(self.n - 1) if self.n else bottom

    declared = walk([Link(2000)])
    assert (families(declared), declared.notes) == ({"Bottom"}, [])


def test_endless_history_ends_and_finds_a_yearly_task(task):
    yearly = task("Yearly", FAILED)

    class Day(luigi.Task):
        date = luigi.DateParameter()

        def requires(self):
            yield Day(self.date - datetime.timedelta(days=1))
            if (self.date.month, self.date.day) == (1, 1):
                yield yearly

    declared = walk([Day(datetime.date(2026, 12, 31))])
    assert families(declared) == {"Yearly"}
    assert "alarm-walk-limit" in declared.notes[0]


def test_endless_branching_ends_and_spares_the_rest_of_the_graph(task, settings):
    settings["alarm-walk-limit"] = "10"

    class Tree(luigi.Task):
        n = luigi.IntParameter()

        def requires(self):
            return [Tree(2 * self.n), Tree(2 * self.n + 1)]

    chain = task("Bottom", FAILED)
    for n in range(30):
        chain = task(f"Step{n}", needs=[chain])
    assert families(walk([task("Daily", needs=[Tree(1), chain])])) == {"Bottom"}


def test_a_failure_far_back_keeps_the_alarms_it_may_hide(cloudwatch, task, caplog):
    class Year(luigi.Task):
        date = luigi.DateParameter()

        def requires(self):
            return Year(self.date.replace(year=self.date.year - 1))

    cw.cw_update_workflows([task("Daily", FAILED, [task("Hidden", FAILED)])])
    cw.cw_update_workflows([task("Daily", needs=[Year(datetime.date(30, 1, 1))])])
    assert list(cloudwatch.alarms()) == ["(luigi-swf) failed: Hidden (etl) [prod/unspecified]"]
    assert "requires() failed" in caplog.text


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"requires": lambda self: self.swf_wf_run_id}, "requires.. failed: AttributeError"),
        ({"requires": lambda self: ["Other"]}, "returned a str"),
        ({"swf_cw_alarms": property(lambda self: self.typo)}, "swf_cw_alarms raised"),
    ],
)
def test_a_broken_task_stops_the_sync(task, attributes, cause):
    with pytest.raises(PipelineError, match=f"^Load_.*{cause}"):
        walk([task("Daily", needs=[task("Load", **attributes)])])


def test_workflow_alarms_count_only_on_roots(task):
    inner = task("Inner", [cw.WFFailedAlarm(OPS)])
    outer = task("Outer", needs=[inner])
    alone = walk([outer])
    assert (families(alone), len(alone.notes)) == (set(), 1)
    (rules,) = walk([outer, inner]).rules.values()
    assert list(rules.values()) == [{"etl.Inner"}]
