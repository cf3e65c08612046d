"""`allot plugin check` on each vendor's plugin, with two stand-in devices."""

import pytest
from fpga_cards import ACL_MAJOR, Bench
from nvidia_machine import Nvidia
from vendors import Vendors

ROOTS = ["dev=dev", "proc=proc", "sys=sys"]


def plug_amd(box, address, i):
    box.add_amd(i + 1, address, 128 + i, 0xA1 + i)


def plug_aocl(bench, address, i):
    bench.install("aocl")
    bench.add_node(f"aclref{i}", ACL_MAJOR, i)


def plug_dfl(bench, address, i):
    bench.install("fpgaconf")
    bench.add_dfl(address, i)


def plug_nvidia(driver, address, i):
    driver.add_gpu(i, pci=address)
    driver.publish()


def plug_xrt(bench, address, i):
    bench.install("xrt-smi")
    bench.add_alveo(address[:-1] + "1", i)


RIGS = {
    "accel": (Vendors, Vendors.add_accel),
    "amd": (Vendors, plug_amd),
    "aocl": (Bench, plug_aocl, f"cards=acl0/{ACL_MAJOR}:0,acl1/{ACL_MAJOR}:1"),
    "dfl": (Bench, plug_dfl),
    "intel": (Vendors, lambda box, address, i: box.add_intel(address, 128 + i)),
    "nec": (Vendors, lambda box, address, i: box.add_ve(address, i, slot=i)),
    "nvidia": (Nvidia, plug_nvidia),
    "xrt": (Bench, plug_xrt),
}


@pytest.mark.parametrize("name", RIGS)
def test_the_contract_holds_and_no_vendors_tool_is_run(bare, name):
    kind, plug, *settings = RIGS[name]
    rig = kind(bare)
    for i, address in enumerate(["0000:3b:00.0", "0000:af:00.0"]):
        plug(rig, address, i)
    path = f"{bare.dir}/bin:{bare.env['PATH']}"
    said = bare.allot("plugin", "check", name, *ROOTS, *settings, env=bare.daemon_env | {"PATH": path}).stdout
    assert "2 devices" in said and "no device" not in said
    assert not (bare.dir / "calls").exists()
