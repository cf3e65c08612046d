"""allot's own units under a real Kubernetes. Start these with `make test-kubernetes`.

They share one cluster, and the pod `pair`, which must come through all of them undisturbed.
"""

import json
import os
import shutil
import signal
from pathlib import Path

import matrices
import pytest
from bench_cards import TOOL
from harness import BUILD, STANDIN_MAJOR, make_node
from one_node import DIR, PODS, SHARED, Cluster, patiently, print_logs, run

if "allot.guest" not in Path("/proc/cmdline").read_text().split():
    pytest.skip("these change the whole machine, so they run only in the guest", allow_module_level=True)

STAGE = BUILD / "stage"
GPU, FPGA, MATMUL = "allot.io/gpu", "allot.io/fpga", "bitstream.allot.io/matmul"
# Only gpu1 and gpu3 are linked, which no order of the ids would find. Local jobs have gpu4.
LINKS = matrices.draw(5, lambda a, b: "NV4" if (a, b) == (1, 3) else "SYS")
CONFIG = f"""
devices:
  - plugin: static
    resource: gpu
    nodes: [/dev/gpu0, /dev/gpu1, /dev/gpu2, /dev/gpu3, /dev/gpu4]
    topology: topo.txt
    cleanup: echo $ALLOT_DEVICE:$(pgrep -cf 'pair[.]again') >> {DIR}/cleaned
    timeout: 5m
  - {{plugin: aocl, tool: {SHARED}/aocl, cards: 'acl0/121:0', timeout: 5m}}
pools:
  kubernetes: [gpu0, gpu1, gpu2, gpu3, acl0]
"""

# It makes the nodes that it was not given, so that it is the kernel which refuses them. With no driver behind
# a node, opening it gives ENXIO if that is allowed.
OPENABLE = (
    f"for i in 0 1 2 3 4; do [ -e /dev/gpu$i ] || /busybox mknod /dev/gpu$i c {STANDIN_MAJOR} $i;"
    ' case $( (: < /dev/gpu$i) 2>&1) in *"No such device"*) echo gpu$i;; esac; done'
)


def report(name):
    return f"found=$({OPENABLE}); echo $ALLOT_DEVICES $found > {name}"


def until(name):
    return f"until [ -e {name} ]; do /busybox sleep 1; done"


def allot(*words):
    return run(STAGE / "bin/allot", *words)


def holders():
    return {
        each["id"]: each["container"]
        for each in json.loads(allot("devices", "--json"))
        if "container" in each
    }


def cleaned():
    """Each device that has been, and how many processes `pair` had then."""
    return (DIR / "cleaned").read_text().split()


def plugin_log():
    return (DIR / "allot-kubernetes.log").read_text()


def jobs():
    return [(job["id"], job["state"], job["name"]) for job in json.loads(allot("ps", "--json"))]


def start_allot():
    Path("/etc/allot/bitstreams").mkdir(parents=True)
    Path("/etc/allot/bitstreams/matmul.aocx").write_text("matmul")
    Path("/etc/allot/topo.txt").write_text(LINKS)
    Path("/etc/allot/config.yaml").write_text(CONFIG)
    (SHARED / "aocl").write_text(TOOL)
    (SHARED / "aocl").chmod(0o755)
    (DIR / "cleaned").touch()
    for minor in range(5):
        make_node(f"/dev/gpu{minor}", STANDIN_MAJOR, minor)
    make_node("/dev/acl0", 121, 0)
    shutil.copytree(STAGE / "lib/systemd/system", "/run/systemd/system", dirs_exist_ok=True)
    for unit in ("allotd", "allot-kubernetes"):
        (folder := Path(f"/run/systemd/system/{unit}.service.d")).mkdir()
        (folder / "log.conf").write_text(f"[Service]\nStandardOutput=append:{DIR}/{unit}.log\n")
    run("systemctl", "daemon-reload")
    run("systemctl", "start", "allot-kubernetes")


@pytest.fixture(scope="module")
def running():
    try:
        cluster = Cluster().start()
        start_allot()
        patiently(lambda: cluster.counts(GPU) == (4, 4))
        steps = [report("pair"), until("pair.go"), report("pair.again"), until("never")]
        cluster.create("pair", {GPU: 2}, "; ".join(steps))
        cluster.output("pair")
    finally:
        print_logs()
    return cluster


@pytest.fixture
def cluster(running):
    yield running
    print_logs()


def test_a_pod_gets_the_best_linked_pair_and_can_open_only_those(cluster):
    assert cluster.output("pair") == "gpu1,gpu3 gpu1 gpu3"
    assert holders() == {"gpu1": "default/pair/main", "gpu3": "default/pair/main"}
    assert allot("run", "-g", 1, "--", "sh", "-c", OPENABLE) == "gpu4\n"


def test_draining_lowers_the_allocatable_count(cluster):
    allot("drain", "gpu0")
    patiently(lambda: cluster.counts(GPU) == (4, 3))
    allot("resume", "gpu0")
    patiently(lambda: cluster.counts(GPU) == (4, 4))


def test_a_card_is_programmed_before_even_the_init_container(cluster):
    patiently(lambda: cluster.counts(MATMUL) == (1, 1))
    cluster.create(
        "card",
        {FPGA: 1, MATMUL: 1},
        "echo $ALLOT_DEVICES > card",
        "echo $(/busybox cat acl0.holds) > card.init",
    )
    assert (cluster.output("card", "card.init"), cluster.output("card")) == ("matmul", "acl0")
    patiently(lambda: "acl0" not in holders())
    assert (SHARED / "programmed").read_text() == "acl0 matmul\n"


def test_restarts_disturb_no_pod(cluster):
    claims, before = jobs(), cluster.status("pair")["containerStatuses"][0]["containerID"]
    for unit in ("allotd", "allot-kubernetes", "kubelet"):
        offered = plugin_log().count(f"offering {GPU}")
        os.kill(int(run("systemctl", "show", "--value", "-p", "MainPID", unit)), signal.SIGKILL)
        if unit != "allotd":
            patiently(lambda offered=offered: plugin_log().count(f"offering {GPU}") > offered)
        assert jobs() == claims

    # A change that is made only now gets through all three.
    allot("drain", "gpu2")
    patiently(lambda: cluster.counts(GPU) == (4, 3))
    allot("resume", "gpu2")
    patiently(lambda: cluster.counts(GPU) == (4, 4))
    after = cluster.status("pair")["containerStatuses"][0]
    assert (after["containerID"], after["restartCount"], list(after["state"])) == (before, 0, ["running"])
    assert jobs() == claims and len(cleaned()) == 1


def test_the_devices_of_a_pod_deleted_by_force_pass_on_only_when_it_has_ended(cluster):
    cluster.create("next", {GPU: 4}, f"{report('next')}; {until('never')}")
    (SHARED / "pair.go").touch()
    assert cluster.output("pair", "pair.again") == "gpu1,gpu3 gpu1 gpu3"
    assert cluster.status("next")["phase"] == "Pending"

    # The kubelet forgets such a pod at once, and admits the next while this one is still ignoring TERM.
    cluster.call("DELETE", f"{PODS}/pair", {"gracePeriodSeconds": 0})
    assert cluster.output("next") == "gpu0,gpu1,gpu2,gpu3 gpu0 gpu1 gpu2 gpu3"
    (_, with_pair), *after_pair = (line.split(":") for line in cleaned())
    assert int(with_pair) > 0 and sorted(after_pair) == [["gpu1", "0"], ["gpu3", "0"]]
    assert set(holders().values()) == {"default/next/main"}
