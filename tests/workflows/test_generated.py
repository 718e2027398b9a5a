"""A quick sample of the generated pipelines. CONTRIBUTING.md says how to run more."""

import pytest
from generated.comparison import differences


@pytest.mark.parametrize("seed", range(12))
def test_same_result_as_luigi(seed, tmp_path):
    assert differences(seed, tmp_path) == []
