"""`nvidia-smi topo -m` matrices: the real ones, made-up ones, and a reader independent of allot's."""

import itertools
import re

from harness import SHARED_DATA

SCORES = {"X": 0, "SYS": 10, "SOC": 10, "NODE": 20, "PHB": 30, "PXB": 40, "PIX": 50, "PSB": 60}

REAL = sorted(SHARED_DATA.glob("topology/*.txt"))


def read_cells(text):
    """The GPUs' links to each other, by name: [["X", "NV2"], ["NV2", "X"]]."""
    rows = re.findall(r"^GPU\d+[ \t]+(?!GPU)(.*)", text, re.M)
    return [row.split()[: len(rows)] for row in rows]


def read_scores(text):
    return [
        [SCORES[cell] if cell in SCORES else 100 * int(cell[2:]) for cell in row] for row in read_cells(text)
    ]


def read_affinities(text):
    """Each GPU's attributes `cpus` and `numa`, found by their columns."""
    lines = re.sub(r"\x1b\[\d+m", "", text).splitlines()
    header, rows = lines[0], [line for line in lines[1:] if line.startswith("GPU")]

    def under(title, row):
        if title not in header:
            return ""
        if "\t" in header:
            return row.split("\t")[header.split("\t").index(title) + header.startswith("GPU")]
        return row.split()[re.split(r"  +", header.strip()).index(title) + 1]

    found = [{"cpus": under("CPU Affinity", row), "numa": under("NUMA Affinity", row)} for row in rows]
    return [{name: value for name, value in gpu.items() if value not in ("", "N/A")} for gpu in found]


def score(scores, gpus):
    return sum(scores[a][b] for a, b in itertools.combinations(gpus, 2))


def best_set(scores, free, count, spread=False):
    """By brute force: the best score, then the highest score left free, then the earliest GPUs."""

    def merit(gpus):
        return score(scores, gpus) * (-1 if spread else 1), score(scores, set(free) - set(gpus))

    return list(max(itertools.combinations(sorted(free), count), key=merit))


def draw(count, link):
    """A matrix in which GPUs a < b are joined by link(a, b), with half of them on each of two NUMA nodes."""
    lines = [
        "".join(f"\tGPU{gpu}" for gpu in range(count)) + "\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID"
    ]
    for a in range(count):
        cells = "\t".join(" X " if a == b else link(*sorted((a, b))) for b in range(count))
        node = 2 * a // count
        lines.append(f"GPU{a}\t{cells}\tSYS\t{8 * node}-{8 * node + 7}\t{node}\t\tN/A")
    return "\n".join([*lines, "NIC0\t" + "SYS\t" * count + " X ", "", "Legend:", "", "  X    = Self", ""])


def _cube_mesh(a, b):
    if a // 4 == b // 4:
        return "NV2" if (a % 4, b % 4) in ((0, 3), (1, 2), (2, 3)) else "NV1"
    return {(0, 4): "NV2", (1, 5): "NV2", (2, 6): "NV1", (3, 7): "NV1"}.get((a, b), "SYS")


CUBE_MESH = draw(8, _cube_mesh)
PAIRS = draw(4, lambda a, b: "NV4" if a // 2 == b // 2 else "SYS")
ISLANDS = draw(8, lambda a, b: "NV6" if a // 4 == b // 4 else "SYS")


def configure(machine, text, count=None, extra=""):
    """Counted GPUs gpu0, gpu1, ... with these links. `extra` is more of the plugin's settings."""
    (machine.dir / "topo.txt").write_bytes(text.encode())
    count = len(read_cells(text)) if count is None else count
    entry = f"  - plugin: static\n    resource: gpu\n    count: {count}\n    topology: topo.txt\n"
    machine.config.write_text(f"devices:\n{entry}{extra}")
    return machine
