"""Not a conftest, which would hide that of tests/e2e."""

import os

import conftest
import pytest
import test_crash
from storm import Storm

SEED = int(os.environ.get("ALLOT_SEED", 1))

prefix, bare, cgroup = conftest.prefix, conftest.bare, test_crash.cgroup


@pytest.fixture
def storm(bare, cgroup):
    return Storm(bare, cgroup, SEED)
