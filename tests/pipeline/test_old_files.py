"""A task that runs over its old file passes just if it has the result of a run without that."""

import gzip
import itertools
import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import boto3
import luigi
import pytest
from luigi.contrib.s3 import S3Target
from moto import mock_aws

from luigi_swf._pipeline.run.old_files import OldFiles
from luigi_swf._protocol.plan import AFTER_A_LOSS
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._state.execution.graph.node_parts import Output

LOST = SimpleNamespace(evidence="vanished", is_stale=False)
STALE = SimpleNamespace(evidence="", is_stale=True)


def opened(mode, opener=open):
    def write(path, data):
        with opener(path, mode) as file:
            file.write(data)

    return write


def atomically(path, data):
    with luigi.LocalTarget(path, luigi.format.Nop).open("w") as file:
        file.write(data)


def removes_first(path, data):
    Path(path).unlink(missing_ok=True)
    opened("ab")(path, data)


def copies(path, data):
    Path("source").write_bytes(data)
    os.utime("source", (1, 1))
    shutil.copy2("source", path)


def inserts(path, data):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("create table if not exists rows (data)")
        db.execute("insert into rows values (?)", [data])


def by_shell(sign):
    return lambda path, data: subprocess.run(f"cat {sign} {path}", input=data, shell=True)


def skips(path, data):
    return os.path.exists(path) or opened("wb")(path, data)


def touches(path, data):
    skips(path, data)
    os.utime(path)


WAYS = {
    "w": opened("wb"),
    "a": opened("ab"),
    "gzip": opened("wb", lambda path, mode: gzip.GzipFile(path, mode, mtime=0)),
    ">": by_shell(">"),
    ">>": by_shell(">>"),
    **{
        each.__name__: each for each in (atomically, removes_first, copies, inserts, skips, touches)
    },
}


class Writes(luigi.Task):
    task_namespace = "old_files"
    path = luigi.Parameter()
    input_path = luigi.Parameter("")

    def requires(self):
        return [Writes(self.input_path)] if self.input_path else []

    def output(self):
        return (S3Target if self.path.startswith("s3") else luigi.LocalTarget)(self.path)

    def run(self):
        pass


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("way", WAYS)
def test_generated_files_pass_just_if_a_fresh_run_gives_the_same(way):
    chance, write = random.Random(way), WAYS[way]
    for number in range(24):
        job, is_in_folder = chance.choice([(LOST, False), (LOST, True), (STALE, False)])
        os.mkdir(f"{number}")
        path, fresh = f"{number}/out/part", f"{number}/fresh/part"
        for each in (path, fresh):
            os.mkdir(os.path.dirname(each))
        data = chance.randbytes(chance.choice([2, 20, 5_000, 100_000]))
        write(fresh, data)
        write(path, data[: chance.randrange(1, len(data))] if job is LOST else data[1:] + b"old")
        old = OldFiles([Writes(os.path.dirname(path) if is_in_folder else path)], job)
        write(path, data)
        is_right = Path(path).read_bytes() == Path(fresh).read_bytes()
        assert (not old.problem([])) == is_right, number


@pytest.mark.parametrize(
    ("output", "theirs", "passes"),
    [("a/b/c", "a/b/c", True), ("a", "a/b", True), ("a/b/c", "a", False), ("a", "a/x", False)],
)
def test_a_dependencys_file_may_stay_but_not_grow(output, theirs, passes):
    os.makedirs("a/b")
    Path("a/b/c").write_text("rows")
    required, yielding = (OldFiles([Writes(output, each)], LOST) for each in (theirs, ""))
    assert (not required.problem([])) == (not yielding.problem([Writes(theirs)])) == passes
    opened("a")("a/b/c", "more")
    assert "has added to" in required.problem([])


def test_a_link_may_be_made_again():
    Path("data").write_text("rows")
    os.symlink("data", "latest")
    os.utime("latest", (1, 1), follow_symlinks=False)
    old = OldFiles([Writes("latest")], STALE)
    assert "has not written" in old.problem([])
    os.remove("latest")
    os.symlink("data", "latest")
    assert not old.problem([])


def test_on_s3_a_rerun_must_put_its_object_even_if_that_is_the_same():
    with mock_aws():
        boto3.setup_default_session(region_name="us-east-1")
        bucket = boto3.resource("s3").create_bucket(Bucket="bucket")
        bucket.put_object(Key="out", Body=b"rows")
        lost, stale = (OldFiles([Writes("s3://bucket/out")], job) for job in (LOST, STALE))
        assert not lost.problem([]) and "s3://bucket/out" in stale.problem([])
        bucket.put_object(Key="out", Body=b"rows")
        assert not stale.problem([])
        assert not OldFiles([Writes("s3://bucket/")], STALE).problem([])


def test_a_loss_is_remembered_until_a_success_also_by_a_workflow_that_joins_late():
    losses = {AttemptEnd.VANISHED, AttemptEnd.CUT_SHORT}
    for ends in itertools.product([*losses, AttemptEnd.FAILED, AttemptEnd.SUSPENDED], repeat=4):
        ours, theirs = Output(), Output()
        for end in ends:
            ours.learn(end, "", False, 0)
            ours.note_own(end, 0, False)
        assert (ours.evidence in AFTER_A_LOSS) == bool(losses & set(ends))
        theirs.learn(AttemptEnd(ours.outcome), "", False, 0)
        if ends[-1] is not AttemptEnd.SUSPENDED:
            assert (theirs.evidence in AFTER_A_LOSS) == bool(losses & set(ends))
        ours.learn(AttemptEnd.SUCCEEDED, "", False, 0)
        assert ours.evidence not in AFTER_A_LOSS
