"""CPUs near a job's devices. hwloc is told that each real CPU is a node; tests/guest has real ones."""

import os

import pytest
from scripted_devices import serve
from sysfs import write

pytestmark = pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")

GPUS = [
    {"id": "near0", "attributes": {"numa": 0, "model": "T4", "pci": "0000:07:00.0"}, "links": {"near1": 10}},
    {"id": "near1", "attributes": {"numa": 1}, "links": {"by-cpus": 200}},
    {"id": "by-cpus", "attributes": {"cpus": "1,64-127"}},
    {"id": "elsewhere", "attributes": {"numa": 8}},
]
EVERY_CPU = sorted(os.sched_getaffinity(0))


@pytest.fixture
def machine(bare):
    bare.daemon_env["HWLOC_SYNTHETIC"] = "numa:2(memory=1GiB) pu:1"
    return serve(bare, GPUS)


def cpus(machine, *flags):
    said = machine.allot("run", *flags, "--", "grep", "Cpus_allowed:", "/proc/self/status")
    mask = int(said.stdout.split()[1].replace(",", ""), 16)
    return [cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1]


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["--device", "near0"], [0]),
        (["--device", "near1", "-c", 1, "-m", "1Gi"], [1]),
        (["--device", "by-cpus"], [1]),
        (["--device", "near0,near1", "-c", 2], [0, 1]),
        (["--device", "near1", "-c", 2], EVERY_CPU),
        (["--device", "near1", "-m", "1025Mi"], EVERY_CPU),
        (["--device", "near1,elsewhere"], EVERY_CPU),
        ([], EVERY_CPU),
    ],
    ids=str,
)
def test_a_job_runs_near_its_devices_where_that_fits(machine, flags, expected):
    assert cpus(machine, *flags) == expected


def test_a_node_whose_cpus_are_spoken_for_takes_no_more(machine):
    machine.hold("first", "--device", "near1", "-c", 1)
    assert os.sched_getaffinity(machine.pid_of("first")) == {1}
    assert cpus(machine, "--device", "by-cpus", "-c", 1) == EVERY_CPU


def test_a_job_that_waited_is_bound_too(machine):
    machine.hold("first", "--device", "near1")
    machine.hold("second", "--device", "near1")
    machine.let_go("first")
    assert os.sched_getaffinity(machine.pid_of("second")) == {1}


def test_topology_draws_the_nodes_and_the_links(machine):
    assert [line.split() for line in machine.allot("topology").stdout.splitlines()][:13] == [
        line.split()
        for line in """\
            NUMA node 0: CPUs 0, 1Gi
            `- near0  free  0000:07:00.0  T4
            NUMA node 1: CPUs 1, 1Gi
            |- near1    free
            `- by-cpus  free
            No known NUMA node
            `- elsewhere  free

                     near0  near1  by-cpus
            near0    X      SYS    -
            near1    SYS    X      NV2
            by-cpus  -      NV2    X

        """.splitlines()
    ][:13]


def test_links_are_worked_out_from_the_pci_tree(bare):
    switch, deeper = "pci0000:00/0000:00:01.0/0000:01:00.0", "0000:02:0a.0/0000:05:00.0/0000:06:00.0"
    places = {
        "first": (f"{switch}/0000:02:08.0/0000:03:00.0", 0, None),
        "function": (f"{switch}/0000:02:08.0/0000:03:00.1", 0, 60),
        "pix": (f"{switch}/0000:02:09.0/0000:04:00.0", 0, 50),
        "pxb": (f"{switch}/{deeper}/0000:07:00.0", 0, 40),
        "phb": ("pci0000:00/0000:00:02.0/0000:08:00.0", 0, 30),
        "node": ("pci0000:40/0000:40:01.0/0000:41:00.0", 0, 20),
        "sys": ("pci0000:80/0000:80:01.0/0000:81:00.0", 1, 10),
    }
    serve(
        bare,
        [
            {"id": name, "sysfs_path": str(write(bare.dir / "sys/devices" / path, numa_node=node))}
            for name, (path, node, _) in places.items()
        ],
    )
    first, *_, last = bare.json("topology")["devices"]
    assert first["links"] == {name: score for name, (_, _, score) in places.items() if score}
    assert last["attributes"] == {"pci": "0000:81:00.0", "numa": "1"}
