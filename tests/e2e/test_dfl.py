"""The dfl plugin, on a stand-in sysfs and with a stand-in fpgaconf."""

import struct
from uuid import UUID

import pytest
from fpga_cards import FFT, INTERFACE, MATMUL, ONE, OTHER_INTERFACE, TWO, Bench, gbs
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


def test_each_port_is_a_device_known_by_its_address(bench, regions):
    bench.add_dfl("0000:d8:00.0", 2, device=0xBCCE, subsystem_device="0x1771", numa_node=1)
    write(regions[0] / "dfl-port.1", afu_id=UUID(MATMUL).hex)
    write(regions[0] / "dfl-fme.1/hwmon/hwmon3", temp1_input=59000)
    write(regions[0] / "dfl-fme.1/hwmon/hwmon4", power1_input=32500000)
    devices = bench.start("dfl").devices()

    assert list(devices) == [FIRST, SECOND, "dfl-0000:d8:00.0"]
    assert (devices[FIRST]["resource"], devices[FIRST]["nodes"]) == ("fpga", [f"{bench.dev}/dfl-port.1"])
    assert devices[FIRST]["attributes"] == {
        "vendor": "intel",
        "model": "Intel PAC Arria 10 GX",
        "pci": "0000:3b:00.0",
        "interface": INTERFACE,
        "image": MATMUL,
    }
    assert devices[FIRST]["readings"] == {"temperature": 59, "power": 32.5}
    assert "image" not in devices[SECOND]["attributes"]
    assert devices["dfl-0000:d8:00.0"]["attributes"].items() >= {"model": "Intel N6001", "numa": "1"}.items()
    assert bench.variables(*TWO, "--model", "Arria")["ALLOT_FPGA_ADDRESSES"] == "0000:3b:00.0,0000:af:00.0"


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


def test_an_afu_id_that_cannot_be_read_is_no_fault(bench, regions):
    """The kernel refuses the read while the port is being programmed."""
    (regions[0] / "dfl-port.1/afu_id").unlink()
    (regions[0] / "dfl-port.1/afu_id").mkdir()

    card = bench.start("dfl").devices()[FIRST]
    assert (card["state"], card["attributes"].get("image")) == ("free", None)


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


def test_a_card_is_programmed_once_and_again_if_it_was_reloaded_meanwhile(bench, regions):
    machine = bench.start("dfl")
    port = regions[0] / "dfl-port.1"
    command = ("run", "--device", FIRST, *bench.bitstream("a.gbs", gbs()), "--", "cat", port / "afu_id")

    for _ in range(2):
        assert machine.allot(*command).stdout.strip() == UUID(MATMUL).hex
    assert [call[:2] for call in bench.calls()] == [["fpgaconf", "0000:3b:00.0"]]

    write(port, afu_id=UUID(FFT).hex)
    assert machine.allot(*command).stdout.strip() == UUID(MATMUL).hex
    assert len(bench.calls()) == 2


def test_a_port_with_no_afu_id_can_still_be_programmed(bench, regions):
    """Open FPGA Stack cards show it only through their workload's function."""
    (regions[0] / "dfl-port.1/afu_id").unlink()
    machine = bench.start("dfl")
    flags = bench.bitstream("a.gbs", gbs())

    for _ in range(2):
        machine.allot("run", "--device", FIRST, *flags, "--", "true")
    assert len(bench.calls()) == 1


def test_a_bitstream_goes_only_to_a_card_that_it_fits(bench, regions):
    bench.add_dfl("0000:1a:00.1", 2, has_fme=False)
    bench.add_dfl("0000:d8:00.0", 3, interface=OTHER_INTERFACE)
    machine = bench.start("dfl", tool=bench.install("fpgaconf", "other-name"))
    flags = bench.bitstream("a.gbs", gbs(interface=OTHER_INTERFACE.upper(), logic=signed(b"\xff" * 128)))

    assert bench.variables(*ONE, *flags)["ALLOT_DEVICES"] == "dfl-0000:d8:00.0"
    assert OTHER_INTERFACE in machine.refusal("submit", *TWO, *flags, "--", "true")


def test_a_file_that_cannot_work_is_refused_at_submission(bench, regions):
    machine = bench.start("dfl")
    causes = {
        gbs(interface=OTHER_INTERFACE): OTHER_INTERFACE,
        gbs()[:10]: "truncated",
        gbs()[:18]: "truncated",
        gbs()[:100]: "truncated",
        gbs(logic=b""): "truncated",
        gbs(logic=signed(b"\xff" * 4096))[:-1]: "truncated",
        gbs()[:16] + b"\xff" * 4096: "damaged",
        gbs(metadata=b"[" * 60000): "not JSON",
        gbs(metadata=b'{"afu-image": 7}'): "interface-uuid",
        gbs(interface=INTERFACE * 40): "interface-uuid",
        gbs(image="\x1b[2J"): "accelerator-type-uuid",
        b"some other kind of file": "not a .gbs",
    }

    for number, (content, cause) in enumerate(causes.items()):
        flags = bench.bitstream(f"{number}.gbs", content)
        assert cause in machine.refusal("submit", *ONE, *flags, "--", "true")
    assert bench.calls() == []


def test_a_bitstream_that_the_card_rejects_costs_only_its_job(bench, regions):
    machine = bench.start("dfl")
    flags = bench.bitstream("a.gbs", gbs(logic=b"corrupt logic"))

    assert "PR CRC error detected" in machine.refusal("run", *ONE, *flags, "--", "echo", "ran")
    machine.allot("run", *TWO, *bench.bitstream("b.gbs", gbs()), "--", "true")
