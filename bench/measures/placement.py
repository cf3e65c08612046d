"""How long the choice of devices takes, beside trying every set, and how good it is. It needs no daemon."""

from contextlib import ExitStack

from figures import EXHAUSTIVE, Figures, Row
from rig import require
from systems.allot import Allot
from timing import output_of, program

from measures.plan import Plan

SMALL_ROWS = {
    "nvswitch": Row.SMALL_NVSWITCH,
    "pcie": Row.SMALL_PCIE,
    "bridged": Row.SMALL_BRIDGED,
    "cube-mesh": Row.SMALL_CUBE_MESH,
    "torus": Row.SMALL_TORUS,
    "random": Row.SMALL_RANDOM,
}
_LARGE_TREE_ROWS = {"partitions": Row.LARGE_PARTITIONS, "pcie": Row.LARGE_PCIE}
_LARGE_MESH_ROWS = {
    "cube-mesh": Row.LARGE_CUBE_MESH,
    "torus": Row.LARGE_TORUS,
    "cube-torus": Row.LARGE_CUBE_TORUS,
    "random": Row.LARGE_RANDOM,
}
LARGE_ROWS = _LARGE_TREE_ROWS | _LARGE_MESH_ROWS


def _choose(shape: str, count: int, devices: int, plan: Plan) -> dict[str, float]:
    output = output_of([program("time-placement"), shape, *map(str, (count, devices, plan.repeats))])
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


def placement(plan: Plan, figures: Figures, _cleanup: ExitStack) -> None:
    for shape, row in plan.turns(list(SMALL_ROWS.items())):
        result = _choose(shape, 8, 16, plan)
        require(result["beaten"] == 0, f"exhaustive search found a better 8 of 16 on {shape}")
        figures.add(row, Allot.name, [result["slowest_nsec"] / 1000])
        figures.add(row, EXHAUSTIVE, [result["exhaustive_nsec"] / 1000])

    results = {}
    for shape, row in plan.turns(list(LARGE_ROWS.items())):
        result = results[shape] = _choose(shape, 16, 64, plan)
        figures.add(row, Allot.name, [result["slowest_nsec"] / 1000])
        figures.add(Row.LARGE_EXHAUSTIVE, EXHAUSTIVE, [result["exhaustive_nsec"] / 1e9 / 86400])
    for shape in _LARGE_TREE_ROWS:
        require(results[shape]["proven"] == results[shape]["cases"], f"16 of 64 was not exact on {shape}")

    meshes = [results[shape] for shape in _LARGE_MESH_ROWS]
    cases = sum(result["cases"] for result in meshes)
    for row, name in ((Row.MESH_PROVEN, "proven"), (Row.MESH_BEATEN, "beaten")):
        figures.add(row, Allot.name, [100 * sum(result[name] for result in meshes) / cases])
    figures.add(Row.MESH_SHORTFALL, Allot.name, [100 * max(result["shortfall"] for result in meshes)])
