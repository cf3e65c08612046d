"""The amd plugin, through the real daemon, on a stand-in sysfs and nodes with no driver behind them."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import eventually
from sysfs import write
from vendors import GIB, Vendors

LATER_FILTERS = {"CUDA_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "1", "GPU_DEVICE_ORDINAL": "1"}
A, B, C = "GPU-00000000000000a1", "GPU-00000000000000b2", "GPU-00000000000000c3"


@pytest.fixture
def box(bare):
    return Vendors(bare)


@pytest.fixture
def cards(box):
    """KFD's order is the reverse of PCI's, and the minors follow neither."""
    box.add_bmc()
    return [
        box.add_amd(1, "0000:c3:00.0", 129, 0xA1),
        box.add_amd(2, "0000:83:00.0", 130, 0xB2),
        box.add_amd(3, "0000:43:00.0", 128, 0xC3),
    ]


def visible(box, devices, **options):
    return box.variables("--device", devices, **options)["ROCR_VISIBLE_DEVICES"]


def split(box, card, first_node, unique_id, shift=0):
    """Puts a card in DPX mode. Its second partition has renderD140."""
    write(card, current_compute_partition="DPX")
    box.add_kfd_node(first_node + 1, card.name, 140, unique_id, partition=1 << shift)


def test_a_card_is_described(box):
    card = box.add_amd(1, "0001:c3:00.0", 128, 0xA1, gpu_busy_percent=37, mem_info_vram_used=3 * GIB)
    write(card / "hwmon/hwmon3", power1_average=212_500_000)
    device = box.start("amd", pci_ids="pci.ids").devices()[A]
    assert (device["name"], device["resource"], device["state"]) == ("amd0", "gpu", "free")
    assert device["nodes"] == [f"{box.dev}/{name}" for name in ("dri/card1", "dri/renderD128", "kfd")]
    expected = {
        "vendor": "amd",
        "model": "Aldebaran/MI200 [Instinct MI210]",
        "architecture": "gfx90a",
        "memory": "65536",
        "pci": "0001:c3:00.0",
    }
    assert device["attributes"].items() >= expected.items() and "partition" not in device["attributes"]
    assert device["readings"] == {"utilization": 37, "memory_used": 3072, "temperature": 41, "power": 212.5}


def test_the_boards_own_name_and_other_sensors_are_used(box):
    card = box.add_amd(1, "0000:c3:00.0", 128, 0xA1, product_name="AMD Instinct MI300X OAM")
    write(card / "hwmon/hwmon3", temp1_input="", temp2_input=55000, power1_input=140_000_000)
    device = box.start("amd").devices()[A]
    assert device["attributes"]["model"] == "AMD Instinct MI300X OAM"
    assert device["readings"] == {"temperature": 55, "power": 140}


def test_a_sleeping_card_is_not_woken_for_readings(box):
    write(box.add_amd(1, "0000:c3:00.0", 128, 0xA1, gpu_busy_percent=0) / "power", runtime_status="suspended")
    device = box.start("amd").devices()[A]
    assert (device["state"], device["readings"]) == ("free", {})


def test_cards_with_no_id_of_their_own_go_by_address(box):
    for node, unique_id in enumerate((0, 7, 7)):
        box.add_amd(node + 1, f"0000:0{node + 3}:00.0", 128 + node, unique_id)
    assert list(box.start("amd").devices()) == [f"amd-0000:0{bus}:00.0" for bus in (3, 4, 5)]


@pytest.mark.root
def test_the_kernel_lets_a_job_open_only_its_own_cards(box, cards):
    box.start("amd")
    assert box.can_open("--device", B) == {"card0", "card3", "renderD130", "kfd"}
    assert box.can_open() == {"card0"}


@pytest.mark.root
def test_a_confined_job_gets_positions_and_none_of_the_later_filters(box, cards):
    """Field fault 3."""
    box.start("amd")
    seen = box.variables("--device", f"{C},{B}", env=LATER_FILTERS | {"ROCR_VISIBLE_DEVICES": "1"})
    assert seen["ROCR_VISIBLE_DEVICES"] == "0,1"
    assert not seen.keys() & LATER_FILTERS.keys()


def test_a_job_with_no_gpu_sees_none_and_keeps_other_vendors_variables(box, cards):
    box.start("amd")
    seen = box.variables(env={"ROCR_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES": "1"})
    assert (seen["ROCR_VISIBLE_DEVICES"], seen["CUDA_VISIBLE_DEVICES"]) == ("", "1")


@pytest.mark.root
def test_an_advisory_job_gets_uuids_or_else_the_machines_indexes(box):
    box.add_apu(1, "0000:0e:00.0", 128)
    box.add_amd(2, "0000:03:00.0", 129, 0xA1)
    box.add_amd(3, "0000:04:00.0", 130, 0)
    split(box, box.add_amd(4, "0000:05:00.0", 131, 0xB2), 4, 0xB2)
    box.add_drm(box.add_platform("amdgpu_xcp_0"), render=140)
    user = box.without_root()
    box.start("amd")
    assert visible(box, f"{A},amd-0000:04:00.0", **user) == f"{A},2"
    assert visible(box, f"{B}-p1", **user) == "4"


@pytest.mark.root
def test_an_apu_that_jobs_can_open_does_not_shift_them_onto_it(box):
    box.add_amd(1, "0000:03:00.0", 128, 0xA1)
    box.add_apu(2, "0000:0e:00.0", 129)
    box.add_amd(3, "0000:13:00.0", 130, 0xB2)
    box.add_amd(4, "0000:23:00.0", 131, 0)
    nameless = "amd-0000:23:00.0"
    assert list(box.start("amd").devices()) == [A, B, nameless]
    assert "renderD129" in box.can_open("--device", B)
    assert [visible(box, ids) for ids in (A, B, nameless, f"{A},{nameless}")] == ["0", B, "1", "0,2"]


def test_an_apu_is_offered_only_on_request(box):
    box.add_apu(1, "0000:0e:00.0", 128)
    machine = box.start("amd")
    assert machine.devices() == {}
    assert "integrated: true" in machine.allot("info").stdout
    machine.stop()
    assert box.start("amd", integrated="true").devices()["amd-0000:0e:00.0"]["state"] == "free"


@pytest.mark.root
def test_a_drain_follows_the_card_when_minors_are_swapped(box):
    """Field fault 5."""
    plugged = [box.add_amd(1, "0000:03:00.0", 128, 0xA1), box.add_amd(2, "0000:04:00.0", 129, 0xB2)]
    machine = box.start("amd")
    machine.allot("drain", A)
    machine.stop()
    for card in plugged:
        box.remove(card)
    box.add_amd(1, "0000:04:00.0", 128, 0xB2)
    box.add_amd(2, "0000:03:00.0", 129, 0xA1)
    box.start("amd")
    assert f"{box.dev}/dri/renderD129" in box.await_device(A, "drained")["nodes"]
    assert box.can_open("-g", 1) == {"card1", "renderD128", "kfd"}


@pytest.mark.parametrize("in_kfd", [True, False])
def test_a_half_discovered_card_takes_no_other_devices_nodes(box, in_kfd):
    """Field fault 6."""
    box.add_bmc()
    box.add_amd(1, "0000:03:00.0", 128, 0xA1)
    late = box.add_pci("0000:04:00.0", "amdgpu", 0x1002)
    (late / "drm").mkdir()
    if in_kfd:
        box.add_kfd_node(2, late.name, 129, 0xB2)
    machine = box.start("amd")
    whole, half = machine.devices().values()
    assert [Path(node).name for node in whole["nodes"]] == ["card1", "renderD128", "kfd"]
    assert (half["state"], half["nodes"]) == ("offline", [])
    assert ("no render node" if in_kfd else "KFD") in half["reason"]

    box.add_kfd_node(2, late.name, 129, 0xB2)
    box.add_drm(late, card=2, render=129)
    box.await_device(B, "free")
    assert list(machine.devices()) == [A, B]


def test_a_render_node_of_another_driver_is_never_taken(box):
    box.add_drm(box.add_pci("0000:05:00.0", "xocl", 0x10EE), render=128)
    box.add_pci("0000:03:00.0", "amdgpu", 0x1002)
    box.add_kfd_node(1, "0000:03:00.0", 128, 0xA1)
    device = box.start("amd").devices()[A]
    assert (device["state"], device["nodes"]) == ("offline", [])


@pytest.mark.root
def test_cards_come_and_go_with_no_restart(box):
    machine = box.start("amd")
    assert machine.devices() == {}
    first = box.add_amd(1, "0000:03:00.0", 128, 0xA1)
    box.add_amd(2, "0000:04:00.0", 129, 0xB2)
    box.await_device(B, "free")
    assert box.can_open() == set()

    shutil.rmtree(box.nodes / "1")
    box.remove(first)
    box.await_device(A, "offline")
    assert box.can_open("-g", 1) == {"card2", "renderD129", "kfd"}
    box.add_amd(3, "0000:03:00.0", 130, 0xA1)
    box.await_device(A, "free")
    assert box.can_open("--device", A) == {"card3", "renderD130", "kfd"}


@pytest.mark.root
@pytest.mark.parametrize("shift, platform_name", [(0, "amdgpu_xcp_0"), (28, "amdgpu_xcp.0")])
def test_a_card_is_split_with_no_restart(box, shift, platform_name):
    card = box.add_amd(1, "0000:05:00.0", 128, 0xA1, current_compute_partition="SPX", gpu_busy_percent=5)
    box.add_drm(box.add_platform(platform_name), card=13, render=140)
    box.start("amd")
    assert box.can_open("-g", 1) == {"card1", "renderD128", "kfd"}

    split(box, card, 1, 0xA1, shift)
    second = box.await_device(f"{A}-p1", "free")
    box.await_device(f"{A}-p0", "free")
    assert second["attributes"].items() >= {"partition": "dpx", "pci": "0000:05:00.0"}.items()
    assert second["readings"] == {"temperature": 41}
    assert box.can_open("--device", f"{A}-p1") == {"card13", "renderD140", "kfd"}
    assert box.can_open("--device", f"{A}-p0") == {"card1", "renderD128", "kfd"}
    assert box.links()[f"{A}-p0"][f"{A}-p1"] == 60
    assert box.variables("-g", 2, "--with", "partition=dpx")["ROCR_VISIBLE_DEVICES"] == "0,1"
    assert box.variables("-g", 1)["ALLOT_DEVICES"] == f"{A}-p0"


@pytest.mark.root
def test_idle_partitions_are_denied_when_the_driver_is_loaded_after_the_daemon(box):
    box.start("amd")
    box.add_drm(box.add_platform("amdgpu_xcp_0"), card=13, render=140)
    box.add_amd(1, "0000:05:00.0", 128, 0xA1, current_compute_partition="SPX")
    box.await_device(A, "free")
    eventually(lambda: box.can_open("-g", 1) == {"card1", "renderD128", "kfd"})


def test_direct_links_are_counted_and_decide_the_set(box, cards):
    box.add_xgmi(1, 2)
    box.add_xgmi(2, 3, most=200000)
    box.add_xgmi(1, 3, weight=30, least=0, most=0)
    box.start("amd")
    links = box.links()
    assert (links[A][B], links[B][C], links[C][B]) == (100, 400, 400)
    assert links[A].get(C, 0) < 60
    assert box.variables("-g", 2)["ALLOT_DEVICES"] == f"{B},{C}"


def count_errors(card, ue, block="umc"):
    write(card / "ras", **{f"{block}_err_count": f"ue: {ue}\nce: 12\nde: 0"})


def kill_plugin_hosts(machine):
    pid = machine.daemon.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    hosts = [child for child in children if "plugin-host" in os.readlink(f"/proc/{child}/exe")]
    assert hosts
    for host in hosts:
        os.kill(int(host), signal.SIGKILL)


def test_each_uncorrectable_error_fences_once(box, cards):
    count_errors(cards[1], 0)
    machine = box.start("amd")
    assert machine.devices()[B]["state"] == "free"
    count_errors(cards[1], 2)
    assert "uncorrectable errors: 2 in umc" in box.await_device(B, "fenced")["reason"]
    assert [device["state"] for device in machine.devices().values()] == ["free", "fenced", "free"]

    machine.allot("resume", B)
    write(cards[1] / "ras", umc_err_count="Query currently inaccessible")
    box.await_check(cards[1], B)
    count_errors(cards[1], 2)
    kill_plugin_hosts(machine)
    box.await_check(cards[1], B)
    box.await_device(B, "free")
    machine.stop()
    assert box.start("amd").devices()[B]["state"] == "free"

    count_errors(cards[1], 1, "gfx")
    assert "uncorrectable errors: 1 in gfx" in box.await_device(B, "fenced")["reason"]


@pytest.mark.parametrize("count, boot_id", [(3, "first"), (1, "first"), (2, "second")])
def test_errors_while_the_daemon_was_down_fence_too(box, cards, count, boot_id):
    count_errors(cards[0], 2)
    machine = box.start("amd")
    box.await_device(A, "fenced")
    eventually((machine.state / "amd-errors").exists)
    machine.allot("resume", A)
    machine.stop()
    count_errors(cards[0], count)
    box.reboot(boot_id)
    box.start("amd")
    assert f"{count} in umc" in box.await_device(A, "fenced")["reason"]


def test_an_error_fences_every_partition_even_with_nowhere_to_note_it(box):
    card = box.add_amd(1, "0000:05:00.0", 128, 0xA1)
    box.add_drm(box.add_platform("amdgpu_xcp_0"), render=140)
    split(box, card, 1, 0xA1)
    count_errors(card, 1)
    (box.machine.state / "amd-errors").mkdir(parents=True)
    machine = box.start("amd")
    for part in (f"{A}-p0", f"{A}-p1"):
        box.await_device(part, "fenced")
    eventually(lambda: "state/amd-errors" in machine.log.read_text())
    machine.allot("resume", f"{A}-p0")
    box.await_check(card, f"{A}-p0")
    assert machine.devices()[f"{A}-p0"]["state"] == "free"


def test_a_process_occupies_only_the_gpus_that_it_computes_on(box, cards):
    queuing, loaded, watching = (box.machine.spawn("sleep", 600).pid for _ in range(3))
    for node in (1, 2, 3):
        write(box.nodes / str(node), gpu_id=node * 1000)
    for pid in (queuing, loaded, watching):
        write(box.kfd / f"proc/{pid}", vram_1000=0, vram_2000=8192, vram_3000=0)
    write(box.kfd / f"proc/{queuing}/queues/0", gpuid=1000)
    write(box.kfd / f"proc/{loaded}", vram_3000=2 * GIB)

    machine = box.start("amd")
    assert [each["pid"] for each in box.await_device(A, "occupied")["outsiders"]] == [queuing]
    assert [(each["pid"], each["memory"]) for each in machine.devices()[C]["outsiders"]] == [(loaded, 2048)]
    assert machine.devices()[B]["state"] == "free"


def test_an_open_is_followed_up_until_the_process_computes(box, cards):
    master, slave = os.openpty()
    (box.dev / "dri/renderD129").unlink()
    (box.dev / "dri/renderD129").symlink_to(os.ttyname(slave))
    write(cards[0] / "drm/renderD129", dev=f"136:{os.minor(os.fstat(slave).st_rdev)}")
    write(box.nodes / "1", gpu_id=1000)
    os.close(slave)
    with open(master):
        machine = box.start("amd", interval="1h")
        write(cards[0] / "hwmon/hwmon3", temp1_input=77000)
        process = machine.spawn("sh", "-c", "exec sleep 600 3<dev/dri/renderD129")
        eventually(lambda: machine.devices()[A]["readings"]["temperature"] == 77)
        assert machine.devices()[A]["state"] == "free"
        write(box.kfd / f"proc/{process.pid}/queues/0", gpuid=1000)
        box.await_device(A, "occupied")


def test_a_bad_setting_is_refused_with_its_line(box):
    box.configure("amd", integrated="sometimes")
    said = box.machine.run("allotd", "--check", "--config", box.machine.config, check=None)
    assert said.returncode != 0
    assert "config.yaml:7" in said.stderr and "true or false" in said.stderr
