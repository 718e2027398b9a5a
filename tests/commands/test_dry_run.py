def dry_run(project, *args):
    return project.cli("run", "--dry-run", "--module", "flow", *args)


def test_it_lists_the_work_by_task_list_and_starts_nothing(project):
    project.pipeline("""
        class Ready(Step): pass
        class Train(Step):
            swf_task_list = "gpu"
        class Root(Step):
            def requires(self): return [Ready(), Train()]
    """)
    project.write("Ready.out", "")

    done = dry_run(project, "Root")

    assert done.returncode == 0
    assert [line.split("__")[0] for line in done.stdout.splitlines()] == [
        "Task list default: 1 to run",
        "  Root",
        "Task list gpu: 1 to run",
        "  Train",
        "2 would run, 1 already complete. Nothing was started.",
    ]
    assert not list(project.path.glob("*.log")) and not project.has(".luigi-swf")


def test_it_reports_bad_values_and_misspelt_names(project):
    project.pipeline("""
        class Leaf(Step):
            swf_retries = "many"
        class Root(Step):
            swf_retrys = 2
            def requires(self): return Leaf()
    """)

    done = dry_run(project, "--local", "Root")

    lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert any(line.startswith("Error: ") and "swf_retries" in line for line in lines)
    assert any(line.startswith("Warning: ") and "swf_retrys" in line for line in lines)


def test_it_names_a_cycle(project):
    project.pipeline("class Root(Step):\n    def requires(self): return Root()")
    done = dry_run(project, "Root")
    assert done.returncode == 1 and "Dependency cycle: Root() -> Root()" in done.stdout
