"""The xrt plugin, on a stand-in sysfs and with a stand-in xrt-smi."""

import re

import pytest
from fpga_cards import (
    FFT,
    INTERFACE,
    MATMUL,
    MONITOR_MAJOR,
    ONE,
    OTHER_INTERFACE,
    TWO,
    U280_SHELL,
    Bench,
    capture,
    gbs,
    xclbin,
)
from harness import SYSTEM_PATH, eventually
from sysfs import write

root = pytest.mark.root

FIRST, SECOND = "xrt-0000:3b:00.1", "xrt-0000:af:00.1"


@pytest.fixture
def bench(bare):
    return Bench(bare)


@pytest.fixture
def cards(bench):
    bench.install("xrt-smi")
    return [bench.add_alveo("0000:3b:00.1", 0), bench.add_alveo("0000:af:00.1", 1)]


def test_a_card_is_described_from_sysfs_alone(bench, cards):
    write(cards[0], xclbinuuid=MATMUL, interface_uuids=f"{OTHER_INTERFACE}\n{INTERFACE.upper()}")
    devices = bench.start("xrt").devices()

    assert [(each["id"], each["resource"], each["state"]) for each in devices.values()] == [
        (FIRST, "fpga", "free"),
        (SECOND, "fpga", "free"),
    ]
    assert devices[FIRST]["attributes"] == {
        "vendor": "xilinx",
        "model": U280_SHELL,
        "board": "u280",
        "pci": "0000:3b:00.1",
        "interface": INTERFACE,
        "image": MATMUL,
    }
    assert devices[FIRST]["readings"] == {"temperature": 41, "power": 27.5}
    assert bench.variables("--device", SECOND)["ALLOT_FPGA_ADDRESSES"] == "0000:af:00.1"
    assert bench.calls() == []


def test_the_captured_machines_cards_are_found_and_asked_for_by_type(bench):
    text = capture("xbutil-examine-2021.1-u30-4dev.txt") + capture("xbutil-examine-2023.1-u280.txt")
    for number, (address, shell) in enumerate(re.findall(r"\[(\S+)\] +: +(\S+)", text)):
        bench.add_alveo(address, number, shell)
    devices = bench.start("xrt").devices()

    assert [(name[9:11], each["attributes"]["board"]) for name, each in devices.items()] == [
        ("21", "u30"),
        ("22", "u30"),
        ("82", "u280"),
        ("e2", "u30"),
        ("e3", "u30"),
    ]
    assert bench.variables(*ONE, "--model", "u280")["ALLOT_DEVICES"] == "xrt-0000:82:00.1"


@pytest.mark.parametrize(
    ("text", "image"),
    [
        (MATMUL, MATMUL),
        (f"{MATMUL}\n{FFT}", MATMUL),
        (f"0 {MATMUL}\n1 {FFT}", MATMUL),
        (f"1 {FFT}", None),
        ("00000000-0000-0000-0000-000000000000", None),
        ("", None),
    ],
)
def test_every_form_of_xclbinuuid(bench, cards, text, image):
    write(cards[0], xclbinuuid=text)

    assert bench.start("xrt").devices()[FIRST]["attributes"].get("image") == image


@root
def test_a_job_gets_its_user_function_and_nothing_of_the_management_one(bench, cards):
    machine = bench.start("xrt")
    machine.hold("first", "--device", FIRST)
    machine.pid_of("first")

    assert bench.can_open(*ONE) == {"card1", "renderD129", "xvc_pub.u1.0"}
    assert bench.can_open() == set()


@root
def test_a_monitor_that_an_xclbin_brings_goes_to_the_holder_alone(bench, cards):
    machine = bench.start("xrt", interval="50ms")
    job = machine.hold("job", "--device", FIRST, then="can-open dev/xfpga/accel_mon*")
    machine.pid_of("job")

    bench.add_sub_device(cards[0], "accel_mon.u", 0, MONITOR_MAJOR, 0)
    assert bench.can_open() == set()
    eventually(lambda: f"{bench.dev}/xfpga/accel_mon.u0.0" in machine.devices()[FIRST]["nodes"])
    machine.let_go("job")
    machine.allot("wait", job)
    assert machine.allot("logs", job).stdout == "accel_mon.u0.0\n"


@pytest.mark.parametrize(
    ("name", "bad", "good", "cause"),
    [
        ("ready", "0x0", "0x1", "not ready"),
        ("dev_offline", 1, 0, "offline"),
        ("device_bad_state", 1, 0, "hung"),
    ],
)
def test_a_sick_card_is_offline_until_it_is_well(bench, cards, name, bad, good, cause):
    write(cards[0], **{name: bad})
    devices = bench.start("xrt", interval="50ms").devices()
    assert [each["state"] for each in devices.values()] == ["offline", "free"]
    assert cause in devices[FIRST]["reason"]

    write(cards[0], **{name: good})
    bench.await_device(FIRST, "free")


@root
def test_a_reset_of_one_card_leaves_the_others_alone(bench, cards):
    """It made Xilinx's Kubernetes plugin lose every card."""
    bench.add_alveo("0000:d8:00.1", 2)
    machine = bench.start("xrt", interval="50ms")
    job = machine.hold("job", "--device", SECOND, then="can-open dev/dri/render*")
    machine.pid_of("job")

    bench.remove(cards[0])
    bench.await_device(FIRST, "offline")
    assert bench.variables(*ONE)["ALLOT_DEVICES"] == "xrt-0000:d8:00.1"

    bench.add_alveo("0000:3b:00.1", 5)
    bench.await_device(FIRST, "free")
    assert bench.can_open("--device", FIRST) == {"card5", "renderD133", "xvc_pub.u5.0"}
    machine.let_go("job")
    machine.allot("wait", job)
    assert machine.allot("logs", job).stdout == "renderD129\n"


def test_a_card_is_programmed_once_and_again_if_a_job_loaded_its_own(bench, cards):
    machine = bench.start("xrt")
    holds = cards[1] / "xclbinuuid"
    command = ("run", "--device", SECOND, *bench.bitstream("a.xclbin", xclbin()), "--", "cat", holds)

    for _ in range(2):
        assert machine.allot(*command).stdout.strip() == MATMUL
    assert [call[:5] for call in bench.calls()] == [
        ["xrt-smi", "program", "--device", "0000:af:00.1", "--user"]
    ]

    write(cards[1], xclbinuuid=f"0 {FFT}")
    assert machine.allot(*command).stdout.strip() == MATMUL
    assert len(bench.calls()) == 2


@pytest.mark.parametrize("place", ["path", "installation", "setting"])
def test_xbutil_serves_where_there_is_no_xrt_smi(bench, place):
    bench.add_alveo("0000:3b:00.1", 0)
    tool = bench.install("xrt-smi", "xbutil")
    if place != "path":
        folder = bench.machine.dir if place == "installation" else "/no/such"
        bench.machine.daemon_env = {"PATH": SYSTEM_PATH, "XILINX_XRT": str(folder)}
    machine = bench.start("xrt", **({"tool": tool} if place == "setting" else {}))

    machine.allot("run", *ONE, *bench.bitstream("a.xclbin", xclbin()), "--", "true")
    assert [call[0] for call in bench.calls()] == ["xbutil"]


@pytest.mark.parametrize(
    "fields",
    [
        {"interface": OTHER_INTERFACE},
        {"interface": None, "platform": b"xilinx_u200_gen3x16_xdma_2_202110_1"},
        {"rom_timestamp": 1561465320, "platform": b"xilinx_u200_xdma_201830_2"},
    ],
)
def test_a_bitstream_goes_only_to_a_card_that_it_fits(bench, cards, fields):
    bench.add_alveo("0000:d8:00.1", 2, "xilinx_u200_gen3x16_xdma_base_2", OTHER_INTERFACE)
    bench.start("xrt")
    flags = bench.bitstream("a.xclbin", xclbin(**fields))

    assert bench.variables(*ONE, *flags)["ALLOT_DEVICES"] == "xrt-0000:d8:00.1"


def test_a_file_that_cannot_work_is_refused_at_submission(bench, cards):
    machine = bench.start("xrt")
    causes = {
        xclbin(interface=OTHER_INTERFACE): OTHER_INTERFACE,
        xclbin(interface=None, platform=b"xilinx_u50_" + b"x" * 53): "u50",
        xclbin()[:5]: "truncated",
        xclbin()[:400]: "truncated",
        xclbin()[:-1]: "truncated",
        xclbin(length=2**64 - 1): "truncated",
        xclbin(length=0): "damaged",
        xclbin(sections=2**32 - 1): "damaged",
        xclbin(image=None): "no UUID",
        xclbin(mode=4): "emulation",
        b"some other kind of file": "not an xclbin",
    }

    for number, (content, cause) in enumerate(causes.items()):
        flags = bench.bitstream(f"{number}.xclbin", content)
        assert cause in machine.refusal("submit", *ONE, *flags, "--", "true")
    assert bench.calls() == []


def test_a_bitstream_that_the_card_rejects_costs_only_its_job(bench, cards):
    machine = bench.start("xrt")
    flags = bench.bitstream("a.xclbin", xclbin(logic=b"corrupt"))

    assert "failed to load xclbin" in machine.refusal("run", *ONE, *flags, "--", "echo", "ran")
    machine.allot("run", *TWO, *bench.bitstream("b.xclbin", xclbin()), "--", "true")


def test_on_a_machine_of_three_kinds_each_file_finds_its_own(bench, cards):
    bench.add_dfl("0000:d8:00.0", 0)
    bench.install("fpgaconf")
    bench.install("aocl")
    bench.configure("dfl", "xrt")
    config = bench.machine.config
    listed = "devices:\n  - {plugin: aocl, dev: dev, cards: acl0/120:50}\n"
    config.write_text(config.read_text().replace("devices:\n", listed))
    machine = bench.machine.start()
    eventually(lambda: len(machine.devices()) == 4)

    for content, card in ((xclbin(), FIRST), (gbs(), "dfl-0000:d8:00.0"), (b"opaque", "acl0")):
        flags = bench.bitstream(f"for-{card}", content)
        assert bench.variables(*ONE, *flags)["ALLOT_DEVICES"] == card
    assert "truncated" in machine.refusal("run", *ONE, *bench.bitstream("cut", xclbin()[:-1]), "--", "true")
