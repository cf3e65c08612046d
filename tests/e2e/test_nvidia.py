"""The nvidia plugin, through the real daemon, on a stand-in NVML and nodes with no driver behind them."""

import ctypes.util
import json
import os
import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import ALICE, STANDIN_MAJOR, eventually, is_alive, make_node

NVIDIA_MAJOR = 195
GPU_IS_LOST, DRIVER_NOT_LOADED, VERSION_MISMATCH = 15, 9, 18
VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES", "ALLOT_GPU_UUIDS")

pytestmark = pytest.mark.skipif(
    Path("/proc/driver/nvidia").exists(), reason="the nodes would open real GPUs; use make test-hardware"
)


@dataclass
class Gpu:
    uuid: str
    minor: int
    pci: str
    state: str | int = "ok"


def uuid(number):
    return f"GPU-{number:08x}-aaaa-4bbb-8ccc-0123456789ab"


def uuids(*numbers):
    return ",".join(map(uuid, numbers))


class Nvidia:
    """The NVIDIA side of a machine. GPU i starts at index i, with `uuid(i)`."""

    def __init__(self, machine):
        self.machine = machine
        self.dev = machine.dir / "dev"
        self.sys = machine.dir / "sys"
        self.description = machine.dir / "nvml.txt"
        self.driver = "ok"
        self.gpus = []
        (self.dev / "dri").mkdir(parents=True)
        machine.daemon_env |= {
            "LD_LIBRARY_PATH": str(machine.prefix / "standins"),
            "ALLOT_STANDIN_NVML": str(self.description),
        }

    def install(self, minors=(2, 3, 0, 1)):
        self.gpus = [Gpu(uuid(i), minor, f"0000:{0x3A + i:02x}:00.0") for i, minor in enumerate(minors)]
        if os.geteuid() == 0:
            for minor in minors:
                make_node(self.dev / f"nvidia{minor}", NVIDIA_MAJOR, minor)
        self.publish()
        return self

    def add_drm_nodes(self, index, **minors):
        address = self.gpus[index].pci
        device = self.sys / "bus/pci/devices" / address
        for name, minor in minors.items():
            (device / "drm" / name).mkdir(parents=True)
            (device / "drm" / name / "dev").write_text(f"{STANDIN_MAJOR}:{minor}\n")
            make_node(self.dev / "dri" / name, STANDIN_MAJOR, minor)
        (device / "drm/controlD64").touch()
        driver = self.sys / "bus/pci/drivers/nvidia"
        driver.mkdir(parents=True, exist_ok=True)
        (driver / address).symlink_to(device)

    def publish(self):
        lines = [f"driver {self.driver}\n"]
        lines += [f"gpu {gpu.uuid} {gpu.minor} {gpu.pci} {gpu.state}\n" for gpu in self.gpus]
        draft = self.description.with_suffix(".new")
        draft.write_text("".join(lines))
        draft.rename(self.description)

    def set_driver(self, state):
        self.driver = state
        self.publish()

    def set_gpu(self, index, state):
        self.gpus[index].state = state
        self.publish()

    def configure(self, **settings):
        settings = {"dev": "dev", "sys": "sys", "interval": "1s"} | settings
        entry = "".join(f"    {name.replace('_', '-')}: {value}\n" for name, value in settings.items())
        self.machine.config.write_text(f"devices:\n  - plugin: nvidia\n{entry}resources: {{vcores: 16}}\n")

    def start(self, **settings):
        """Returns the machine when the first discovery has ended, one way or the other."""
        self.configure(**settings)
        self.machine.start()
        eventually(lambda: self.plugin()["state"] != "starting")
        return self.machine

    def plugin(self):
        return next(plugin for plugin in self.machine.json("info")["plugins"] if plugin["name"] == "nvidia")

    def await_device(self, number, state):
        def reached():
            device = self.machine.devices().get(uuid(number))
            return device and device["state"] == state and device

        return eventually(reached)

    def hung_calls(self):
        """The caller's pid, for each call that has ever blocked."""
        path = Path(f"{self.description}.hangs")
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    def opened_by(self, *flags, wrapper=()):
        """The names of the nodes that a job with these flags can open."""
        nodes = [path for path in self.dev.rglob("*") if path.is_char_device()]
        assert nodes
        output = self.machine.allot("run", *flags, "--", *wrapper, "can-open", *nodes).stdout
        return set(output.replace(",", " ").split())

    def variables_of(self, *flags, **options):
        output = self.machine.allot("run", *flags, "--", "env", **options).stdout
        pairs = (line.partition("=") for line in output.splitlines())
        return {name: value for name, _, value in pairs if name in VARIABLES}


@pytest.fixture
def nvidia(bare):
    return Nvidia(bare)


def states(machine):
    return {device["name"]: device["state"] for device in machine.json("devices")}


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
        "model": "Stand-in GPU",
        "memory": "81920",
        "index": "1",
        "minor": "3",
        "pci": "0000:3b:00.0",
    }
    assert nvidia.variables_of("-g", 4)["ALLOT_GPU_UUIDS"] == uuids(0, 1, 2, 3)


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
    assert nvidia.await_device(0, "free")["health"] == "ok"


def test_a_damaged_library_is_not_taken_for_a_machine_without_gpus(nvidia):
    machine = nvidia.machine
    (machine.dir / "libnvidia-ml.so.1").write_text("cut short")
    machine.daemon_env["LD_LIBRARY_PATH"] = str(machine.dir)
    nvidia.start()
    assert nvidia.plugin()["state"] == "failed"
    assert f"cannot load NVML: {machine.dir}/libnvidia-ml.so.1" in nvidia.plugin()["reason"]


def test_a_gpu_in_mig_mode_is_not_handed_out(nvidia):
    nvidia.install(minors=(0, 1)).set_gpu(0, "mig")
    device = nvidia.start().devices()[uuid(0)]
    assert device["state"] == "offline" and "MIG mode" in device["reason"]
    assert nvidia.variables_of("-g", 1)["ALLOT_GPU_UUIDS"] == uuid(1)


def test_an_unknown_memory_size_is_left_out(nvidia):
    nvidia.install().set_gpu(0, "no-memory")
    device = nvidia.start().devices()[uuid(0)]
    assert device["state"] == "free" and "memory" not in device["attributes"]


@pytest.mark.root
@pytest.mark.parametrize(("daemon_uid", "state"), [(None, "offline"), (ALICE, "free")])
def test_a_gpu_with_no_node_is_used_only_where_isolation_is_not_promised(nvidia, daemon_uid, state):
    nvidia.install().set_gpu(0, "no-minor")
    nvidia.machine.daemon_uid = daemon_uid
    device = nvidia.start().devices()[uuid(0)]
    assert (device["state"], device["nodes"]) == (state, [])


@pytest.mark.parametrize("value", ["soon", "0", "-1", "nan", "5m", "[1, 2]"])
def test_a_bad_probe_timeout_is_blamed_by_line(nvidia, value):
    machine = nvidia.machine
    nvidia.configure(probe_timeout=value)
    result = machine.run("allotd", "--check", "--config", machine.config, check=None)
    assert result.returncode != 0
    assert "config.yaml:6" in result.stderr and "probe-timeout takes" in result.stderr


def test_checking_the_config_leaves_the_driver_alone(nvidia):
    nvidia.install().set_driver("hang")
    nvidia.configure()
    nvidia.machine.run("allotd", "--check", "--config", nvidia.machine.config)
    assert nvidia.hung_calls() == []


# Numbering and variables


@pytest.mark.root
def test_a_job_opens_the_node_of_its_minor_not_of_its_index(nvidia):
    """https://github.com/google/gvisor/issues/9389"""
    nvidia.install(minors=(2, 3, 0, 1)).start()
    opened = [nvidia.opened_by("--device", f"gpu{index}") for index in range(4)]
    assert opened == [{"nvidia2"}, {"nvidia3"}, {"nvidia0"}, {"nvidia1"}]


@pytest.mark.root
def test_a_confined_job_counts_its_gpus_from_zero(nvidia):
    """https://github.com/AMD-AGI/Hyperloom/pull/1582"""
    machine = nvidia.install(minors=range(8)).start()
    machine.hold("first", "--device", "gpu0,gpu1,gpu2,gpu3")
    machine.pid_of("first")
    assert nvidia.variables_of("-g", 4) == {
        "CUDA_VISIBLE_DEVICES": "0,1,2,3",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "NVIDIA_VISIBLE_DEVICES": uuids(4, 5, 6, 7),
        "ALLOT_GPU_UUIDS": uuids(4, 5, 6, 7),
    }
    assert nvidia.opened_by("-g", 4) == {"nvidia4", "nvidia5", "nvidia6", "nvidia7"}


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
    assert nvidia.variables_of("--device", "gpu3,gpu1", env=inherited) == {
        "CUDA_VISIBLE_DEVICES": "0,1",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "NVIDIA_VISIBLE_DEVICES": uuids(1, 3),
        "ALLOT_GPU_UUIDS": uuids(1, 3),
    }
    assert nvidia.variables_of(env=inherited) == {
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
    assert nvidia.variables_of("--device", "gpu1,gpu3", user=user)["CUDA_VISIBLE_DEVICES"] == uuids(1, 3)
    assert nvidia.variables_of(user=user, env={"CUDA_VISIBLE_DEVICES": "0"})["CUDA_VISIBLE_DEVICES"] == ""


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
    nvidia.gpus[0].uuid, nvidia.gpus[1].uuid = uuid(1), uuid(0)
    nvidia.publish()
    nvidia.start()
    drained = machine.devices()[uuid(0)]
    assert (drained["name"], drained["state"]) == ("gpu1", "drained")
    assert nvidia.variables_of("-g", 1)["ALLOT_GPU_UUIDS"] == uuid(1)
    assert nvidia.opened_by("-g", 1) == {"nvidia0"}


# Isolation


@pytest.mark.root
def test_a_job_without_gpus_opens_none_whatever_its_variables_say(nvidia):
    """https://github.com/jcrist/skein/issues/200"""
    nvidia.install().start()
    make_node(nvidia.dev / "nvidiactl", NVIDIA_MAJOR, 255)
    make_node(nvidia.dev / "nvidia-modeset", NVIDIA_MAJOR, 254)
    make_node(nvidia.dev / "nvidia247", NVIDIA_MAJOR, 247)  # as if plugged in since the last discovery
    wrapper = ("env", "CUDA_VISIBLE_DEVICES=0,1,2,3", "NVIDIA_VISIBLE_DEVICES=all")
    assert nvidia.opened_by(wrapper=wrapper) == {"nvidiactl", "nvidia-modeset"}


@pytest.mark.root
def test_the_uvm_node_opens_whatever_its_major_and_whenever_it_appears(nvidia):
    """https://github.com/NVIDIA/nvidia-container-toolkit/issues/1934"""
    nvidia.install()
    for major in (STANDIN_MAJOR + 1, STANDIN_MAJOR + 2):
        machine = nvidia.start()
        uvm = make_node(nvidia.dev / "nvidia-uvm", major, 0)
        assert nvidia.opened_by("--device", "gpu0") == {"nvidia2", "nvidia-uvm"}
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
    nvidia.add_drm_nodes(0, card2=2, renderD129=129)
    nvidia.add_drm_nodes(1, card1=1, renderD128=128)
    make_node(nvidia.dev / "dri/card0", STANDIN_MAJOR, 0)  # another maker's display
    nvidia.start()
    assert nvidia.opened_by("--device", "gpu0") == {"nvidia0", "card2", "renderD129", "card0"}
    assert nvidia.opened_by() == {"card0"}


@pytest.mark.root
def test_gpus_stay_denied_while_the_driver_hangs_at_start_up(nvidia):
    nvidia.install().set_driver("hang")
    nvidia.add_drm_nodes(0, card1=1, renderD128=128)
    nvidia.configure()
    nvidia.machine.start()
    eventually(nvidia.hung_calls)
    assert nvidia.opened_by() == set()
    assert nvidia.plugin()["state"] == "starting"
    nvidia.set_driver("ok")
    assert nvidia.opened_by("--device", "gpu0") == {"nvidia2", "card1", "renderD128"}


# Faults


def test_a_gpu_that_is_lost_from_the_start_costs_only_itself(nvidia):
    """https://github.com/NVIDIA/k8s-device-plugin/issues/2038"""
    nvidia.install(minors=(0, 1, 2)).set_gpu(1, GPU_IS_LOST)
    machine = nvidia.start()
    assert states(machine) == {"gpu0": "free", "gpu1": "offline", "gpu2": "free"}
    lost = machine.json("devices")[1]
    assert lost["health"] == "faulty" and "GPU is lost" in lost["reason"] and lost["nodes"] == []
    assert nvidia.variables_of("-g", 2)["ALLOT_GPU_UUIDS"] == uuids(0, 2)

    nvidia.set_gpu(1, "ok")
    nvidia.await_device(1, "free")
    assert set(machine.devices()) == {uuid(0), uuid(1), uuid(2)}


def test_a_gpu_that_is_lost_later_keeps_its_uuid_and_is_waited_for(nvidia):
    machine = nvidia.install().start()
    nvidia.set_gpu(2, GPU_IS_LOST)
    lost = nvidia.await_device(2, "offline")
    assert "GPU is lost" in lost["reason"] and lost["nodes"] == [str(nvidia.dev / "nvidia0")]
    assert nvidia.variables_of("-g", 3)["ALLOT_GPU_UUIDS"] == uuids(0, 1, 3)

    job = machine.submit("true", "-g", 4)
    assert machine.show(job)["state"] == "waiting"
    nvidia.set_gpu(2, "ok")
    machine.allot("wait", job)


def test_a_lost_gpu_does_not_inherit_the_uuid_of_one_that_moved(nvidia):
    machine = nvidia.install(minors=(0, 1, 2)).start()
    del nvidia.gpus[0]
    nvidia.set_gpu(1, GPU_IS_LOST)
    nvidia.await_device(2, "offline")
    assert machine.devices()[uuid(1)]["state"] == "free"
    assert nvidia.variables_of("-g", 1)["ALLOT_GPU_UUIDS"] == uuid(1)


def test_a_hung_gpu_costs_only_itself_and_is_probed_once(nvidia):
    machine = nvidia.install().start(probe_timeout="1s")
    nvidia.set_gpu(1, "hang")
    assert "did not answer" in nvidia.await_device(1, "offline")["reason"]

    # Seeing another GPU go and come back shows that two more checks have run.
    nvidia.set_gpu(3, GPU_IS_LOST)
    nvidia.await_device(3, "offline")
    nvidia.set_gpu(3, "ok")
    nvidia.await_device(3, "free")
    assert len(nvidia.hung_calls()) == 1
    assert states(machine) == {"gpu0": "free", "gpu1": "offline", "gpu2": "free", "gpu3": "free"}
    assert nvidia.variables_of("-g", 3)["ALLOT_GPU_UUIDS"] == uuids(0, 2, 3)

    nvidia.set_gpu(1, "ok")
    assert nvidia.await_device(1, "free")["health"] == "ok"


def test_the_daemon_stops_cleanly_with_a_probe_stuck(nvidia):
    nvidia.install().set_gpu(0, "hang")
    machine = nvidia.start(probe_timeout="1s")
    [host] = nvidia.hung_calls()
    assert machine.stop() == 0
    eventually(lambda: not is_alive(host))


def test_a_hung_driver_leaves_the_daemon_answering(nvidia):
    """https://github.com/NVIDIA/gpu-monitoring-tools/issues/46"""
    machine = nvidia.install().start(timeout="2s")
    job = machine.hold("holder", "--device", "gpu0")
    pid = machine.pid_of("holder")
    nvidia.set_driver("hang")
    eventually(nvidia.hung_calls)

    started = time.monotonic()
    assert machine.show(job)["state"] == "running"
    assert time.monotonic() - started < 1.5

    assert nvidia.await_device(1, "offline")["health"] == "unknown"
    assert is_alive(pid)
    machine.allot("cancel", job)
    machine.await_state(job, "cancelled")
    assert not is_alive(pid)

    *earlier, _ = eventually(lambda: len(calls := nvidia.hung_calls()) >= 3 and calls, timeout=40)
    assert not any(map(is_alive, earlier))

    nvidia.set_driver("ok")
    eventually(lambda: set(states(machine).values()) == {"free"}, timeout=40)
