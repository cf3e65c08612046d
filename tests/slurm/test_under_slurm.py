"""A real slurmctld and slurmd, on the gres.conf that allot prints, in a network of their own."""

import re
import sys
from contextlib import ExitStack

import pytest
from conftest import bare, nvidia, prefix  # noqa: F401
from harness import REPO, STANDIN_MAJOR, make_node
from nvidia_machine import cap, without_real_gpus
from test_export_slurm import TWO_SOCKETS, add_amd_gpus, add_paired_gpus, export, start_with

sys.path.append(str(REPO / "bench"))

from rig import BenchError  # noqa: E402
from systems.slurm import Node, Slurm  # noqa: E402
from timing import build_programs  # noqa: E402

pytestmark = [pytest.mark.root, without_real_gpus]


class Cluster:
    """Set up as the file's own comments say."""

    def __init__(self, cleanup, machine, *flags):
        self.machine = machine
        text = export(machine, *flags).stdout
        types, gres = (re.search(rf"{key}=(\S+)", text)[1] for key in ("GresTypes", "Gres"))
        hardware = f"Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 Gres={gres}"
        self.slurm = Slurm(cleanup, Node(text, types, hardware, TWO_SOCKETS))
        assert not re.search("gres|gpu", self.slurm.log.read_text(), re.I), self.slurm.log.read_text()

    def run(self, gres, script):
        return self.slurm.output_of(["/usr/bin/srun", "--quiet", f"--gres={gres}", "/bin/sh", "-c", script])

    def opened_with(self, gres):
        nodes = " ".join(str(path) for path in self.machine.dir.rglob("*") if path.is_char_device())
        said = self.run(gres, f"{self.machine.prefix}/tools/can-open {nodes}")
        return set(filter(None, said.strip().split(",")))


@pytest.fixture
def cleanup():
    build_programs()
    with ExitStack() as stack:
        yield stack


def test_a_job_gets_a_linked_pair_on_the_right_socket(nvidia, cleanup):  # noqa: F811
    cluster = Cluster(cleanup, add_paired_gpus(nvidia).start())
    assert "gpu:stand-in_gpu:4(S:0-1)" in cluster.slurm.output_of(["/usr/bin/sinfo", "-h", "-o", "%100G"])
    assert cluster.opened_with("none") == set()
    # The first GPU on the bus has minor 2, and the one that it is joined to has minor 0.
    assert cluster.opened_with("gpu:1") == {"nvidia2"}
    assert cluster.opened_with("gpu:2") == {"nvidia2", "nvidia0"}
    assert (
        cluster.run("gpu:2", "echo $SLURM_STEP_GPUS $CUDA_VISIBLE_DEVICES $ROCR_VISIBLE_DEVICES")
        == "0,2 0,1\n"
    )


def test_a_job_gets_one_instance(nvidia, cleanup):  # noqa: F811
    nvidia.install(minors=(1, 0)).load_capabilities()
    nvidia.add_instance(0, gi=7)
    nvidia.add_instance(0, gi=2, profile="3g.40gb")
    cluster = Cluster(cleanup, nvidia.start(), "--node", "node")
    unlisted = {cap("config"), cap("monitor")}
    assert cluster.opened_with("gpu:stand-in_gpu:1") - unlisted == {"nvidia0"}
    for profile, gi in (("1g.10gb", 7), ("3g.40gb", 2)):
        own = {"nvidia1", cap(f"gpu1/gi{gi}/access"), cap(f"gpu1/gi{gi}/ci0/access")}
        assert cluster.opened_with(f"gpu:stand-in_gpu_{profile}:1") - unlisted == own


def test_amd_gpus_share_one_node(bare, cleanup):  # noqa: F811
    cluster = Cluster(cleanup, add_amd_gpus(bare).start("amd"))
    assert cluster.opened_with("none") == set()
    assert cluster.opened_with("gpu:1") == {"kfd", "card2", "renderD129"}
    assert cluster.run("gpu:2", "echo $ROCR_VISIBLE_DEVICES/$CUDA_VISIBLE_DEVICES") == "0,1/\n"


def test_other_resources(bare, cleanup):  # noqa: F811
    cards = [str(make_node(bare.dir / f"acl{i}", STANDIN_MAJOR, i)) for i in range(2)]
    start_with(bare, f"resource: fpga, nodes: {cards}", "resource: acme.com/seat, count: 3, model: '9 Pro'")
    cluster = Cluster(cleanup, bare)
    assert {"acl0", "acl1"} <= cluster.opened_with("fpga:2,acme_com_seat:3")
    for too_many in ("fpga:3", "acme_com_seat:4"):
        with pytest.raises(BenchError, match="not available"):
            cluster.run(too_many, "true")
