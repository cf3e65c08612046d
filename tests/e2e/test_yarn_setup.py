"""`allot yarn`: the settings that it prints, and what it tells the Java plugin."""

import pytest
from harness import STANDIN_MAJOR, eventually, make_node
from scripted import ScriptedPlugin
from yarn_node import BOARD_MAJOR, FPGA_MAJOR, PAIRED_BOARDS, YarnNode

pytestmark = pytest.mark.root
HANDLERS = "yarn.nodemanager.resource-plugins"


@pytest.fixture
def node(bare):
    node = YarnNode(bare, boards=4, topology=PAIRED_BOARDS)
    bare.start()
    return node


def restart_with(node, old, new):
    node.machine.stop()
    node.machine.config.write_text(node.machine.config.read_text().replace(old, new))
    node.machine.start()


def test_gpus_go_to_hadoops_handler_and_the_rest_to_the_plugin(node):
    site = node.printed("yarn-site.xml")
    assert (site[HANDLERS], site[f"{HANDLERS}.gpu.allowed-gpu-devices"]) == ("yarn.io/gpu", "1:1,2:2")
    assert site["allot.resources"] == "yarn.io/fpga=fpga,acme.com/board=acme.com/board"
    assert site["yarn.nodemanager.pluggable-device-framework.device-classes"].count("AllotDevicePlugin") == 2
    types = node.printed("resource-types.xml")
    assert types == {"yarn.resource-types": "yarn.io/gpu,yarn.io/fpga,acme.com/board"}
    everything = node.machine.allot("yarn", "setup").stdout
    assert f"gpu.major-device-number={STANDIN_MAJOR}\n" in everything and "DominantResource" in everything


def test_either_can_go_the_other_way(node):
    site = node.printed("yarn-site.xml", "--gpu-as", "nvidia.com/gpu", "--hadoop-fpga")
    assert site[HANDLERS] == "yarn.io/fpga"
    assert site[f"{HANDLERS}.fpga.available-devices"] == f"acl0/{FPGA_MAJOR}:0,acl1/{FPGA_MAJOR}:1"
    assert site["allot.resources"].startswith("nvidia.com/gpu=gpu,")


def test_what_could_not_work_is_refused(node):
    machine = node.machine
    assert "does not start" in machine.refusal("yarn", "setup", "--gpu-as", "yarn.io/gpu")
    assert "not a resource name" in machine.refusal("yarn", "setup", "--gpu-as", "a,b")
    assert "no settings for" in machine.refusal("yarn", "setup", "core-site.xml")
    restart_with(node, "yarn: [gpu1,", "yarn: [gpu7,")
    assert "names gpu7" in machine.refusal("yarn", "setup")
    restart_with(node, "pools:", "isolation: advisory\npools:")
    assert "could not isolate" in machine.refusal("yarn", "setup")


def test_it_needs_a_yarn_section(machine):
    assert "no 'yarn' section" in machine.refusal("yarn", "setup")


def test_placement_goes_by_links_and_then_by_what_is_in_service(node):
    def choose(count, minors, *flags):
        offered = (f"{BOARD_MAJOR}:{minor}" for minor in minors)
        lines = node.machine.allot("yarn", "choose", *flags, "acme.com/board", count, *offered).stdout
        return [int(line.partition(":")[2]) for line in lines.split()]

    assert choose(2, [0, 1, 2, 3]) == [0, 2]
    assert choose(2, [3, 2, 1]) == [1, 3]
    assert choose(2, [0, 1, 2], "--spread") in ([0, 1], [1, 2])
    node.machine.allot("drain", "board0")
    assert choose(2, [0, 1, 2, 3]) == [1, 3]
    assert choose(2, [0, 1]) == [0, 1]
    assert "but 0 of those" in node.machine.refusal("yarn", "choose", "gpu", 1, f"{STANDIN_MAJOR}:0")


def offer_scripted(node, plugin):
    entry = ", ".join(f"{key}: {value}" for key, value in plugin.entry.items())
    restart_with(node, "pools:\n  yarn: [", f"  - {{{entry}, interval: 50ms}}\npools:\n  yarn: [all, ")
    node.set_up()


def offered(node, resource):
    return [line.split()[0] for line in node.machine.allot("yarn", "devices", resource).stdout.splitlines()]


def test_a_device_with_no_node_keeps_its_number_when_another_goes(node):
    plugin = ScriptedPlugin(node.machine, "seat", count=3)
    offer_scripted(node, plugin)
    first, second, third = offered(node, "seat")
    assert len({first, second, third}) == 3 and first.startswith("0:")
    plugin.on("discover", *plugin.devices[1:])
    eventually(lambda: "seat0" not in node.machine.devices())

    container = node.container("echo $ALLOT_DEVICES")
    container.module("devices", "-e", f"c-{first}-rwm,c-{third}-rwm", "-a", second)
    assert container.run() == "seat1"
    assert "no longer" in container.module("devices", "-a", first, check=255).stderr


def test_a_replaced_device_gives_way_to_the_one_that_has_its_number(node):
    plugin = ScriptedPlugin(node.machine, "card")
    path = make_node(node.machine.dir / "card", BOARD_MAJOR + 1, 0)
    plugin.on("discover", f"device card-a {path}")
    offer_scripted(node, plugin)
    (number,) = offered(node, "card")
    plugin.on("discover", f"device card-b {path}")
    eventually(lambda: node.machine.devices().get("card-b", {}).get("state") == "free")

    assert offered(node, "card") == [number]
    container = node.container("echo $ALLOT_DEVICES")
    container.module("devices", "-a", number)
    assert container.run() == "card-b"
