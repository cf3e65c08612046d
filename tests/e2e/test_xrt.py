"""The xrt plugin, on a stand-in sysfs and with a stand-in xrt-smi."""

import pytest
from fpga_cards import (
    FFT,
    INTERFACE,
    MATMUL,
    MONITOR_MAJOR,
    ONE,
    OTHER_INTERFACE,
    U280_SHELL,
    Bench,
)
from harness import eventually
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
