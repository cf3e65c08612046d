"""The NVIDIA side of a machine: what the stand-in NVML tells, and nodes with no driver behind them."""

from pathlib import Path

import pytest
from harness import STANDIN_MAJOR, eventually, is_alive
from sysfs import Sysfs, write

NVIDIA_MAJOR, CAPS_MAJOR = 195, STANDIN_MAJOR + 3
LOST, DRIVER_NOT_LOADED, VERSION_MISMATCH, HANG = "!15", "!9", "!18", "!hang"
DOUBLE_BIT_ECC, XID = 0x2, 0x8
ANY_INSTANCE = 0xFFFFFFFF
VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES", "ALLOT_GPU_UUIDS")

without_real_gpus = pytest.mark.skipif(
    Path("/proc/driver/nvidia").exists(), reason="the nodes would open real GPUs; use make test-hardware"
)


def uuid(number):
    return f"GPU-{number:08x}-aaaa-4bbb-8ccc-0123456789ab"


def uuids(*numbers):
    return ",".join(map(uuid, numbers))


def mig_uuid(index, gi, ci=0):
    return f"MIG-{index:08x}-{gi:04x}-5bbb-8ccc-{ci:012x}"


def capability_minors():
    """Numbered as in the driver's nv-caps.c: minor 0 is NVLink's, and every possible instance follows."""
    names = ["config", "monitor"]
    for gpu in range(32):
        for gi in range(15):
            names += [f"gpu{gpu}/gi{gi}/access", *(f"gpu{gpu}/gi{gi}/ci{ci}/access" for ci in range(8))]
    return {name: minor for minor, name in enumerate(names, start=1)}


CAPABILITIES = capability_minors()


def cap(name):
    return f"nvidia-cap{CAPABILITIES[name]}"


class Nvidia(Sysfs):
    """A GPU is a dict of the keys that tests/standins/ reads. GPU i starts at index i, with `uuid(i)`."""

    def __init__(self, machine):
        super().__init__(machine)
        self.description = machine.dir / "nvml.txt"
        self.driver = "ok"
        self.gpus = []
        self.instances = {}  # by the GPU's index and their own
        machine.daemon_env |= {
            "LD_LIBRARY_PATH": str(machine.prefix / "standins"),
            "ALLOT_STANDIN_NVML": str(self.description),
        }

    def add_gpu(self, minor, **facts):
        index = len(self.gpus)
        usual = {
            "state": "ok",
            "uuid": uuid(index),
            "name": "Stand-in GPU",
            "minor": minor,
            "pci": f"0000:{0x3A + index:02x}:00.0",
            "memory": "81920 1024 512",
            "event_types": XID | DOUBLE_BIT_ECC,
        }
        self.gpus.append(usual | facts)
        self.add_node(f"nvidia{minor}", NVIDIA_MAJOR, minor)

    def install(self, minors=(2, 3, 0, 1)):
        for minor in minors:
            self.add_gpu(minor)
        return self.publish()

    def use_old_driver(self):
        folder = write(self.machine.dir / "old")
        (folder / "libnvidia-ml.so.1").symlink_to(self.machine.prefix / "standins/libold-nvidia-ml.so")
        self.machine.daemon_env["LD_LIBRARY_PATH"] = str(folder)

    def add_drm_nodes(self, index, card, render):
        folder = self.add_drm(self.add_pci(self.gpus[index]["pci"], "nvidia", 0x10DE), card, render)
        (folder / "drm/controlD64").touch()

    def add_capability_node(self, name):
        if not (self.dev / "nvidia-caps" / cap(name)).exists():
            self.add_node(f"nvidia-caps/{cap(name)}", CAPS_MAJOR, CAPABILITIES[name])

    def load_capabilities(self):
        table = "\n".join(f"{name} {minor}" for name, minor in CAPABILITIES.items())
        write(self.proc / "driver/nvidia-caps", **{"mig-minors": table})
        self.add_major("nvidia-caps-imex-channels", CAPS_MAJOR + 1)
        self.add_major("nvidia-caps", CAPS_MAJOR)
        self.add_capability_node("config")
        self.add_capability_node("monitor")
        return self

    def add_instance(self, index, gi, ci=0, profile="1g.10gb", **facts):
        """Takes the GPU's first free place, and puts it in MIG mode. Returns the instance's UUID."""
        gpu = self.gpus[index]
        place = next(place for place in range(7) if (index, place) not in self.instances)
        usual = {"state": "ok", "uuid": mig_uuid(index, gi, ci), "name": f"{gpu['name']} MIG {profile}"}
        self.instances[index, place] = usual | {"gi": gi, "ci": ci, "memory": "9728 12 0"} | facts
        self.add_capability_node(f"gpu{gpu['minor']}/gi{gi}/access")
        self.add_capability_node(f"gpu{gpu['minor']}/gi{gi}/ci{ci}/access")
        self.change(index, mig=1)
        return self.instances[index, place]["uuid"]

    def set_path(self, a, b, path):
        self.gpus[a][f"path{b}"] = self.gpus[b][f"path{a}"] = path

    def add_links(self, index, count, kind, address, state="up"):
        gpu = self.gpus[index]
        first = sum(key.startswith("link") for key in gpu)
        gpu |= {f"link{link}": f"{state} {kind} {address}" for link in range(first, first + count)}

    def join(self, a, b, count, state="up"):
        self.add_links(a, count, "gpu", self.gpus[b]["pci"], state)
        self.add_links(b, count, "gpu", self.gpus[a]["pci"], state)

    def publish(self):
        subjects = {"driver": {"state": self.driver, "count": len(self.gpus)}} | dict(enumerate(self.gpus))
        subjects |= {f"{index}.{place}": facts for (index, place), facts in self.instances.items()}
        lines = [
            f"{subject} {key} {value}"
            for subject, facts in subjects.items()
            for key, value in facts.items()
            if value is not None
        ]
        write(self.machine.dir, **{self.description.name: "\n".join(lines)})
        return self

    def set_driver(self, state):
        self.driver = state
        self.publish()

    def change(self, index, **facts):
        """None takes a fact away."""
        self.gpus[index] |= facts
        return self.publish()

    def _notes(self, suffix):
        path = Path(f"{self.description}.{suffix}")
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def hung_calls(self):
        """The caller's pid, for each call that has ever blocked."""
        return [int(pid) for (pid,) in self._notes("hangs")]

    def raise_event(self, index, xid, gi=ANY_INSTANCE, ci=ANY_INSTANCE, kind=XID):
        """Waits for a listener first, since the driver keeps nothing for one that comes later."""
        gpu = self.gpus[index]["uuid"]
        eventually(lambda: any(name == gpu and is_alive(pid) for name, pid in self._notes("watched")))
        with open(f"{self.description}.events", "a") as events:
            events.write(f"{gpu} {kind} {xid} {gi} {ci}\n")

    def configure(self, *plugins, **settings):
        super().configure("nvidia", **settings)

    def refusal(self, **settings):
        """What checking the config says of these settings."""
        self.configure(**settings)
        result = self.machine.run("allotd", "--check", "--config", self.machine.config, check=None)
        assert result.returncode != 0
        return result.stderr

    def plugin(self):
        return next(plugin for plugin in self.machine.json("info")["plugins"] if plugin["name"] == "nvidia")

    def states(self):
        return {device["name"]: device["state"] for device in self.machine.json("devices")}

    def await_check(self, index=0):
        """Returns when a check has ended that began after this call. The GPU must be answering."""
        for _ in range(2):
            celsius = self.gpus[index].get("temperature", 30) + 1
            self.change(index, temperature=celsius)
            eventually(lambda celsius=celsius: self._temperatures(index) == {celsius})

    def _temperatures(self, index):
        ours = (
            each for each in self.machine.json("devices") if each["attributes"].get("index") == str(index)
        )
        return {device["readings"].get("temperature") for device in ours if device["state"] != "offline"}

    def variables(self, *flags, **options):
        return {
            name: text for name, text in super().variables(*flags, **options).items() if name in VARIABLES
        }

    def granted(self, *flags):
        return self.variables(*flags)["ALLOT_GPU_UUIDS"]

    def links(self):
        """The score of each pair of whole GPUs, by their indexes."""
        devices = self.machine.json("topology")["devices"]
        index = {device["id"]: int(device["attributes"]["index"]) for device in devices}
        return {
            (index[device["id"]], index[other]): score
            for device in devices
            for other, score in device["links"].items()
            if index[device["id"]] < index[other]
        }
