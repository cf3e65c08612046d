"""GetRuntimeSpec: what a container needs in order to use some devices."""

import json
import socket
from pathlib import Path

import pytest
from harness import ALICE, BOB, STANDIN_MAJOR, eventually, make_node
from nvidia_machine import NVIDIA_MAJOR, uuid, uuids, without_real_gpus
from raw_calls import call_each, reply_to
from scripted import ScriptedPlugin, configure_plugins
from vendor_cdi import install_vendor_spec

pytestmark = pytest.mark.root


def spec_of(machine, **parameters):
    return next(call_each(machine, "GetRuntimeSpec", [parameters]))["spec"]


def refusal_of(machine, **parameters):
    return reply_to(machine, "GetRuntimeSpec", **parameters)["parameters"]["message"]


@pytest.fixture
def gpus(nvidia):
    nvidia.machine.daemon_env["ALLOT_CDI_PATH"] = str(nvidia.machine.dir / "cdi")
    nvidia.install(minors=(2, 3, 0, 1))
    nvidia.add_node("nvidiactl", NVIDIA_MAJOR, 255)
    nvidia.add_node("nvidia-uvm", STANDIN_MAJOR + 5, 0)
    nvidia.configure()
    nvidia.machine.start()
    return nvidia


def test_it_has_the_devices_nodes_and_variables(machine):
    spec = spec_of(machine, devices=["gpu3", "gpu1", "gpu3"])
    nodes = [str(machine.nodes[1]), str(machine.nodes[3])]
    assert spec["nodes"] == nodes
    assert spec["environment"] == {"ALLOT_DEVICES": "gpu1,gpu3", "ALLOT_DEVICE_NODES": ",".join(nodes)}
    assert "there is no device 'gpu9'" in refusal_of(machine, devices=["gpu9"])
    assert "in no pool" in refusal_of(machine, devices=["gpu0"], prepare=True)


def test_users_may_ask_only_about_their_own_running_jobs(machine):
    job = machine.hold("a", "--device", "gpu2", user=ALICE)
    machine.pid_of("a")
    spec = reply_to(machine, "GetRuntimeSpec", ALICE, job=job)["parameters"]["spec"]
    assert (spec["nodes"], spec["environment"]["ALLOT_JOB_ID"]) == ([str(machine.nodes[2])], str(job))
    assert "is not yours" in refusal_of(machine, user=BOB, job=job)
    assert "only an admin" in refusal_of(machine, user=ALICE, devices=["gpu2"])
    machine.let_go("a")
    machine.allot("wait", job)
    assert "is not running" in refusal_of(machine, job=job)


def test_a_plugin_adds_mounts_volumes_and_a_runtime(bare):
    plugin = ScriptedPlugin(bare, "board")
    control = make_node(bare.dir / "control", STANDIN_MAJOR, 9)
    plugin.on("allocated", "env BOARD 7")
    lines = ["mount /opt/acme /acme", "volume cache /cache", "runtime acme", "warn mind", "cdi a.com/b=c"]
    plugin.on("container", f"node {control}", "env INSIDE yes", *lines)
    configure_plugins(bare, plugin)
    bare.config.write_text(bare.config.read_text() + "pools: {yarn: [board0]}\n")
    bare.start()

    assert spec_of(bare, devices=["board0"]) == {
        "environment": {"ALLOT_DEVICES": "board0", "ALLOT_DEVICE_NODES": "", "INSIDE": "yes"},
        "nodes": [str(control)],
        "mounts": [{"host_path": "/opt/acme", "container_path": "/acme", "read_only": True}],
        "volumes": [{"name": "cache", "driver": "local", "container_path": "/cache", "read_only": False}],
        "runtime": "acme",
        "cdi_devices": [],
        "hooks": [],
        "warnings": ["mind"],
    }
    # It has not said that `allocated` is harmless, so a mere question must not reach that.
    assert plugin.hooks() == []
    assert spec_of(bare, devices=["board0"], prepare=True)["environment"]["BOARD"] == "7"

    plugin.on("container", "mount opt /acme")
    assert "'opt' is not an absolute path" in refusal_of(bare, devices=["board0"])
    plugin.on("container", "crash")
    assert "plugin" in refusal_of(bare, devices=["board0"])


def test_a_caller_may_leave_while_a_plugin_is_being_asked(bare):
    plugin = ScriptedPlugin(bare, "board")
    plugin.block("container")
    configure_plugins(bare, plugin).start()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(bare.socket))
        call = {"method": "io.allot.GetRuntimeSpec", "parameters": {"devices": ["board0"]}}
        connection.sendall(json.dumps(call).encode() + b"\0")
        eventually(lambda: plugin.calls("container"))
    bare.allot("info")
    plugin.unblock("container")
    assert spec_of(bare, devices=["board0"])["environment"]["ALLOT_DEVICES"] == "board0"


@without_real_gpus
@pytest.mark.skipif(Path("/usr/bin/nvidia-container-runtime").exists(), reason="that would bring libraries")
def test_nvidia_says_when_there_would_be_no_driver_libraries(gpus):
    spec = spec_of(gpus.machine, devices=[uuid(0), uuid(2)])
    assert [Path(node).name for node in spec["nodes"]] == ["nvidia2", "nvidia0", "nvidiactl", "nvidia-uvm"]
    assert spec["environment"]["CUDA_VISIBLE_DEVICES"] == "0,1"
    assert spec["environment"]["NVIDIA_VISIBLE_DEVICES"] == uuids(0, 2)
    (warning,) = spec["warnings"]
    assert "no NVIDIA driver libraries" in warning


@without_real_gpus
def test_nvidia_uses_its_vendors_spec_unless_that_is_stale(gpus):
    machine, folder = gpus.machine, gpus.machine.dir / "cdi"
    install_vendor_spec(folder, {uuid(0): gpus.dev / "nvidia2"}, "/lib/libcuda.so.550")
    (folder / "broken.yaml").write_text("a: &a [*a, *a, *a, *a]\n")
    (folder / "worse.json").write_text("{[")

    spec = spec_of(machine, devices=[uuid(0)])
    assert (spec["cdi_devices"], spec["mounts"], spec["warnings"]) == ([f"nvidia.com/gpu={uuid(0)}"], [], [])
    spec = spec_of(machine, devices=[uuid(0)], inline_cdi=True)
    assert (spec["cdi_devices"], spec["environment"]["NVIDIA_VISIBLE_DEVICES"]) == ([], "void")
    assert [(mount["host_path"], mount["read_only"]) for mount in spec["mounts"]] == [
        ("/lib/libcuda.so.550", True)
    ]
    assert spec["hooks"] == [
        {"stage": "createContainer", "path": "/usr/bin/true", "arguments": ["hook", "update-ldcache"]}
    ]

    install_vendor_spec(folder, {uuid(0): gpus.dev / "nvidia0"}, "/lib/libcuda.so.550.1")
    assert "nvidia0, which belongs to gpu2" in refusal_of(machine, devices=[uuid(0)])
