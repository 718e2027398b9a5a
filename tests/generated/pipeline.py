"""The code of every generated pipeline. `spec.json` beside it says what each task is like.

A task writes down all that it saw, with a digest of each input. So one difference anywhere shows
in every output above it.
"""

import collections
import datetime
import enum
import functools
import hashlib
import json
import os
import socket
import sys
import threading
import time
from pathlib import Path

import luigi

SPEC = json.loads(Path(__file__).with_name("spec.json").read_text())
NODES = SPEC["nodes"]


def touch(name):
    Path(f"seen-{name}").touch()


# Threads and connections

if SPEC["process"] == "thread":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
elif SPEC["process"] == "connection":
    CONNECTION = socket.socketpair()


# State in modules and classes

RATES, _loaded = collections.defaultdict(int), False
SETTINGS, REGISTERED, ORDER, LAST = {}, [], {}, None


def rates():
    global _loaded
    if not _loaded:
        RATES["EUR"], _loaded = 110, True
    return RATES


@functools.cache
def columns(n):
    return [f"column-{n}"]


class Proxy:
    def __getattribute__(self, name):
        touch("proxy")
        raise RuntimeError("not configured")


settings = Proxy() if SPEC["proxy"] else None


# Parameters


class Colour(enum.Enum):
    RED = 1


class Table:
    def __init__(self, label):
        self.label = label

    def load(self):
        return self.label


def no_step():
    return ""


@functools.cache
def table(label):
    return Table(label)


@functools.cache
def closure(label):
    return lambda: label


STEPS = {
    "method": lambda label: table(label).load,
    "new-method": lambda label: Table(label).load,
    "closure": closure,
}
VALUES = {
    "none": None,
    "date": datetime.date(2026, 1, 2),
    "nested": ("a", (1, 2.5), Colour.RED),
    "text": 'naïve\n"x" at 0x1f',
}


# Targets


def slow_exists(path, exists=os.path.exists):
    time.sleep(0.003 * str(path).startswith("out-"))
    return exists(path)


if SPEC["is_slow"]:
    os.path.exists = slow_exists


class Own(luigi.Target):
    def __init__(self, name):
        self.name = name

    def exists(self):
        return os.path.exists(self.name)


@functools.cache
def manifest():
    return open("manifest.txt", "rb", buffering=0)


class Archived(luigi.LocalTarget):
    """Slow, and all of them move the position of one open file."""

    def __init__(self, path, position):
        super().__init__(path)
        self.position = position

    def exists(self):
        if super().exists():
            return True
        if self.position in SPEC["archived"] and os.path.exists("running"):
            return True  # Attempts would share the position under Luigi too.
        manifest().seek(self.position)
        time.sleep(0.004)
        return manifest().read(1) == b"+"


# Tasks


class Node:
    n = luigi.IntParameter()
    spec = property(lambda self: NODES[self.n])
    file = property(lambda self: f"out-{self.label}")
    label = property(lambda self: str(self.n))

    def requires(self):
        return [task for n in self.spec["deps"] for task in tasks(n)]


class Group(Node, luigi.WrapperTask):
    pass


class Feed(Node, luigi.ExternalTask):
    def output(self):
        return luigi.LocalTarget(self.file)


class Job(Node, luigi.Task):
    value = luigi.Parameter(default=None, significant=False)
    pages = luigi.ListParameter(default=(), significant=False)
    owners, notes, is_registered = {}, "never asked", False

    def has(self, habit):
        return habit in self.spec["habits"]

    def output(self):
        kind = self.spec["target"]
        if kind == "own":
            return Own(self.file)
        if kind == "archived":
            return Archived(self.file, self.n)
        extra = [luigi.LocalTarget(f"{self.file}.more")] * (kind == "two")
        return [] if kind == "none" else [luigi.LocalTarget(self.file), *extra]

    def requires(self):
        global LAST
        if self.has("broken"):
            raise KeyError(self.n)
        if self.has("loads"):
            rates(), columns(self.n)
        if self.has("last"):
            LAST = self.n
        if self.has("last") or self.has("registers"):
            ORDER.setdefault(self.n)
        if self.has("registers") and not self.is_registered:
            self.is_registered = True
            REGISTERED.append(self.n)
        deps = super().requires()
        for dep in deps:
            if self.has("wires"):
                setattr(dep, f"_from_{self.n}", self.n)
            if self.has("sets"):
                SETTINGS.setdefault(dep.n, set()).add(self.n)
                Job.owners = {**Job.owners, dep.n: max(self.n, Job.owners.get(dep.n, 0))}
        return deps

    def run(self):
        Path("running").touch()
        yielded = []
        for group in self.spec["yields"]:
            yield (wanted := [task for n in group for task in tasks(n)])
            yielded += wanted
        if self.has("raises"):
            raise ValueError(self.n)
        if self.has("exits"):
            sys.exit(3)
        seen = {
            "parameters": [repr(self.value), len(self.pages)],
            "wired": sorted(name for name in vars(self) if name.startswith("_from_")),
            "state": [rates()["EUR"], columns(self.n), self.notes, sorted(REGISTERED), LAST],
            "order": list(ORDER),
            "settings": [sorted(SETTINGS.get(self.n, ())), Job.owners.get(self.n)],
            "inputs": list(map(digest, [*self.requires(), *yielded])),
        }
        for n in self.spec["removes"]:
            os.remove(f"out-{n}")
        with open(f"runs-{self.label}", "a") as runs:
            print("ran", file=runs)
        Path(self.file).write_text(json.dumps(seen))
        if self.spec["target"] == "two":
            Path(f"{self.file}.more").touch()

    def on_failure(self, error):
        touch(f"{self.label}-on-failure-{type(error).__name__}-in-{Around.open}")


class Checked(Job):
    def complete(self):
        self.notes = f"asked {self.n}"
        return os.path.exists(self.file)


class Part(Job):
    """Its family is large enough for groups."""


class Step(Job):
    """Luigi's id for it holds a memory address."""

    step = luigi.Parameter(default=no_step)
    label = property(lambda self: f"{self.n}{self.step()}")


def tasks(n):
    spec = NODES[n]
    if spec["class"] in ("Group", "Feed"):
        return [globals()[spec["class"]](n)]
    given = {"n": n, "value": VALUES[spec["value"]], "pages": [*range(spec["pages"])]}
    if spec["steps"]:
        return [Step(**given, step=STEPS[spec["steps"]](label)) for label in "abc"]
    return [globals()[spec["class"]](**given)]


def digest(task):
    if isinstance(task, Group):
        return list(map(digest, task.requires()))
    if task.spec["is_removed"] or not os.path.exists(task.file):
        return None
    content = Path(task.file).read_bytes()
    return hashlib.sha256(content).hexdigest()[:8], os.listxattr(task.file)


class Root(Group):
    n = luigi.IntParameter(default=0)
    swf_wf_fork = False if SPEC["process"] == "no-fork" else None


# Hooks


class Around:
    open = None

    def __init__(self, process):
        self.process = process

    def __enter__(self):
        Around.open = self.process.pid == os.getpid() and self.process.worker_timeout

    def __exit__(self, *error):
        Around.open = None


def listener(event):
    return lambda task, *_: touch(f"{task.label}-{event}")


for event in ("SUCCESS", "FAILURE", "DEPENDENCY_PRESENT", "DEPENDENCY_MISSING") * SPEC["events"]:
    luigi.Task.event_handler(getattr(luigi.Event, event))(listener(event))
