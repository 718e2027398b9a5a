"""The code of the pipelines that `reruns.py` generates. Each output is a digest of its inputs."""

import hashlib
import json
from pathlib import Path

import luigi

NODES = json.loads(Path(__file__).with_name("spec.json").read_text())["nodes"]


def tasks(numbers):
    return [globals()[NODES[n]["class"]](n) for n in numbers]


def real(given):
    for task in given:
        yield from real(task.requires()) if isinstance(task, Group) else [task]


class Node:
    n = luigi.IntParameter()
    spec = property(lambda self: NODES[self.n])
    name = property(lambda self: str(self.n))
    swf_task_list = property(lambda self: self.spec["list"])

    def requires(self):
        return tasks(self.spec["deps"])


class Group(Node, luigi.WrapperTask):
    pass


class Feed(Node, luigi.ExternalTask):
    def output(self):
        return luigi.LocalTarget(f"feed-{self.n}")


class Marker(luigi.Target):
    def __init__(self, path):
        self.path = path

    def exists(self):
        return Path(self.path).exists()


class Job(Node, luigi.Task):
    swf_tolerate_failures = property(lambda self: 99 * self.spec["tolerates"])

    def output(self):
        return luigi.LocalTarget(f"out-{self.name}")

    def seen(self, inputs):
        paths = (Path(each.output().path) for each in real(inputs))
        texts = [path.read_text() if path.exists() else "missing" for path in paths]
        return hashlib.sha256(repr([self.name, texts]).encode()).hexdigest()[:8]

    def save(self, inputs):
        Path(f"ran-{self.name}").touch()
        seen = self.seen(inputs)
        if self.spec["is_picky"] and int(seen, 16) % 2:
            raise ValueError("it refuses this data")
        with open(self.output().path, "a" if isinstance(self, Load) else "w") as out:
            out.write(seen)

    def run(self):
        self.save(self.requires())


class Load(Job):
    def output(self):
        return Marker(f"out-{self.name}")

    def swf_clear(self):
        Path(self.output().path).unlink(missing_ok=True)


class Yielder(Job):
    """Its inputs decide which of its tasks it yields, and how many parts."""

    def run(self):
        bits = int(self.seen(self.requires()), 16)
        chosen = tasks(n for place, n in enumerate(self.spec["yields"]) if bits >> place & 3)
        yield chosen
        parts = [Part(self.n, k) for k in range((bits >> 8) % 5 if self.spec["parts"] else 0)]
        yield parts
        self.save([*self.requires(), *chosen, *parts])


class Part(Job):
    k = luigi.IntParameter()
    name = property(lambda self: f"{self.n}.{self.k}")
    spec = property(
        lambda self: NODES[self.n] | {"deps": NODES[self.n]["parts"], "is_picky": False}
    )
