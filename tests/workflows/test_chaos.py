"""Kill every kind of process at random while a workflow runs."""

import random
from collections import Counter

from harness import events, eventually

from luigi_swf._protocol.job import Job

TASKS = 300
SLOTS = 2


def test_a_workflow_survives_kill_9_of_everything(project):
    project.pipeline(
        f"""
        class Sum(Step):
            n = luigi.IntParameter()
            def requires(self):
                return [Sum(n) for n in (2 * self.n + 1, 2 * self.n + 2) if n < {TASKS}]
            def work(self):
                note("starts", self.n)
                time.sleep(0.05)
                return self.n + sum(int(target.open().read()) for target in self.input())
        """
    )
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 5\n")
    starters = {
        "server": lambda: project.server("--keep-abandoned-polls"),
        "decider": project.decider,
        "worker 1": lambda: project.worker(slots=SLOTS),
        "worker 2": lambda: project.worker(slots=SLOTS),
    }
    running = {name: start() for name, start in starters.items()}
    execution = project.launch("Sum", "--n", "0")

    chance = random.Random(6)
    victims = [*starters, *starters]
    chance.shuffle(victims)
    for name, after in zip(
        victims, sorted(chance.sample(range(5, 280), len(victims))), strict=True
    ):
        eventually(lambda after=after: len(project.lines("starts")) >= after, 120)
        running[name].kill()
        running[name].wait()
        running[name] = starters[name]()

    assert execution.wait(150).counts == {"done": TASKS}
    assert project.read("Sum-0.out") == str(sum(range(TASKS)))
    repeats = Counter(project.lines("starts")) - Counter(map(str, range(TASKS)))
    scheduled = {e["eventId"]: e for e in execution.history()}
    lost = Counter(
        task_id.split("_")[1]
        for each in events(execution, "ActivityTaskTimedOut")
        for task_id in Job.decode(
            scheduled[each["scheduledEventId"]]["activityTaskScheduledEventAttributes"]["input"]
        ).tasks
    )
    assert not repeats - lost, "only attempts that were lost may run again"
    assert repeats.total() <= SLOTS * 4 + 2 * SLOTS * 2, "at most what each kill had in flight"
    for process in project.processes:
        process.kill()
    eventually(lambda: not project.survivors())
