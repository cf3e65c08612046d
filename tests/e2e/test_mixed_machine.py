"""Every plugin that finds its own hardware, on one stand-in machine."""

from collections import Counter
from pathlib import Path

import pytest
from fpga_cards import Bench
from harness import make_node
from vendors import Vendors

NVIDIA_MAJOR = 195
NVIDIA = "GPU-00000000-aaaa-4bbb-8ccc-0123456789ab"
OTHER_PLUGINS = ("accel", "amd", "dfl", "intel", "nec", "xrt")

pytestmark = [
    pytest.mark.root,
    pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="the nodes would open real GPUs"),
]


class Workstation(Vendors, Bench):
    def configure(self, *plugins, **settings):
        super().configure(*plugins, **settings)
        nvidia = "devices:\n  - {plugin: nvidia, dev: dev, sys: sys}\n"
        self.machine.config.write_text(self.machine.config.read_text().replace("devices:\n", nvidia))

    def add_nvidia(self, address, render):
        self.add_drm(self.add_pci(address, "nvidia", 0x10DE), card=render - 127, render=render)
        make_node(self.dev / "nvidia0", NVIDIA_MAJOR, 0)
        facts = ("state ok", f"uuid {NVIDIA}", "name Stand-in GPU", "minor 0", f"pci {address}")
        lines = ["driver state ok", "driver count 1", *(f"0 {fact}" for fact in facts)]
        (self.machine.dir / "nvml.txt").write_text("\n".join(lines))
        self.machine.daemon_env |= {
            "LD_LIBRARY_PATH": str(self.machine.prefix / "standins"),
            "ALLOT_STANDIN_NVML": str(self.machine.dir / "nvml.txt"),
        }


@pytest.fixture
def box(bare):
    """An NVIDIA card, beside a BMC and the integrated GPUs of both processor makers."""
    box = Workstation(bare)
    box.add_bmc()
    box.add_intel("0000:00:02.0", 128)
    box.add_apu(1, "0000:0e:00.0", 129)
    box.add_nvidia("0000:01:00.0", 130)
    return box


NOBODYS = {"card0", "card1", "renderD128", "card2", "renderD129"}


def test_a_gpu_job_on_an_nvidia_workstation_gets_the_card(box):
    assert list(box.start(*OTHER_PLUGINS).devices()) == [NVIDIA]
    assert box.can_open("-g", 1) == NOBODYS | {"kfd", "nvidia0", "card3", "renderD130"}
    seen = box.variables("-g", 1)
    assert seen["CUDA_VISIBLE_DEVICES"] == "0"
    assert (seen["ROCR_VISIBLE_DEVICES"], seen["ZE_AFFINITY_MASK"]) == ("", "9999")


def test_each_device_and_each_node_has_one_owner(box):
    box.add_amd(2, "0000:23:00.0", 131, 0xA1)
    box.add_intel("0000:33:00.0", 132, "xe")
    box.add_accel("0000:00:0b.0", 0, "intel_vpu", 0x8086)
    box.add_ve("0000:43:00.0", 0, slot=0)
    box.add_alveo("0000:53:00.1", 20)
    box.add_dfl("0000:63:00.0", 30)
    machine = box.start(*OTHER_PLUGINS)
    devices = machine.devices()
    amd = "GPU-00000000000000a1"

    assert {name: (each["plugin"], each["state"]) for name, each in devices.items()} == {
        "accel-0000:00:0b.0": ("accel", "free"),
        amd: ("amd", "free"),
        "dfl-0000:63:00.0": ("dfl", "free"),
        "intel-0000:33:00.0": ("intel", "free"),
        "ve-0000:43:00.0": ("nec", "free"),
        NVIDIA: ("nvidia", "free"),
        "xrt-0000:53:00.1": ("xrt", "free"),
    }
    assert set(Counter(node for each in devices.values() for node in each["nodes"]).values()) == {1}
    open_to_all = box.can_open()
    assert NOBODYS <= open_to_all
    for name, device in devices.items():
        own = {Path(node).name for node in device["nodes"]}
        assert own and box.can_open("--device", name) - open_to_all - {"veslot0"} == own

    # The empty list that hides NVIDIA's GPUs would make HIP hide AMD's too.
    seen = box.variables("--device", amd)
    assert seen["ROCR_VISIBLE_DEVICES"] == amd and "CUDA_VISIBLE_DEVICES" not in seen
    seen = box.variables("--device", NVIDIA)
    assert (seen["ROCR_VISIBLE_DEVICES"], seen["CUDA_VISIBLE_DEVICES"]) == ("", "0")
