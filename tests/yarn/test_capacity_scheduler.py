"""Gives the same files to Hadoop's CapacityScheduler and, once imported, to allotd, and compares them."""

import os
import random

import pytest
from conftest import bare, prefix  # noqa: F401
from division import MEMORY, check_yarn, parse_tree, predict_allot
from hadoop_xml import write_properties
from harness import SHARED_DATA
from oracle import Oracle, walk
from test_import_yarn import FAULTS, TWO_LEVELS
from trees import Tree, access_tree, node_properties

CORPUS = SHARED_DATA / "yarn-config"
SHORT_NAMES = {MEMORY: "memory", "yarn.io/gpu": "gpu", "yarn.io/fpga": "fpga"}
PEOPLE = [(61001 + i, 62001 + i) for i in range(3)]
GENERATED_TREES = 200

# Hadoop refuses these real files for a setting that allot notes and does without. Each has what repairs it.
REPAIRS = {
    "capacity-scheduler-nested-acls.xml": {"root.Applications.ordering-policy": "utilization"},
    "capacity-scheduler-mixed-weight-absolute-doc-example.xml": {"root.production.ordering-policy": "fifo"},
    "capacity-scheduler-hdp-negative-label-capacity.xml": {
        "root.default.accessible-node-labels.default.capacity": 100
    },
}


@pytest.fixture(scope="module")
def oracle():
    oracle = Oracle(PEOPLE)
    yield oracle
    oracle.close()


@pytest.fixture
def host(bare):  # noqa: F811
    return bare


def import_like_yarn(host, answer, files):
    """The imported config, or None if both refuse the files."""
    result = host.allot("config", "import-yarn", *files, check=None)
    assert result.returncode == (125 if "refusal" in answer else 0), (answer.get("refusal"), result.stderr)
    return None if result.returncode else result.stdout


def start_daemon(host, config, cluster):
    counts = {SHORT_NAMES.get(name, name): count for name, count in cluster.items()}
    devices = [
        f"{{plugin: static, resource: {name}, count: {counts[name]}}}"
        for name in counts.keys() & {"gpu", "fpga"}
    ]
    host.config.write_text(f"devices: [{', '.join(devices)}]\nisolation: advisory\n{config}")
    print(host.config.read_text())
    host.start()


def compare(host, answer, files):
    """Holds both to the model, and returns each one's figures by path, resource and name."""
    config = import_like_yarn(host, answer, files)
    if config is None:
        return None
    root = parse_tree(answer["root"], answer["is_legacy"])
    check_yarn(root, answer)

    cluster = answer["root"]["guarantee"]
    start_daemon(host, config, cluster)
    shown = {queue["path"].lower(): queue for queue in host.json("queues")}
    assert shown.keys() | {"root"} == {queue.path.lower() for queue in root.walk()}

    def figures(queue, resource):
        return queue["guarantee"].get(resource, 0), queue["maximum"][resource]

    yarns, ours, predicted = {}, {}, {}
    for resource, amount in cluster.items():
        yarns |= {
            (queue.path, resource): figures(queue.reply, resource) for queue in root.walk() if queue.parent
        }
        for path, *expected in predict_allot(root, resource, answer["is_legacy"], amount, amount):
            predicted[path, resource] = tuple(expected)
            ours[path, resource] = figures(shown[path.lower()], SHORT_NAMES.get(resource, resource))
    assert ours == predicted
    return yarns, ours


@pytest.mark.parametrize("seed", range(GENERATED_TREES))
def test_a_generated_tree(host, oracle, seed):
    file = write_properties(host.dir / "capacity-scheduler.xml", Tree(seed).properties)
    print(file.read_text())
    compare(host, oracle.ask(file), [file])


def test_most_generated_trees_load_and_some_do_not(oracle, tmp_path):
    files = (
        write_properties(tmp_path / f"{seed}.xml", Tree(seed).properties) for seed in range(GENERATED_TREES)
    )
    assert 5 <= sum("refusal" in oracle.ask(file) for file in files) <= 40


@pytest.mark.parametrize("changes", [{}] + [changes for changes, _, _ in FAULTS])
def test_hadoop_refuses_what_the_import_does(oracle, tmp_path, changes):
    answer = oracle.ask(write_properties(tmp_path / "cs.xml", TWO_LEVELS | changes))
    assert ("refusal" in answer) == bool(changes)


@pytest.mark.parametrize("seed", range(10))
def test_where_no_difference_applies_the_figures_are_the_same(host, oracle, seed):
    """Needs no model. Halves and quarters of powers of two leave nothing to round."""
    rng = random.Random(seed)
    cluster = {"memory": 2**18, "vcores": 256, "yarn.io/gpu": 64}
    properties = node_properties(cluster) | {"legacy-queue-mode.enabled": seed % 2 == 0}

    def amounts(part):
        return f"[{','.join(f'{name}={int(amount * part)}' for name, amount in cluster.items())}]"

    for parent, whole in (("root", 1), ("root.a", 1 / 2), ("root.a.b", 1 / 8)):
        properties[f"{parent}.queues"] = "a,b,c"
        uses_weights = rng.random() < 0.5
        for name, quarters in zip("abc", (2, 1, 1), strict=True):
            share = f"{quarters}w" if uses_weights else quarters * 25
            capacity, maximum = (
                (amounts(whole * quarters / 4), amounts(whole / 2)) if seed < 4 else (share, 50)
            )
            properties[f"{parent}.{name}.capacity"] = capacity
            if rng.random() < 0.5:
                properties[f"{parent}.{name}.maximum-capacity"] = maximum

    file = write_properties(host.dir / "capacity-scheduler.xml", properties)
    yarns, ours = compare(host, oracle.ask(file), [file])
    assert ours == yarns


@pytest.mark.skipif(not CORPUS.exists(), reason=f"needs {CORPUS}")
@pytest.mark.parametrize("file", sorted(CORPUS.glob("capacity-scheduler-*.xml")), ids=lambda file: file.name)
@pytest.mark.parametrize("gpus", [1, 8])
def test_a_real_file(host, oracle, file, gpus):
    repair = REPAIRS.get(file.name, {})
    assert ("refusal" in oracle.ask(file)) == bool(repair), oracle.ask(file).get("refusal")
    host.allot("config", "import-yarn", file)

    cluster = {"memory": gpus * 65536, "vcores": gpus * 12, "gpu": gpus}
    files = [file, write_properties(host.dir / "yarn-site.xml", node_properties(cluster) | repair)]
    assert compare(host, oracle.ask(*files), files)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("seed", range(30))
def test_the_same_people_may_submit_and_get_the_same_time(host, oracle, seed):
    cluster = {"memory": 65536, "vcores": 64}
    file = write_properties(
        host.dir / "capacity-scheduler.xml", node_properties(cluster) | access_tree(seed, PEOPLE)
    )
    answer = oracle.ask(file)
    start_daemon(host, import_like_yarn(host, answer, [file]), {})

    for queue in (queue for queue in walk(answer["root"]) if not queue["children"]):

        def submit(*flags, queue=queue, **options):
            return host.allot("submit", "-q", queue["path"], *flags, "--", "true", check=None, **options)

        admitted = [str(user) for user, group in PEOPLE if submit(user=user, groups=[group]).returncode == 0]
        assert admitted == queue["submitters"], queue["path"]

        assert (host.show(int(submit().stdout)).get("time_limit_usec") or 0) == max(
            queue["default_seconds"], 0
        ) * 10**6
        most = queue["max_seconds"]
        assert submit("--time", most if most > 0 else "300d").returncode == 0
        assert most <= 0 or submit("--time", most + 1).returncode == 125
