"""Plugs each vendor's devices into a stand-in sysfs, with the files that its driver makes."""

from harness import ALICE, eventually
from sysfs import ACCELERATOR_CLASS, Sysfs, link, write

# Like the harness's major, these are reserved for local use.
KFD_MAJOR, ACCEL_MAJOR, VE_MAJOR = 60, 61, 62
GIB = 1 << 30

PCI_IDS = """\
# Vendors, their devices, and subsystems

1002  Advanced Micro Devices, Inc. [AMD/ATI]
\t56a0  Not Intel's
\t740f  Aldebaran/MI200 [Instinct MI210]

8086  Intel Corporation
\t0bd5  Ponte Vecchio XT (2 Tile) [Data Center GPU Max 1550]
\t\t56a0 0001  A subsystem
\t56a0  DG2 [Arc A770]
"""


def properties(**values):
    return "\n".join(f"{name} {value}" for name, value in values.items())


def location_id(address):
    _, bus, rest = address.split(":")
    return int(bus, 16) << 8 | int(rest[:2], 16) << 3 | int(rest[3])


class Vendors(Sysfs):
    def __init__(self, machine):
        super().__init__(machine)
        self.kfd = self.sys / "devices/virtual/kfd/kfd"
        self.nodes = self.kfd / "topology/nodes"
        (machine.dir / "pci.ids").write_text(PCI_IDS)
        self.degrees = 50
        self.reboot("first")

    def reboot(self, boot_id):
        write(self.proc / "sys/kernel/random", boot_id=boot_id)

    def without_root(self):
        """The daemon, and the options for its clients, of a user's own instance."""
        self.machine.daemon_uid = ALICE
        return {"user": ALICE}

    def links(self):
        return {device["id"]: device["links"] for device in self.machine.json("topology")["devices"]}

    def await_check(self, card, device_id):
        """Returns when a health check has run from start to end. The card must have a first sensor."""
        for _ in range(2):
            self.degrees += 1
            write(card / "hwmon/hwmon3", temp1_input=self.degrees * 1000)
            eventually(
                lambda: self.machine.devices()[device_id]["readings"].get("temperature") == self.degrees
            )

    def load_kfd(self):
        if not self.kfd.exists():
            write(self.kfd, dev=f"{KFD_MAJOR}:0")
            write(self.nodes / "0", properties=properties(cpu_cores_count=16, simd_count=0))
            link(self.sys / "class/kfd/kfd", self.kfd)
            self.add_node("kfd", KFD_MAJOR, 0)

    def add_kfd_node(self, node, address, render, unique_id, partition=0):
        self.load_kfd()
        bank = properties(heap_type=1, size_in_bytes=64 * GIB)
        write(self.nodes / f"{node}/mem_banks/0", properties=bank)
        values = properties(
            cpu_cores_count=0,
            simd_count=416,
            gfx_target_version=90010,
            location_id=location_id(address) | partition,
            domain=int(address[:4], 16),
            drm_render_minor=render,
            local_mem_size=0,
            unique_id=unique_id,
        )
        write(self.nodes / str(node), properties=values)

    def add_xgmi(self, one, other, weight=15, least=50000, most=50000):
        for start, end in ((one, other), (other, one)):
            values = {"node_to": end, "weight": weight, "min_bandwidth": least, "max_bandwidth": most}
            write(self.nodes / f"{start}/io_links/{end}", properties=properties(type=11, **values))

    def add_amd(self, node, address, render, unique_id, **files):
        card = self.add_pci(address, "amdgpu", 0x1002, 0x740F, **files)
        write(card / "hwmon/hwmon3", temp1_input=41000)
        self.add_kfd_node(node, address, render, unique_id)
        return self.add_drm(card, card=render - 127, render=render)

    def add_apu(self, node, address, render):
        card = self.add_amd(node, address, render, unique_id=0)
        write(card / "hwmon/hwmon3", in1_input=850)
        return card

    def add_intel(self, address, render, driver="i915", device=0x56A0):
        return self.add_drm(self.add_pci(address, driver, 0x8086, device), card=render - 127, render=render)

    def add_bmc(self):
        return self.add_drm(self.add_pci("0000:02:00.0", "ast", 0x1A03), card=0)

    def add_accel(self, address, minor, driver="habanalabs", vendor=0x1DA3):
        self.add_major("accel", ACCEL_MAJOR)
        card = self.add_pci(address, driver, vendor, 0x1020, kind=ACCELERATOR_CLASS)
        self.add_class_device(card, "accel", f"accel/accel{minor}", ACCEL_MAJOR, minor)
        return card

    def add_ve(self, address, minor, slot):
        """Returns its folder in the class."""
        self.add_major("ve_drv", VE_MAJOR)
        card = self.add_pci(address, "ve_drv", 0x1BCF, 0x001C, kind=0x0B4000)
        folder = self.add_class_device(card, "ve", f"ve{minor}", VE_MAJOR, minor)
        if slot is not None:
            (self.dev / f"veslot{slot}").symlink_to(f"ve{minor}")
        return write(folder, ve_state=1, os_state=0, memory_size=48, ve_arch_class="ve1", serial="0a" * 16)
