import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, Machine
from nvidia_machine import Nvidia


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


def open_folder(mode):
    # Not under /tmp, which is often mounted nodev, and pytest's own folders are closed to other users.
    folder = Path(tempfile.mkdtemp(prefix="allot-test-", dir="/var/tmp"))
    folder.chmod(mode)
    return folder


@pytest.fixture(scope="session")
def prefix():
    """The installed tree where every user can reach it, with the tests' own programs beside it."""
    folder = open_folder(0o755)
    shutil.copytree(BUILD / "stage", folder, symlinks=True, dirs_exist_ok=True)
    for part in ("tools", "standins"):
        shutil.copytree(BUILD / "tests" / part, folder / part, ignore=shutil.ignore_patterns("*.p"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def bare(prefix):
    """A machine with no config and no daemon yet."""
    machine = Machine(prefix, open_folder(0o777))
    yield machine
    if machine.log.exists():
        print(machine.log.read_text(errors="replace"))
    try:
        machine.close()
    finally:
        shutil.rmtree(machine.dir)


@pytest.fixture
def machine(bare, request):
    """A running daemon with four GPUs and sixteen vcores; advisory if that is its parameter."""
    is_advisory = getattr(request, "param", "") == "advisory"
    return bare.configure(extra="resources: {vcores: 16}\n" + "isolation: advisory\n" * is_advisory).start()


@pytest.fixture
def limiting(machine):
    """A running daemon that can enforce memory and CPU limits."""
    if notice := machine.json("info")["notice"]:
        pytest.skip(notice)
    return machine


@pytest.fixture
def nvidia(bare):
    """A machine with a stand-in NVIDIA driver, no GPU and no daemon yet."""
    return Nvidia(bare)
