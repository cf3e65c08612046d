"""`allot plugin check`, the example plugin, and the guide's examples."""

import os
import re
import shutil

import pytest
from harness import REPO, STANDIN_MAJOR, eventually, make_node
from scripted import ScriptedPlugin

EXAMPLE = REPO / "examples/plugin-serial.c"
BUNDLED = sorted(
    path.parent.name for path in REPO.glob("plugins/*/meson.build") if "shared_module" in path.read_text()
)


def check(machine, *words, status=0, **options):
    """The lines that it prints, as {check: (outcome, words)}. Each failure must be followed by its fix."""
    lines = machine.allot("plugin", "check", *words, check=status, **options).stdout.splitlines()
    for line, following in zip(lines, lines[1:], strict=False):
        assert line.startswith("FAIL") == bool(re.match(r" +fix: +\S", following))
    return {line[6:17].strip(): (line[:5].strip(), line[18:]) for line in lines[:-2]}


def having(outcome, lines):
    return {name: words for name, (its_outcome, words) in lines.items() if its_outcome == outcome}


def check_faulty(machine, *words, **options):
    return check(machine, machine.prefix / "tools/faulty.so", *words, **options)


def journal(machine):
    return (machine.dir / "journal").read_text().splitlines()


def test_a_sound_plugin_holds_every_check_and_is_called_only_as_announced(bare):
    lines = check_faulty(bare)
    assert set(having("ok", lines)) == set(re.findall(r"`(\w+)`", guide_checks())) == set(lines) - {"note:"}
    assert re.search("allocated and released .* on c0 and c1", lines["note:"][1])
    held = ["allocated c0 c1", "released c0 c1"]
    assert [call for call in journal(bare) if call != "choose"] == [
        *["open", "idle", "discover", "discover", held[0], held[0], held[1], held[1], "close"],
        *["open", "idle", *held, "close"],
        *["open", "idle", "discover", "close"],
    ]


FLAWS = {
    "open-fails": {"open": "told to fail"},
    "idle-fails": {"open": "told to fail"},
    "no-resource": {"resource": "names none"},
    "bad-resource": {"resource": "two words"},
    "memory": {"resource": "memory"},
    "discover-fails": {"discover": "told to fail"},
    "bad-id": {"ids": "'c 2' is not a valid"},
    "same-id": {"ids": "c1 is reported twice"},
    "same-name": {"ids": "c1 has the name card"},
    "same-node": {"nodes": "c2 has a node of c1"},
    "shares-own-node": {"nodes": "c2 has a node of c0"},
    "huge-major": {"nodes": "c2 has a node with numbers"},
    "not-a-node": {"health": "/ is not a device node"},
    "failed": {"health": "c2 would be fenced: overheated"},
    "counted-id": {"rediscover": "c2-2 is new; c2-1 is gone"},
    "pid-in-id": {"restart": "is gone"},
    "chooses-twice": {"choose": "chose c0 twice"},
    "chooses-unoffered": {"choose": "not offered"},
    "allocated-fails": {"allocated": "the first time: told to fail"},
    "bad-variable": {"allocated": "'A=B'"},
    "allocates-once": {"allocated": "when repeated: already allocated"},
    "needs-discovery": {"apart": "with no discover it gives SLOT=;"},
    "released-fails": {"released": "the first time: told to fail"},
    "releases-once": {"released": "when repeated: not allocated"},
    "close-crashes": {"crashes": "in close, its process died: Killed"},
    "discover-hangs": {"discover": "did not answer", "deadlines": "discover took over 3s"},
    "allocated-hangs": {"allocated": "did not answer", "deadlines": "allocated took over 3s"},
    "close-hangs": {"deadlines": "close took over 3s"},
} | {
    f"{call}-crashes": {call: "ended", "crashes": f"in {call}, its process died: Killed"}
    for call in ("open", "discover", "choose", "allocated", "released")
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_each_broken_rule_fails_its_own_check_and_no_other(bare, flaw):
    timeout = "3s" if flaw.endswith("hangs") else "50s"
    failed = having("FAIL", check_faulty(bare, f"flaw={flaw}", f"timeout={timeout}", status=1))
    assert set(failed) == set(FLAWS[flaw])
    for name, cause in FLAWS[flaw].items():
        assert cause in failed[name]


@pytest.mark.parametrize(
    "name, good, bad",
    [
        ("memory", "40960", "40 GB"),
        ("pci", "0000:3b:00.0", "3b:00.0"),
        ("numa", "1", "-1"),
        ("cpus", "0-19,40", "0x3ff"),
        ("programmable", "no", "false"),
    ],
)
def test_known_attributes_must_be_well_formed(bare, name, good, bad):
    check_faulty(bare, f"attribute=[{name}, '{good}']")
    failed = having("FAIL", check_faulty(bare, f"attribute={name}", f"attribute={bad}", status=1))
    assert list(failed) == ["attributes"] and f"c2: {name} is '{bad}'" in failed["attributes"]


def test_a_plugins_words_cannot_drive_the_terminal(bare):
    lines = check_faulty(bare, "attribute=Model\x1b[2J", "attribute=x", status=1)
    assert r"'Model\x1b[2J' is not a name in lower case" in having("FAIL", lines)["attributes"]


def test_what_is_no_plugin_for_this_allot_fails_the_abi(bare):
    (bare.dir / "text.so").write_text("int main;\n" * 20)
    for path, cause in [
        (bare.prefix / "tools/wrong-abi.so", "ABI 999"),
        (bare.prefix / "lib/liballot.so.1", "allot_plugin"),
        ("./text.so", "ELF"),
    ]:
        failed = having("FAIL", check(bare, path, status=1))
        assert list(failed) == ["abi"] and cause in failed["abi"]


def test_declining_to_choose_and_having_no_hardware_are_within_the_contract(bare):
    assert check_faulty(bare, "flaw=choose-fails")["choose"] == ("ok", "0 valid choices, 4 declined")
    assert {"ids", "choose", "allocated"} <= set(having("skip", check_faulty(bare, "flaw=no-hardware")))


def test_a_plugin_that_does_not_discover_apart_is_never_called_before_it_has_discovered(bare):
    plugin = ScriptedPlugin(bare, "card")
    plugin.on("allocated", "crash")
    check(bare, plugin.entry["plugin"], f"directory={plugin.dir}", status=1)
    calls = [call.split()[0] for call in plugin.calls("open", "discover", "allocated", "released")]
    assert calls[3:7] == ["allocated", "open", "discover", "released"]


def test_a_device_in_use_is_left_alone(bare):
    check_faulty(bare, "flaw=in-use")
    assert {call for call in journal(bare) if call.startswith(("allocated", "released"))} == {
        "allocated c1 c2",
        "released c1 c2",
    }


def test_discover_only_calls_nothing_on_a_device(bare):
    check_faulty(bare, "--discover-only", "cleanup=touch cleaned")
    assert set(journal(bare)) == {"open", "idle", "discover", "close"}
    assert not (bare.dir / "cleaned").exists()


@pytest.mark.parametrize("name", BUNDLED)
def test_every_bundled_plugin_keeps_the_contract(bare, name):
    settings = {
        "aocl": ["tool=true", f"cards=acl0/{STANDIN_MAJOR}:0"],
        "static": ["resource=gpu", "count=3"],
        "script": ["resource=board", "command=echo", 'command=[{"id": "b0"}]'],
    }
    # The others get no grant, since this machine's own devices may be in use.
    lines = check(bare, name, *settings.get(name, ["--discover-only"]))
    assert {"discover", "restart", "crashes"} <= set(having("ok", lines))


@pytest.mark.parametrize(
    "output, name, cause",
    [
        ("hello", "discover", "./find: its output is not JSON: line 1"),
        ('[{"id": "b0", "node": []}]', "health", "entry 1: unknown key 'node'"),
        ('[{"name": "b0"}]', "health", "entry 1: it has no 'id'"),
        ('[{"id": "b0", "attributes": {"memory": "4G"}}]', "attributes", "MiB"),
    ],
)
def test_a_scripts_mistakes_are_found(bare, output, name, cause):
    (bare.dir / "find").write_text(f"#!/bin/sh\necho '{output}'\n")
    (bare.dir / "find").chmod(0o755)
    failed = having("FAIL", check(bare, "./find", status=1))
    assert list(failed) == [name] and cause in failed[name]


@pytest.mark.parametrize(
    "words, cause",
    [
        ([], "needs an action"),
        (["test"], "unknown action 'test'"),
        (["check"], "needs a plugin"),
        (["check", "nvidea"], "allot: unknown plugin 'nvidea'; installed:"),
        (["check", "plain"], "write ./plain"),
        (["check", "./plain"], "chmod +x"),
        (["check", "./absent.so"], "cannot find ./absent.so"),
        (["check", "./"], "not a file"),
        (["check", "static", "count"], "write KEY=VALUE"),
        (["check", "static", "nodes=[a,", "b]"], "quote it whole"),
        (["check", "static", "timeout=soon"], "soon"),
        (["check", "static", b"resource=\xff"], "UTF-8"),
    ],
)
def test_a_bad_command_is_refused(bare, words, cause):
    (bare.dir / "plain").touch()
    assert cause in bare.refusal("plugin", *words)


def test_a_rejected_setting_fails_open(bare):
    assert "unknown key 'cout'" in having("FAIL", check(bare, "static", "cout=2", status=1))["open"]


def guide_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (REPO / "docs/plugins.md").read_text(), re.DOTALL)


def guide_checks():
    table = (REPO / "docs/plugins.md").read_text().partition("| Check | Holds if |")[2]
    return " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE))


def follow(machine, session):
    """Types a console block's commands, and compares what they print if the block shows that."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE):
        said = machine.run("sh", "-c", command, env={"PKG_CONFIG_PATH": f"{machine.prefix}/lib/pkgconfig"})
        assert not shown or said.stdout == shown


def test_the_guides_script_works_as_written(bare):
    checking, running, _ = guide_blocks("console")
    (bare.dir / "find-boards").write_text(*guide_blocks("sh"))
    follow(bare, checking)
    bare.config.write_text(*guide_blocks("yaml"))
    follow(bare.start(), running)


def test_the_guides_full_entry_has_no_mistake(bare):
    (bare.dir / "full.json").write_text(guide_blocks("json")[0].replace("/dev/acme0", "/dev/null"))
    lines = check(bare, "script", "resource=acme", "command=[cat, full.json]", status=1)
    assert having("FAIL", lines) == {"health": "acme-0043 would be offline: its firmware is loading"}
    assert "ACME_VISIBLE_DEVICES=0" in lines["allocated"][1]


@pytest.fixture
def serial(bare):
    """The example, built outside the tree by the guide's own line."""
    shutil.copy(EXAMPLE, bare.dir)
    build = guide_blocks("console")[-1].splitlines(keepends=True)[0]
    follow(bare, build)
    return bare.dir / "serial.so"


def test_the_example_is_short_and_passes_as_the_guide_shows(bare, serial):
    assert len(EXAMPLE.read_text().splitlines()) < 100
    follow(bare, guide_blocks("console")[-1])
    assert "match" in having("FAIL", check(bare, serial, status=1))["open"]


@pytest.mark.root
def test_the_example_gives_a_job_every_port_of_its_board_and_no_other(bare, serial):
    dual, single, ports = "usb-FTDI_Dual-if_FT4X", "usb-FTDI_FT232R_A50", bare.dir / "by-id"
    ports.mkdir()

    def plug(minor, name):
        os.symlink(make_node(bare.dir / f"tty{minor}", STANDIN_MAJOR, minor), ports / name)

    for minor, name in enumerate([f"{dual}-if00-port0", f"{dual}-if01-port0", "usb-Console-if00"]):
        plug(minor, name)
    lines = check(bare, serial, "match=FTDI", f"folder={ports}")
    assert lines["discover"] == ("ok", "1 device") and lines["apart"][0] == "ok"

    bare.config.write_text(
        f"devices: [{{plugin: ./serial.so, match: FTDI, folder: {ports}, interval: 100ms}}]"
    )
    bare.start()
    plug(3, f"{single}-if00-port0")
    eventually(lambda: single in bare.devices())
    script = "echo ${SERIAL_PORT-unset}; can-open tty0 tty1 tty2 tty3"
    for flags, expected in [
        (["--device", dual], [f"{ports}/{dual}-if00-port0", "tty0,tty1,tty2"]),
        (["--device", single], [f"{ports}/{single}-if00-port0", "tty2,tty3"]),
        ([], ["unset", "tty2"]),
    ]:
        said = bare.allot("run", *flags, "--", "sh", "-c", script, env={"SERIAL_PORT": "mine"})
        assert said.stdout.split() == expected
