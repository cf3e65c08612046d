"""`make install` from a clone of the last commit, which is then deleted."""

import re
import shutil
from pathlib import Path

import pytest
from conftest import open_folder
from harness import REPO, Machine
from programs import output_of

pytestmark = pytest.mark.skipif(not (REPO / ".git").exists(), reason="this is not a git checkout")


@pytest.fixture(scope="module")
def prefix():
    folder = open_folder(0o755)
    try:
        output_of("git", "clone", "--quiet", "--depth=1", REPO.as_uri(), folder / "checkout")
        # Without the variables of the make that runs this test.
        output_of(
            "env", "-u", "MAKEFLAGS", "make", "-C", folder / "checkout", "install", f"PREFIX={folder}/allot"
        )
        shutil.rmtree(folder / "checkout")
        yield folder / "allot"
    finally:
        shutil.rmtree(folder)


def test_it_runs_a_job_on_its_devices(prefix):
    machine = Machine(prefix, open_folder(0o777))
    try:
        machine.configure().start()
        assert machine.allot("run", "-g", 2, "--", "printenv", "ALLOT_DEVICES").stdout == "gpu0,gpu1\n"
        job = machine.submit("echo later; exit 3", "-g", 4)
        machine.allot("wait", job, check=3)
        assert machine.allot("logs", job).stdout == "later\n"
    finally:
        machine.close()
        shutil.rmtree(machine.dir)


def test_its_unit_starts_the_installed_daemon(prefix):
    assert f"ExecStart={prefix}/sbin/allotd\n" in (prefix / "lib/systemd/system/allotd.service").read_text()


def test_it_needs_no_library_from_the_compilers_folder(prefix):
    programs = [path for path in prefix.rglob("*") if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]
    assert prefix / "sbin/allotd" in programs
    assert not re.findall(
        r"R(?:UN)?PATH.*|NEEDED.*lib(?:gcc|atomic|stdc).*", output_of("objdump", "-p", *programs)
    )
    for found in re.findall(r"=> (\S+)", output_of("ldd", *programs)):
        assert Path(found).resolve().is_relative_to("/usr"), found
