"""The aocl plugin, with a stand-in for Intel's tool."""

import re
import signal

import pytest
from fpga_cards import ACL_MAJOR, ONE, PORT_MAJOR, TWO, Bench, capture
from harness import SHARED_DATA, SYSTEM_PATH, eventually
from sysfs import write

root = pytest.mark.root


@pytest.fixture
def bench(bare):
    bench = Bench(bare)
    bench.install("aocl")
    return bench


def listed(*minors):
    return ",".join(f"acl{minor}/{ACL_MAJOR}:{minor}" for minor in minors)


def add_boards(bench, *minors):
    return [bench.add_node(f"aclref{minor}", ACL_MAJOR, minor) for minor in minors]


def section(number, status="Passed", name=None):
    name = name or f"aclref{number}"
    verdict = "FAILED" if status == "Failed" else "PASSED"
    information = f"Reference Board ({name})" if status == "Passed" else "Unable to open the device"
    return (
        f"{'-' * 68}\nDevice Name:\nacl{number}\n\nVendor: Intel Corp\n\n"
        f"Physical Dev Name   Status            Information\n\n{name:20}{status:18}{information}\n"
        f"\nDIAGNOSTIC_{verdict}\n{'-' * 68}\n"
    )


def will_diagnose(bench, *sections):
    write(bench.machine.dir, **{"diagnose.txt": "".join(sections)})


def write_script(bench, body):
    script = bench.machine.dir / "find-cards"
    script.write_text(f"#!/bin/sh\necho script >> {bench.machine.dir}/calls\n{body}\n")
    script.chmod(0o755)
    return script.name


def start_with_clock(bench):
    """Adds a second entry, whose script counts the health checks. Returns a function that waits for some."""
    bench.configure("aocl", interval="50ms")
    clock = f"  - {{plugin: aocl, dev: dev, interval: 50ms, discovery-script: {write_script(bench, ':')}}}\n"
    config = bench.machine.config
    config.write_text(config.read_text().replace("resources:", clock + "resources:"))
    bench.machine.start()

    def let_checks_pass(count=8):
        goal = len(bench.calls("script")) + count
        eventually(lambda: len(bench.calls("script")) >= goal)

    return let_checks_pass


def problem(machine):
    return eventually(lambda: machine.json("info")["plugins"][0].get("reason"))


@pytest.mark.parametrize(
    "cards",
    [
        "acl0/121:0,acl1/121:1",
        "[acl0/121:0, acl1/121:1]",
        "\n      - acl0/121:0\n      - acl1/121:1",
        '" acl0 / 121 : 0 ,, acl1/121:01, "',
        "|\n      acl0/121:0\n\n      acl1/121:1",
    ],
)
def test_listed_cards_are_offered_with_no_discovery(bench, cards):
    """YARN-9337: discovery ran although the devices were listed."""
    machine = bench.start("aocl", cards=cards, discovery_script=write_script(bench, ":"), model="520N")

    devices = machine.devices()
    assert [(each["id"], each["resource"], each["state"]) for each in devices.values()] == [
        ("acl0", "fpga", "free"),
        ("acl1", "fpga", "free"),
    ]
    assert devices["acl1"]["attributes"] == {"vendor": "intel", "model": "520N"}
    assert bench.variables(*TWO)["ALLOT_DEVICES"] == "acl0,acl1"
    assert bench.calls() == []


@root
def test_a_job_opens_its_own_card_and_neither_a_held_nor_a_free_one(bench):
    """YARN denies only the free cards."""
    add_boards(bench, 0, 1, 10)
    machine = bench.start("aocl", cards=listed(0, 1, 10))
    machine.hold("first", "--device", "acl0")
    machine.pid_of("first")

    assert bench.can_open(*ONE) == {"aclref1"}
    assert bench.can_open("--device", "acl10") == {"aclref10"}
    assert bench.can_open() == set()


@root
def test_a_card_with_no_known_node_is_still_denied_by_its_numbers(bench):
    add_boards(bench, 0)
    bench.add_node("elsewhere/board", PORT_MAJOR, 7)
    bench.start("aocl", cards=f"{listed(0)},acl1/{PORT_MAJOR}:7")

    assert bench.can_open() == set()
    assert bench.can_open("--device", "acl1") == {"board"}
    assert bench.variables(*TWO)["ALLOT_DEVICE_NODES"] == f"{bench.dev}/aclref0,{bench.dev}/char/122:7"


@root
@pytest.mark.parametrize("source", ["cards", "script", "diagnose"])
def test_any_number_of_cards_and_minors_of_any_length(bench, source):
    """YARN stops at acl3, reads acl10 as acl1, and allows minors of one digit."""
    minors = (0, 1, 4, 10, 31, 100)
    add_boards(bench, *minors)
    will_diagnose(bench, *map(section, minors))
    sources = {
        "cards": {"cards": listed(*minors)},
        "script": {"discovery_script": write_script(bench, f"echo {listed(*minors)}")},
        "diagnose": {},
    }
    machine = bench.start("aocl", allowed_minors="4, 10,31,100,777", **sources[source])

    assert list(machine.devices()) == ["acl4", "acl10", "acl31", "acl100"]
    assert bench.can_open("-r", "fpga=4") == {"aclref4", "aclref10", "aclref31", "aclref100"}
    assert "fpga" in machine.refusal("run", "-r", "fpga=5", "--", "true")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cards": "acl0/243"}, "'acl0/243' is not ALIAS/MAJOR:MINOR"),
        ({"cards": "acl0/243:0x1"}, "'acl0/243:0x1' is not"),
        ({"cards": "acl0/4096:0"}, "'acl0/4096:0' is not"),
        ({"cards": "acl0/243:4294967296"}, "'acl0/243:4294967296' is not"),
        ({"cards": "--help/243:0"}, "'--help/243:0' is not"),
        ({"cards": "acl0/243:0,acl0/243:1"}, "acl0 is listed twice"),
        ({"cards": "acl0/243:0,acl1/243:0"}, "acl0 and acl1 are both 243:0"),
        ({"cards": "[]"}, "cards is empty"),
        ({"cards": listed(*range(1025))}, "limit of 1024"),
        ({"allowed_minors": "0-3"}, "'0-3' is not a minor number"),
    ],
)
def test_a_bad_setting_is_shown_with_its_line(bench, settings, cause):
    bench.configure("aocl", **settings)

    said = bench.machine.run("allotd", "--check", "--config", bench.machine.config, check=1).stderr
    assert "config.yaml:7:" in said
    assert cause in said


def test_the_designs_example_config_is_valid(bare):
    design = SHARED_DATA.parent / "design.md"
    if not design.exists():
        pytest.skip("needs ../shared")
    bare.config.write_text(re.search(r"```yaml\n(.*?)```", design.read_text(), re.DOTALL)[1])
    (bare.dir / "topo.txt").write_text("\tGPU0\tGPU1\nGPU0\t X \tNV2\nGPU1\tNV2\t X \n")

    bare.run("allotd", "--check", "--config", bare.config)


def test_a_script_is_followed_as_its_output_changes(bench):
    output = bench.machine.dir / "cards.txt"
    output.write_bytes(b"\xef\xbb\xbfacl0/121:0\r\n\r\n")
    machine = bench.start(
        "aocl", discovery_script=write_script(bench, f"cat {output}"), allowed_minors="AUTO"
    )
    assert list(machine.devices()) == ["acl0"]

    write(machine.dir, **{output.name: listed(0, 1)})
    bench.await_device("acl1", "free")
    assert bench.calls("aocl") == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo no driver >&2; exit 3", "no driver"),
        ("echo Segfault", "'Segfault' is not"),
        (None, "set the aocl"),
    ],
)
def test_broken_discovery_is_explained_and_costs_only_the_cards(bench, body, cause):
    """YARN-9217: it stopped the whole node."""
    settings = {"discovery_script": write_script(bench, body)} if body else {"tool": "/no/such/aocl"}
    machine = bench.start("aocl", **settings)

    assert cause in problem(machine)
    assert machine.allot("run", "--", "echo", "ran").stdout == "ran\n"


@root
def test_the_capture_from_sdk_17(bench):
    node = bench.add_node("aclnalla_pcie0", ACL_MAJOR, 0)
    will_diagnose(bench, capture("aocl-diagnose-17.0-nallatech.txt"))

    (card,) = bench.start("aocl").devices().values()
    assert (card["id"], card["state"], card["nodes"]) == ("acl0", "free", [str(node)])
    assert card["attributes"] == {"vendor": "intel", "model": "nalla_pcie", "pci": "0000:02:00.0"}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_capture_from_oneapi_2024(bench, newline):
    will_diagnose(bench, capture("aocl-diagnose-oneapi2024-ofs.txt").replace("\n", newline))

    (card,) = bench.start("aocl").devices().values()
    assert (card["id"], card["state"], card["nodes"]) == ("acl0", "free", [f"{bench.dev}/char/238:1"])
    assert card["attributes"] == {"vendor": "intel", "model": "Intel OFS Platform", "pci": "0000:b1:00.0"}


def test_the_capture_of_an_uninitialised_card(bench):
    will_diagnose(bench, capture("aocl-list-devices-ofs-uninitialized.txt"))
    machine = bench.start("aocl")

    (card,) = machine.devices().values()
    assert (card["id"], card["state"]) == ("acl0", "offline")
    assert "Uninitialized: PR slot function not configured" in card["reason"]
    machine.allot("run", *ONE, "--wait-timeout", "100ms", "--", "true", check=75)


@root
def test_a_bad_section_costs_that_card_alone(bench):
    add_boards(bench, 0, 1, 3)
    cut_short = section(4).partition("Physical")[0]
    will_diagnose(bench, section(0), section(1, "Failed"), section(2), cut_short, section(3))

    devices = bench.start("aocl").devices()
    assert {name for name, each in devices.items() if each["state"] == "free"} == {"acl0", "acl3"}
    assert "Failed: Unable to open" in devices["acl1"]["reason"]
    assert "aclref2 is not a device node" in devices["acl2"]["reason"]
    assert "no status" in devices["acl4"]["reason"]
    assert bench.can_open(*TWO) == {"aclref0", "aclref3"}


@root
@pytest.mark.parametrize("family", ["pac", "ofs"])
def test_a_card_under_opae_is_its_port_and_has_one_owner(bench, family):
    """YARN-9265: it looked for a node with the card's name."""
    region = bench.add_dfl("0000:b1:00.0", 1)
    bench.add_vfio_function(region, "0000:b1:00.5", group=40)
    will_diagnose(bench, section(0, name=f"{family}_{PORT_MAJOR << 20 | 1:x}"))
    machine = bench.start("aocl", "dfl")

    bench.await_device("acl0", "free")
    assert [name for name, each in machine.devices().items() if each["state"] == "free"] == ["acl0"]
    assert bench.can_open(*ONE) == {"dfl-port.1", "40"}
    assert bench.can_open() == set()
    assert bench.variables(*ONE)["ALLOT_FPGA_ADDRESSES"] == "0000:b1:00.0"


@root
def test_diagnose_is_not_repeated_while_all_is_well(bench):
    add_boards(bench, 0)
    will_diagnose(bench, section(0))
    let_checks_pass = start_with_clock(bench)

    bench.await_device("acl0", "free")
    let_checks_pass()
    assert bench.calls("aocl") == [["aocl", "diagnose"]]


@root
def test_a_failed_card_is_examined_again_only_when_no_card_is_held(bench):
    add_boards(bench, 0, 1)
    will_diagnose(bench, section(0), section(1, "Uninitialized"))
    let_checks_pass = start_with_clock(bench)
    bench.await_device("acl1", "offline")
    bench.machine.hold("job", *ONE)
    bench.machine.pid_of("job")
    before = bench.calls("aocl")

    will_diagnose(bench, section(0), section(1))
    let_checks_pass(20)
    assert bench.calls("aocl") == before

    bench.machine.let_go("job")
    bench.await_device("acl1", "free")


@root
def test_diagnose_is_not_run_while_a_card_is_being_programmed(bench):
    add_boards(bench, 0, 1)
    will_diagnose(bench, section(0), section(1, "Uninitialized"))
    let_checks_pass = start_with_clock(bench)
    bench.await_device("acl0", "free")
    (bench.machine.dir / "slow").touch()
    job = bench.machine.submit("true", *ONE, *bench.bitstream("a.aocx", b"logic"))
    eventually(lambda: bench.calls("aocl program"))

    let_checks_pass(20)
    assert bench.calls("aocl")[-1][1] == "program"
    (bench.machine.dir / "slow").unlink()
    bench.machine.allot("wait", job)


@root
def test_a_restart_under_a_job_does_not_lose_its_card(bench):
    nodes = add_boards(bench, 0, 1)
    will_diagnose(bench, section(0), section(1))
    machine = bench.start("aocl")
    job = machine.hold("job", "--device", "acl0")
    machine.pid_of("job")
    machine.stop(signal.SIGKILL)

    # A node with no driver cannot really be opened.
    (write(bench.proc / "4242/fd") / "3").symlink_to(nodes[0])
    will_diagnose(bench, section(0, "Failed"), section(1))
    let_checks_pass = start_with_clock(bench)
    bench.await_device("acl1", "free")
    machine.let_go("job")
    machine.allot("wait", job)

    bench.await_device("acl0", "free")
    let_checks_pass()
    assert len(bench.calls("aocl")) == 2


@root
def test_no_card_is_handed_out_under_an_alias_that_may_have_moved(bench):
    nodes = add_boards(bench, 0, 1, 2)
    will_diagnose(bench, section(0), section(1), section(2))
    machine = bench.start("aocl", interval="50ms")
    job = machine.hold("job", "--device", "acl2")
    machine.pid_of("job")

    will_diagnose(bench, section(0, name="aclref1"), section(1, name="aclref2"))
    nodes[0].unlink()
    assert "renumbers aliases" in bench.await_device("acl1", "offline")["reason"]

    machine.let_go("job")
    machine.allot("wait", job)
    bench.await_device("acl1", "free")
    assert bench.can_open("--device", "acl1") == {"aclref2"}


@pytest.mark.parametrize("variable", ["ALTERAOCLSDKROOT", "INTELFPGAOCLSDKROOT"])
def test_the_tool_is_found_in_the_sdk(bench, variable):
    bench.machine.daemon_env = {"PATH": SYSTEM_PATH, variable: str(bench.machine.dir)}
    will_diagnose(bench, section(0, name="pac_7a00000"))

    assert list(bench.start("aocl").devices()) == ["acl0"]


def test_the_tool_is_not_run_unasked_on_a_machine_with_no_card(bench):
    machine = bench.machine.start()
    eventually(lambda: all(each["state"] != "starting" for each in machine.json("info")["plugins"]))

    assert bench.calls() == []
    assert not re.search("aocl|dfl|xrt", machine.log.read_text())


def test_a_job_starts_on_cards_that_hold_its_bitstream(bench):
    machine = bench.start("aocl", cards=listed(0, 10), tool=bench.install("aocl", "my-aocl"))
    content = bytes(range(256))
    flags = bench.bitstream("matmul.aocx", content)

    for _ in range(2):
        machine.allot("run", *TWO, *flags, "--", "sh", "-c", "cmp matmul.aocx acl0.holds && cmp *.holds")
    assert sorted(call[:3] for call in bench.calls()) == [
        ["aocl", "program", "acl0"],
        ["aocl", "program", "acl10"],
    ]


def test_a_failed_programming_leaves_no_stale_record(bench):
    machine = bench.start("aocl", cards=listed(0))
    good, bad = bench.bitstream("good.aocx", b"good"), bench.bitstream("bad.aocx", b"corrupt")
    machine.allot("run", *ONE, *good, "--", "true")

    assert "Program failed" in machine.refusal("run", *ONE, *bad, "--", "echo", "ran")
    (machine.dir / "acl0.holds").unlink()
    assert machine.allot("run", *ONE, *good, "--", "cat", "acl0.holds").stdout == "good"
