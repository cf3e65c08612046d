"""What the device plugin costs a kubelet, as a stock gRPC client sees it."""

import json
from contextlib import ExitStack
from pathlib import Path

from figures import Figures, Row
from rig import BUILD
from scratch import Scratch
from systems.allot import Allot
from timing import output_of

from measures.plan import Plan

_REPO = Path(__file__).resolve().parents[2]
_ROWS = {
    "options": Row.KUBELET_EMPTY,
    "prefer": Row.KUBELET_PREFER,
    "allocate": Row.KUBELET_ALLOCATE,
    "allocate_hooked": Row.KUBELET_ALLOCATE_HOOKED,
    "rss": Row.KUBELET_RSS,
}


def kubernetes(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    scratch = Scratch(cleanup)
    # In the tests' own environment, since that is where grpcio is.
    command = [
        _REPO / "build/venv/bin/python",
        "-B",
        _REPO / "tests/e2e/kubelet_timing.py",
        BUILD / "stage",
        scratch.folder,
    ]
    with scratch.cgroup.entered():
        samples = json.loads(output_of([*map(str, command), str(10 * plan.rounds * plan.repeats)]))
    for name, row in _ROWS.items():
        figures.add(row, Allot.name, samples[name])
