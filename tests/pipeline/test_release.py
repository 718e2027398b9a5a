"""What counts as a pipeline's code, however it is installed."""

import compileall
import json
import zipfile

import pytest

SHOW = """
import json, sys
sys.path[:0] = sys.argv[1:]
from luigi_swf._pipeline.code.release import Release
release = Release()
import shop.flow
print(json.dumps({k: v for k, v in release.additions("a").items() if " " not in k}))
"""
FILES = {
    "shop/__init__.py": "",
    "shop/flow.py": "import luigi, helper\nclass A(luigi.Task):\n"
    "  def run(self):\n    from . import (\n late)\n",
    "shop/late.py": "from .deeper.most import RATE",
    "shop/deeper/most.py": "RATE = 1",
    "shop/unused.py": "",
    "helper.py": "def tax(): return {'a', 'b'} and 19",
}


def code(project, form, name, **changes):
    files, folder = FILES | changes, f"{name}/site-packages" if form == "wheel" else name
    if form == "zip":
        with zipfile.ZipFile(project.path / name, "w") as archive:
            archive.writestr("shop/deeper/", "")
            for path, text in files.items():
                archive.writestr(path, text)
    for path, text in files.items() if form != "zip" else ():
        project.write(f"{folder}/{path}", text.replace("\n", "\r\n") if name == "copy" else text)
    if form == "wheel":
        project.write(f"{folder}/shop-1.dist-info/RECORD", "".join(f"{p},,\n" for p in files))
    if form == "compiled":
        compileall.compile_dir(project.path / folder, legacy=True, quiet=1)
        for path in files:
            (project.path / folder / path).unlink()
    return json.loads(project.call("python", "-c", SHOW, str(project.path / folder)).stdout)


@pytest.mark.parametrize("form", ["folder", "zip", "wheel", "compiled"])
def test_a_copy_has_the_same_digests_and_an_edit_has_not(project, form):
    first, edited = (
        code(project, form, "first"),
        code(project, form, "edited", **{"helper.py": "x = 1"}),
    )
    later = set() if form == "compiled" else {"shop.late", "shop.deeper.most"}
    assert first.keys() == {"shop", "shop.flow", "helper", *later}
    assert code(project, form, "copy") == first
    assert [name for name in first if first[name] != edited[name]] == ["helper"]


OPTIONAL = """
import json, sys
from luigi_swf._pipeline.code.release import Release
release = Release()
if len(sys.argv) > 1:
    release.recorded = json.loads(sys.argv[1])
    release.difference("a")  # as before the import
import flow
found = [release.difference(each) for each in "ab"] if release.recorded else release.additions("a")
print(json.dumps(found))
"""


@pytest.mark.parametrize(
    ("before", "after", "differing"),
    [
        ("1", "1", [None, None]),
        ("1", "2", ["extra"] * 2),
        ("", "1", ["extra", None]),
        ("1", "", ["extra", None]),
    ],
)
def test_an_optional_module_must_be_the_same_within_a_task_list(project, before, after, differing):
    def ask(text, *recorded):
        (project.path / "lib/extra.py").unlink(missing_ok=True)
        project.write("lib/extra.py" if text else "lib/other", text)
        return project.call("python", "-c", OPTIONAL, *recorded).stdout

    lines = "import sys", "sys.path.append('lib')", "def later():", "    import extra"
    project.write("flow.py", "\n".join(lines))
    assert json.loads(ask(after, ask(before))) == differing


SIBLING = """
import json, os, sys
os.chdir(sys.argv[1])
sys.path.insert(0, os.getcwd())
from luigi_swf._pipeline.code.release import Release
release = Release()
import flow
release.recorded = json.loads(sys.argv[2])
found = release.matching_sibling(os.getcwd(), "a") if release.recorded else release.additions("a")
print(json.dumps(found))
"""


@pytest.mark.parametrize(("planned", "other"), [("with", "without"), ("without", "with")])
def test_a_sibling_folder_must_have_the_same_optional_modules(project, planned, other):
    def ask(folder, recorded="{}"):
        return project.call("python", "-c", SIBLING, f"releases/{folder}", recorded).stdout

    for folder in ("with", "without", "edited"):
        text = f"def later():\n    import extra\nIS_EDITED = {folder == 'edited'}"
        project.write(f"releases/{folder}/flow.py", text)
    project.write("releases/with/extra.py", "")
    recorded = ask(planned)
    assert json.loads(ask("edited", recorded)) == str(project.path / "releases" / planned)
    assert json.loads(ask(other, recorded)) == str(project.path / "releases" / planned)
    assert json.loads(ask(planned, recorded)) is None
