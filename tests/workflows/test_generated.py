"""A quick sample of the generated pipelines. CONTRIBUTING.md says how to run more."""

import pytest
from generated import comparison, reruns


@pytest.mark.parametrize("seed", range(8))
def test_same_result_as_luigi(seed, tmp_path):
    assert comparison.differences(seed, tmp_path) == []


# In 49 a fan-out takes back a task that the first rerun dropped. In 12 a failed task hides a yield.
@pytest.mark.parametrize("seed", [12, 49])
def test_a_rerun_gives_the_outputs_of_a_fresh_run(seed, tmp_path):
    assert reruns.differences(seed, tmp_path) == []
