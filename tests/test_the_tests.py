"""Rules that the tests themselves keep."""

import re
from pathlib import Path


def test_no_test_uses_all_which_passes_on_empty_input():
    files = [*Path(__file__).parent.rglob("test_*.py")]
    using = [path.name for path in files if re.search(r"(?<![\w.])all\(", path.read_text())]
    assert len(files) > 50 and using == [], "use harness.every"
