"""The device plugin's side of the kubelet's API: offers, choices, grants and bad input."""

import socket
import struct

import grpc
import matrices
import pytest
from harness import ALICE, eventually
from kubelet import GPU, Kubelet, api
from nvidia_machine import uuid, without_real_gpus
from vendor_cdi import install_vendor_spec

pytestmark = pytest.mark.root
Status = grpc.StatusCode
ALL = "pools: {kubernetes: all}\n"


@pytest.fixture
def kubelet(bare):
    kubelet = Kubelet(bare).start()
    yield kubelet
    print(kubelet.log.read_text() if kubelet.log.exists() else "")
    kubelet.close()


@pytest.fixture
def gpus(bare, kubelet):
    bare.configure(extra="pools: {kubernetes: [gpu1, gpu2, gpu3]}\n").start()
    return kubelet.start_plugin().endpoint()


def failure(call, *args, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **options)
    return caught.value.code(), caught.value.details()


def test_it_registers_and_offers_the_pool(kubelet, gpus):
    request = kubelet.registrations.get()
    assert (request.version, request.resource_name) == ("v1beta1", GPU)
    assert request.options.pre_start_required and request.options.get_preferred_allocation_available
    assert gpus.method("GetDevicePluginOptions", api.Options)(api.Empty()) == request.options
    assert gpus.healthy() == ["gpu1", "gpu2", "gpu3"]
    assert gpus.path.stat().st_mode & 0o077 == 0


def test_a_drained_device_is_unhealthy_until_it_is_resumed(bare, gpus):
    bare.allot("drain", "gpu2", "--reason", "100% dusty")
    eventually(lambda: gpus.healthy() == ["gpu1", "gpu3"])
    assert gpus.devices["gpu2"].health == "Unhealthy"
    assert failure(gpus.allocate, "gpu2") == (
        Status.FAILED_PRECONDITION,
        "gpu2 is out of service: 100% dusty",
    )
    bare.allot("resume", "gpu2")
    eventually(lambda: len(gpus.healthy()) == 3)


def test_a_device_that_joins_the_pool_is_withheld_until_its_local_job_ends(bare, kubelet):
    bare.configure(2).start().hold("local", "--device", "gpu0")
    bare.pid_of("local")
    bare.stop()
    bare.config.write_text(bare.config.read_text() + ALL)
    bare.start()
    gpus = kubelet.start_plugin().endpoint()
    assert gpus.healthy() == ["gpu1"]
    bare.let_go("local")
    eventually(lambda: gpus.healthy() == ["gpu0", "gpu1"])


def test_choices_are_the_best_linked_and_numa_nodes_are_told(bare, kubelet):
    matrices.configure(bare, matrices.CUBE_MESH, extra=ALL).start()
    gpus, scores = kubelet.start_plugin().endpoint(), matrices.read_scores(matrices.CUBE_MESH)
    for free in ([0, 1, 2, 3, 4, 5, 6, 7], [1, 2, 4, 6, 7], [0, 2, 5, 7]):
        for size in range(5):
            chosen = [int(id[3:]) for id in gpus.prefer(size, [f"gpu{i}" for i in reversed(free)])]
            assert len(chosen) == size and set(chosen) <= set(free)
            assert matrices.score(scores, chosen) == matrices.score(
                scores, matrices.best_set(scores, free, size)
            )
    assert gpus.prefer(2, ["gpu0", "gpu1", "gpu3", "gpu6"], must_include=["gpu5"]) == ["gpu1", "gpu5"]

    # A machine with one NUMA node has none to tell for the other half.
    for device in bare.json("topology")["devices"]:
        told = [node.id for node in gpus.devices[device["id"]].topology.nodes]
        assert told == ([device["numa_node"]] if "numa_node" in device else [])
    assert gpus.devices["gpu0"].topology.nodes


def test_allocate_gives_each_container_its_own_nodes_and_variables(bare, gpus):
    request = api.ContainerDevices(containers=[{"ids": ["gpu3", "gpu1"]}, {"ids": ["gpu2"]}])
    grants = gpus.method("Allocate", api.Grants)(request).containers
    for grant, numbers in zip(grants, ([1, 3], [2]), strict=True):
        nodes = [(node.host_path, node.container_path, node.permissions) for node in grant.nodes]
        assert nodes == [(str(bare.nodes[i]), str(bare.nodes[i]), "rw") for i in numbers]
        variables = {variable.name: variable.value for variable in grant.variables}
        assert variables["ALLOT_DEVICES"] == ",".join(f"gpu{i}" for i in numbers)


@without_real_gpus
def test_an_nvidia_gpu_comes_with_its_vendors_cdi_device(nvidia, kubelet):
    machine = nvidia.machine
    machine.daemon_env["ALLOT_CDI_PATH"] = str(machine.dir / "cdi")
    nvidia.install(minors=(1, 0))
    nvidia.configure()
    install_vendor_spec(machine.dir / "cdi", {uuid(0): nvidia.dev / "nvidia1"}, "/lib/libcuda.so.550")
    machine.config.write_text(machine.config.read_text() + ALL)
    machine.start()
    grant = kubelet.start_plugin().endpoint().allocate(uuid(0))
    assert [device.name for device in grant.cdi_devices] == [f"nvidia.com/gpu={uuid(0)}"]
    assert api.Variable(name="CUDA_VISIBLE_DEVICES", value="0") in grant.variables
    assert grant.nodes[0].host_path == str(nvidia.dev / "nvidia1")


def test_allocate_waits_for_a_daemon_that_is_restarting(bare, gpus):
    bare.kill()
    pending = gpus.method("Allocate", api.Grants).future(api.ContainerDevices(containers=[{"ids": ["gpu1"]}]))
    assert gpus.prefer(1, ["gpu2"]) == ["gpu2"]
    assert len(gpus.healthy()) == 3 and not pending.done()
    bare.start()
    assert pending.result(60).containers[0].nodes[0].host_path == str(bare.nodes[1])


def test_it_waits_for_both_ends_and_registers_with_each_new_kubelet(bare, kubelet):
    kubelet.stop()
    kubelet.start_plugin("--name", "GPUs=nvidia.com/gpu")
    bare.configure(extra=ALL).start()
    eventually(lambda: "cannot offer nvidia.com/gpu" in kubelet.log.read_text())
    for _ in range(3):
        assert len(kubelet.start().endpoint("nvidia.com/gpu").healthy()) == 4
        kubelet.stop()


def test_a_change_of_pool_reaches_the_kubelet(bare, gpus):
    bare.stop()
    bare.config.write_text(bare.config.read_text().replace("gpu1, gpu2, gpu3]", "gpu0]"))
    bare.start()
    eventually(lambda: list(gpus.devices) == ["gpu0"])


def test_bad_requests_get_their_status(gpus):
    for id in ("gpu9", "gpu0", "", "é\n" * 5000):
        assert failure(gpus.allocate, "gpu1", id)[0] == Status.NOT_FOUND
        assert failure(gpus.prefer, 1, [id])[0] == Status.NOT_FOUND
        assert failure(gpus.prefer, 1, ["gpu1"], [id])[0] == Status.NOT_FOUND
        assert failure(gpus.pre_start(id).result)[0] == Status.NOT_FOUND
    assert failure(gpus.allocate, "gpu9")[1] == "allot.io/gpu has no device 'gpu9'"
    assert failure(gpus.allocate, "gpu1", "gpu1") == (Status.INVALID_ARGUMENT, "device gpu1 is named twice")
    for size, must_include in ((-1, []), (3, []), (2**31 - 1, []), (1, ["gpu1", "gpu2"])):
        assert failure(gpus.prefer, size, ["gpu1", "gpu2"], must_include)[0] == Status.INVALID_ARGUMENT

    for name in ("Allocate", "GetPreferredAllocation"):
        assert failure(gpus.method(name), b"\n\0" * 65)[0] == Status.INVALID_ARGUMENT
    for name in ("Allocate", "GetPreferredAllocation", "PreStartContainer", "ListAndWatch"):
        for malformed in (b"\n\x7fshort", b"\xff" * 40):
            assert failure(gpus.method(name), malformed)[0] == Status.INTERNAL
        code, details = failure(gpus.method(name), b"\n" * (3 << 20))
        assert code == Status.RESOURCE_EXHAUSTED and "limit of 524288" in details
    assert failure(gpus.method("Reboot"), b"")[0] == Status.UNIMPLEMENTED
    assert (
        failure(gpus.method("Allocate"), b"\n\0" * 500, compression=grpc.Compression.Gzip)[0]
        == Status.UNIMPLEMENTED
    )
    several = gpus.channel.stream_unary("/v1beta1.DevicePlugin/Allocate")
    assert failure(several, iter([b"", b""]))[0] == Status.UNIMPLEMENTED
    assert failure(several, iter([]))[0] == Status.INTERNAL
    assert gpus.allocate("gpu1").nodes and len(gpus.healthy()) == 3


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def exchange(path, data):
    """All that the plugin says before it hangs up, once we have stopped sending."""
    with socket.socket(socket.AF_UNIX) as raw:
        raw.settimeout(30)
        raw.connect(str(path))
        raw.sendall(data)
        raw.shutdown(socket.SHUT_WR)
        return raw.makefile("rb").read()


def test_broken_http2_costs_only_its_own_connection(gpus):
    fields = {
        ":path": "/v1beta1.DevicePlugin/Allocate",
        ":authority": str(gpus.path),
        "content-type": "application/grpc",
    }
    block = b"".join(
        b"\0" + bytes([len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
        for name, value in fields.items()
    )
    opening = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0)
    call = opening + frame(1, 4, 1, block)
    whole = call + frame(0, 1, 1, b"\0\0\0\0\x08\n\x06\n\x04gpu1")

    # An empty request has an empty reply, though some kubelets give a path as the authority.
    assert frame(0, 0, 1, b"\0" * 5) in exchange(gpus.path, call + frame(0, 1, 1, b"\0" * 5))
    for data in (
        b"GET / HTTP/1.1\r\n\r\n",
        opening + b"\xff" * 100,
        opening + frame(1, 5, 1, b"\xff" * 20),
        opening + frame(0, 1, 7, b"stray"),
        call + frame(0, 1, 1, b"\0\xff\xff\xff\xff"),
        call + frame(0, 1, 1, b"\0\0\0\0\x09\n"),
        whole + frame(3, 0, 1, b"\0\0\0\x08"),
        whole + frame(1, 5, 1, block) + frame(0, 1, 1, b"more"),
        *(whole[:length] for length in range(len(opening), len(whole) + 1)),
    ):
        assert b"gpu2" not in exchange(gpus.path, data)
    assert gpus.allocate("gpu2").nodes and len(gpus.healthy()) == 3


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--name", "gpu"], "is not RESOURCE=NAME"),
        (["--name", "gpu=nvidia"], "is not a domain, a slash"),
        (["--name", "gpu=a.com/" + "g" * 64], "up to 63"),
        (["--name", "gpu=kubernetes.io/gpu"], "own domain"),
        (["--name", "gpu=bitstream.allot.io/gpu"], "kept for bitstreams"),
        (["--name", "gpu=a.com/x", "--name", "fpga=a.com/x"], "gpu is already named a.com/x"),
        (["--bitstreams", "here"], "not an absolute path"),
        (["--kubelet-dir", "missing"], "cannot open the kubelet's folder missing"),
        (["stray"], "unexpected argument 'stray'"),
    ],
)
def test_bad_options_are_refused(bare, flags, complaint):
    assert complaint in bare.run("allot-kubernetes", "--kubelet-dir", bare.dir, *flags, check=1).stderr


def test_only_one_runs_and_only_as_root(bare, kubelet, gpus):
    command = ("allot-kubernetes", "--kubelet-dir", kubelet.dir)
    assert "already serves" in bare.run(*command, check=1).stderr
    assert "must run as root" in bare.run(*command, check=1, user=ALICE).stderr
    assert gpus.allocate("gpu1").nodes
