"""Every link, anchor and path that the manual or the source names must exist."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FILES = sorted(
    path
    for folder in ("luigi_swf", "tests", "benchmarks", "docs", ".ci")
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
)
SOURCES = [
    path for path in FILES if path.is_relative_to(ROOT / "luigi_swf") and "vendor" not in path.parts
]
# With a slash at both ends, so that a name can be looked for as any whole part of one.
KNOWN = "\n".join(f"/{path.relative_to(ROOT).as_posix()}/" for path in [*FILES, *PAGES])

# These are installed scripts, or files of a user's own.
NOT_IN_THE_TREE = {
    "swf_decider_server.py",
    "swf_worker_server.py",
    "etl.py",
    "sales.py",
    "out/",
    "pages/",
    "report/",
}


def text_of(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


def resolve(page, link):
    name = link.partition("#")[0]
    return Path(os.path.normpath(page.parent / name)) if name else page


def exists(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def assert_none_missing(found):
    """Take (file, what it names, whether that exists) for each mention."""
    assert found
    assert [f"{path.relative_to(ROOT)}: {name}" for path, name, ok in found if not ok] == []


def test_links_and_anchors_lead_somewhere():
    assert_none_missing(
        [
            (page, link, exists(resolve(page, link), link.partition("#")[2]))
            for page in PAGES
            for link in links(page)
        ]
    )


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = {index, *(resolve(index, link) for link in links(index))}
    assert_none_missing([(index, page, page in listed) for page in ROOT.glob("docs/**/*.md")])


def test_pages_that_are_named_by_path_exist():
    mention = re.compile(r"(docs/[\w./-]+\.md)(?:#([\w-]+))?")
    assert_none_missing(
        [
            (path, name, exists(ROOT / name, anchor))
            for path in [*PAGES, *SOURCES]
            for name, anchor in mention.findall(text_of(path))
        ]
    )


def test_files_and_folders_that_are_named_exist():
    """A name may be short, as `fold.py` is, so any file whose path ends that way will do."""
    quoted = re.compile(r"`((?:\w|\.ci)[\w./-]*(?:\.py|\.sh|\.json|/))`")
    from_the_root = re.compile(r"(?<![\w/])((?:luigi_swf|tests|benchmarks)/[\w/]+\.py)")
    assert_none_missing(
        [
            (path, name, f"/{name.rstrip('/')}/" in KNOWN)
            for path in [*PAGES, *SOURCES]
            for name in [*quoted.findall(text_of(path)), *from_the_root.findall(text_of(path))]
            if name not in NOT_IN_THE_TREE
        ]
    )


def test_the_map_of_the_tree_is_whole_and_true():
    page = ROOT / "CONTRIBUTING.md"
    tree = text_of(page).partition("```\nluigi_swf/\n")[2].partition("```")[0]
    named = set(re.findall(r"\w+/|\w+\.py", tree))
    packages = {f"{path.parent.name}/" for path in ROOT.glob("luigi_swf/*/**/__init__.py")}
    assert packages - named == set()
    assert_none_missing([(page, name, f"/{name.rstrip('/')}/" in KNOWN) for name in named])
