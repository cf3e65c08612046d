"""For the benchmark: times the device plugin's calls, and prints the samples as JSON.

Usage: kubelet_timing.py PREFIX FOLDER COUNT
"""

import json
import re
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import matrices
from harness import STANDIN_MAJOR, Machine, make_node
from kubelet import FPGA, GPU, Kubelet, api

GPUS = [f"gpu{i}" for i in range(8)]
CONFIG = """
devices:
  - {{plugin: static, resource: gpu, nodes: {nodes}, topology: topo.txt}}
  - {{plugin: script, resource: fpga, command: [/bin/echo, '[{{"id": "card", "env": {{"CARD": 7}}}}]']}}
pools: {{kubernetes: all}}
"""


def time_calls(method, request, count, is_right):
    samples = []
    for _ in range(count):
        start = time.perf_counter()
        reply = method(request)
        samples.append(1000 * (time.perf_counter() - start))
        assert is_right(reply), reply
    return samples


def measure(kubelet, count):
    gpus, cards = kubelet.endpoint(GPU), kubelet.endpoint(FPGA)
    scores = matrices.read_scores(matrices.CUBE_MESH)
    best = [GPUS[i] for i in matrices.best_set(scores, range(8), 4)]
    calls = {
        "options": (
            gpus.method("GetDevicePluginOptions", api.Options),
            api.Empty(),
            lambda reply: reply.pre_start_required,
        ),
        "prefer": (
            gpus.method("GetPreferredAllocation", api.ContainerDevices),
            api.Choices(containers=[{"available": GPUS, "size": 4}]),
            lambda reply: reply.containers[0].ids == best,
        ),
        "allocate": (
            gpus.method("Allocate", api.Grants),
            api.ContainerDevices(containers=[{"ids": best}]),
            lambda reply: len(reply.containers[0].nodes) == 4,
        ),
        "allocate_hooked": (
            cards.method("Allocate", api.Grants),
            api.ContainerDevices(containers=[{"ids": ["card"]}]),
            lambda reply: any(each.name == "CARD" for each in reply.containers[0].variables),
        ),
    }
    kubelet.run("pod", {GPU: [id for id in GPUS if id not in best]})
    samples = {
        name: time_calls(method, request, count, is_right)
        for name, (method, request, is_right) in calls.items()
    }
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{kubelet.plugin.pid}/status").read_text())[1]
    return samples | {"rss": [int(peak_kib) / 1024]}


def main(prefix, folder, count):
    machine = Machine(Path(prefix), Path(folder))
    nodes = [str(make_node(machine.dir / name, STANDIN_MAJOR, i)) for i, name in enumerate(GPUS)]
    (machine.dir / "topo.txt").write_text(matrices.CUBE_MESH)
    machine.config.write_text(CONFIG.format(nodes=json.dumps(nodes)))
    with ExitStack() as cleanup:
        cleanup.callback(machine.close)
        kubelet = Kubelet(machine.start()).start()
        cleanup.callback(kubelet.close)
        print(json.dumps(measure(kubelet.start_plugin(), int(count))))


if __name__ == "__main__":
    main(*sys.argv[1:])
