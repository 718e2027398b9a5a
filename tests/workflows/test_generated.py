"""Compare with Luigi: seeded mixes of state, wiring, custom complete(), yields and failures."""

import random

import pytest
from harness import DOMAIN, Project

SOURCE = """
    import functools, uuid
    SPECS = {specs!r}
    SETTINGS = {{}}

    class Job(Step):
        n = luigi.IntParameter()
        pages = luigi.ListParameter(default=(), significant=False)
        spec = property(lambda self: SPECS[self.n])
        token = functools.cached_property(lambda self: uuid.uuid4().hex)
        missing = "never asked"

        def output(self):
            if self.spec["lazy"]:
                self.file = f"job-{{self.n}}.out"
            return luigi.LocalTarget(f"job-{{self.n}}.out")

        def complete(self):
            if self.spec["notes"]:
                self.missing = [n for n in self.spec["yields"] if n % 2]
                self.asked_with = self.token
            return self.spec["complete"] or super().complete()

        def requires(self):
            if self.spec["broken"]:
                raise KeyError(self.n)
            deps = [job(n) for n in self.spec["deps"]]
            for dep in deps:
                if self.spec["wires"]:
                    setattr(dep, f"{{self.spec['wires']}}from_{{self.n}}", self.n)
                if self.spec["sets"]:
                    SETTINGS.setdefault(dep.n, set()).add(self.n)
            return deps

        def run(self):
            for n in self.spec["yields"]:
                yield job(n)
            if self.spec["fails"]:
                raise ValueError(self.n)
            note(f"job-{{self.n}}")
            wired = sorted(name for name in vars(self) if "from_" in name)
            is_steady = getattr(self, "asked_with", self.token) == self.token
            inputs = [each.exists() for each in self.input()]
            settings = sorted(SETTINGS.get(self.n, ()))
            self.save((wired, settings, self.missing, is_steady, len(self.pages), inputs))

    def job(n):
        return Job(n, [f"page-{{page}}" for page in range(SPECS[n]["pages"])])

    class Root(luigi.WrapperTask):
        def requires(self): return [job(n) for n in {tops!r}]
"""


def generate(seed):
    """A yield reaches only tasks of its own, or Luigi's result would depend on its timing."""
    rng, specs = random.Random(seed), []

    def graph(size, may_yield):
        numbers = range(len(specs), len(specs) + size)
        for n in numbers:
            chances = {"lazy": 0.3, "notes": 0.4, "sets": 0.3, "fails": 0.06, "broken": 0.04}
            spec = {name: rng.random() < chance for name, chance in chances.items()}
            spec["complete"] = rng.random() < 0.1
            spec["wires"] = rng.choice(["", "", "_", "set_"])
            spec["pages"] = rng.choice([0, 0, 3, 2000])
            spec["deps"] = [dep for dep in numbers if dep > n and rng.random() < 0.45]
            specs.append(spec | {"yields": []})
        for n in numbers:
            while may_yield and rng.random() < 0.2:
                specs[n]["yields"].append(graph(rng.randint(1, 3), False))
        return numbers[0]

    tops = [graph(rng.randint(3, 7), True) for _ in range(4)]
    return SOURCE.format(specs=specs, tops=tops)


def results(project):
    return {path.name: path.read_text() for path in project.path.glob("job-*")}


@pytest.mark.parametrize("seed", range(12))
def test_same_result_as_luigi(seed, tmp_path, project):
    theirs = Project(tmp_path / "luigi")
    for each in (theirs, project):
        each.pipeline(generate(seed))
        each.write("luigi.cfg", "[retcode]\ntask_failed=30\nscheduling_error=35\nnot_run=25\n")
    args = ("--module", "flow", "Root", "--workers", "2")
    wanted = theirs.call("luigi", *args, "--local-scheduler", "--no-lock", PYTHONPATH=".")
    if seed % 3:
        got = project.cli("run", "--local", *args)
    else:
        project.cluster("default", "default", "default", slots=1)
        got = project.cli("run", "--domain", DOMAIN, *args)
    assert results(theirs), wanted.stdout
    assert (results(project), got.returncode) == (results(theirs), wanted.returncode), got.stdout
