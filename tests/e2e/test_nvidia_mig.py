"""MIG instances as devices of their own."""

import os

import pytest
from harness import ALICE, eventually
from nvidia_machine import CAPABILITIES, CAPS_MAJOR, LOST, cap, mig_uuid, uuid, without_real_gpus

pytestmark = without_real_gpus


@pytest.fixture
def sliced(nvidia):
    """GPU 0, on minor 2, has one instance in GPU instance 7 and two in 1. GPU 1, on minor 0, is whole."""
    nvidia.install(minors=(2, 0)).load_capabilities()
    nvidia.add_instance(0, gi=7)
    nvidia.add_instance(0, gi=1, ci=0, profile="1c.3g.40gb", memory="40192 30 0")
    nvidia.add_instance(0, gi=1, ci=1, profile="2c.3g.40gb", memory="40192 30 0")
    return nvidia


def caps(gpu, gi, ci=0):
    return {cap(f"gpu{gpu}/gi{gi}/access"), cap(f"gpu{gpu}/gi{gi}/ci{ci}/access")}


def test_instances_take_the_place_of_their_gpu(sliced):
    devices = sliced.change(0, temperature=50, milliwatts=70000).start().json("devices")
    assert [(device["id"], device["name"], device["state"]) for device in devices] == [
        (mig_uuid(0, 7), "gpu0-mig0", "free"),
        (mig_uuid(0, 1, 0), "gpu0-mig1", "free"),
        (mig_uuid(0, 1, 1), "gpu0-mig2", "free"),
        (uuid(1), "gpu1", "free"),
    ]
    assert devices[2]["attributes"] == {
        "vendor": "nvidia",
        "model": "Stand-in GPU",
        "memory": "40192",
        "partition": "2c.3g.40gb",
        "parent": uuid(0),
        "gpu_instance": "1",
        "compute_instance": "1",
        "index": "0",
        "minor": "2",
        "pci": "0000:3a:00.0",
    }
    assert devices[2]["readings"] == {"memory_used": 30, "temperature": 50}


def test_a_job_asks_by_profile_and_is_told_uuids(sliced):
    sliced.start()
    assert sliced.variables("-g", 1, "--mig", "1g.10gb") == {
        "CUDA_VISIBLE_DEVICES": mig_uuid(0, 7),
        "NVIDIA_VISIBLE_DEVICES": mig_uuid(0, 7),
        "ALLOT_GPU_UUIDS": mig_uuid(0, 7),
    }
    assert sliced.granted("-g", 1) == uuid(1)


@pytest.mark.root
def test_capabilities_go_by_the_parents_minor_not_its_index(sliced):
    """https://github.com/SchedMD/slurm/blob/master/CHANGELOG/slurm-22.05.md"""
    for name in ("gpu0/gi7/access", "gpu0/gi7/ci0/access"):
        sliced.add_capability_node(name)
    sliced.start()
    assert sliced.can_open("--device", "gpu0-mig0") == {"nvidia2"} | caps(2, 7)
    assert sliced.can_open("--device", "gpu1") == {"nvidia0"}
    assert sliced.can_open() == set()


@pytest.mark.root
def test_siblings_run_at_once_and_share_only_what_they_must(sliced):
    machine = sliced.start()
    machine.hold("sibling", "--device", "gpu0-mig1")
    machine.pid_of("sibling")
    assert sliced.can_open("--device", "gpu0-mig2") == {"nvidia2"} | caps(2, 1, 1)


@pytest.mark.root
def test_only_an_instance_that_can_draw_gets_the_drm_nodes(sliced):
    drawing = sliced.add_instance(0, gi=8, profile="1g.24gb+gfx")
    sliced.add_drm_nodes(0, card=1, render=128)
    sliced.start()
    assert sliced.can_open("--device", drawing) == {"nvidia2", "card1", "renderD128"} | caps(2, 8)
    assert sliced.can_open("--device", "gpu0-mig0") == {"nvidia2"} | caps(2, 7)


@pytest.mark.root
def test_a_job_can_have_its_missing_nodes_made(sliced):
    """CUDA runs nvidia-modprobe for them."""
    name = "gpu2/gi7/ci0/access"
    node = sliced.dev / "nvidia-caps" / cap(name)
    node.unlink()
    script = f"mknod {node} c {CAPS_MAJOR} {CAPABILITIES[name]} && can-open {node}"
    result = sliced.start().allot("run", "--device", "gpu0-mig0", "--", "sh", "-c", script)
    assert result.stdout == f"{cap(name)}\n"


@pytest.mark.root
def test_a_new_instance_is_denied_before_any_check_has_seen_it(sliced):
    sliced.start(interval="1h")
    sliced.add_instance(0, gi=8)
    assert sliced.can_open("--device", "gpu0-mig0") == {"nvidia2"} | caps(2, 7)


def test_instances_come_and_go_while_the_daemon_runs(sliced):
    machine = sliced.start()
    job = machine.hold("bystander", "--device", "gpu0-mig1")
    machine.pid_of("bystander")
    del sliced.instances[0, 0]
    successor = sliced.add_instance(0, gi=7, profile="1g.20gb", uuid=mig_uuid(9, 9))
    sliced.await_device(successor, "free")
    assert machine.devices().get(mig_uuid(0, 7), {"state": "offline"})["state"] == "offline"
    assert sliced.granted("--device", "gpu0-mig0") == successor
    assert machine.show(job)["state"] == "running"


def test_a_gpu_is_sliced_and_made_whole_again(nvidia):
    nvidia.install(minors=(2, 0)).load_capabilities().start()
    nvidia.change(0, mig=1)
    assert "has no instances" in nvidia.await_device(uuid(0), "offline")["reason"]

    instance = nvidia.add_instance(0, gi=7)
    nvidia.await_device(instance, "free")
    assert nvidia.granted("--device", instance) == instance
    if os.geteuid() == 0:
        assert nvidia.can_open("--device", instance) == {"nvidia2"} | caps(2, 7)

    nvidia.instances.clear()
    nvidia.change(0, mig=0)
    nvidia.await_device(uuid(0), "free")
    assert nvidia.granted("-g", 2) == f"{uuid(0)},{uuid(1)}"


@pytest.mark.root
def test_capabilities_are_guarded_when_the_driver_is_loaded_late(nvidia):
    nvidia.install(minors=(2,)).start()
    instance = nvidia.load_capabilities().add_instance(0, gi=7)
    nvidia.await_device(instance, "free")
    assert nvidia.can_open("--device", instance) == {"nvidia2"} | caps(2, 7)


@pytest.mark.root
@pytest.mark.parametrize(("daemon_uid", "state"), [(None, "offline"), (ALICE, "free")])
def test_an_instance_with_no_nodes_is_used_only_where_isolation_is_not_promised(sliced, daemon_uid, state):
    (sliced.proc / "driver/nvidia-caps/mig-minors").unlink()
    sliced.machine.daemon_uid = daemon_uid
    device = sliced.start().devices()[mig_uuid(0, 7)]
    assert device["state"] == state
    assert state == "free" or "mig-minors has no node for gpu2/gi7/access" in device["reason"]


def test_an_unreadable_instance_costs_only_itself(sliced):
    sliced.instances[0, 1]["gi"] = "!2"
    sliced.publish().start()
    assert sliced.states() == {"gpu0-mig0": "free", "gpu0-mig2": "free", "gpu1": "free"}


@pytest.mark.parametrize("fact", ["state", "mig"])
def test_a_lost_gpus_instances_go_offline_and_come_back(sliced, fact):
    machine = sliced.start()
    before, healthy = sliced.states(), sliced.gpus[0][fact]
    sliced.change(0, **{fact: LOST})
    assert "GPU is lost" in sliced.await_device(mig_uuid(0, 7), "offline")["reason"]
    assert uuid(0) not in machine.devices()
    sliced.change(0, **{fact: healthy})
    eventually(lambda: sliced.states() == before)


@pytest.mark.parametrize(
    ("where", "fenced"),
    [
        ({"gi": 1, "ci": 1}, {"gpu0-mig2"}),
        ({"gi": 1}, {"gpu0-mig1", "gpu0-mig2"}),
        ({}, {"gpu0-mig0", "gpu0-mig1", "gpu0-mig2"}),
    ],
)
def test_an_error_fences_the_instances_that_it_names(sliced, where, fenced):
    sliced.start(interval="1h")
    sliced.raise_event(0, 48, **where)
    sliced.await_device(mig_uuid(0, 1, 1), "fenced")
    assert {name for name, state in sliced.states().items() if state != "free"} == fenced
