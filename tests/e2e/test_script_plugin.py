"""The `script` plugin: a program that prints devices as JSON."""

import json
import os

import pytest
from harness import STANDIN_MAJOR, eventually, make_node

BOARD = ("-r", "board=1")
GOOD = {"id": "good"}


def write_script(machine, text, name="find-boards"):
    (machine.dir / name).write_text(text)
    (machine.dir / name).chmod(0o755)


def prints(machine, output):
    """Sets what the script prints from now on: bytes as they are, and anything else as JSON."""
    (machine.dir / "draft").write_bytes(output if isinstance(output, bytes) else json.dumps(output).encode())
    (machine.dir / "draft").rename(machine.dir / "boards.json")


def configure(machine, settings):
    machine.config.write_text(
        f"devices:\n  - {{plugin: script, {settings}}}\n  - {{plugin: static, resource: gpu, count: 1}}\n"
    )
    return machine


def serve(machine, output, settings="command: ./find-boards"):
    write_script(machine, f"#!/bin/sh\nexec cat {machine.dir}/boards.json\n")
    prints(machine, output)
    return configure(machine, f"resource: board, interval: 200ms, {settings}").start(cwd="/")


def await_device(machine, name, state):
    return eventually(lambda: (device := machine.devices().get(name, {})).get("state") == state and device)


def await_problem(machine):
    return eventually(lambda: " ".join(p["reason"] for p in machine.json("info")["plugins"] if p["reason"]))


def printed(machine, script, *flags, **options):
    return machine.allot("run", *flags, "--", "sh", "-c", script, **options).stdout.strip()


def make_nodes(machine, *names):
    return [str(make_node(machine.dir / name, STANDIN_MAJOR, minor)) for minor, name in enumerate(names)]


@pytest.mark.root
def test_nodes_open_only_to_their_holder(bare):
    a, b, control = make_nodes(bare, "a", "b", "control")
    by_number = {"path": b, "major": STANDIN_MAJOR, "minor": 1}
    serve(
        bare,
        [
            {"id": "b0", "nodes": [a], "shared_nodes": [control]},
            {"id": "b1", "nodes": [by_number], "shared_nodes": [control]},
        ],
    )
    assert printed(bare, "can-open a b control", "--device", "b0") == "a,control"
    assert printed(bare, "can-open a b control", "--device", "b1") == "b,control"
    assert printed(bare, "can-open a b control") == ""


def test_everything_that_an_entry_says_is_shown(bare):
    entry = {
        "id": "b0",
        "name": "left",
        "fault": "",
        "failure": None,
        "attributes": {"model": "Arty Ä7 %s", "memory": 256, "clock": 1.5, "serial": " 007 ", "unset": None},
        "readings": {"temperature": 41.5, "power": 3},
        "processes": [{"pid": os.getpid(), "memory": 12}],
        "links": {"b1": 200},
    }
    serve(bare, [entry, {"id": "b1"}])
    shown = await_device(bare, "b0", "occupied")
    assert (shown["name"], shown["resource"]) == ("left", "board")
    assert shown["attributes"] == {"model": "Arty Ä7 %s", "memory": "256", "clock": "1.5", "serial": "007"}
    assert shown["readings"] == {"temperature": 41.5, "power": 3}
    assert [(process["pid"], process["memory"]) for process in shown["processes"]] == [(os.getpid(), 12)]


def test_links_need_be_given_at_one_end_only(bare):
    serve(bare, [{"id": "b0", "links": {"b2": 100, "b1": 10, "gone": 50}}, {"id": "b1"}, {"id": "b2"}])
    await_device(bare, "b0", "free")
    links = {device["id"]: device["links"] for device in bare.json("topology")["devices"]}
    assert (links["b0"], links["b2"]) == ({"b1": 10, "b2": 100}, {"b0": 100})


def test_a_sysfs_path_gives_the_pci_address(bare):
    function = bare.dir / "sys/devices/pci0000:3a/0000:3a:00.0/0000:3b:00.0"
    function.mkdir(parents=True)
    serve(bare, [{"id": "b0", "sysfs_path": str(function)}])
    assert await_device(bare, "b0", "free")["attributes"]["pci"] == "0000:3b:00.0"


def test_a_fault_lasts_while_it_is_said_and_a_failure_until_resume(bare):
    serve(bare, [{"id": "b0", "fault": "no power"}, {"id": "b1", "failure": "overheated"}])
    assert "no power" in await_device(bare, "b0", "offline")["reason"]
    assert "overheated" in await_device(bare, "b1", "fenced")["reason"]

    prints(bare, [{"id": "b0"}, {"id": "b1"}])
    await_device(bare, "b0", "free")
    assert bare.devices()["b1"]["state"] == "fenced"
    bare.allot("resume", "b1")
    await_device(bare, "b1", "free")


def test_a_job_gets_the_variables_of_its_devices(bare):
    boards = [{"id": "b0", "env": {"BOARDS": 0, "NOTE": 'a "b" $c=d'}}, {"id": "b1", "env": {"BOARDS": "1"}}]
    serve(bare, boards, "command: ./find-boards, idle-env: [BOARDS=none]")
    script, exported = 'echo "$BOARDS/$NOTE"', {"BOARDS": "mine"}
    assert printed(bare, script, "-r", "board=2", env=exported) == '0,1/a "b" $c=d'
    assert printed(bare, script, "--device", "b1", env=exported) == "1/"
    assert printed(bare, script, env=exported) == "none/"


def test_a_command_may_be_a_list_whose_program_is_in_the_path(bare):
    serve(bare, [GOOD], f"command: [cat, {bare.dir}/boards.json]")
    assert printed(bare, "echo $ALLOT_DEVICES", *BOARD) == "good"


def test_output_as_windows_saves_it_is_read(bare):
    serve(bare, b'\xef\xbb\xbf[\r\n\t{"id": "good"}\r\n]\r\n\r\n')
    assert printed(bare, "echo $ALLOT_DEVICES", *BOARD) == "good"


GARBAGE = [
    (b"", "printed nothing"),
    (b'[\n{"id": "good"},\n]', "line 3, column 1"),
    (b'Scanning...\n[{"id": "good"}]', "line 1, column 8"),
    (b'[{"id": "a"}]\n[{"id": "b"}]', "line 2, column 1"),
    (b'[{"id": "\xff"}]', "0xff"),
    (b'[{"id": "a", "id": "b"}]', "duplicate object key"),
    (b'{"id": "good"}', "list of devices, [{...}, ...], not an object"),
    (b"[" * 100_000, "depth"),
]


def test_garbage_is_rejected_by_name_and_other_plugins_carry_on(bare):
    serve(bare, [GOOD])
    for output, cause in GARBAGE:
        prints(bare, output)
        eventually(lambda cause=cause: cause in await_problem(bare))
        assert "./find-boards" in await_problem(bare)
        assert bare.devices()["good"]["state"] == "offline"
        assert printed(bare, "echo $ALLOT_DEVICES", "-g", 1) == "gpu0"

    prints(bare, [GOOD])
    await_device(bare, "good", "free")


MISTAKES = [
    ({"node": "/dev/null"}, "unknown key 'node'; a device takes id, name, nodes"),
    ({"name": 7}, "'name' must be text, not a number"),
    ({"nodes": {}}, "'nodes' must be a list, not an object"),
    ({"nodes": [3]}, "'nodes' must hold paths, not a number"),
    ({"nodes": ["ttyUSB0"]}, "'ttyUSB0' is not an absolute path"),
    ({"nodes": [{"path": "/dev/a", "major": 120}]}, "minor"),
    ({"shared_nodes": [{"path": "/dev/a", "major": 4096, "minor": 0}]}, "a major up to 4095"),
    ({"attributes": {"fast": True}}, "'attributes.fast' must be text or a number, not true"),
    ({"attributes": {"env": "x"}}, "made from the device's 'env'"),
    ({"env": {"A=B": "x"}}, "'A=B' is not a variable's name"),
    ({"readings": {"power": "3 W"}}, "'readings.power' must be a number, not text"),
    ({"links": {"good": 65536}}, "'links.good' must be a whole number from 0 to 65535"),
    ({"processes": [{"pid": -1}]}, "out of range"),
    ({"processes": [{"pid": 1, "name": "init"}]}, "name"),
]


def test_a_bad_entry_costs_only_its_device(bare):
    serve(bare, [*({"id": f"bad{i}"} | entry for i, (entry, _) in enumerate(MISTAKES)), GOOD])
    assert printed(bare, "echo $ALLOT_DEVICES", *BOARD) == "good"
    devices = bare.devices()
    for i, (_, cause) in enumerate(MISTAKES):
        assert devices[f"bad{i}"]["state"] == "offline"
        assert devices[f"bad{i}"]["reason"].startswith(f"./find-boards: entry {i + 1}: ")
        assert cause in devices[f"bad{i}"]["reason"]


def test_an_entry_with_no_id_is_shown_by_its_position_until_it_is_mended(bare):
    serve(bare, ["b0", {"id": 1}, {}, GOOD])
    assert printed(bare, "echo $ALLOT_DEVICES", *BOARD) == "good"
    for position, cause in enumerate(["an object, not text", "'id' must be text", "no 'id'"], 1):
        assert cause in bare.devices()[f"board-entry-{position}"]["reason"]

    prints(bare, [GOOD])
    eventually(lambda: sorted(bare.devices()) == ["good", "gpu0"])


@pytest.mark.root
def test_the_nodes_of_a_bad_entry_stay_denied(bare):
    a, b, c, _ = make_nodes(bare, "a", "b", "c", "unlisted")
    serve(bare, [{"id": "b0", "colour": "red", "nodes": [a]}, {"nodes": [b]}, {"id": "b2", "nodes": c}, GOOD])
    assert printed(bare, "can-open a b c unlisted", *BOARD) == "unlisted"


@pytest.mark.root
def test_a_guard_denies_nodes_though_the_script_has_never_worked(bare):
    make_nodes(bare, "a")
    serve(bare, b"garbage", f"command: ./find-boards, guard: {STANDIN_MAJOR}")
    assert printed(bare, "can-open a") == ""


@pytest.mark.parametrize(
    "command, text, cause",
    [
        ("./find-boards", "#!/bin/sh\necho []; echo no driver >&2; exit 3\n", "no driver"),
        ("./find-boards", "#!/bin/sh\r\necho []\r\n", "carriage return"),
        ("./find-boards --all", "#!/bin/sh\necho []\n", "give arguments as a list"),
        ("./find-bards", "", "find-bards"),
    ],
)
def test_a_script_that_cannot_run_says_why(bare, command, text, cause):
    write_script(bare, text)
    problem = await_problem(configure(bare, f"resource: board, command: {command}").start())
    assert cause in problem and "find-b" in problem


@pytest.mark.parametrize(
    "settings, cause",
    [
        ("command: ./find-boards", "needs a 'resource'"),
        ("resource: board", "needs a 'command'"),
        ("resource: board, command: []", "needs a 'command'"),
        ("resource: board, command: x, idle-env: [BOARDS]", "NAME=VALUE, not 'BOARDS'"),
        ("resource: board, command: x, guard: ttyUSB", "major numbers from 1 to 4095, not 'ttyUSB'"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(bare, settings, cause):
    said = configure(bare, settings).run("allotd", "--check", "--config", bare.config, check=1).stderr
    assert "config.yaml:2:" in said and cause in said
