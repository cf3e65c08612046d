"""The intel plugin, through the real daemon, on a stand-in sysfs and nodes with no driver behind them."""

import pytest
from sysfs import write
from vendors import Vendors

INTEGRATED, MAX, ARC = "intel-0000:00:02.0", "intel-0000:17:00.0", "intel-0000:1a:00.0"
INHERITED = {"ZE_AFFINITY_MASK": "0", "ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1"}


@pytest.fixture
def box(bare):
    return Vendors(bare)


@pytest.fixture
def cards(box):
    box.add_bmc()
    box.add_intel("0000:00:02.0", 128)
    box.add_drm(box.add_pci("0000:05:00.0", "xocl", 0x10EE), render=131)
    return [box.add_intel("0000:17:00.0", 130, device=0x0BD5), box.add_intel("0000:1a:00.0", 129, "xe")]


def test_the_cards_of_both_drivers_are_described(box, cards):
    write(cards[1] / "hwmon/hwmon7", temp2_input=48000)
    devices = box.start("intel", pci_ids="pci.ids").devices()
    assert list(devices) == [MAX, ARC]
    arc = devices[ARC]
    assert (arc["name"], arc["resource"], arc["readings"]) == ("intel1", "gpu", {"temperature": 48})
    expected = {"vendor": "intel", "model": "DG2 [Arc A770]", "driver": "xe", "pci": "0000:1a:00.0"}
    assert arc["attributes"].items() >= expected.items()


def test_a_card_that_no_database_names_goes_by_its_numbers(box, cards):
    assert box.start("intel", pci_ids="missing").devices()[MAX]["attributes"]["model"] == "8086:0bd5"


@pytest.mark.root
def test_the_kernel_denies_the_cards_and_nothing_else(box, cards):
    box.start("intel")
    others = {"card0", "card1", "renderD128", "renderD131"}
    assert box.can_open() == others
    assert box.can_open("--device", ARC) == others | {"card2", "renderD129"}


@pytest.mark.root
def test_a_confined_job_has_no_mask(box, cards):
    box.start("intel")
    assert not [name for name in box.variables("--device", ARC, env=INHERITED) if name.startswith("ZE_")]


@pytest.mark.root
def test_an_advisory_job_is_masked_by_card_with_the_integrated_gpu_last(box, cards):
    user = box.without_root()
    box.start("intel", integrated="true")
    seen = box.variables("--device", f"{ARC},{INTEGRATED}", env=INHERITED, **user)
    assert {name: value for name, value in seen.items() if name.startswith("ZE_")} == {
        "ZE_AFFINITY_MASK": "1,2",
        "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE",
    }
    assert box.variables("-g", 2, "--with", "integrated=no", **user)["ZE_AFFINITY_MASK"] == "0,1"
    assert box.variables(**user)["ZE_AFFINITY_MASK"] == "9999"


def test_an_integrated_gpu_is_not_offered_by_default(box):
    box.add_intel("0000:00:02.0", 128)
    machine = box.start("intel")
    assert machine.devices() == {}
    assert "integrated: true" in machine.allot("info").stdout


def test_a_card_whose_node_is_missing_is_offline_and_not_counted(box, cards):
    (box.dev / "dri/renderD130").unlink()
    devices = box.start("intel").devices()
    assert devices[MAX]["state"] == "offline" and "renderD130" in devices[MAX]["reason"]
    assert devices[ARC]["attributes"]["index"] == "0"


@pytest.mark.root
def test_cards_come_and_go_with_no_restart(box):
    box.start("intel")
    card = box.add_intel("0000:1a:00.0", 128)
    box.await_device(ARC, "free")
    assert box.can_open() == set()
    box.remove(card)
    box.await_device(ARC, "offline")
    box.add_intel("0000:1a:00.0", 129)
    box.await_device(ARC, "free")
    assert box.can_open("-g", 1) == {"card2", "renderD129"}


@pytest.mark.parametrize("counter", ["drm-engine-compute:\t{} ns", "drm-cycles-ccs:\t{}"], ids=["i915", "xe"])
def test_only_a_process_that_has_used_a_compute_engine_occupies_a_card(box, cards, counter):
    computing, drawing = (box.machine.spawn("sleep", 600).pid for _ in range(2))
    for pid, address, node, amount in ((computing, MAX, 130, 900), (drawing, ARC, 129, 0)):
        (write(box.proc / f"{pid}/fd") / "5").symlink_to(box.dev / f"dri/renderD{node}")
        usage = f"drm-pdev:\t{address[6:]}\ndrm-engine-render:\t5000 ns\n{counter.format(amount)}"
        write(box.proc / f"{pid}/fdinfo", **{"5": usage})
    machine = box.start("intel")
    assert [each["pid"] for each in box.await_device(MAX, "occupied")["outsiders"]] == [computing]
    assert machine.devices()[ARC]["state"] == "free"
