import os

import pytest
from harness import Project
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test may find real credentials, a real endpoint or the user's Luigi config.
for name in list(os.environ):
    if name.startswith(("AWS_", "LUIGI_")):
        del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_PROXY="127.0.0.1,localhost",
)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()
