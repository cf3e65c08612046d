"""What `allot run --image` adds to the time that podman takes for the same container."""

from contextlib import ExitStack
from pathlib import Path

from figures import Figures, Row
from rig import require
from systems.allot import Allot

from measures.plan import Plan

ENGINES = Path(__file__).resolve().parents[2] / "tests/engines"
IMAGE = "localhost/box"
SAMPLES_PER_TURN_MAX = 5


def containers(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    allot = Allot(cleanup)
    (podman := allot.folder / "podman").symlink_to(ENGINES / "podman")
    archive = str(allot.folder / "image.tar")
    allot.time([[str(ENGINES / "make-image"), archive], [str(podman), "import", "--quiet", archive, IMAGE]])

    node = str(allot.machine.nodes[0])
    image = [f"--engine={podman}", f"--image={IMAGE}"]
    own = ["run", "--rm", "--network=host", "--ipc=host", f"--device={node}", IMAGE]
    commands = {
        Row.CONTAINER: allot.command("run", "--device=gpu0", *image, "--", "can-open", node),
        Row.CONTAINER_BASELINE: [str(podman), *own, "can-open", node],
    }
    count = min(plan.repeats, SAMPLES_PER_TURN_MAX)
    for row in plan.turns(list(commands), per_round=2):
        timing = allot.time([commands[row]] * count)
        require(timing.output.split() == ["gpu0"] * count, f"a container lacked its device: {timing.output}")
        figures.add(row, allot.name, timing.msec)
