import pytest
from local.swf_driver import EngineDriver

from luigi_swf.local.store import Store


@pytest.fixture
def swf():
    """An engine in memory with one run, whose first decision task is waiting."""
    driver = EngineDriver().register()
    driver.start()
    return driver


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    if request.param == "memory":
        yield None
    else:
        with Store(tmp_path) as opened:
            yield opened
