"""Checks discovery and isolation on this machine's real NVIDIA GPUs, through a throwaway daemon.

It needs only Python, a C compiler and the driver. It briefly runs a kernel on every GPU.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from harness import BUILD, Machine, eventually  # noqa: E402

SUM_OF_SQUARES = sum(i * i for i in range(256))
EXIT_NO_GPU = 3
DISCOVERY_SECONDS = 90
UNKNOWN_VALUES = ("N/A", "Insufficient Permissions")


def expect(what, found, wanted):
    if found != wanted:
        sys.exit(f"FAILED: {what}\n  found:  {found}\n  wanted: {wanted}")
    print(f"ok: {what}")


def sysfs_address(bus_id):
    domain, rest = bus_id.split(":", 1)
    return f"{int(domain, 16):04x}:{rest.lower()}"


def ask_nvidia_smi():
    """Its <gpu> elements, in index order. There are none on a machine with no driver."""
    if not Path("/proc/driver/nvidia").exists() and not shutil.which("nvidia-smi"):
        return []
    result = subprocess.run(["nvidia-smi", "-q", "-x"], capture_output=True, text=True, timeout=120)
    if result.returncode != 0 and Path("/proc/driver/nvidia").exists():
        sys.exit(f"FAILED: the driver is loaded, but nvidia-smi says: {result.stdout}{result.stderr}")
    return ElementTree.fromstring(result.stdout).findall("gpu") if result.returncode == 0 else []


def is_whole(gpu):
    return gpu.findtext("mig_mode/current_mig") != "Enabled"


def check_discovery(machine, gpus):
    eventually(
        lambda: all(plugin["state"] != "starting" for plugin in machine.json("info")["plugins"]),
        timeout=DISCOVERY_SECONDS,
    )
    # In a container, NVML may count GPUs that it cannot reach. They have no UUID, and nvidia-smi omits them.
    devices = [device for device in machine.json("devices") if device["id"].startswith("GPU-")]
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


def check_machine(folder, gpus):
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, "-o", folder / "cuda-squares", HERE / "cuda-squares.c", "-ldl"], check=True)
    machine = Machine(BUILD / "stage", folder)
    # Containers often have the driver's libraries only on this path.
    if "LD_LIBRARY_PATH" in os.environ:
        machine.env["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    try:
        check_discovery(machine.start(), gpus)
        uuids = [gpu.findtext("uuid") for gpu in gpus if is_whole(gpu)]
        if not uuids:
            print("NOT CHECKED: jobs, because every GPU is in MIG mode")
            return
        check_grants(machine, uuids)
        check_denials(machine, uuids)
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
