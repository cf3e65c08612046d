"""Programs, plugins and shims that were built earlier keep working: nothing in tests/abi may change or go.

After adding to one of these interfaces, run this with ALLOT_RECORD_ABI=1, which only ever adds lines.
"""

import os
import re
import shutil

import pytest
from abi import facts_of
from harness import REPO
from programs import output_of

RECORDS = REPO / "tests/abi"
# Each of these carries its size, is allocated by the library or is a whole packet, so its end may move.
GROWING = re.compile(
    r"size of (allot_(request|job|host|registry|device|device_sink|runtime_spec|grant|bitstream|plugin)"
    r"|shim_(order|report)|lifeline_message) |constant SHIM_PROTOCOL "
)


def library_facts(prefix, folder):
    library = prefix / "lib/liballot.so"
    functions = output_of("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    # A sanitizer's build has markers of its own.
    functions = [name for name in functions if not name.startswith("_")]
    soname = re.search(r"SONAME\s+(\S+)", output_of("objdump", "-p", library))[1]
    flags = [f"-I{prefix}/include"]
    return facts_of(["allot/allot.h"], functions, "allot_", flags, folder) | {f"soname {soname}"}


def plugin_facts(prefix, folder):
    return facts_of(["allot/plugin.h"], [], "allot_", [f"-I{prefix}/include"], folder)


def shim_facts(prefix, folder):
    headers = ["protocol/shim.h", "protocol/lifeline.h", "model/credentials.h"]
    names = "shim_|launch_|ending_|lifeline_|credentials"
    return facts_of(headers, [], names, [f"-I{REPO}/src", f"-I{REPO}/include"], folder)


def recorded(name):
    return set((RECORDS / f"{name}.txt").read_text().splitlines())


@pytest.mark.parametrize(
    ("name", "describe"), [("liballot", library_facts), ("plugin", plugin_facts), ("shim", shim_facts)]
)
def test_an_interface_has_only_grown(prefix, tmp_path, name, describe):
    facts = {fact for fact in describe(prefix, tmp_path) if not GROWING.match(fact)}
    assert sorted(recorded(name) - facts) == [], "this would break what was built against an earlier release"

    if os.environ.get("ALLOT_RECORD_ABI"):
        (RECORDS / f"{name}.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts)))
    assert sorted(facts - recorded(name)) == [], "if these are meant, record them with ALLOT_RECORD_ABI=1"


@pytest.mark.parametrize(
    ("before", "after", "noticed"),
    [
        (
            "    const char *name;\n",
            "    int inserted;\n    const char *name;\n",
            "member allot_plugin +008 name",
        ),
        ("size_t count, size_t *ret_indexes", "int count, size_t *ret_indexes", "choose"),
        ("DISCOVERS_APART = 1", "DISCOVERS_APART = 4", "ALLOT_PLUGIN_DISCOVERS_APART"),
        ("ALLOT_IMAGE_SIZE 128", "ALLOT_IMAGE_SIZE 256", "ALLOT_IMAGE_SIZE"),
    ],
)
def test_a_breaking_change_is_noticed(prefix, tmp_path, before, after, noticed):
    shutil.copytree(prefix / "include", tmp_path / "include")
    header = tmp_path / "include/allot/plugin.h"
    header.write_text(header.read_text().replace(before, after))
    assert any(noticed in fact for fact in recorded("plugin") - plugin_facts(tmp_path, tmp_path))
