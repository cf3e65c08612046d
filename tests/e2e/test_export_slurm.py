"""`allot config export-slurm`. tests/slurm gives what it prints to Slurm itself."""

import pytest
from nvidia_machine import HANG, cap, without_real_gpus
from vendors import Vendors
from yarn_node import PAIRED_BOARDS

# Four cores to a socket, each with two threads, and a NUMA node for each half. As Linux often does, it
# numbers CPUs by socket in turn, so that neither a CPU's number nor a node's range is what Slurm wants.
TWO_SOCKETS = {
    "HWLOC_SYNTHETIC": "pack:2 numa:2(memory=1GiB) core:2 pu:2(indexes=0,8,2,10,4,12,6,14,1,9,3,11,5,13,7,15)"
}


def export(machine, *flags):
    return machine.allot("config", "export-slurm", *flags, env=TWO_SOCKETS)


def records(text):
    lines = (line for line in text.splitlines() if "Name=" in line and not line.startswith("#"))
    return [dict(word.split("=") for word in line.split()) for line in lines]


def add_paired_gpus(nvidia):
    """GPUs 0 and 2 are joined, as are 1 and 3, and their nodes are in another order."""
    for minor, node in zip((2, 3, 0, 1), (0, 0, 1, 3), strict=True):
        nvidia.add_gpu(minor)
        nvidia.add_pci(nvidia.gpus[-1]["pci"], "nvidia", 0x10DE, numa_node=node)
    nvidia.join(0, 2, 4)
    nvidia.join(1, 3, 2)
    return nvidia.publish()


def add_amd_gpus(bare):
    box = Vendors(bare)
    box.add_amd(1, "0000:c3:00.0", 129, 0xA1)
    box.add_amd(2, "0000:43:00.0", 128, 0xB2)
    return box


def start_with(machine, *entries, extra=""):
    devices = "".join(f"  - {{plugin: static, {entry}}}\n" for entry in entries)
    machine.config.write_text(f"devices:\n{devices}{extra}")
    return machine.start()


@without_real_gpus
def test_gpus_are_in_the_runtimes_order_with_links_and_whole_sockets(nvidia):
    text = export(add_paired_gpus(nvidia).start()).stdout
    usual = {"Name": "gpu", "Type": "stand-in_gpu", "Flags": "nvidia_gpu_env"}
    assert records(text) == [
        usual | {"File": f"{nvidia.dev}/nvidia{minor}", "Cores": cores, "Links": links}
        for minor, cores, links in [
            (2, "0-3", "-1,0,4,0"),
            (3, "0-3", "0,-1,0,2"),
            (0, "0-3", "4,0,-1,0"),
            (1, "4-7", "0,2,0,-1"),
        ]
    ]
    assert "GresTypes=gpu\n" in text and "Gres=gpu:stand-in_gpu:4\n" in text and "\nAutoDetect=off\n" in text


@pytest.mark.root
def test_cores_follow_cpu_numbers_and_need_one_socket(bare):
    header, *rows = PAIRED_BOARDS.splitlines()
    near = ["0,2", "1,3,15", "0-15", "64-70"]
    lines = [f"{header}  CPU Affinity", *(f"{row}  {cpus}" for row, cpus in zip(rows, near, strict=True))]
    (bare.dir / "topology").write_text("\n".join(lines))
    text = export(bare.configure(extra="    topology: topology\n").start(), "--node", "gpu[01-16]").stdout
    off, *gpus = records(text)
    assert off == {"NodeName": "gpu[01-16]", "AutoDetect": "off"}
    assert [gpu.get("Cores") for gpu in gpus] == ["0-3", "4-7", None, None]
    assert {gpu["NodeName"] for gpu in gpus} == {"gpu[01-16]"} and "Type" not in text.replace("GresTypes", "")


@without_real_gpus
def test_an_instance_has_its_own_type_and_all_its_nodes(nvidia):
    nvidia.install(minors=(1, 0)).load_capabilities().add_instance(0, gi=7, profile="1g.10gb+me")
    instance, whole = records(export(nvidia.start()).stdout)
    assert (instance["Type"], whole["Type"]) == ("stand-in_gpu_1g.10gb_me", "stand-in_gpu")
    assert {path.rpartition("/")[2] for path in instance["MultipleFiles"].split(",")} == {
        "nvidia1",
        cap("gpu1/gi7/access"),
        cap("gpu1/gi7/ci0/access"),
    }


def test_amd_gpus_get_only_rocms_variable(bare):
    gpus = records(export(add_amd_gpus(bare).start("amd")).stdout)
    assert [gpu["Flags"] for gpu in gpus] == ["amd_gpu_env"] * 2
    assert "renderD129" in gpus[0]["MultipleFiles"] and "renderD128" in gpus[1]["MultipleFiles"]


def test_devices_with_no_node_are_counted_unless_they_are_gpus(bare):
    entries = ["resource: gpu, count: 1", "resource: acme.com/board, count: 3, model: '9 Pro'"]
    result = export(start_with(bare, *entries))
    assert records(result.stdout) == [
        {"Name": "acme_com_board", "Type": "acme_com_board9_pro", "Count": "3", "Flags": "CountOnly"}
    ]
    assert "gpu0 is left out: it has no device node" in result.stderr


@pytest.mark.parametrize("pools", ["{slurm: [seat0, seat2]}", "{yarn: [seat1]}"])
def test_another_pools_devices_are_left_out(bare, pools):
    result = export(start_with(bare, "resource: seat, count: 3", extra=f"pools: {pools}\n"))
    assert [record["Count"] for record in records(result.stdout)] == ["2"]
    assert "seat1 is left out" in result.stderr
    assert ("allot's own jobs" in result.stderr) == ("slurm" not in pools)


@pytest.mark.root
def test_gpus_are_never_split(bare):
    bare.configure(extra="pools: {yarn: [gpu0]}\n").start()
    assert "gpu0 is in pool yarn, but Slurm must have all" in bare.refusal("config", "export-slurm")


@without_real_gpus
def test_nor_numbered_past_one_that_allot_does_not_manage(nvidia):
    machine = nvidia.install().start(gpus="0:2,2:0")
    assert "the GPU before gpu2 is missing" in machine.refusal("config", "export-slurm")


@without_real_gpus
def test_it_waits_for_discovery_and_refuses_if_that_fails(nvidia):
    nvidia.install().set_driver(HANG)
    nvidia.configure(timeout="2s")
    assert "plugin nvidia has failed" in nvidia.machine.start().refusal("config", "export-slurm")


@pytest.mark.root
def test_a_drain_is_noted_and_an_odd_path_refused(machine):
    machine.allot("drain", "gpu1")
    result = export(machine)
    assert len(records(result.stdout)) == 4 and "gpu1 is drained" in result.stderr
    machine.stop()
    odd = machine.nodes[0].rename(machine.dir / "dev/gpu#0")
    start_with(machine, f"resource: fpga, nodes: ['{odd}']")
    assert "cannot read the path" in machine.refusal("config", "export-slurm")


@pytest.mark.parametrize(
    ("resource", "words", "cause"),
    [
        ("seat", ["export-slurm", "--node", "a\nName=gpu"], "is not a node's name"),
        ("seat", ["export-slurm", "gres.conf"], "unexpected argument"),
        ("seat", ["import-yarn", "--node", "a", "cs.xml"], "only for export-slurm"),
        ("shard", ["export-slurm"], "which is taken"),
        ("gpu", ["export-slurm"], "no device to give"),
    ],
)
def test_refusals(bare, resource, words, cause):
    assert cause in start_with(bare, f"resource: {resource}, count: 1").refusal("config", *words)
