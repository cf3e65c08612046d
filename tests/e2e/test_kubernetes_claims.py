"""Pods as holders of devices: nothing is passed on, programmed or cleaned up under one."""

import shutil

import grpc
import pytest
import test_kubernetes_plugin
from bench_cards import Cards
from harness import ALICE, cgroup_of, eventually
from kubelet import FPGA, GPU, api
from raw_calls import reply_to
from scripted import ScriptedPlugin, configure_plugins
from scripted_devices import describe, serve
from test_kubernetes_plugin import ALL, failure
from test_protocol import Connection, frame

pytestmark = pytest.mark.root
kubelet = test_kubernetes_plugin.kubelet

MATMUL, FFT, CORRUPT = (f"bitstream.allot.io/{name}" for name in ("matmul", "fft", "corrupt"))
CLEANUP = "    cleanup: 'echo $ALLOT_DEVICE >> cleaned'\n"
# More than the pause in which a claim is kept whatever else is seen.
SEVERAL_ROUNDS = 4


@pytest.fixture
def node(bare, kubelet):
    (bare.dir / "cleaned").touch()
    bare.configure(extra=CLEANUP + ALL).start()
    return kubelet.start_plugin()


@pytest.fixture
def cards(bare, kubelet):
    (bare.dir / "bitstreams").mkdir()
    for name in ("matmul", "fft", "corrupt"):
        (bare.dir / f"bitstreams/{name}.aocx").write_text(name)
    cards = Cards(bare, 2, extra="pools: {kubernetes: [acl0]}\n")
    kubelet.start_plugin()
    return cards


def holders(machine):
    return {id: device["container"] for id, device in machine.devices().items() if "container" in device}


def cleaned(machine):
    return sorted((machine.dir / "cleaned").read_text().split())


def end(container):
    container.kill()
    container.wait()


def test_a_pod_is_listed_and_its_devices_are_cleaned_once_it_has_gone(bare, node):
    container = node.run("train", {GPU: ["gpu1", "gpu2"]})
    assert holders(bare) == {"gpu1": "lab/train/main", "gpu2": "lab/train/main"}
    assert "lab/train/main" in bare.allot("devices").stdout.splitlines()[2]
    assert "lab/train/main" in bare.allot("ps").stdout
    assert "only kubernetes can stop" in bare.refusal("cancel", 1)
    bare.allot("cancel", "--all", check=None)
    assert len(node.endpoint().healthy()) == 4

    # Between a container's restarts the devices stay its own, even if they are drained.
    end(container)
    bare.allot("drain", "gpu1")
    node.await_rounds(SEVERAL_ROUNDS)
    node.endpoint().pre_start("gpu2", "gpu1").result()
    assert (bare.states(1), cleaned(bare)) == (["running"], [])

    del node.pods["train"]
    eventually(lambda: not holders(bare))
    assert (bare.states(1), cleaned(bare)) == (["done"], ["gpu1", "gpu2"])


@pytest.mark.parametrize("successor", ["next", "train"])
def test_a_pod_deleted_by_force_keeps_its_device_until_its_processes_end(bare, node, successor):
    container = node.run("train", {GPU: ["gpu0"]})
    del node.pods["train"]
    node.admit(successor, {GPU: ["gpu0"]})
    start = node.endpoint().pre_start("gpu0")
    node.await_rounds(8 * SEVERAL_ROUNDS)
    assert not start.done() and (bare.states(1), cleaned(bare)) == (["running"], [])

    end(container)
    start.result()
    assert (bare.states(1, 2), cleaned(bare)) == (["done", "running"], ["gpu0"])
    assert holders(bare) == {"gpu0": f"lab/{successor}/main"}


def test_a_user_cannot_keep_a_device_with_mounts_like_a_pods(bare, node):
    mark = node.endpoint().allocate("gpu0").mounts[-1].container_path
    (root := bare.dir / "lookalike").mkdir()
    steps = [f"mount -t tmpfs {mark} {root}"]
    wait = "echo up; exec cat"
    # As a FUSE mount would be named.
    named = bare.spawn("unshare", "--mount", "sh", "-ec", f"{steps[0]}; {wait}")
    steps += [f"cd {root}", f"install -D /dev/null .{mark}", f"mount --bind /dev/null .{mark}"]
    steps.append("""exec /usr/bin/python3 -uc 'import os; os.chroot("."); print("up"); input()'""")
    forged = bare.spawn("unshare", "--map-root-user", "--mount", "sh", "-ec", "; ".join(steps), user=ALICE)
    for process in (named, forged):
        assert process.stdout.readline() == "up\n", process.stderr.read()

    end(node.run("train", {GPU: ["gpu0"]}))
    # In a pod's cgroup, the same process is a pod with a user namespace.
    (cgroup := cgroup_of(forged.pid) / f"kubepods-{forged.pid}").mkdir()
    try:
        (cgroup / "cgroup.procs").write_text(str(forged.pid))
        del node.pods["train"]
        node.await_rounds(SEVERAL_ROUNDS)
        assert holders(bare) or "/user@" in str(cgroup)
    finally:
        (cgroup.parent / "cgroup.procs").write_text(str(forged.pid))
        cgroup.rmdir()
    eventually(lambda: not holders(bare))


def test_an_admin_cannot_release_a_pods_claim(bare, kubelet):
    bare.configure(extra=f"admins: [{ALICE}]\n{ALL}").start()
    kubelet.start_plugin().run("train", {GPU: ["gpu0"]})
    assert "only kubernetes can release" in str(reply_to(bare, "Release", ALICE, id=1))
    assert bare.states(1) == ["running"]


def test_restarts_disturb_no_claim(bare, node):
    container = node.run("train", {GPU: ["gpu0"]})
    node.plugin.kill()
    node.plugin.wait()
    bare.kill()
    bare.start()
    node.start_plugin()

    # A kubelet that has just started knows of no pod.
    node.stop()
    pods, node.pods = node.pods, {}
    node.start().endpoint()
    node.await_rounds(SEVERAL_ROUNDS)
    node.pods = pods
    node.await_rounds()
    end(container)
    node.endpoint().pre_start("gpu0").result()
    assert [job["state"] for job in bare.json("ps", "--all")] == ["running"] and cleaned(bare) == []


def test_a_device_that_leaves_the_pool_stays_with_its_pod(bare, node):
    container = node.run("train", {GPU: ["gpu0"]})
    bare.stop()
    bare.config.write_text(bare.config.read_text().replace(ALL, ""))
    bare.start()
    node.await_rounds(SEVERAL_ROUNDS)
    assert holders(bare) == {"gpu0": "lab/train/main"} and node.endpoint().devices == {}
    assert "stays in pool kubernetes" in bare.refusal("run", "--device", "gpu0", "--", "true")

    end(container)
    del node.pods["train"]
    eventually(lambda: not holders(bare))
    bare.allot("run", "-g", 4, "--", "true")


def test_an_admin_can_end_a_claim_once_the_pool_has_gone(bare, node):
    end(node.run("train", {GPU: ["gpu0"]}))
    node.plugin.kill()
    bare.stop()
    bare.config.write_text(bare.config.read_text().replace(ALL, ""))
    bare.start().allot("cancel", 1)
    eventually(lambda: not holders(bare))


def test_an_init_container_holds_what_the_kubelet_does_not_list(bare, node):
    node.endpoint().allocate("gpu0", "gpu1")
    node.admit("train", {GPU: ["gpu0"]})
    node.endpoint().pre_start("gpu0", "gpu1").result()
    node.await_rounds(SEVERAL_ROUNDS)
    assert holders(bare) == {"gpu0": "lab/train/main", "gpu1": "an init container"}

    del node.pods["train"]
    node.run("next", {GPU: ["gpu1"]})
    assert holders(bare)["gpu1"] == "lab/next/main" and "gpu1" in cleaned(bare)


def test_a_plugin_gives_its_spec_and_is_not_asked_about_a_device_in_use(bare, kubelet):
    plugin = ScriptedPlugin(bare, "gpu")
    plugin.on("allocated", "env SLOT 7")
    plugin.on("container", "mount /dev/zero /opt/acme", "runtime acme", "volume tools /tools")
    configure_plugins(bare, plugin).config.write_text(bare.config.read_text() + ALL)
    bare.start()
    container = kubelet.start_plugin().run("train", {GPU: ["gpu0"]})
    hooks = plugin.hooks()

    del kubelet.pods["train"]
    request = api.ContainerDevices(containers=[{"ids": ["gpu0"]}])
    pending = kubelet.endpoint().method("Allocate", api.Grants).future(request)
    kubelet.await_rounds()
    assert not pending.done() and plugin.hooks() == hooks

    end(container)
    grant = pending.result(60).containers[0]
    assert [line.split()[0] for line in plugin.hooks()[len(hooks) :]] == ["released", "allocated"]
    assert api.Variable(name="SLOT", value="7") in grant.variables
    assert grant.mounts[0] == api.Mount(host_path="/dev/zero", container_path="/opt/acme", read_only=True)
    assert "RuntimeClass for acme; its plugin's volumes" in kubelet.log.read_text()


def test_a_pods_processes_are_not_outsiders(bare, kubelet):
    serve(bare, [{"id": "gpu0"}, {"id": "gpu1"}], extra=ALL)
    container = kubelet.start_plugin().run("train", {GPU: ["gpu0"]})
    describe(bare, [{"id": id, "processes": [{"pid": container.pid}]} for id in ("gpu0", "gpu1")])
    eventually(lambda: kubelet.endpoint().healthy() == ["gpu0"])
    assert [len(device["outsiders"]) for device in bare.json("devices")] == [0, 1]


def test_cards_are_programmed_before_the_start_and_only_when_need_be(bare, kubelet, cards):
    assert kubelet.endpoint(MATMUL).healthy() == ["ticket0"]
    (bare.dir / "slow").touch()
    kubelet.admit("first", {FPGA: ["acl0"], MATMUL: ["ticket0"]})
    start = kubelet.endpoint(FPGA).pre_start("acl0")
    cards.await_programmings(1)
    kubelet.await_rounds()
    assert not start.done()

    # The kubelet gives up after 30 seconds and asks again, which must not begin it again.
    start.cancel()
    start = kubelet.endpoint(FPGA).pre_start("acl0")
    (bare.dir / "slow").unlink()
    start.result()
    assert (bare.dir / "acl0.holds").read_text() == "matmul"

    for pod, bitstream in (("second", MATMUL), ("third", FFT)):
        kubelet.pods.clear()
        end(kubelet.run(pod, {FPGA: ["acl0"], bitstream: ["ticket0"]}))
    assert cards.programmed() == ["acl0 matmul", "acl0 fft"]


def test_a_pod_that_allotd_has_forgotten_is_claimed_but_not_programmed(bare, kubelet, cards):
    kubelet.run("first", {FPGA: ["acl0"], MATMUL: ["ticket0"]})
    bare.stop()
    bare.run("allotd", "--teardown", "--state", bare.state)
    shutil.rmtree(bare.state)
    bare.start()
    eventually(lambda: holders(bare) == {"acl0": "lab/first/main"})
    kubelet.await_rounds(SEVERAL_ROUNDS)
    assert cards.programmed() == ["acl0 matmul"] and bare.states(1) == ["running"]


def test_a_bitstream_that_cannot_be_loaded_stops_the_start_with_the_reason(bare, kubelet, cards):
    def refusal(resources, resource=FPGA):
        kubelet.pods.clear()
        kubelet.admit("pod", resources)
        code, details = failure(kubelet.endpoint(resource).pre_start(*resources[resource]).result)
        assert code == grpc.StatusCode.FAILED_PRECONDITION
        return details

    assert "CRC error in section 3" in refusal({FPGA: ["acl0"], CORRUPT: ["ticket0"]})
    assert "one bitstream" in refusal({FPGA: ["acl0"], MATMUL: ["ticket0"], FFT: ["ticket0"]})
    assert "together with cards" in refusal({MATMUL: ["ticket0"]}, MATMUL)
    (bare.dir / "bitstreams/fft.aocx").write_text("")
    assert "empty" in refusal({FPGA: ["acl0"], FFT: ["ticket0"]})
    assert not (bare.dir / "acl1.holds").exists() and kubelet.endpoint(FPGA).healthy() == ["acl0"]


def test_the_bitstreams_on_offer_follow_the_folder(bare, kubelet, cards):
    folder = bare.dir / "bitstreams"
    fft = kubelet.endpoint(FFT)
    (folder / "fft.aocx").rename(folder / "fir.v2.aocx")
    (folder / "two words.aocx").write_text("x")
    (folder / "matmul.gbs").write_text("x")
    assert kubelet.endpoint("bitstream.allot.io/fir.v2").healthy() == ["ticket0"]
    eventually(lambda: fft.devices is None and not fft.path.exists())
    for complaint in ("two words.aocx is not offered", "matmul.aocx has the same name"):
        eventually(lambda complaint=complaint: complaint in kubelet.log.read_text())
    (folder / "fft.aocx").write_text("back")
    assert kubelet.endpoint(FFT).healthy() == ["ticket0"]


def test_claims_are_for_root_and_for_the_pool_only(bare):
    bare.configure(extra="pools: {kubernetes: [gpu0]}\n").start()
    connection = Connection(bare)
    claim = {"pool": "kubernetes", "name": "a", "devices": ["gpu0"]}
    with connection.socket:
        assert connection.call("Claim", **claim) == connection.call("Claim", **claim) == {"id": 1}
        connection.call("Wait", id=1, start=True)
        connection.call("Claim", **claim | {"name": "b"})
        waiting = connection.call("ListClaims", pool="kubernetes")["claims"][1]
        assert waiting["waits_for"] == "gpu0 is held by job 1"
        assert connection.call("GetPool", pool="kubernetes")["devices"][0]["held"]
        for change, complaint in (
            ({"devices": ["gpu1"]}, "gpu1 is not in pool kubernetes"),
            ({"devices": []}, "needs a device"),
            ({"name": ""}, "from 1 to 128 bytes"),
            ({"name": "c", "bitstream": str(bare.config)}, "names a bitstream, but"),
        ):
            connection.send(frame("Claim", **claim | change))
            assert complaint in connection.receive()["parameters"]["message"]

    script = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
    script += "s.send(sys.stdin.buffer.read()); print(s.recv(999))"
    for call in (frame("Claim", **claim), frame("GetPool", pool="kubernetes")):
        assert (
            "only root"
            in bare.run("/usr/bin/python3", "-c", script, bare.socket, input=call.decode(), user=ALICE).stdout
        )
