"""Links and attributes that the config states, and the devices that jobs get because of them."""

import re

import matrices
import pytest
from harness import eventually
from matrices import CUBE_MESH, ISLANDS, PAIRS, REAL, best_set, configure, read_affinities, read_scores
from test_protocol import Connection

MADE_UP = {
    "cube-mesh": CUBE_MESH,
    "every-link": matrices.draw(
        5, lambda a, b: ["SOC", "NODE", "PHB", "PXB", "PIX", "PSB", "NV18"][a + b - 1]
    ),
}

AS_SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: f"\ufeff{text}",
    "lower-case": str.lower,
    "upper-case": str.upper,
    "prompts": lambda text: f"[me@gpu0 ~]$ nvidia-smi topo -m\n{text}\n[me@gpu0 ~]$ ",
    "fenced-and-indented": lambda text: "```\n" + re.sub(r"(?m)^", "    ", text) + "\n```\n",
    "spaces": str.expandtabs,
    "single-spaces": lambda text: re.sub(r"[ \t]+", " ", text),
    "no-break-spaces": lambda text: text.expandtabs().replace(" ", "\u00a0"),
    "blank-rows": lambda text: text.replace("\n", "\n\n"),
    "no-last-newline": str.rstrip,
    "escape-lost": lambda text: text.replace("\x1b", ""),
}


def edit(number, old, new):
    lines = PAIRS.split("\n")
    assert old in lines[number - 1]
    lines[number - 1] = lines[number - 1].replace(old, new, 1)
    return "\n".join(lines)


# For four GPUs: the text, and what is said after the file's name.
MISTAKES = {
    "empty": ("", " is not the output of nvidia-smi topo -m"),
    "other-text": ("NVIDIA-SMI has failed\n", " is not the output of nvidia-smi topo -m"),
    "utf-16": ("\0".join(PAIRS), " is not plain text"),
    "too-large": ("\n" * (16 << 20) + PAIRS, " is larger than the limit of 16 MiB"),
    "no-header": (PAIRS.split("\n", 1)[1], ":1: the header, which names the columns, is missing"),
    "more-gpus": (
        f"$ nvidia-smi topo -m\n{ISLANDS}",
        ":2: the number of GPUs is 8 here, but 4 in the config",
    ),
    "fewer-gpus": (matrices.draw(2, lambda a, b: "PIX"), ":1: the number of GPUs is 2 here, but 4"),
    "columns-out-of-order": (edit(1, "GPU1\tGPU2", "GPU2\tGPU1"), ":1: the column 'GPU2' is out of place"),
    "cut-short": ("\n".join(PAIRS.split("\n")[:4]), ":5: GPU3's row is missing"),
    "skipped-row": (edit(3, "GPU1", "GPU2"), ":3: GPU1's row should come next"),
    "pasted-twice": (PAIRS + PAIRS, ":11: a row for GPU0 follows the last GPU's"),
    "short-row": (edit(3, "SYS\t", ""), ":3: GPU1's row ends after 4 of its 5 links"),
    "long-row": (edit(3, "SYS\t", "SYS\tSYS\t"), ":3: GPU1's row has more cells than the header"),
    "asymmetric": (edit(5, "NV4", "NV2"), ":5: GPU3's link to GPU2 is NV2, but GPU2's row says otherwise"),
    "unknown-link": (edit(2, "NV4", "OK"), ":2: unknown link 'OK'"),
    "no-nvlinks": (edit(2, "NV4", "NV0"), ":2: unknown link 'NV0'"),
    "too-many-nvlinks": (edit(2, "NV4", "NV656"), ":2: unknown link 'NV656'"),
    "misplaced-self": (edit(2, "NV4", "X"), ":2: GPU0's row must have X in its own column"),
    "bad-affinity": (edit(4, "8-15", "8-"), ":4: '8-' is not an affinity"),
}

STATIC = "devices:\n  - plugin: static\n    resource: gpu\n    count: 3\n"


@pytest.fixture(params=[*(REAL or ["real"]), *MADE_UP], ids=lambda source: getattr(source, "stem", source))
def matrix(request):
    if request.param == "real":
        pytest.skip("the real matrices are absent")
    return MADE_UP.get(request.param) or request.param.read_text()


@pytest.fixture
def leases(bare):
    """Starts the daemon on a matrix, and gives a connection on which to hold its GPUs."""
    opened = []

    def start(text):
        opened.append(Leases(configure(bare, text).start()))
        return opened[-1]

    yield start
    for connection in opened:
        connection.socket.close()


class Leases(Connection):
    def take(self, count=None, **request):
        """The lease's id, and the numbers of its GPUs."""
        request |= {"resources": {"gpu": count}} if count else {}
        job = self.call("Acquire", request=request)["job"]
        return job["id"], sorted(int(name.removeprefix("gpu")) for name in job["devices"])

    def offer(self, count, **request):
        lease, gpus = self.take(count, **request)
        self.call("Release", id=lease)
        return gpus


def discovered(machine, count):
    """Waits for the devices, and gives their scores and affinities, in order, by resource."""
    devices = eventually(lambda: len(found := machine.json("topology")["devices"]) == count and found)
    by_resource = {}
    for device in devices:
        by_resource.setdefault(device["resource"], []).append(device)
    return {
        resource: (
            [[device["links"].get(other["id"], 0) for other in alike] for device in alike],
            [device["attributes"] for device in alike],
        )
        for resource, alike in by_resource.items()
    }


def check(machine):
    return machine.run("allotd", "--check", "--config", machine.config, check=1).stderr


def test_a_matrix_is_read_alike_however_it_was_saved(bare, matrix):
    scores = read_scores(matrix)
    texts = {"clean": matrix} | {name: save(matrix) for name, save in AS_SAVED.items()}
    config = "devices:\n"
    for name, text in texts.items():
        (bare.dir / name).write_bytes(text.encode())
        config += f"  - {{plugin: static, resource: {name}, count: {len(scores)}, topology: {name}}}\n"
    bare.config.write_text(config)

    found = discovered(bare.start(), len(texts) * len(scores))
    assert found == dict.fromkeys(texts, (scores, read_affinities(matrix)))


@pytest.mark.parametrize(
    ("cells", "attributes"),
    [
        ("0-3,8-11\t1\t\tN/A", {"cpus": "0-3,8-11", "numa": "1"}),
        ("\t1\t\tN/A", {"numa": "1"}),
        ("0-3\t\t\tN/A", {"cpus": "0-3"}),
        ("0-63\t0-1\t\tN/A", {"cpus": "0-63"}),
        ("0-71\t0\t\t2", {"cpus": "0-71", "numa": "0"}),
        ("N/A\tN/A\t\tN/A", {}),
        ("\t\t\tN/A", {}),
    ],
)
def test_only_known_affinities_are_reported(bare, cells, attributes):
    configure(bare, f"\tGPU0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\nGPU0\t X \t{cells}\n").start()
    assert discovered(bare, 1)["gpu"] == ([[0]], [attributes])


def test_rows_are_the_nodes_in_the_order_listed(bare):
    (bare.dir / "topo.txt").write_text(PAIRS)
    bare.config.write_text(STATIC.replace("count: 3", "nodes: [d, a, c, b]\n    topology: topo.txt"))
    discovered(bare.start(), 4)
    devices = {device["id"]: device for device in bare.json("topology")["devices"]}
    assert devices["d"]["links"] == {"a": 400, "b": 10, "c": 10}
    assert [devices[name]["attributes"]["numa"] for name in "dacb"] == ["0", "0", "1", "1"]


@pytest.mark.parametrize(("text", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_bad_matrix_is_refused_with_its_line_and_cause(bare, text, cause):
    said = check(configure(bare, text, 4))
    assert "config.yaml:5:" in said
    assert f"topo.txt{cause}" in said


def test_a_missing_matrix_is_refused(bare):
    bare.config.write_text(f"{STATIC}    topology: nowhere.txt\n")
    assert re.search(r"config.yaml:5:.*nowhere.txt: No such file", check(bare))


def test_attributes_are_for_all_devices_or_for_each(bare):
    settings = [
        "vendor: acme",
        "model: Big, fast 100%s",
        "memory: [40Gi, 512, 1.5 gb]",
        "partition: [none, 1g, 2g]",
    ]
    bare.config.write_text(STATIC + "".join(f"    {line}\n" for line in settings))
    common = {"vendor": "acme", "model": "Big, fast 100%s"}
    assert discovered(bare.start(), 3)["gpu"][1] == [
        common | {"memory": "40960"},
        common | {"memory": "512", "partition": "1g"},
        common | {"memory": "1536", "partition": "2g"},
    ]


def test_the_numa_setting_overrules_the_matrix(bare):
    configure(bare, PAIRS, extra="    numa: [3, 3, 0, 0]\n").start()
    assert discovered(bare, 4)["gpu"][1] == [{"numa": node} for node in "3300"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("model: [A, B]", "one for each of the 3 devices, not 2"),
        ("memory: [1Gi, lots, 1Gi]", "'lots' is not an amount of memory"),
        ("numa: -1", "'-1' is not a whole number"),
    ],
)
def test_a_bad_attribute_is_refused(bare, setting, cause):
    bare.config.write_text(f"{STATIC}    {setting}\n")
    assert re.search(f"config.yaml:5:.*{cause}", check(bare))


def test_every_free_set_and_count_gets_the_brute_force_best(leases, matrix):
    scores, daemon = read_scores(matrix), leases(matrix)
    held = {}

    # In Gray code's order, one GPU changes hands at each step.
    for step in range(1 << len(scores)):
        if (changed := (step & -step).bit_length() - 1) in held:
            daemon.call("Release", id=held.pop(changed))
        elif step > 0:
            held[changed], _ = daemon.take(devices=[f"gpu{changed}"])
        free = [gpu for gpu in range(len(scores)) if gpu not in held]
        for count in range(1, len(free) + 1):
            assert daemon.offer(count) == best_set(scores, free, count), free
            assert daemon.offer(count, spread=True) == best_set(scores, free, count, spread=True), free


def test_one_gpu_comes_from_a_pair_that_is_already_broken(leases):
    daemon = leases(PAIRS)
    daemon.take(devices=["gpu2"])
    assert daemon.take(1)[1] == [3]
    assert daemon.take(2)[1] == [0, 1]


def test_a_small_job_leaves_a_whole_island_whole(leases):
    daemon = leases(ISLANDS)
    daemon.take(devices=["gpu5"])
    assert daemon.take(2)[1] == [4, 6]
    assert daemon.take(4)[1] == [0, 1, 2, 3]


def test_four_pairs_on_a_cube_mesh_all_get_two_nvlinks(leases):
    daemon = leases(CUBE_MESH)
    assert [matrices.score(read_scores(CUBE_MESH), daemon.take(2)[1]) for _ in range(4)] == [200] * 4


def test_a_job_is_packed_unless_it_asks_to_be_spread(bare):
    configure(bare, PAIRS).start()
    for flags, devices in (([], ["gpu0", "gpu1"]), (["--spread"], ["gpu0", "gpu2"])):
        assert bare.await_state(bare.submit("true", "-g", 2, *flags), "done")["devices"] == devices
