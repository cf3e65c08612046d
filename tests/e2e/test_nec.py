"""The nec plugin, through the real daemon, on a stand-in sysfs and on scripts in YARN's format."""

import pytest
from harness import eventually
from sysfs import write
from vendors import VE_MAJOR, Vendors

FIRST, SECOND = "ve-0000:65:00.0", "ve-0000:b3:00.0"


@pytest.fixture
def box(bare):
    return Vendors(bare)


@pytest.fixture
def cards(box):
    """Their slots are not their minors."""
    return [box.add_ve("0000:65:00.0", 0, slot=3), box.add_ve("0000:b3:00.0", 1, slot=0)]


def start_script(box, output, status=0):
    (box.machine.dir / "output").write_bytes(output.encode())
    script = box.machine.dir / "nec-ve-get"
    script.write_text(f"#!/bin/sh\ncat {box.machine.dir}/output\nexit {status}\n")
    script.chmod(0o755)
    return box.start("nec", script="./nec-ve-get")


def test_a_card_is_described(box, cards):
    devices = box.start("nec").devices()
    assert list(devices) == [FIRST, SECOND]
    card = devices[FIRST]
    assert (card["name"], card["resource"], card["nodes"]) == ("veslot3", "nec.com/ve", [f"{box.dev}/ve0"])
    expected = {"vendor": "nec", "model": "ve1", "memory": "49152", "slot": "3", "pci": "0000:65:00.0"}
    assert card["attributes"].items() >= expected.items()


def test_a_job_is_told_its_slots(box, cards):
    box.start("nec")
    inherited = {"VE_NODE_NUMBER": "7", "VEDA_VISIBLE_DEVICES": "7"}
    for flags, expected in (
        (["-r", "nec.com/ve=2"], {"VE_NODE_NUMBER": "3", "_VENODELIST": "3 0"}),
        (["--device", SECOND], {"VE_NODE_NUMBER": "0", "_VENODELIST": "0"}),
        ([], {"_VENODELIST": ""}),
    ):
        seen = box.variables(*flags, env=inherited)
        assert {name: seen[name] for name in [*inherited, "_VENODELIST"] if name in seen} == expected


@pytest.mark.root
@pytest.mark.parametrize("is_loaded_late", [False, True])
def test_the_kernel_denies_the_drivers_whole_major(box, is_loaded_late):
    if is_loaded_late:
        box.start("nec")
    box.add_ve("0000:65:00.0", 0, slot=3)
    if not is_loaded_late:
        box.start("nec")
    box.await_device(FIRST, "free")
    box.add_node("ve9", VE_MAJOR, 9)
    assert box.can_open() == set()
    assert box.can_open("--device", FIRST) == {"ve0", "veslot3"}


@pytest.mark.parametrize(
    "name, value, reason",
    [
        ("os_state", 2, "VEOS is initializing"),
        ("os_state", 9, "unknown state"),
        ("os_state", "", "cannot read"),
        ("ve_state", 4, "card is unavailable"),
    ],
)
def test_a_card_that_is_not_online_is_offline_until_it_is(box, cards, name, value, reason):
    write(cards[0], **{name: value})
    machine = box.start("nec")
    assert reason in box.await_device(FIRST, "offline")["reason"]
    assert machine.devices()[SECOND]["state"] == "free"
    write(cards[0], os_state=0, ve_state=1)
    box.await_device(FIRST, "free")


def test_a_new_card_waits_for_its_slot_link_and_can_be_removed(box):
    machine = box.start("nec")
    card = box.add_ve("0000:65:00.0", 0, slot=None)
    eventually(lambda: "udev" in (machine.devices().get(FIRST, {}).get("reason") or ""))
    (box.dev / "veslot5").symlink_to("ve0")
    assert box.await_device(FIRST, "free")["name"] == "veslot5"
    box.remove(card)
    box.await_device(FIRST, "offline")


CLEAN = (
    "id=0, dev=/nowhere/ve0, state=ONLINE, busId=0000:65:00.0, major=62, minor=0\n"
    "id=1, dev=/nowhere/ve1, state=OFFLINE, busId=0000:b3:00.0, major=62, minor=1\n"
)
VARIANTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace("=", " = ").replace(", ", " ,\t").replace("\n", ", \n\n"),
    "case": CLEAN.replace("busId=0000:b3", "BUSID=0000:B3").replace("ONLINE", "Online"),
    "extras": "Vector Engines\n# id=9\n" + CLEAN.replace("\n", ", cores=8\n").rstrip(),
    "no domain": CLEAN.replace("0000:", ""),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_script_for_yarn_is_read(box, variant):
    devices = start_script(box, VARIANTS[variant]).devices()
    assert [(each["id"], each["name"], each["state"], each["nodes"]) for each in devices.values()] == [
        (FIRST, "veslot0", "free", ["/nowhere/ve0"]),
        (SECOND, "veslot1", "offline", ["/nowhere/ve1"]),
    ]
    assert "OFFLINE" in devices[SECOND]["reason"]


@pytest.mark.root
def test_the_node_and_its_link_outrank_a_scripts_stale_numbers(box, cards):
    lines = [f"id={i}, dev={box.dev}/ve{i}, state=ONLINE, major=63, minor={i}\n" for i in (0, 1)]
    assert list(start_script(box, "".join(lines)).devices()) == ["veslot3", "veslot0"]
    assert box.can_open("--device", "veslot3") == {"ve0", "veslot3"}
    assert box.variables("--device", "veslot3")["VE_NODE_NUMBER"] == "3"


@pytest.mark.parametrize(
    "line, reason", [("id=2, state=ONLINE", "neither its dev"), ("id=2, minor=2, busId=x", "busId 'x'")]
)
def test_a_card_that_is_badly_described_is_offline_alone(box, line, reason):
    devices = start_script(box, CLEAN + line).devices()
    assert devices[FIRST]["state"] == "free"
    assert devices["veslot2"]["state"] == "offline" and reason in devices["veslot2"]["reason"]


@pytest.mark.parametrize(
    "output, status, cause",
    [
        ("\nTraceback (most recent call last):\n", 0, "Traceback"),
        (CLEAN + "id=x, dev=/nowhere/ve2\n", 0, "line 3"),
        (CLEAN, 3, "nec-ve-get"),
    ],
)
def test_garbage_is_rejected_with_its_cause(box, output, status, cause):
    machine = start_script(box, output, status)
    assert machine.devices() == {}
    assert cause in machine.allot("info").stdout
