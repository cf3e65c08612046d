"""The stand-in NVML, made to play machines whose nvidia-smi output was recorded."""

from itertools import combinations
from xml.etree import ElementTree

import nvidia_smi as smi
import pytest
from harness import SHARED_DATA
from nvidia_machine import cap, mig_uuid, without_real_gpus

pytestmark = without_real_gpus

PATHS = {"PIX": 10, "PXB": 20, "PHB": 30, "NODE": 40, "SYS": 50, "SOC": 50}
NVLINKS_OF_A_GPU = 18


def recordings(pattern):
    absent = pytest.param(None, marks=pytest.mark.skip(reason=f"{SHARED_DATA} has no {pattern}"))
    return [pytest.param(path, id=path.stem) for path in sorted(SHARED_DATA.glob(pattern))] or [absent]


def memory_of(element):
    return " ".join(
        str(smi.number(element, f"fb_memory_usage/{key}") or 0) for key in ("total", "used", "reserved")
    )


def play_gpu(nvidia, gpu, live_pids):
    readings = smi.readings(gpu)
    processes = {"C": [], "G": []}
    for process in gpu.iter("process_info"):
        pid = live_pids[process.findtext("pid")]
        processes[process.findtext("type")] += [pid, smi.number(process, "used_memory")]
    nvidia.add_gpu(
        int(gpu.findtext("minor_number")),
        uuid=gpu.findtext("uuid"),
        name=gpu.findtext("product_name"),
        pci=gpu.findtext("pci/pci_bus_id"),
        memory=memory_of(gpu),
        utilization=readings.get("utilization"),
        temperature=readings.get("temperature"),
        milliwatts=round(readings["power"] * 1000) if "power" in readings else None,
        compute=" ".join(map(str, processes["C"])),
        graphics=" ".join(map(str, processes["G"])),
    )
    # This output has neither an instance's UUID nor its profile.
    for instance in gpu.iter("mig_device"):
        gi, ci = (smi.number(instance, f"{kind}_instance_id") for kind in ("gpu", "compute"))
        nvidia.add_instance(len(nvidia.gpus) - 1, gi, ci, profile="1g.20gb", memory=memory_of(instance))


def expected_devices(index, gpu, live_pids):
    minor = gpu.findtext("minor_number")
    common = {
        "model": gpu.findtext("product_name"),
        "minor": minor,
        "pci": smi.sysfs_address(gpu),
        "state": "free",
    }
    if smi.is_whole(gpu):
        computes = any(each.findtext("type") == "C" for each in gpu.iter("process_info"))
        yield common | {
            "id": gpu.findtext("uuid"),
            "state": "occupied" if computes else "free",
            "nodes": {f"nvidia{minor}"},
            "memory": str(smi.number(gpu, "fb_memory_usage/total")),
            "readings": smi.readings(gpu),
            "processes": {
                live_pids[each.findtext("pid")]: smi.number(each, "used_memory")
                for each in gpu.iter("process_info")
            },
        }
    for instance in gpu.iter("mig_device"):
        gi, ci = (smi.number(instance, f"{kind}_instance_id") for kind in ("gpu", "compute"))
        yield common | {
            "id": mig_uuid(index, gi, ci),
            "nodes": {
                f"nvidia{minor}",
                cap(f"gpu{minor}/gi{gi}/access"),
                cap(f"gpu{minor}/gi{gi}/ci{ci}/access"),
            },
            "memory": str(smi.number(instance, "fb_memory_usage/total")),
            "readings": smi.readings(instance) | {"temperature": smi.readings(gpu)["temperature"]},
            "processes": {},
        }


def summary(device):
    return {
        **{name: device[name] for name in ("id", "state", "readings")},
        **{name: device["attributes"][name] for name in ("model", "minor", "pci", "memory")},
        "nodes": {path.rpartition("/")[2] for path in device["nodes"]},
        "processes": {process["pid"]: process["memory"] for process in device["processes"]},
    }


@pytest.mark.parametrize("path", recordings("nvidia-smi/*.xml"))
def test_a_recorded_machine_is_discovered(nvidia, path):
    root = ElementTree.parse(path)
    # allot shows only processes that exist.
    live_pids = {
        pid.text: nvidia.machine.spawn("sleep", 600).pid for pid in root.iterfind(".//process_info/pid")
    }
    gpus = root.findall("gpu")
    for gpu in gpus:
        play_gpu(nvidia, gpu, live_pids)
    if int(root.findtext("driver_version").split(".")[0]) < 510 and not live_pids:
        nvidia.use_old_driver()

    machine = nvidia.load_capabilities().publish().start()
    expected = [each for index, gpu in enumerate(gpus) for each in expected_devices(index, gpu, live_pids)]
    for device in expected:
        nvidia.await_device(device["id"], device["state"])
    assert expected and list(map(summary, machine.json("devices"))) == expected


def play_matrix(nvidia, rows):
    for index, (_, cpus, numa) in enumerate(rows):
        nvidia.add_gpu(index, cpus=cpus, numa=numa)
    # A GPU that has more links to its peers than it has ports must be behind switches.
    counts = [int(cell[2:]) for cell in rows[0][0] if cell.startswith("NV")]
    is_switched = sum(counts) > NVLINKS_OF_A_GPU
    for a, b in combinations(range(len(rows)), 2):
        cell = rows[a][0][b]
        nvidia.set_path(a, b, PATHS.get(cell, PATHS["SYS"]))
        if cell.startswith("NV") and not is_switched:
            nvidia.join(a, b, int(cell[2:]))
    for index in range(len(rows) if is_switched else 0):
        for link in range(counts[0]):
            nvidia.add_links(index, 1, "switch", f"0000:c{link % 6}:00.0")


@pytest.mark.parametrize("path", recordings("topology/*.txt"))
def test_a_recorded_topology_is_discovered(nvidia, path):
    rows = list(smi.topology_rows(path.read_text()))
    assert f"{len(rows)}gpu" in path.name
    play_matrix(nvidia, rows)

    attributes = [device["attributes"] for device in nvidia.publish().start().json("devices")]
    assert nvidia.links() == {(a, b): smi.score(rows[b][0][a]) for a, b in combinations(range(len(rows)), 2)}
    for found, (_, cpus, numa) in zip(attributes, rows, strict=True):
        assert found.get("cpus") == cpus
        assert numa is None or found["numa"] == numa
