"""After `rerun --downstream`, the outputs must be those of a fresh run on the corrected input.

A seed's input is corrected twice, so that fan-outs shrink and grow again. Luigi makes the fresh
run, unless the pipeline tolerates failures, which Luigi cannot.
"""

import json
import os
import random
import re
from pathlib import Path

from harness import BIN, DOMAIN, Project

_ROOT = ("--module", "flow", "Group", "--n", "0", "--workers", "2")


def generate(rng):
    size, tolerates, lists = rng.randint(6, 14), rng.random() < 0.3, rng.choice([0, 0, 0, 1, 2])
    nodes = []
    for n in range(size):
        kinds = ["Job"] * 3 + ["Yielder"] * 3 + ["Load", "Group"]
        kind = "Feed" if n >= size - 2 else rng.choice(kinds) if n else "Group"

        def some(least, most, below=range(n + 1, size)):
            return rng.sample(below, min(len(below), rng.randint(least, most)))

        node = {"class": kind, "deps": some(1, 2) if n else [1, 2, 3], "yields": some(0, 3)}
        node |= {"parts": some(0, 2), "list": rng.choice(["default", "gpu"][: lists or 1])}
        node |= {"tolerates": tolerates and kind != "Group" and rng.random() < 0.7}
        nodes.append(node | {"is_picky": tolerates and n > 3 and rng.random() < 0.25})
    return {"nodes": nodes, "tolerates": tolerates, "daemons": bool(lists)}


def differences(seed, folder, programs=BIN):
    rng = random.Random(seed)
    spec = generate(rng)
    feeds = dict.fromkeys(range(len(spec["nodes"]))[-2:], "bad")
    ours = _prepared(folder / "ours", spec, feeds, programs)
    try:
        if spec["daemons"]:
            ours.cluster("default", "gpu")
        where = ("--domain", DOMAIN) if spec["daemons"] else ("--local",)
        for n in rng.sample(range(1, len(spec["nodes"]) - 2), rng.choice([0, 0, 1, 2])):
            _luigi(ours, "--module", "flow", spec["nodes"][n]["class"], "--n", str(n))
        is_known = spec["tolerates"] or rng.random() < 0.8  # Or SWF has never had this day.
        if is_known:
            ours.cli("run", *where, *_ROOT)
        else:
            _luigi(ours, *_ROOT)
        for turn in range(2):
            feeds[n := rng.choice(list(feeds))] = f"good {seed} {turn}"
            ours.write(f"feed-{n}", feeds[n])
            fresh = _prepared(folder / f"fresh-{turn}", spec, feeds, programs)
            wanted = (
                fresh.cli("run", "--local", *_ROOT) if spec["tolerates"] else _luigi(fresh, *_ROOT)
            )
            found = _rerun(ours, where, f"Feed(n={n})", is_known)
            # If nothing is made from the feed, the outputs must be right already.
            is_unused = "has no task" in found.stdout or "nothing to run" in found.stdout
            if found.returncode and not is_unused:
                is_excused = wanted.returncode or "cannot be tolerated" in found.stdout
                return [] if is_excused else [f"the rerun failed: {found.stdout[-350:]}"]
            if wrong := _compared(ours, fresh):
                return wrong
            is_known |= not is_unused
        return []
    finally:
        ours.close(quietly=True)


def _rerun(project, where, feed, is_known):
    """Do what a refusal says, as a user would."""
    names = [feed]
    for path in project.path.glob("ran-*"):
        path.unlink()
    while True:
        before = _files(project, "out")
        if is_known:
            done = project.cli("rerun", *where, "Group(n=0)", *names, "--downstream", "--wait")
        else:
            flags = [f"--rerun={name}" for name in names]
            done = project.cli("run", *where, *flags, "--downstream", *_ROOT)
        while done.returncode == 1 and "`retry` redoes it" in done.stdout:
            done = project.cli("retry", *where, "Group(n=0)")
            if "--domain" in where:
                done = project.cli("status", *where, "Group(n=0)", "--watch")
        project.write("said.txt", project.read("said.txt") + done.stdout)
        assert done.returncode != 2 or _files(project, "out") == before, "a refusal changed outputs"
        blind = set(re.findall(r"Yielder_\d+_\w+", done.stdout)) - set(names)
        if done.returncode != 2 or not blind:
            return done
        names = [*blind, *(name for name in names if f"has no task {name!r}" not in done.stdout)]


def _compared(ours, fresh):
    wanted, got = _files(fresh, "out"), _files(ours, "out")
    wrong = [name for name in wanted if got.get(name) != wanted[name]]
    needless = _files(ours, "ran").keys() - _files(fresh, "ran").keys()
    return [f"{name} is stale" for name in wrong] + [f"{name} was needless" for name in needless]


def _files(project, kind):
    return {path.name: path.read_text() for path in sorted(project.path.glob(f"{kind}-*"))}


def _luigi(project, *args):
    return project.call("luigi", *args, "--local-scheduler", "--no-lock", PYTHONPATH=".")


def _prepared(path, spec, feeds, programs):
    project = Project(path)
    project.env["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    project.write("flow.py", Path(__file__).with_name("rerun_pipeline.py").read_text())
    project.write("spec.json", json.dumps(spec))
    for n, text in feeds.items():
        project.write(f"feed-{n}", text)
    return project
