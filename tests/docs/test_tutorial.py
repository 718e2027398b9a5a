"""Follow docs/tutorial.md as a reader would, with the files and commands that the page shows.

A block that follows "as `NAME`:" is saved under that name. Each `$` line of a `console` block is
run, and must print the lines below it. There `...` stands for any text, and times may differ.
Only the `sh` block that installs luigi-swf is left out.
"""

import json
import os
import re
import signal
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from harness import eventually

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"(?:as `(?P<name>[\w.]+)`:\n\n)?```(?P<kind>\w*)\n(?P<text>.*?)```", re.DOTALL)


@dataclass
class Command:
    line: str
    shown: list[str]

    def matches(self, output):
        pattern = "".join(
            r"(?:.*\n)*?" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + r"\n"
            for line in map(without_times, self.shown)
        )
        return bool(re.fullmatch(pattern, without_times(output)))


def without_times(text):
    return re.sub(r"after [\d.]+ s", "after a while", text)


def commands_in(block):
    for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        line, *shown = part.splitlines()
        yield Command(line, shown)


class Reader:
    """Someone with two terminals and no AWS account."""

    def __init__(self, project):
        self.project = project
        self.server = None
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
            del project.env[name]

    def follow(self, command):
        if command.line.startswith("luigi-swf ui"):
            self.look_at_the_dashboard(command)
        elif command.line.startswith("luigi-swf server"):
            self.server = self.in_second_terminal(command)
            eventually(lambda: "AWS_DEFAULT_REGION" in self.project.read("swf.env"))
        elif command.line.startswith("luigi-swf schedule show"):  # The page says to repeat it.
            eventually(lambda: command.matches(self.type(command).stdout))
        else:
            done = self.type(command)
            assert command.matches(done.stdout)
            assert done.returncode == int("Workflow failed" in done.stdout)

    def type(self, command):
        """Run a line in the first terminal, which keeps the variables that it exports."""
        script = (
            f". ./exported 2>/dev/null\n{command.line}\ncode=$?\nexport -p >exported\nexit $code"
        )
        done = self.project.call("bash", "-c", script)
        print(f"$ {command.line}\n{done.stdout}")
        return done

    def in_second_terminal(self, command):
        return self.project.start("bash", "-c", f"exec {command.line}")

    def look_at_the_dashboard(self, command):
        dashboard = self.in_second_terminal(command)
        eventually(lambda: command.matches(dashboard.output()))
        address = dashboard.output().split()[-1]
        browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        with browser.open(address, timeout=30) as page:
            assert b"<html" in page.read()

        def listed():
            with browser.open(f"{address.partition('?')[0]}api/executions", timeout=30) as answer:
                return json.load(answer)["rows"]

        assert [run["status"] for run in eventually(listed)] == ["failed", "completed"]
        press_ctrl_c(dashboard)

    def close_the_second_terminal(self):
        eventually(lambda: [each.pid for each in self.project.survivors()] == [self.server.pid])
        press_ctrl_c(self.server)


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)
    process.wait(30)


def test_the_tutorial_does_what_it_shows(project):
    reader = Reader(project)
    for block in BLOCK.finditer(PAGE.read_text()):
        if block["name"]:
            project.write(block["name"], block["text"])
        elif block["kind"] == "console":
            for command in commands_in(block["text"]):
                reader.follow(command)
        else:
            assert "pip install" in block["text"], "this block is neither saved nor run"

    reports = sorted(project.path.glob("out/*/report.txt"))
    assert len(reports) == 4  # three days by hand, and yesterday from the schedule
    reader.close_the_second_terminal()


def test_other_output_than_the_page_shows_is_noticed():
    command = Command("run", ["Id: ...", "...", "Completed after 0.6 s: 3 done."])
    assert command.matches("Id: 1\nmore\nCompleted after 12.0 s: 3 done.\n")
    assert not command.matches("Id: 1\nCompleted after 0.6 s: 2 done.\n")
    assert not command.matches("Id: 1\nCompleted after 0.6 s: 3 done.\nTraceback\n")
