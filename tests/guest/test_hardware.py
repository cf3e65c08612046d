"""The guest's two NUMA nodes, and its kernel's announcements of devices."""

from pathlib import Path

import pytest
from scripted_devices import await_device, describe, serve
from test_systemd import bare, prefix

__all__ = ["bare", "prefix"]

GPUS = [{"id": f"gpu{node}", "attributes": {"numa": node}} for node in (0, 1)]


@pytest.mark.parametrize("node", [0, 1])
def test_a_jobs_cpus_and_memory_are_on_its_devices_node(bare, node):
    serve(bare, GPUS, "interval: 1h")
    script = "grep Cpus_allowed_list /proc/self/status; grep stack /proc/self/numa_maps"
    said = bare.allot("run", "--device", f"gpu{node}", "--", "sh", "-c", script).stdout.split()
    assert said[1] == str(node)
    assert f"prefer:{node}" in said
    assert [word[:2] for word in said if word[0] == "N"] == [f"N{node}"]


def test_the_plugins_look_again_when_the_kernel_announces_a_device(bare):
    serve(bare, GPUS[:1], "interval: 1h")
    await_device(bare, "gpu0", "free")
    describe(bare, GPUS)
    Path("/sys/class/mem/null/uevent").write_text("add")
    await_device(bare, "gpu1", "free")
