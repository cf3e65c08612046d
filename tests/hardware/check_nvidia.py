"""Checks discovery and isolation on this machine's real NVIDIA GPUs, through a throwaway daemon.

It needs only Python, a C compiler and the driver. It briefly runs a kernel on every GPU and MIG instance,
and changes no setting.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from harness import BUILD, Machine, eventually  # noqa: E402
from nvidia_smi import is_whole, readings, score, sysfs_address, topology_rows  # noqa: E402

SUM_OF_SQUARES = sum(i * i for i in range(256))
EXIT_NO_GPU = 3
DISCOVERY_SECONDS = 90
IDLE_SECONDS = 5
UNKNOWN_VALUES = ("N/A", "Insufficient Permissions")
# How far a reading may move between two looks at an idle GPU.
DRIFT = {"utilization": 25, "memory_used": 256, "temperature": 10, "power": 75}


def expect(what, found, wanted):
    if found != wanted:
        sys.exit(f"FAILED: {what}\n  found:  {found}\n  wanted: {wanted}")
    print(f"ok: {what}")


def ask_nvidia_smi():
    """Its <gpu> elements, in index order. There are none on a machine with no driver."""
    if not Path("/proc/driver/nvidia").exists() and not shutil.which("nvidia-smi"):
        return []
    result = subprocess.run(["nvidia-smi", "-q", "-x"], capture_output=True, text=True, timeout=120)
    if result.returncode != 0 and Path("/proc/driver/nvidia").exists():
        sys.exit(f"FAILED: the driver is loaded, but nvidia-smi says: {result.stdout}{result.stderr}")
    return ElementTree.fromstring(result.stdout).findall("gpu") if result.returncode == 0 else []


def check_discovery(machine, gpus):
    eventually(
        lambda: all(plugin["state"] != "starting" for plugin in machine.json("info")["plugins"]),
        timeout=DISCOVERY_SECONDS,
    )
    # In a container, NVML may count GPUs that it cannot reach. They have no UUID, and nvidia-smi omits them.
    devices = [device for device in machine.json("devices") if device["id"].startswith("GPU-")]
    # One in MIG mode is listed only as its instances, if it has any.
    gpus = [gpu for gpu in gpus if gpu.find("mig_devices/mig_device") is None]
    uuids = [gpu.findtext("uuid") for gpu in gpus]
    expect("allot lists the GPUs that nvidia-smi does", [device["id"] for device in devices], uuids)

    for device, gpu in zip(devices, gpus, strict=True):
        reported = {
            "model": gpu.findtext("product_name"),
            "minor": gpu.findtext("minor_number"),
            "pci": sysfs_address(gpu.findtext("pci/pci_bus_id")),
            "memory": gpu.findtext("fb_memory_usage/total").removesuffix(" MiB"),
        }
        wanted = {name: value for name, value in reported.items() if value not in UNKNOWN_VALUES}
        found = {name: device["attributes"].get(name) for name in wanted}
        expect(f"{device['name']} matches nvidia-smi", found, wanted)
        expect(f"{device['name']}'s state", device["state"], "free" if is_whole(gpu) else "offline")
        for name, value in readings(gpu).items():
            ours = device["readings"].get(name)
            is_near = ours is not None and abs(ours - value) <= DRIFT[name]
            expect(f"{device['name']}'s {name}, {ours}, is near {value}", is_near, True)


def output_of_nvidia_smi(*arguments):
    return subprocess.check_output(["nvidia-smi", *arguments], text=True, timeout=120)


def check_links(machine, gpus):
    whole = {index: gpu.findtext("uuid") for index, gpu in enumerate(gpus) if is_whole(gpu)}
    if len(whole) < 2:
        print("NOT CHECKED: links, because there are not two whole GPUs")
        return
    rows = [cells for cells, _, _ in topology_rows(output_of_nvidia_smi("topo", "-m"))]
    links = {device["id"]: device["links"] for device in machine.json("topology")["devices"]}
    for index, uuid in whole.items():
        wanted = {other: score(rows[index][column]) for column, other in whole.items() if column != index}
        # nvidia-smi shows two GPUs of one board as PIX.
        found = {other: 50 if links[uuid].get(other) == 60 else links[uuid].get(other) for other in wanted}
        expect(f"the links of {uuid} match nvidia-smi", found, wanted)


def check_instances(machine):
    listed = re.findall(r"MIG (\S+)\s+Device\s+\d+: \(UUID: (\S+)\)", output_of_nvidia_smi("-L"))
    devices = [device for device in machine.json("devices") if device["id"].startswith("MIG-")]
    found = [(device["attributes"]["partition"], device["id"]) for device in devices]
    expect("allot lists the MIG instances that nvidia-smi does", found, listed)
    if not listed:
        print("NOT CHECKED: jobs on MIG instances, because there are none")
    for _, uuid in listed:
        # Which UUID CUDA gives for an instance depends on its version.
        status, lines = compute(machine, "--device", uuid)
        sums = [line.split()[-1] for line in lines]
        expect(f"a job computes on {uuid} alone", (status, sums), (0, [str(SUM_OF_SQUARES)]))


def compute(machine, *flags, wrapper=()):
    """Runs the CUDA program in a job. Returns its exit status and its lines."""
    result = machine.allot("run", *flags, "--", *wrapper, "./cuda-squares", check=None, timeout=300)
    sys.stderr.write(result.stderr)
    return result.returncode, result.stdout.splitlines()


def success_on(*uuids):
    return 0, [f"{uuid} {SUM_OF_SQUARES}" for uuid in uuids]


def check_grants(machine, uuids):
    for uuid in uuids:
        expect(f"a job computes on {uuid} alone", compute(machine, "--device", uuid), success_on(uuid))
    expect("a job gets all GPUs, in order", compute(machine, "-g", len(uuids)), success_on(*uuids))
    expect("a job that asks for no GPU sees none", compute(machine), (EXIT_NO_GPU, []))


def check_denials(machine, uuids):
    info = machine.json("info")
    if info["isolation"] != "enforced":
        print(f"NOT CHECKED: denial by the kernel, because isolation is advisory: {info['notice']}")
        return

    unset = ("env", "-u", "CUDA_VISIBLE_DEVICES")
    forged = ("env", f"CUDA_VISIBLE_DEVICES={','.join(uuids)}")
    for wrapper in (unset, forged):
        found = compute(machine, wrapper=wrapper)
        expect(f"a job with no GPU gains none by `{' '.join(wrapper)}`", found, (EXIT_NO_GPU, []))
    if len(uuids) < 2:
        print("NOT CHECKED: denial of a second GPU, because there is only one")
        return
    found = compute(machine, "--device", uuids[-1], wrapper=unset)
    expect("a job with one GPU gains no other by unsetting its variable", found, success_on(uuids[-1]))


def await_device(machine, uuid, what, condition):
    eventually(lambda: condition(machine.devices()[uuid]), timeout=60)
    print(f"ok: {what}")


def check_outsiders(machine, uuid):
    monitor = machine.spawn(
        "nvidia-smi", "--loop=1", stdout=subprocess.DEVNULL, env={"PATH": os.environ["PATH"]}
    )
    time.sleep(3)
    expect("a GPU that nvidia-smi watches", machine.devices()[uuid]["state"], "free")
    monitor.kill()

    outsider = machine.spawn("./cuda-squares", "stay", env={"CUDA_VISIBLE_DEVICES": uuid})
    await_device(machine, uuid, "a CUDA program outside allot occupies its GPU", lambda gpu: gpu["outsiders"])
    expect("it is named", [each["pid"] for each in machine.devices()[uuid]["outsiders"]], [outsider.pid])
    waiter = machine.submit("./cuda-squares", "--device", uuid)
    expect("a job waits for it", machine.show(waiter)["state"], "waiting")
    outsider.kill()
    expect("the job then runs", machine.allot("wait", waiter, check=None).returncode, 0)


def check_sharing(machine, uuid):
    sharers = [machine.submit("exec ./cuda-squares stay", "--device", uuid, "-g", 0.5) for _ in range(2)]

    def shows_both(gpu):
        return [bool(each.get("memory")) for each in gpu["processes"]] == [True, True]

    await_device(machine, uuid, "two jobs share a GPU, and each one's memory is read", shows_both)
    expect("neither is an outsider", machine.devices()[uuid]["outsiders"], [])
    inside = machine.allot("exec", sharers[0], "--", "./cuda-squares", check=None)
    expect("a command inside one computes", (inside.returncode, inside.stdout.splitlines()), success_on(uuid))
    machine.allot("cancel", *sharers)


def check_idle_reclaim(machine, uuid):
    for mode, outcome in (("work", "running"), ("stay", "cancelled")):
        holder = machine.submit(f"exec ./cuda-squares {mode}", "--device", uuid)
        waiter = machine.submit("true", "--device", uuid)
        time.sleep(3 * IDLE_SECONDS)
        expect(
            f"a holder told to {mode}, while another waits, is {outcome}", machine.states(holder), [outcome]
        )
        machine.allot("cancel", waiter, holder, check=None)


def check_own_tools(machine):
    for command in (("doctor",), ("plugin", "check", "nvidia")):
        result = machine.allot(*command, check=None)
        print(result.stdout + result.stderr, end="")
        expect(f"`allot {' '.join(command)}` finds no fault", result.returncode, 0)


def check_machine(folder, gpus):
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, "-o", folder / "cuda-squares", HERE / "cuda-squares.c", "-ldl"], check=True)
    machine = Machine(BUILD / "stage", folder)
    machine.config.write_text(f"idle: {{after: {IDLE_SECONDS}s, grace: 1s}}\n")
    # Containers often have the driver's libraries only on this path.
    if "LD_LIBRARY_PATH" in os.environ:
        machine.env["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    try:
        check_discovery(machine.start(), gpus)
        check_links(machine, gpus)
        check_instances(machine)
        uuids = [gpu.findtext("uuid") for gpu in gpus if is_whole(gpu)]
        if not uuids:
            print("NOT CHECKED: jobs on whole GPUs, because every GPU is in MIG mode")
            return
        check_grants(machine, uuids)
        check_denials(machine, uuids)
        check_outsiders(machine, uuids[0])
        check_sharing(machine, uuids[0])
        check_idle_reclaim(machine, uuids[0])
        check_own_tools(machine)
    finally:
        machine.close()
        print(f"The daemon's log:\n{machine.log.read_text()}", end="")


def main():
    gpus = ask_nvidia_smi()
    if not gpus:
        print("NOT CHECKED: this machine has no NVIDIA GPU, so no hardware test ran.")
        return
    with tempfile.TemporaryDirectory(prefix="allot-hardware-", dir="/var/tmp") as folder:
        check_machine(Path(folder), gpus)


if __name__ == "__main__":
    main()
