"""Break the decider on purpose, and see the simulation name the rule that it then breaks."""

from dataclasses import replace

import pytest
from swfsim.referee import Violation
from swfsim.scenarios import build

from luigi_swf._protocol.job import RunJob
from luigi_swf._state.execution import notices
from luigi_swf._state.execution.activities import activity_events, carrying, groups
from luigi_swf._state.execution.graph import saving
from luigi_swf._state.execution.graph.graph import Graph
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.node_parts import Tries
from luigi_swf._state.execution.graph.task_states import Move, State
from luigi_swf._state.execution.parts.course import Course
from luigi_swf._state.execution.parts.outbox import Outbox
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf.decider import loop
from luigi_swf.decider.execution import decisions, scheduling
from luigi_swf.decider.execution.reply import Reply

SABOTAGE = []


def breaks(rule):
    def register(sabotage):
        SABOTAGE.append(pytest.param(sabotage, rule, id=sabotage.__name__))

    return register


@breaks("dependency order")
def overlook_the_last_dependency(patch):
    real = Graph._by_deps

    def by_deps(graph, node):
        move = real(graph, node)
        return Move.DEPS_SETTLED if move is Move.DEPS_OPEN and node.open_deps == 1 else move

    patch(Graph, "_by_deps", by_deps)


@breaks("attempt after success")
def forget_successes_at_a_rollover(patch):
    patch(saving, "_LEFT_BEHIND", {**saving._LEFT_BEHIND, State.DONE: State.WAITING})


@breaks("two attempts at once")
def retry_a_timeout_without_grace(patch):
    patch(activity_events, "GRACE_SECONDS", 0)


@breaks("two holders of a mutex")
def ignore_mutexes(patch):
    real = Workflow.capacity
    patch(Workflow, "capacity", lambda self, name: 9 if "mutex" in name else real(self, name))


@breaks("resource limit")
def hand_out_too_much_of_a_resource(patch):
    patch(Workflow, "capacity", lambda self, name: 1 if "mutex" in name else 4)


@breaks("partial output")
def skip_a_retry_whose_output_exists(patch):
    real = RunJob.encode
    patch(RunJob, "encode", lambda job: real(replace(job, evidence="vanished")))


@breaks("dependency order")
def trust_the_last_output_of_a_lost_group(patch):
    real = groups.take_survey
    patch(groups, "take_survey", lambda *given: real(*given[:2], (given[2] or 0) + 1))


@breaks("attempt after success")
def repeat_all_of_a_lost_group(patch):
    real = groups.take_survey
    patch(groups, "take_survey", lambda *given: real(*given[:2], None))


@breaks("two attempts at once")
def give_a_worker_no_time_to_come_to_the_next_run(patch):
    patch(carrying, "seconds_to_come", lambda workflow, activity: 0)


@breaks("retry budget")
def forget_failures_at_a_rollover(patch):
    real = Tries.save
    patch(Tries, "save", lambda tries: real(tries) | {"failures": 0})


@breaks("backoff")
def cut_waits_short_at_a_rollover(patch):
    real = saving._row
    patch(saving, "_row", lambda node, *rest: real(node, *rest) | {"due": node.tries.due and 1})


@breaks("abandoned attempt")
def roll_over_without_draining(patch):
    patch(decisions, "_history_is_full", lambda workflow, reply: not reply.has_events())


@breaks("history limit")
def never_roll_over(patch):
    patch(Reply, "has_events", lambda reply: True)
    patch(Reply, "is_overflowing", lambda reply: False)


@breaks("open-activity limit")
def ignore_the_limit_on_open_activities(patch):
    patch(Reply, "list_has_room", lambda reply, task_list: True)
    patch(Reply, "can_schedule", lambda reply: reply.has_events() and reply.has_bytes())


@breaks("final state")
def give_up_a_retry_early(patch):
    patch(Node, "retries", property(lambda node: 0))


@breaks("tolerance")
def tolerate_any_failure(patch):
    patch(Node, "tolerance", property(lambda node: 99))


@breaks("retry window")
def close_inside_the_retry_window(patch):
    real = Course.conclude
    patch(Course, "conclude", lambda course, is_good, now, window: real(course, is_good, now, 0))


@breaks("missing notification")
def drop_the_outbox_at_a_rollover(patch):
    patch(Outbox, "restore", lambda outbox, saved: None)


@breaks("repeated notification")
def notify_twice(patch):
    real = notices.of_task
    patch(notices, "of_task", lambda *arguments: [real(*arguments), real(*arguments)])


@breaks("stall")
def set_no_timer(patch):
    patch(Reply, "wake_at", lambda reply, time: None)


@breaks("impure decision")
def change_the_state_while_deciding(patch):
    real = scheduling.schedule_tasks

    def schedule_tasks(workflow, reply):
        workflow.activities.progress_at += 1
        real(workflow, reply)

    patch(scheduling, "schedule_tasks", schedule_tasks)


@breaks("cold decider differs")
def remember_something_that_is_not_in_the_history(patch):
    def log(decider, workflow_id, workflow, decisions):
        workflow.release.generation += 1

    patch(loop.LuigiSwfDecider, "_log", log)


@pytest.mark.parametrize(("sabotage", "rule"), SABOTAGE)
def test_the_simulation_catches(sabotage, rule, monkeypatch):
    sabotage(monkeypatch.setattr)
    broken = set()
    for seed in range(400):
        try:
            build(seed).run()
        except Violation as violation:
            broken.add(violation.rule)
        if rule in broken:
            break
    assert rule in broken
