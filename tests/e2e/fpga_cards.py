"""Stand-in FPGA cards, their vendors' tools and their bitstreams."""

import json
import shutil
import struct
from uuid import UUID

import pytest
from harness import REPO, SHARED_DATA, SYSTEM_PATH, eventually
from sysfs import ACCELERATOR_CLASS, Sysfs, link, write

ACL_MAJOR, PORT_MAJOR, FME_MAJOR, VFIO_MAJOR = 121, 122, 123, 124
MGMT_MAJOR, XVC_MAJOR, MAILBOX_MAJOR, MONITOR_MAJOR = 121, 125, 126, 127

INTERFACE, OTHER_INTERFACE = "69528db6-eb31-577a-8c36-68f9faa081f6", "9926ab6d-6c92-5a68-aabc-a7d84c545738"
MATMUL, FFT = "d8424dc4-a4a3-c413-f89e-433683f9040b", "f7df405c-bd7a-cf72-22f1-44b0b93acd18"
U280_SHELL = "xilinx_u280_gen3x16_xdma_base_1"

ONE = ("-r", "fpga=1")
TWO = ("-r", "fpga=2")


def capture(name):
    if not (SHARED_DATA / "fpga").is_dir():
        pytest.skip("needs ../shared/data")
    return (SHARED_DATA / "fpga" / name).read_text()


def gbs(image=MATMUL, interface=INTERFACE, logic=b"\xff" * 4096, metadata=None):
    clusters = [{"name": "afu", "total-contexts": 1, "accelerator-type-uuid": image}]
    described = {"version": 1, "afu-image": {"interface-uuid": interface, "accelerator-clusters": clusters}}
    text = json.dumps(described).encode() if metadata is None else metadata
    return UUID("58656f6e-4650-4741-b747-425376303031").bytes + struct.pack("<I", len(text)) + text + logic


def xclbin(image=MATMUL, interface=INTERFACE, platform=b"xilinx_u280_gen3x16_xdma_1_202211_1", **fields):
    """Field for field as XRT's `struct axlf`, with one section."""
    logic = fields.get("logic", b"\xff" * 4096)
    start = struct.pack("<8si28s256sQ", b"xclbin2", -1, b"\xff" * 28, b"\xff" * 256, 0x5EED)
    header = struct.pack(
        "<QQQHBBHH16s64s16s16sI4x",
        fields.get("length", 496 + len(logic)),
        1700000000,
        fields.get("rom_timestamp", 0),
        *(225, 2, 15),
        fields.get("mode", 1),
        0,
        UUID(interface).bytes if interface else b"",
        platform,
        UUID(image).bytes if image else b"",
        b"",
        fields.get("sections", 1),
    )
    return start + header + struct.pack("<I16s4xQQ", 0, b"logic", 496, len(logic)) + logic


class Bench(Sysfs):
    def __init__(self, machine):
        super().__init__(machine)
        self.bin = write(machine.dir / "bin")
        machine.daemon_env["PATH"] = f"{self.bin}:{SYSTEM_PATH}"

    def install(self, tool, name=None):
        """Puts a stand-in tool in the daemon's PATH."""
        return shutil.copy(REPO / "tests/standins/fpga" / tool, self.bin / (name or tool))

    def calls(self, start=""):
        """The tools' command lines so far, as lists of words."""
        log = self.machine.dir / "calls"
        lines = log.read_text().splitlines() if log.exists() else []
        return [line.split() for line in lines if line.startswith(start)]

    def bitstream(self, name, content):
        (self.machine.dir / name).write_bytes(content)
        return ("--bitstream", name)

    def await_attribute(self, device_id, name, value):
        eventually(lambda: self.machine.devices()[device_id]["attributes"].get(name) == value)

    def add_dfl(self, address, number, has_fme=True, interface=INTERFACE, device=0x09C4, **files):
        """Returns the folder of its region."""
        self.add_major("dfl-port", PORT_MAJOR)
        self.add_major("dfl-fme", FME_MAJOR)
        function = self.add_pci(address, "dfl-pci", 0x8086, device, ACCELERATOR_CLASS, **files)
        region = function / f"fpga_region/region{2 * number}"
        link(region / "device", function)
        self.add_port(region, number)
        if has_fme:
            fme = self._add_feature(region, f"dfl-fme.{number}", FME_MAJOR, number)
            write(fme / "errors", catfatal_errors="0x0", nonfatal_errors="0x0")
            slot = fme / f"dfl-fme-region.{number}/fpga_region/region{2 * number + 1}"
            link(write(slot, compat_id=UUID(interface).hex) / "device", slot.parent.parent)
            link(self.sys / "class/fpga_region" / slot.name, slot)
        link(self.sys / "class/fpga_region" / region.name, region)
        return region

    def add_port(self, region, number, slot=0):
        port = self._add_feature(region, f"dfl-port.{number}", PORT_MAJOR, number)
        write(port / "errors", errors="0x0")
        return write(port, id=slot, afu_id="0" * 32, power_state="0x0")

    def _add_feature(self, region, name, major, minor):
        self.add_node(name, major, minor)
        link(self.sys / f"dev/char/{major}:{minor}", write(region / name, dev=f"{major}:{minor}"))
        return region / name

    def add_vfio_function(self, region, address, group):
        """The virtual function through which an OFS card's workload is reached."""
        physical = region.parent.parent
        function = self.add_pci(address, "vfio-pci", 0x8086, 0xBCCF, ACCELERATOR_CLASS)
        link(physical / "virtfn0", function)
        link(function / "physfn", physical)
        link(function / "iommu_group", self.sys / f"kernel/iommu_groups/{group}")
        self.add_class_device(self.sys / "devices/virtual", "vfio", f"vfio/{group}", VFIO_MAJOR, group)

    def add_alveo(self, address, number, shell=U280_SHELL, interface=INTERFACE):
        """`address` is the user function's, and its folder is returned."""
        self.add_major("xclmgmt", MGMT_MAJOR)
        self.add_major("accel_mon", MONITOR_MAJOR)
        management = address[:-1] + "0"
        if not (self.sys / "bus/pci/devices" / management).exists():
            function = self.add_pci(management, "xclmgmt", 0x10EE, 0x500C, ACCELERATOR_CLASS)
            self.add_class_device(function, "xrt_mgmt", f"xclmgmt{number}", MGMT_MAJOR, number)
            self.add_sub_device(function, "xvc_pub.m", number, XVC_MAJOR, 100 + number)

        user = self.add_pci(address, "xocl", 0x10EE, 0x500D, ACCELERATOR_CLASS)
        self.add_drm(user, card=number, render=128 + number)
        self.add_sub_device(user, "xvc_pub.u", number, XVC_MAJOR, number)
        self.add_sub_device(user, "mailbox.u", number, MAILBOX_MAJOR, number)
        write(user / f"rom.u.{number}", VBNV=shell)
        write(user / f"xmc.u.{number}", xmc_fpga_temp=41, xmc_power=27500000)
        flags = {"dev_offline": 0, "device_bad_state": 0, "ready": "0x1"}
        return write(user, xclbinuuid=UUID(int=0), interface_uuids=UUID(interface).hex, **flags)

    def add_sub_device(self, function, kind, number, major, minor):
        """sysfs writes the slash in a node's name as '!'."""
        name, group = f"{kind}{number}.0", "xrt_user" if kind.endswith(".u") else "xrt_mgmt"
        self.add_node(f"xfpga/{name}", major, minor)
        folder = write(function / f"{kind}.{number}" / group / f"xfpga!{name}", dev=f"{major}:{minor}")
        link(self.sys / "class" / group / folder.name, folder)
