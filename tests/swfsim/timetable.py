"""A schedule that is edited, paused and triggered at any moment, and the rules that must hold.

python -m swfsim.timetable FIRST STOP
"""

import logging
import math
import sys
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

from luigi_swf._client.control import schedules
from luigi_swf._protocol import payload
from luigi_swf._state.schedule.fold import ScheduleRun
from swfsim.calendar import FAULTS, Calendar
from swfsim.referee import Violation

HOUR = 3600
CRONS = {
    "0 * * * *": lambda wall: wall.minute == 0,
    "*/20 * * * *": lambda wall: wall.minute % 20 == 0,
    "7 */2 * * *": lambda wall: wall.minute == 7 and wall.hour % 2 == 0,
    "15,45 13-16 * * *": lambda wall: wall.minute in (15, 45) and 13 <= wall.hour <= 16,
}
ZONES = ("UTC", "Europe/Berlin", "Asia/Kathmandu")


def simulate(seed):
    world = Calendar("2027-01-01T12:00:30+00:00", "0 * * * *", faults=FAULTS, seed=seed)
    rng, options = world.rng, {"overlap": ("allow", "skip", "queue")[seed % 3]}
    options["catch_up"], world.seconds = rng.choice([60, HOUR, 24 * HOUR]), rng.choice([1, 1500])

    def edit():
        world.add(rng.choice(list(CRONS)), zone=rng.choice(ZONES), **options)

    def pause(is_paused):
        schedules.set_paused(world.backend, "s", is_paused, {})

    actions = [
        edit,
        lambda: pause(True),
        lambda: pause(False),
        lambda: (pause(True), pause(False)),
        lambda: schedules.trigger(world.backend, "s", {}),
        lambda: world.outage(rng.choice(["deciders", "workers"]), rng.uniform(10, 2 * HOUR)),
        lambda: setattr(world, "is_broken", rng.random() < 0.5),
    ]
    edit()
    for _ in range(30):
        # Most come within moments of a time, while it is being launched.
        world.run(rng.choice([-world.now % 1200, 0, rng.uniform(0, HOUR)]) + rng.uniform(0.01, 3))
        if rng.random() < 0.2:
            world.deciders.before_answer = rng.choice(actions[1:5])
        else:
            rng.choice(actions)()
    world.deciders.before_answer, world.is_broken, world.seconds = None, False, 1
    world.add("0 0 1 1 *", **options)
    pause(False)
    return check(world.run(12 * HOUR))


def check(world):
    due, triggers, pauses = _expected([event for run in world.runs for event in run])
    outcomes = [each for run in world.runs for each in _Recorder(run).recorded]
    found = Counter()
    for each in outcomes:
        span = [time for time in due if each["time"] < time <= each.get("through", 0)]
        found.update([each["time"], *span])
    if found != (wanted := Counter([*due, *triggers])):
        raise Violation("not one outcome for each time", (wanted - found, found - wanted))
    started = [each for each in outcomes if each["result"] == "started"]
    if [each["workflow_id"] for each in started] != world.fired:
        raise Violation("the outcomes are not the workflows that started", world.fired)
    for each, decided in zip(started, _decisions_to_start(world.runs), strict=True):
        if each["time"] in due and not each["workflow_id"].startswith(due[each["time"]]):
            raise Violation("a run for another time", each)
        if each["time"] in due and id(decided) in pauses:
            raise Violation("a start during a pause", each)
    return Counter(each["result"] for each in outcomes) + Counter(triggers=len(triggers))


def _expected(events):
    """Work out from the signals alone each due minute, the triggers, and the events of pauses."""
    due, triggers, pauses = {}, [], set()
    cron, zone, is_paused, last = "0 * * * *", "UTC", False, events[0].time
    for event in events:
        for minute in range(math.floor(last / 60) + 1, math.floor(event.time / 60) + 1):
            wall = datetime.fromtimestamp(minute * 60, ZoneInfo(zone))
            if not is_paused and cron in CRONS and CRONS[cron](wall):
                due[minute * 60] = f"{wall:%Y-%m-%dT%H%M}"
        last = event.time
        if event.type == "WorkflowExecutionSignaled":
            message = payload.decode(event.attributes["input"])
            is_paused = message.get("paused", is_paused)
            triggers += [event.time] * ("trigger" in message)
            if definition := message.get("definition"):
                cron, zone = definition["cron"], definition.get("zone", "UTC")
        if is_paused:
            pauses.add(id(event))
    return due, triggers, pauses


def _decisions_to_start(runs):
    """Yield the event at which each decision began. A pause after that cannot stop it."""
    for run in runs:
        for event in run:
            if event.type == "ChildWorkflowExecutionStarted":
                asked = run[event.attributes["initiatedEventId"] - 1]
                answer = run[asked.attributes["decisionTaskCompletedEventId"] - 1]
                yield run[answer.attributes["startedEventId"] - 1]


class _Recorder(ScheduleRun):
    """A schedule keeps only its last few outcomes."""

    def __init__(self, events):
        self.recorded = []
        super().__init__("", events)

    def _record(self, *args, **more):
        super()._record(*args, **more)
        self.recorded.append(self.schedule.outcomes[-1])


if __name__ == "__main__":
    logging.disable()
    totals = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        try:
            totals += simulate(seed)
        except Violation as error:
            totals["failed seeds"] += 1
            print(f"seed {seed}: {error!r}", flush=True)
    print(dict(totals))
    raise SystemExit("failed seeds" in totals)
