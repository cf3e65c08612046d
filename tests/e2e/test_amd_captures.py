"""The amd plugin on KFD trees that were captured on real machines.

The captures hold nothing else, so the PCI functions, the DRM nodes and the partition mode are made up around
them. The expected values are written out here, not read from the trees.
"""

import itertools
import shutil
import tarfile

import pytest
from harness import SHARED_DATA
from vendors import Vendors

CAPTURES = SHARED_DATA / "amd"

pytestmark = pytest.mark.skipif(not CAPTURES.exists(), reason="needs the captures in ../shared/data/amd")

# In KFD's order: each card's PCI bus and unique_id.
MI210 = {
    0x63: 1801979520617338022,
    0x43: 5847760019078012339,
    0x03: 10645161697164847644,
    0x26: 4847253685048710349,
    0xE3: 12585367064092601175,
    0xC3: 11779194899033552202,
    0x83: 17888023871577450191,
    0xA3: 14073402507705256557,
}
MI300 = {
    0x05: 16404946649897475633,
    0x27: 2472748907779728154,
    0x47: 15565237874008425757,
    0x65: 12035684874187068538,
    0x85: 15304831566906821053,
    0xA7: 13644590235195043050,
    0xC7: 13326531576914550249,
    0xE5: 15931900197903628278,
}
# Both nodes give bus 0x19, since the second is a copy of the first. It has to be plugged in somewhere else.
VEGA10 = {0x19: 14073402507705256556, 0x1A: 14073402507705256557}


@pytest.fixture
def box(bare):
    return Vendors(bare)


def replay(box, capture, cards, parts=1, count=None, **files):
    """Returns what the plugin should find: each GPU's id, address and render node, in order."""
    box.load_kfd()
    shutil.rmtree(box.kfd / "topology")
    with tarfile.open(CAPTURES / f"{capture}.tar.gz") as archive:
        archive.extractall(box.kfd)

    expected = []
    gpus = list(itertools.product(cards.items(), range(parts)))[:count]
    for minor, ((bus, unique_id), part) in enumerate(gpus, 128):
        address = f"0000:{bus:02x}:00.0"
        if part == 0:
            box.add_drm(box.add_pci(address, "amdgpu", 0x1002, **files), render=minor)
        else:
            box.add_drm(box.add_platform(f"amdgpu_xcp_{minor}"), render=minor)
        name = f"GPU-{unique_id:016x}" + (f"-p{part}" if parts > 1 else "")
        expected.append((name, address, f"{box.dev}/dri/renderD{minor}"))
    return expected


def check(box, expected, **attributes):
    devices = box.start("amd", interval="30s").devices().values()
    assert [(each["id"], each["attributes"]["pci"], each["nodes"][0]) for each in devices] == expected
    for device in devices:
        assert device["state"] == "free"
        assert {name: device["attributes"].get(name) for name in attributes} == attributes
    return [name for name, _, _ in expected]


def test_every_capture_has_a_test():
    assert len(list(CAPTURES.glob("*.tar.gz"))) == 3


def test_eight_mi210_in_two_hives(box):
    expected = replay(box, "kfd-mi210-8gpu-xgmi-pcie", MI210, mem_info_vram_total=68702699520)
    ids = check(box, expected, architecture="gfx90a", partition=None, memory="65520")
    links = box.links()
    for (i, one), (j, other) in itertools.permutations(enumerate(ids), 2):
        score = links[one].get(other, 0)
        assert score == 100 if i // 4 == j // 4 else score < 60

    box.machine.allot("drain", ids[0])
    assert box.variables("-g", 4)["ALLOT_DEVICES"] == ",".join(ids[4:])


def test_sixty_three_mi300_partitions(box):
    expected = replay(box, "kfd-mi300-cpx-63-partitions", MI300, 8, 63, current_compute_partition="CPX")
    ids = check(box, expected, architecture="gfx942", partition="cpx", uuid=None)
    links = box.links()
    for (i, one), (j, other) in itertools.permutations(enumerate(ids), 2):
        assert links[one][other] == (160 if i // 8 == j // 8 else 100)

    granted = box.variables("-g", 8)["ALLOT_DEVICES"].split(",")
    assert len(granted) == 8 and len({name.rpartition("-")[0] for name in granted}) == 1


def test_two_vega10_on_an_old_kernel(box):
    expected = replay(box, "kfd-vega10-2gpu-old-kernel", VEGA10)
    one, other = check(box, expected, architecture=None, partition=None, memory="16368")
    assert box.links()[one].get(other, 0) < 60
