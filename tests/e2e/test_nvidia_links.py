"""What joins GPUs: NVLinks, NVSwitches and PCIe."""

from itertools import combinations

import pytest
from harness import eventually
from nvidia_machine import HANG, LOST, uuid, uuids, without_real_gpus

pytestmark = without_real_gpus

BOARD, ONE_SWITCH, HOST_BRIDGE, NODE = 0, 10, 30, 40


@pytest.fixture
def wired(nvidia):
    """Four GPUs on one NUMA node, of which 1 and 3 share a switch."""
    nvidia.install()
    for a, b in combinations(range(4), 2):
        nvidia.set_path(a, b, ONE_SWITCH if (a, b) == (1, 3) else NODE)
    return nvidia


def test_only_links_that_are_up_count(wired):
    wired.join(0, 1, 2)
    wired.join(0, 1, 1, state="down")
    wired.join(0, 2, 4, state="down")
    wired.set_path(2, 3, BOARD)
    wired.publish().start()
    assert wired.links() == {(0, 1): 200, (0, 2): 20, (0, 3): 20, (1, 2): 20, (1, 3): 50, (2, 3): 60}
    assert wired.granted("-g", 2) == uuids(0, 1)

    wired.change(0, link0="down gpu 0:0:0.0")
    eventually(lambda: wired.links()[0, 1] == 100)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_pair_behind_nvswitches_gets_the_links_of_its_poorer_end(wired, is_old):
    for index, count in enumerate((12, 12, 10)):
        wired.add_links(index, count, "switch", "ffff:ff:1f.0")
        wired.change(index, field147=count if is_old else None)
    if is_old:
        wired.use_old_driver()
    wired.start()
    assert wired.links() == {(0, 1): 1200, (0, 2): 1000, (1, 2): 1000, (0, 3): 20, (1, 3): 50, (2, 3): 20}


@pytest.mark.parametrize("trouble", [LOST, HANG])
@pytest.mark.parametrize("extent", ["everything", "topology"])
def test_one_bad_gpu_leaves_the_topology_of_the_others(wired, trouble, extent):
    """https://github.com/NVIDIA/k8s-device-plugin/issues/2038"""
    wired.change(
        2, **dict.fromkeys(["state"] if extent == "everything" else ["path0", "path1", "path3"], trouble)
    )
    wired.change(0, link0=LOST).start(probe_timeout="2s")
    others = {(0, 1): 20, (0, 3): 20, (1, 3): 50}
    eventually(lambda: others.items() <= wired.links().items())
    assert wired.granted("-g", 2) == uuids(1, 3)

    wired.await_check()
    assert len(wired.hung_calls()) == (0 if trouble == LOST else 1 if extent == "everything" else 3)
    wired.change(2, state="ok", path0=NODE, path1=NODE, path3=NODE)
    eventually(lambda: wired.links() == others | {(0, 2): 20, (1, 2): 20, (2, 3): 20})


def test_instances_have_no_nvlink(wired):
    wired.join(0, 1, 4)
    wired.set_path(0, 1, HOST_BRIDGE)
    first, second = (wired.load_capabilities().add_instance(0, gi) for gi in (7, 8))
    links = {device["id"]: device["links"] for device in wired.start().json("topology")["devices"]}
    assert links[first] == {second: 60, uuid(1): 30, uuid(2): 20, uuid(3): 20}


def test_a_gpu_tells_its_cpus_and_its_one_numa_node(nvidia):
    nvidia.install().change(0, cpus="0-3,63-64,200", numa="8").change(1, cpus="", numa="0-1")
    attributes = [device["attributes"] for device in nvidia.start().json("devices")]
    assert [(each.get("cpus"), each.get("numa")) for each in attributes[:2]] == [
        ("0-3,63-64,200", "8"),
        (None, None),
    ]


def test_sysfs_fills_in_what_the_driver_does_not_tell(nvidia):
    nvidia.install(minors=(0, 1))
    for index, gpu in enumerate(nvidia.gpus):
        nvidia.add_pci(gpu["pci"], "nvidia", 0x10DE, numa_node=index)
    assert [device["attributes"]["numa"] for device in nvidia.start().json("devices")] == ["0", "1"]
    assert nvidia.links() == {(0, 1): 10}
