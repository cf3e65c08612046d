"""Reads what nvidia-smi prints, as the answer that the plugin is held to."""

import re

SCORES = {"PIX": 50, "PXB": 40, "PHB": 30, "NODE": 20, "SYS": 10, "SOC": 10}

READINGS = {
    "utilization": ["utilization/gpu_util"],
    "memory_used": ["fb_memory_usage/used"],
    "temperature": ["temperature/gpu_temp"],
    "power": [".//power_draw", ".//average_power_draw"],
}


def number(element, *paths):
    """The first of these that is known, without its unit. NVML's own figures are whole, but for power."""
    for path in paths:
        if found := re.match(r"[\d.]+", element.findtext(path) or ""):
            return float(found[0]) if "power" in path else int(float(found[0]))
    return None


def readings(element):
    """Of a <gpu> or a <mig_device> in the output of `nvidia-smi -q -x`."""
    found = {name: number(element, *paths) for name, paths in READINGS.items()}
    return {name: value for name, value in found.items() if value is not None}


def sysfs_address(gpu):
    domain, rest = gpu.findtext("pci/pci_bus_id").split(":", 1)
    return f"{int(domain, 16):04x}:{rest.lower()}"


def is_whole(gpu):
    return gpu.findtext("mig_mode/current_mig") != "Enabled"


def topology_rows(text):
    """Each GPU's row of `nvidia-smi topo -m`, as its cells for the GPUs and then its CPUs and NUMA node."""
    lines = re.sub(r"\x1b\[\d*m", "", text).splitlines()
    rows = [line for line in lines if re.match(r"GPU\d+\s", line) and "X" in line.split()]
    for row in rows:
        cells = re.split(r" *\t *", row) if "\t" in row else row.split()
        rest = [cell for cell in cells[1:] if not re.fullmatch(r"X|NV\d+|" + "|".join(SCORES), cell)]
        cpus, numa = (cell if re.fullmatch(r"[\d,-]+", cell) else None for cell in [*rest, "", ""][:2])
        yield cells[1 : 1 + len(rows)], cpus, numa


def score(cell):
    return SCORES.get(cell) or 100 * int(cell.removeprefix("NV"))
