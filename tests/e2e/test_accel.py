"""The accel plugin, through the real daemon, on a stand-in sysfs and nodes with no driver behind them."""

import pytest
from vendors import ACCEL_MAJOR, Vendors

FIRST, SECOND = "accel-0000:19:00.0", "accel-0000:1a:00.0"


@pytest.fixture
def box(bare):
    return Vendors(bare)


def test_devices_on_any_bus_are_described(box):
    card = box.add_accel("0000:19:00.0", 0)
    box.add_class_device(card, "accel", "accel/accel_controlD0", ACCEL_MAJOR + 2, 0)
    npu = box.add_platform("fdab0000.npu", "rocket")
    for minor in (1, 2):
        box.add_class_device(npu, "accel", f"accel/accel{minor}", ACCEL_MAJOR, minor)
    gaudi, rocket = box.start("accel", pci_ids="pci.ids").devices().values()
    assert (gaudi["id"], gaudi["name"], gaudi["resource"]) == (FIRST, "accel0", "accel")
    assert gaudi["nodes"] == [f"{box.dev}/accel/accel0"]
    expected = {"vendor": "habana", "driver": "habanalabs", "model": "1da3:1020", "pci": "0000:19:00.0"}
    assert gaudi["attributes"].items() >= expected.items()
    assert (rocket["id"], len(rocket["nodes"])) == ("accel-fdab0000.npu", 2)
    assert rocket["attributes"] == {"vendor": "rocket", "driver": "rocket"}


@pytest.mark.root
def test_the_kernel_denies_the_whole_class_even_before_discovery(box):
    box.add_accel("0000:19:00.0", 1)
    box.add_accel("0000:1a:00.0", 0)
    box.start("accel", resource="habana.ai/gaudi")
    box.add_node("accel/accel200", ACCEL_MAJOR, 200)
    assert box.can_open() == set()
    assert box.can_open("--device", FIRST) == {"accel1"}
    assert box.can_open("-r", "habana.ai/gaudi=2") == {"accel0", "accel1"}


@pytest.mark.root
def test_a_drain_follows_a_card_that_comes_back_with_another_minor(box):
    card = box.add_accel("0000:19:00.0", 0)
    machine = box.start("accel")
    machine.allot("drain", FIRST)
    box.remove(card)
    box.add_accel("0000:19:00.0", 1)
    box.add_accel("0000:1a:00.0", 0)
    box.await_device(SECOND, "free")
    assert box.await_device(FIRST, "drained")["nodes"] == [f"{box.dev}/accel/accel1"]
    assert box.can_open("-r", "accel=1") == {"accel0"}


def test_an_invalid_resource_name_is_refused(box):
    box.configure("accel", resource="two words")
    said = box.machine.run("allotd", "--check", "--config", box.machine.config, check=None)
    assert said.returncode != 0 and "two words" in said.stderr
