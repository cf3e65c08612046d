"""The dfl plugin, on a stand-in sysfs and with a stand-in fpgaconf."""

import struct
from uuid import UUID

import pytest
from fpga_cards import FFT, ONE, Bench
from harness import eventually
from sysfs import write

root = pytest.mark.root

FIRST, SECOND = "dfl-0000:3b:00.0", "dfl-0000:af:00.0"


@pytest.fixture
def bench(bare):
    bench = Bench(bare)
    bench.install("fpgaconf")
    return bench


@pytest.fixture
def regions(bench):
    """Probed in the opposite order to that of their addresses."""
    return [bench.add_dfl("0000:3b:00.0", 1), bench.add_dfl("0000:af:00.0", 0)]


def signed(logic):
    return struct.pack("<II", 0xB6EAFD19, len(logic)).ljust(1024, b"\0") + logic


@root
def test_a_job_gets_its_port_and_its_workloads_function_but_no_fme(bench, regions):
    bench.add_vfio_function(regions[0], "0000:3b:00.5", group=40)
    bench.add_vfio_function(regions[1], "0000:af:00.5", group=41)
    machine = bench.start("dfl")
    machine.hold("first", "--device", FIRST)
    machine.pid_of("first")

    assert bench.can_open(*ONE) == {"dfl-port.0", "41"}
    assert bench.can_open() == set()


@root
def test_the_fme_is_guarded_when_the_driver_is_loaded_after_the_daemon(bench):
    bench.start("dfl")
    bench.add_dfl("0000:3b:00.0", 0)

    bench.await_device(FIRST, "free")
    assert bench.can_open(*ONE) == {"dfl-port.0"}


def test_ports_that_fpgaconf_cannot_load_are_listed_as_such(bench, regions):
    """A virtual function's port has no FME, which crashed the discovery of Intel's Kubernetes plugin."""
    bench.add_dfl("0000:3b:00.1", 2, has_fme=False, device=0x09C5)
    bench.add_port(regions[1], 3, slot=1)
    devices = bench.start("dfl").devices()

    assert {name: each["attributes"].get("programmable") for name, each in devices.items()} == {
        FIRST: None,
        "dfl-0000:3b:00.1": "no",
        SECOND: None,
        f"{SECOND}-1": "no",
    }
    assert {each["state"] for each in devices.values()} == {"free"}
    assert bench.variables("--device", "dfl-0000:3b:00.1")["ALLOT_DEVICE_NODES"] == f"{bench.dev}/dfl-port.2"


def test_a_fatal_error_fences_the_card_until_it_is_resumed(bench, regions):
    machine = bench.start("dfl", interval="50ms")
    write(regions[0] / "dfl-fme.1/errors", catfatal_errors="0x200")
    assert "0x200" in bench.await_device(FIRST, "fenced")["reason"]

    write(regions[0] / "dfl-fme.1/errors", catfatal_errors="0x0")
    write(regions[0] / "dfl-port.1", afu_id=UUID(FFT).hex)
    bench.await_attribute(FIRST, "image", FFT)
    assert [each["state"] for each in machine.devices().values()] == ["fenced", "free"]
    machine.allot("resume", FIRST)
    bench.await_device(FIRST, "free")


@pytest.mark.parametrize(
    ("folder", "name", "value", "cause"),
    [(".", "power_state", "0x6", "heat"), ("errors", "errors", f"0x{'f' * 16}", "does not answer")],
)
def test_a_passing_fault_lasts_as_long_as_its_cause(bench, regions, folder, name, value, cause):
    bench.start("dfl", interval="50ms")
    write(regions[0] / "dfl-port.1" / folder, **{name: value})
    assert cause in bench.await_device(FIRST, "offline")["reason"]

    write(regions[0] / "dfl-port.1" / folder, **{name: "0x0"})
    bench.await_device(FIRST, "free")


def test_a_workloads_errors_cost_no_card_and_are_cleared_after_it(bench, regions):
    machine = bench.start("dfl", interval="50ms")
    machine.hold("job", "--device", FIRST)
    machine.pid_of("job")
    errors = write(regions[0] / "dfl-port.1/errors", errors="0x1000") / "errors"
    written = errors.stat().st_mtime_ns
    bench.await_attribute(FIRST, "errors", "0x1000")

    machine.let_go("job")
    bench.await_device(FIRST, "free")
    # The kernel clears them when their value is written back.
    eventually(lambda: errors.stat().st_mtime_ns > written)
    assert errors.read_text() == "0x1000\n"
