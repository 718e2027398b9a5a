"""Run one seed under both, and say how the results differ."""

import json
import os
from pathlib import Path

from harness import BIN, DOMAIN, Project

from generated.specs import generate

_RETCODES = "[retcode]\nmissing_data=20\nnot_run=25\ntask_failed=30\nscheduling_error=35\n"
_ARGS = ("--module", "flow", "Root", "--workers", "2")


def differences(seed, folder, programs=BIN):
    """`programs` is the folder that has the `luigi-swf` to try."""
    spec = generate(seed)
    theirs, ours = (_prepared(folder / name, spec, programs) for name in ("luigi", "ours"))
    try:
        wanted = theirs.call("luigi", *_ARGS, "--local-scheduler", "--no-lock", PYTHONPATH=".")
        assert "Luigi Execution Summary" in wanted.stdout, wanted.stdout
        if spec["daemons"]:
            ours.cluster(*["default"] * spec["daemons"], slots=1)
        where = ("--domain", DOMAIN) if spec["daemons"] else ("--local",)
        got = ours.cli("run", *where, *_ARGS)
    finally:
        ours.close(quietly=True)
    ours.write("said.txt", got.stdout)
    one, other = _results(theirs, wanted), _results(ours, got)
    return [
        f"{name}: Luigi has {one.get(name)!r}, and we have {other.get(name)!r}"
        for name in sorted(one.keys() | other.keys())
        if one.get(name) != other.get(name)
    ]


def _prepared(path, spec, programs):
    project = Project(path)
    project.env["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    project.write("flow.py", Path(__file__).with_name("pipeline.py").read_text())
    project.write("spec.json", json.dumps(spec))
    context = "task_process_context = flow.Around\ntimeout = 600\n" * spec["context"]
    project.write(
        "luigi.cfg", f"{_RETCODES}[worker]\ncache_task_completion = {spec['cache']}\n{context}"
    )
    signs = ("+" if n in spec["archived"] else "-" for n in range(len(spec["nodes"])))
    project.write("manifest.txt", "".join(signs))
    for n in spec["made"]:
        project.write(f"out-{n}", "made before")
    return project


def _results(project, done):
    paths = (path for kind in ("out", "runs", "seen") for path in project.path.glob(f"{kind}-*"))
    return {"the exit status": done.returncode, **{path.name: path.read_text() for path in paths}}
