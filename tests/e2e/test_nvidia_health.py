"""Which of a GPU's errors fence it, and what it says of its use."""

import os

import pytest
from harness import is_alive
from nvidia_machine import DOUBLE_BIT_ECC, LOST, XID, uuid, uuids, without_real_gpus

pytestmark = without_real_gpus

RECOVERY_ACTION = "field230"


def test_a_jobs_own_faults_leave_the_gpu_in_service(nvidia):
    """https://github.com/NVIDIA/k8s-device-plugin/issues/189"""
    nvidia.install().start(interval="1h")
    for xid in (13, 31, 43, 45, 68, 69, 94, 109, 2**40):
        nvidia.raise_event(0, xid)
    # Events come in order, and the first that fences is the one that is named.
    nvidia.raise_event(0, 79)
    assert "Xid 79" in nvidia.await_device(uuid(0), "fenced")["reason"]


def test_a_real_fault_fences_across_a_restart_until_resumed(nvidia):
    """https://github.com/NVIDIA/k8s-device-plugin/issues/111"""
    machine = nvidia.install().start(interval="1h")
    nvidia.raise_event(1, 95)
    assert "Xid 95: uncontained memory error" in nvidia.await_device(uuid(1), "fenced")["reason"]
    assert nvidia.granted("-g", 3) == uuids(0, 2, 3)

    machine.stop()
    nvidia.start()
    assert "Xid 95" in nvidia.await_device(uuid(1), "fenced")["reason"]
    machine.allot("resume", "gpu1")
    assert nvidia.granted("-g", 4) == uuids(0, 1, 2, 3)


def test_an_event_is_reported_once_and_the_next_one_again(nvidia):
    machine = nvidia.install().start()
    nvidia.raise_event(1, 0, kind=DOUBLE_BIT_ECC)
    assert "double-bit ECC" in nvidia.await_device(uuid(1), "fenced")["reason"]
    machine.allot("resume", "gpu1")
    nvidia.await_check()
    assert nvidia.states()["gpu1"] == "free"
    nvidia.raise_event(1, 119)
    assert "Xid 119" in nvidia.await_device(uuid(1), "fenced")["reason"]


def test_a_gpu_that_falls_off_the_bus_stays_fenced_and_others_stay_watched(nvidia):
    nvidia.install().change(1, event_types=XID).change(3, event_types=None).start(interval="1h")
    nvidia.raise_event(0, 79)
    nvidia.change(0, state=LOST)
    nvidia.raise_event(1, 48)
    assert "Xid 48" in nvidia.await_device(uuid(1), "fenced")["reason"]
    nvidia.change(0, state="ok")
    nvidia.raise_event(2, 62)
    nvidia.await_device(uuid(2), "fenced")
    assert "Xid 79" in nvidia.await_device(uuid(0), "fenced")["reason"]
    assert nvidia.states()["gpu3"] == "free"


def test_the_fatal_xids_can_be_changed(nvidia):
    nvidia.install().start(fence_xids="[109]", ignore_xids="74, 48")
    nvidia.raise_event(0, 74)
    nvidia.raise_event(0, 0, kind=DOUBLE_BIT_ECC)
    nvidia.raise_event(0, 109)
    nvidia.raise_event(1, 95)
    assert "Xid 109" in nvidia.await_device(uuid(0), "fenced")["reason"]
    assert "Xid 95" in nvidia.await_device(uuid(1), "fenced")["reason"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"fence_xids": "[13, all]"}, "fence-xids takes numbers up to 999, not 'all'"),
        ({"ignore_xids": "1000"}, "ignore-xids takes numbers up to 999, not '1000'"),
        ({"fence_xids": "13", "ignore_xids": "13"}, "13 is in both"),
    ],
)
def test_a_bad_list_of_xids_is_refused(nvidia, settings, complaint):
    assert complaint in nvidia.refusal(**settings)


def test_lasting_conditions_are_judged_by_what_they_need(nvidia):
    for action in range(6):
        nvidia.add_gpu(action, **{RECOVERY_ACTION: action})
    nvidia.add_gpu(6, remap_pending=1, remap_failed=0)
    nvidia.add_gpu(7, remap_pending=0, remap_failed=1)
    devices = nvidia.publish().start().json("devices")
    states = ["free", "fenced", "fenced", "offline", "fenced", "free", "free", "fenced"]
    assert [device["state"] for device in devices] == states
    assert "must be reset" in devices[1]["reason"]
    assert "must be rebooted" in devices[2]["reason"]
    assert "could not be remapped" in devices[7]["reason"]


def test_resuming_does_not_outlast_a_condition_that_does(nvidia):
    machine = nvidia.install().start(interval="1h")
    nvidia.change(0, **{RECOVERY_ACTION: 1})
    nvidia.raise_event(0, 154)
    nvidia.await_device(uuid(0), "fenced")
    machine.allot("resume", "gpu0")
    nvidia.raise_event(0, 154)
    nvidia.await_device(uuid(0), "fenced")


def test_readings_follow_the_gpu_and_unknown_ones_are_absent(nvidia):
    machine = nvidia.install().change(1, utilization=0, milliwatts=61250, temperature="!999").start()
    assert machine.devices()[uuid(1)]["readings"] == {"memory_used": 1024, "utilization": 0, "power": 61.25}
    nvidia.change(1, utilization=97, milliwatts=None, memory=None).await_check()
    assert machine.devices()[uuid(1)]["readings"] == {"utilization": 97}


def test_an_old_driver_gives_what_it_can(nvidia):
    nvidia.install().change(0, memory="16384 100 0", compute=f"{os.getpid()} 100").use_old_driver()
    device = nvidia.start().devices()[uuid(0)]
    assert (device["state"], device["readings"], device["processes"]) == ("free", {"memory_used": 100}, [])


def test_processes_of_every_kind_are_listed_once(nvidia):
    a, b, c = (nvidia.machine.spawn("sleep", 600).pid for _ in range(3))
    crowd = f"{a} 300 " * 40
    nvidia.install().change(0, compute=f"{crowd}{b} 20", graphics=f"{b} 20", mps=f"{c} -1")
    processes = nvidia.start().devices()[uuid(0)]["processes"]
    found = [(process["pid"], process["name"], process.get("memory")) for process in processes]
    assert sorted(found) == sorted([(a, "sleep", 300), (b, "sleep", 20), (c, "sleep", None)])


def test_a_process_that_computes_occupies_a_gpu_and_one_that_draws_does_not(nvidia):
    a, b, c = (nvidia.machine.spawn("sleep", 600).pid for _ in range(3))
    nvidia.install().change(0, compute=f"{a} 300", graphics=f"{b} 20 {a} 300")
    nvidia.change(1, graphics=f"{b} 20").change(2, mps=f"{c} 20").start()
    for index, pid in ((0, a), (2, c)):
        assert [each["pid"] for each in nvidia.await_device(uuid(index), "occupied")["outsiders"]] == [pid]
    assert nvidia.granted("-g", 2) == f"{uuid(1)},{uuid(3)}"


def test_no_process_is_signalled_on_the_drivers_word(nvidia):
    """https://github.com/XuehaiPan/nvitop/issues/75"""
    machine = nvidia.machine
    unrelated, dead = machine.spawn("sleep", 600), machine.spawn("true")
    dead.wait()
    nvidia.install().start()
    job = machine.hold("holder", "--device", "gpu0")
    machine.pid_of("holder")
    nvidia.change(0, compute=f"0 1 {dead.pid} 1 {2**32 - 1} 1 {unrelated.pid} 1").await_check(1)
    assert [process["pid"] for process in machine.devices()[uuid(0)]["processes"]] == [unrelated.pid]

    nvidia.raise_event(0, 95)
    nvidia.await_device(uuid(0), "fenced")
    machine.allot("cancel", job, check=None)
    machine.allot("wait", job, check=None)
    nvidia.await_check(1)
    assert is_alive(unrelated.pid) and machine.daemon.poll() is None
