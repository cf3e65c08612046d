"""The nvidia plugin with whole GPUs: finding them, numbering them and keeping other jobs from them."""

import ctypes.util
import json
import os
import socket
import sys

import pytest
from harness import ALICE, STANDIN_MAJOR, eventually, make_node
from nvidia_machine import (
    DRIVER_NOT_LOADED,
    HANG,
    NVIDIA_MAJOR,
    VARIABLES,
    VERSION_MISMATCH,
    uuid,
    uuids,
    without_real_gpus,
)

pytestmark = without_real_gpus


# Discovery


def test_gpus_are_found_with_no_config(nvidia):
    machine = nvidia.install().machine.start()
    devices = eventually(lambda: machine.json("devices"))
    assert [(device["id"], device["name"], device["nodes"]) for device in devices] == [
        (uuid(0), "gpu0", ["/dev/nvidia2"]),
        (uuid(1), "gpu1", ["/dev/nvidia3"]),
        (uuid(2), "gpu2", ["/dev/nvidia0"]),
        (uuid(3), "gpu3", ["/dev/nvidia1"]),
    ]
    assert {(device["resource"], device["state"], device["health"]) for device in devices} == {
        ("gpu", "free", "ok")
    }
    assert devices[1]["attributes"] == {
        "vendor": "nvidia",
        "model": "Stand-in GPU",
        "memory": "81920",
        "index": "1",
        "minor": "3",
        "pci": "0000:3b:00.0",
    }
    assert nvidia.granted("-g", 4) == uuids(0, 1, 2, 3)


@pytest.mark.parametrize("missing", ["library", "driver", "gpus"])
def test_a_machine_without_gpus_still_runs_jobs(nvidia, missing):
    machine = nvidia.machine
    if missing == "library":
        if ctypes.util.find_library("nvidia-ml"):
            pytest.skip("the real library is installed")
        machine.daemon_env.clear()
    nvidia.set_driver(DRIVER_NOT_LOADED if missing == "driver" else "ok")
    machine.start()
    assert machine.allot("run", "--", "echo", "ran").stdout == "ran\n"
    assert "gpu" in machine.allot("run", "-g", 1, "--", "true", check=125).stderr
    assert machine.json("devices") == []
    assert "failed" not in {plugin["state"] for plugin in machine.json("info")["plugins"]}


def test_a_version_mismatch_is_explained_and_its_repair_noticed(nvidia):
    nvidia.install().set_driver(VERSION_MISMATCH)
    nvidia.start()
    assert nvidia.plugin()["state"] == "failed"
    assert "different versions" in nvidia.plugin()["reason"]
    nvidia.set_driver("ok")
    assert nvidia.await_device(uuid(0), "free")["health"] == "ok"


def test_a_damaged_library_is_not_taken_for_a_machine_without_gpus(nvidia):
    machine = nvidia.machine
    (machine.dir / "libnvidia-ml.so.1").write_text("cut short")
    machine.daemon_env["LD_LIBRARY_PATH"] = str(machine.dir)
    nvidia.start()
    assert nvidia.plugin()["state"] == "failed"
    assert f"cannot load NVML: {machine.dir}/libnvidia-ml.so.1" in nvidia.plugin()["reason"]


def test_an_unknown_memory_size_is_left_out(nvidia):
    nvidia.install().change(0, memory=None)
    device = nvidia.start().devices()[uuid(0)]
    assert device["state"] == "free" and "memory" not in device["attributes"]


@pytest.mark.root
@pytest.mark.parametrize(("daemon_uid", "state"), [(None, "offline"), (ALICE, "free")])
def test_a_gpu_with_no_node_is_used_only_where_isolation_is_not_promised(nvidia, daemon_uid, state):
    nvidia.install().change(0, minor=None)
    nvidia.machine.daemon_uid = daemon_uid
    device = nvidia.start().devices()[uuid(0)]
    assert (device["state"], device["nodes"]) == (state, [])


@pytest.mark.parametrize("value", ["soon", "0", "-1", "nan", "2h", "[1, 2]"])
def test_a_bad_probe_timeout_is_blamed_by_line(nvidia, value):
    said = nvidia.refusal(probe_timeout=value)
    assert "config.yaml:7" in said and "probe-timeout takes" in said


def test_checking_the_config_leaves_the_driver_alone(nvidia):
    nvidia.install().set_driver(HANG)
    nvidia.configure()
    nvidia.machine.run("allotd", "--check", "--config", nvidia.machine.config)
    assert nvidia.hung_calls() == []


# Numbering and variables


@pytest.mark.root
def test_a_job_opens_the_node_of_its_minor_not_of_its_index(nvidia):
    """https://github.com/google/gvisor/issues/9389"""
    nvidia.install(minors=(2, 3, 0, 1)).start()
    opened = [nvidia.can_open("--device", f"gpu{index}") for index in range(4)]
    assert opened == [{"nvidia2"}, {"nvidia3"}, {"nvidia0"}, {"nvidia1"}]


@pytest.mark.root
def test_a_confined_job_counts_its_gpus_from_zero(nvidia):
    """https://github.com/AMD-AGI/Hyperloom/pull/1582"""
    machine = nvidia.install(minors=range(8)).start()
    machine.hold("first", "--device", "gpu0,gpu1,gpu2,gpu3")
    machine.pid_of("first")
    assert nvidia.variables("-g", 4) == {
        "CUDA_VISIBLE_DEVICES": "0,1,2,3",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "NVIDIA_VISIBLE_DEVICES": uuids(4, 5, 6, 7),
        "ALLOT_GPU_UUIDS": uuids(4, 5, 6, 7),
    }
    assert nvidia.can_open("-g", 4) == {"nvidia4", "nvidia5", "nvidia6", "nvidia7"}


@pytest.mark.root
def test_a_confined_job_can_parse_its_gpus_as_integers(nvidia):
    """https://github.com/vllm-project/vllm/issues/13815"""
    machine = nvidia.install().start()
    program = "import os; print([int(gpu) for gpu in os.environ['CUDA_VISIBLE_DEVICES'].split(',')])"
    result = machine.allot("run", "--device", "gpu1,gpu3", "--", sys.executable, "-c", program)
    assert result.stdout == "[0, 1]\n"


@pytest.mark.root
def test_inherited_variables_are_replaced(nvidia):
    nvidia.install().start()
    inherited = dict(zip(VARIABLES, ("3", "FASTEST_FIRST", "all", uuid(9)), strict=True))
    assert nvidia.variables("--device", "gpu3,gpu1", env=inherited) == {
        "CUDA_VISIBLE_DEVICES": "0,1",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "NVIDIA_VISIBLE_DEVICES": uuids(1, 3),
        "ALLOT_GPU_UUIDS": uuids(1, 3),
    }
    assert nvidia.variables(env=inherited) == {
        "CUDA_VISIBLE_DEVICES": "",
        "CUDA_DEVICE_ORDER": "FASTEST_FIRST",
        "NVIDIA_VISIBLE_DEVICES": "void",
        "ALLOT_GPU_UUIDS": "",
    }


def test_advisory_isolation_names_gpus_by_uuid(nvidia):
    user = ALICE if os.geteuid() == 0 else None
    nvidia.machine.daemon_uid = user
    machine = nvidia.install().start()
    assert machine.json("info")["isolation"] == "advisory"
    assert nvidia.variables("--device", "gpu1,gpu3", user=user)["CUDA_VISIBLE_DEVICES"] == uuids(1, 3)
    assert nvidia.variables(user=user, env={"CUDA_VISIBLE_DEVICES": "0"})["CUDA_VISIBLE_DEVICES"] == ""


@pytest.mark.root
def test_a_lease_names_gpus_by_uuid_because_its_caller_is_not_confined(nvidia):
    machine = nvidia.install().start()
    call = {"method": "io.allot.Acquire", "parameters": {"request": {"devices": ["gpu3"]}}}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(20)
        connection.connect(str(machine.socket))
        connection.sendall(json.dumps(call).encode() + b"\0")
        reply = b"".join(iter(lambda: connection.recv(1).rstrip(b"\0"), b""))
    assert f"CUDA_VISIBLE_DEVICES={uuid(3)}" in json.loads(reply)["parameters"]["environment"]


@pytest.mark.root
def test_a_drain_follows_the_uuid_when_gpus_are_renumbered(nvidia):
    machine = nvidia.install(minors=(0, 1)).start()
    machine.allot("drain", "gpu0")
    machine.stop()
    nvidia.gpus[0]["uuid"], nvidia.gpus[1]["uuid"] = uuid(1), uuid(0)
    nvidia.publish()
    nvidia.start()
    drained = machine.devices()[uuid(0)]
    assert (drained["name"], drained["state"]) == ("gpu1", "drained")
    assert nvidia.granted("-g", 1) == uuid(1)
    assert nvidia.can_open("-g", 1) == {"nvidia0"}


# Isolation


@pytest.mark.root
def test_a_job_without_gpus_opens_none_whatever_its_variables_say(nvidia):
    """https://github.com/jcrist/skein/issues/200"""
    nvidia.install().start()
    make_node(nvidia.dev / "nvidiactl", NVIDIA_MAJOR, 255)
    make_node(nvidia.dev / "nvidia-modeset", NVIDIA_MAJOR, 254)
    make_node(nvidia.dev / "nvidia247", NVIDIA_MAJOR, 247)  # as if plugged in since the last discovery
    wrapper = ("env", "CUDA_VISIBLE_DEVICES=0,1,2,3", "NVIDIA_VISIBLE_DEVICES=all")
    result = nvidia.machine.allot("run", "--", *wrapper, "can-open", *sorted(nvidia.dev.iterdir()))
    assert result.stdout == "nvidia-modeset,nvidiactl\n"


@pytest.mark.root
def test_the_uvm_node_opens_whatever_its_major_and_whenever_it_appears(nvidia):
    """https://github.com/NVIDIA/nvidia-container-toolkit/issues/1934"""
    nvidia.install()
    for major in (STANDIN_MAJOR + 1, STANDIN_MAJOR + 2):
        machine = nvidia.start()
        uvm = make_node(nvidia.dev / "nvidia-uvm", major, 0)
        assert nvidia.can_open("--device", "gpu0") == {"nvidia2", "nvidia-uvm"}
        machine.stop()
        uvm.unlink()


@pytest.mark.root
def test_a_users_job_can_have_a_setuid_helper_create_missing_nodes(nvidia):
    """After a boot, CUDA gets its nodes by running nvidia-modprobe, which is setuid root."""
    machine = nvidia.install().start()
    if os.statvfs(machine.dir).f_flag & os.ST_NOSUID:
        pytest.skip("the scratch folder is mounted nosuid")
    private = machine.dir / "alice"
    private.mkdir(0o700)
    os.chown(private, ALICE, ALICE)
    machine.run("install", "-m", "4755", "/bin/mknod", private / "mknod")
    (nvidia.dev / "nvidia2").unlink()
    script = (
        f"alice/mknod -m 666 dev/nvidia2 c {NVIDIA_MAJOR} 2 && "
        f"alice/mknod -m 666 dev/nvidia-uvm c {STANDIN_MAJOR + 1} 0 && "
        "can-open dev/nvidia2 dev/nvidia3 dev/nvidia-uvm"
    )
    result = machine.allot("run", "--device", "gpu0", "--", "sh", "-c", script, user=ALICE)
    assert result.stdout == "nvidia2,nvidia-uvm\n"


@pytest.mark.root
def test_drm_nodes_go_with_their_gpu(nvidia):
    nvidia.install(minors=(0, 1))
    nvidia.add_drm_nodes(0, card=2, render=129)
    nvidia.add_drm_nodes(1, card=1, render=128)
    make_node(nvidia.dev / "dri/card0", STANDIN_MAJOR, 0)  # another maker's display
    nvidia.start()
    assert nvidia.can_open("--device", "gpu0") == {"nvidia0", "card2", "renderD129", "card0"}
    assert nvidia.can_open() == {"card0"}


@pytest.mark.root
def test_gpus_stay_denied_while_the_driver_hangs_at_start_up(nvidia):
    nvidia.install().set_driver(HANG)
    nvidia.add_drm_nodes(0, card=1, render=128)
    nvidia.configure()
    nvidia.machine.start()
    eventually(nvidia.hung_calls)
    assert nvidia.can_open() == set()
    assert nvidia.plugin()["state"] == "starting"
    nvidia.set_driver("ok")
    assert nvidia.can_open("--device", "gpu0") == {"nvidia2", "card1", "renderD128"}
