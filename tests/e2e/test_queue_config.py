"""How queues are written, what that comes to on a machine, and how mistakes are explained."""

import re

import pytest
from harness import REPO
from queueing import amounts, config_text, queues, reload, start

WITH_EXTRAS = "vcores: 16, memory: 16Gi, fpga: 4, matlab: 4, acme.com/tokens: 8k"
NOTHING = {"gpu": 0, "vcores": 0, "memory": 0, "fpga": 0, "matlab": 0, "acme.com/tokens": 0}
EVERYTHING = {"gpu": 4, "vcores": 16, "memory": 16384, "fpga": 4, "matlab": 4, "acme.com/tokens": 8000}
HALF = {resource: total // 2 for resource, total in EVERYTHING.items()}
SOME = {"memory": 2048, "vcores": 3, "gpu": 2, "fpga": 1}

SPELLINGS = {
    "{gpu: 2, fpga: 1, memory: 2Gi, vcores: 3}": SOME,
    "{yarn.io/gpu: 2, fpgas: '1', memory-mb: 2048, VCores: 3}": SOME,
    "\n      gpus: 2\n      yarn.io/fpga: 1\n      memory: 2048\n      vcores: 3": SOME,
    **{
        form.format(words): SOME
        for words in (
            "memory=2048,vcores=3,gpus=2,fpgas=1",
            "memory-mb=2048,vcores=3,yarn.io/gpu=2,yarn.io/fpga=1",
            "memory = 2Gi, vcores = 3, gpu = 2, fpga = 1",
        )
        for form in ("{}", "'{}'", "[{}]", '"[{}]"', "<{}>", '"<{}>"')
    },
    "{memory: 1.5Gi}": {"memory": 1536},
    "{memory: 512Mi}": {"memory": 512},
    "[memory=1048576Ki]": {"memory": 1024},
    "{matlab: 3}": {"matlab": 3},
    "[acme.com/tokens=2k]": {"acme.com/tokens": 2000},
    "{acme.com/tokens: 2Ki}": {"acme.com/tokens": 2048},
    "50%": HALF,
    "'50.0 %'": HALF,
    "{gpu: 3, memory: 25%}": {"gpu": 3, "memory": 4096},
    "[gpu=75%,vcores=2]": {"gpu": 3, "vcores": 2},
    "{gpu: 0}": {"gpu": 0},
}


@pytest.mark.parametrize(("key", "field"), [("capacity", "guarantee"), ("maximum", "maximum")])
def test_amounts_may_be_written_in_many_ways(bare, key, field):
    start(bare, "", resources=WITH_EXTRAS)
    for text, named in SPELLINGS.items():
        reload(bare, f"queues:\n  a:\n    {key}: {text}", resources=WITH_EXTRAS)
        unnamed = NOTHING if key == "capacity" else EVERYTHING
        assert queues(bare)["a"][field] == unnamed | named, text


@pytest.mark.parametrize("zero", ["0", "0%"])
def test_zero_means_zero_of_everything(bare, zero):
    start(bare, f"queues: {{a: {{capacity: {zero}, maximum: {zero}}}}}", resources=WITH_EXTRAS)
    assert (queues(bare)["a"]["guarantee"], queues(bare)["a"]["maximum"]) == (NOTHING, NOTHING)


# The capacities of siblings, and their parts of eight GPUs.
DIVISIONS = {
    "weights": (["3w", "1w"], [6, 2]),
    "fractional-weights": (["0.5w", "1.5W", "0w"], [2, 6, 0]),
    "percent-of-what-absolutes-leave": (["50%", "{gpu: 4}"], [2, 4]),
    "weights-share-the-rest": (["1w", "{gpu: 2}", "50%", "2w"], [1, 2, 3, 2]),
    "largest-fractions": (["45%", "35%", "20%"], [4, 3, 1]),
    "thirds-lose-nothing": (["33.33%", "33.33%", "33.33%"], [3, 3, 2]),
    "less-than-all": (["25%", "25%"], [2, 2]),
    "more-than-the-machine": (["{gpu: 12}", "{gpu: 4}"], [6, 2]),
    "each-resource-by-itself": (["{gpu: 1w, vcores: 100%}", "{gpu: 75%, vcores: 1w}"], [2, 6]),
}


@pytest.mark.parametrize(("capacities", "parts"), DIVISIONS.values(), ids=DIVISIONS)
def test_siblings_divide_the_machine(bare, capacities, parts):
    entries = "".join(f"  q{i}: {{capacity: {text}}}\n" for i, text in enumerate(capacities))
    assert list(amounts(start(bare, f"queues:\n{entries}", gpus=8), "guarantee").values()) == parts


def test_children_are_sized_by_their_parent(bare):
    text = """
        queues:
          top:
            queues:
              cut: {capacity: 75%, maximum: 40%}
              free: {capacity: 25%}
            capacity: {gpu: 4}
            maximum: {gpu: 7}
    """
    start(bare, text, gpus=8)
    assert amounts(bare, "maximum") == {"top": 7, "top.cut": 2, "top.free": 7}
    assert amounts(bare, "guarantee") == {"top": 4, "top.cut": 2, "top.free": 1}


def test_guarantees_shrink_in_proportion_while_a_device_is_out(bare):
    start(bare, "queues: {a: {capacity: {gpu: 3}, queues: {x: {capacity: 100%}}}, b: {capacity: {gpu: 1}}}")
    bare.allot("drain", "gpu0")
    assert amounts(bare, "guarantee") == {"a": 2, "a.x": 2, "b": 1}
    bare.allot("resume", "gpu0")
    assert amounts(bare, "guarantee") == {"a": 3, "a.x": 3, "b": 1}


def test_with_no_queues_one_owns_everything(machine):
    assert [queue["path"] for queue in machine.json("queues")] == ["root", "root.default"]
    assert amounts(machine, "guarantee") == amounts(machine, "maximum") == {"default": 4}


def test_the_documented_example_means_what_it_says(bare):
    example = re.search(r"```yaml\n(.*?)```", (REPO / "docs/queues.md").read_text(), re.DOTALL)[1]
    start(bare, example, gpus=8, resources="vcores: 64, memory: 512Gi")
    assert amounts(bare, "guarantee") == {"vision": 4, "speech": 4, "speech.prod": 3, "speech.dev": 1}
    assert amounts(bare, "guarantee", "memory")["speech.prod"] == 49152
    assert amounts(bare, "maximum") == {"vision": 6, "speech": 8, "speech.prod": 8, "speech.dev": 8}
    assert queues(bare)["speech.dev"]["order"] == "fair"


def test_a_lab_with_gpus_fpgas_and_licences(bare):
    bare.config.write_text(
        "devices:\n"
        "  - {plugin: static, resource: gpu, count: 6}\n"
        "  - {plugin: static, resource: fpga, count: 2}\n"
        "resources: {vcores: 64, memory: 512Gi, matlab: 2}\n"
        "preemption: {grace: 30s}\n"
        "queues:\n"
        "  vision:\n"
        "    capacity: {gpu: 4, memory: 128Gi, vcores: 32}\n"
        '    submit: [no-such-user, "@no-such-group"]\n'
        "  speech:\n"
        '    capacity: "[memory=65536,vcores=16,yarn.io/gpu=2,yarn.io/fpga=1]"\n'
        "    queues: {prod: {capacity: 75%}, dev: {capacity: 25%}}\n"
    )
    found = queues(bare.start())
    assert found["speech"]["guarantee"] == {"memory": 65536, "vcores": 16, "gpu": 2, "fpga": 1, "matlab": 0}
    assert amounts(bare, "guarantee", "fpga") == {"vision": 0, "speech": 1, "speech.prod": 1, "speech.dev": 0}
    assert f"{bare.config}:9: note: there is no user 'no-such-user'" in bare.log.read_text()
    assert f"{bare.config}:9: note: there is no group 'no-such-group'" in bare.log.read_text()


def complaint(machine, text):
    machine.config.write_text(config_text(text))
    # Even the largest config is judged in a moment, so this only tells an answer from a hang.
    return machine.run("allotd", "--check", "--config", machine.config, check=1, timeout=20).stderr


# Settings of the queue lab.dev, of which the last line is to blame, and the cause.
BAD_SETTINGS = {
    "unknown-key": ("capacty: 50%", "unknown key 'capacty'"),
    "repeated-key": ("order: fair\norder: fifo", "given twice"),
    "unknown-resource": ("capacity: {tpu: 1}", "unknown resource 'tpu'"),
    "unknown-resource-in-a-maximum": ("maximum: [tpu=1]", "unknown resource 'tpu'"),
    "unknown-resource-in-a-user-limit": ("user-limit: {tpu: 50%}", "unknown resource 'tpu'"),
    "unknown-resource-on-its-own-line": ("maximum:\n  gpu: 1\n  tpu: 1", "unknown resource 'tpu'"),
    "unknown-unit": ("capacity:\n  gpu: 1\n  memory: 8Gx", "'8Gx'"),
    "unit-on-a-device": ("capacity: {gpu: 1Gi}", "'1Gi'"),
    "half-a-device": ("capacity: {gpu: 0.5}", "whole number"),
    "negative": ("capacity: [gpu=-1]", "'-1'"),
    "negative-percentage": ("capacity: -5%", "'-5%'"),
    "huge": ("maximum: {gpu: 99999999999999999999999}", "too large"),
    "number-of-nothing": ("capacity: 50", "does not say of what"),
    "no-amount": ("capacity: [gpu=1,memory]", "NAME=AMOUNT"),
    "blank": ("capacity:", "no value"),
    "one-resource-by-two-names": ("capacity: [gpus=1,yarn.io/gpu=1]", "gpu is given twice"),
    "above-its-maximum": ("maximum: {gpu: 1}\ncapacity: {gpu: 2}", "above its maximum"),
    "above-a-maximum-of-zero": ("maximum: {gpu: 0}\ncapacity: {gpu: 1}", "above its maximum"),
    "above-in-one-resource": ("maximum: [gpu=4,memory=1]\ncapacity: [gpu=1,memory=2]", "2Mi memory"),
    "above-its-parent": ("capacity: {memory: 2Gi}", "lab has only 1Gi memory"),
    "above-its-parent-with-a-sibling": ("capacity: {gpu: 3, memory: 1}", "5 gpu"),
    "what-its-parent-lacks": ("capacity: {vcores: 1}", "1 vcores"),
    "past-100-percent-with-a-sibling": ("capacity: {memory: 41%}", "101%"),
    "maximum-past-100-percent": ("maximum: 101%", "101%"),
    "weight-as-maximum": ("maximum: 2w", "not a weight"),
    "weight-as-user-limit": ("user-limit: {gpu: 1w}", "not a weight"),
    "unknown-order": ("order: lifo", "fifo, priority or fair"),
    "unknown-state": ("state: paused", "running or stopped"),
    "bad-duration": ("max-time: soon", "'soon'"),
    "bad-count": ("max-running: -1", "'-1'"),
    "acl-of-pairs": ("submit: {alice: yes}", "must be a list"),
    "dotted-child": ("queues: {a.b: {}}", "not a queue name"),
    "children-alike-but-for-case": ("queues: {x: {}, X: {}}", "given twice"),
}


@pytest.mark.parametrize(("settings", "cause"), BAD_SETTINGS.values(), ids=BAD_SETTINGS)
def test_a_bad_setting_names_its_queue_and_line(bare, settings, cause):
    lines = [
        "queues:",
        "  lab:",
        "    capacity: {gpu: 4, memory: 1Gi}",
        "    queues:",
        "      prod: {capacity: {gpu: 2, memory: 60%}}",
        "      dev:",
        *(f"        {line}" for line in settings.splitlines()),
    ]
    said = complaint(bare, "\n".join(lines))
    assert f"{bare.config}:{len(lines)}: queue lab.dev: " in said
    assert cause in said


# A second line for a config, and the cause.
BAD_SECTIONS = {
    "default-above-max-time": ("  a: {default-time: 2h, max-time: 1h}", "queue a: its default-time"),
    "no-half-life": ("  a: {half-life: 0}", "queue a: half-life"),
    "percent-above-its-maximum": ("  a: {capacity: 60%, maximum: 50%}", "queue a: its guarantee"),
    "queue-of-one-value": ("  a: 50%", "queue a: "),
    "mapping-to-nowhere": ("mappings: [{user: 1, queue: b}]", "no queue 'b'"),
    "mapping-of-nobody": ("mappings: [{queue: default}]", "either a 'user' or a 'group'"),
    "mapping-of-both": ("mappings: [{user: 1, group: 1, queue: default}]", "either a 'user' or a 'group'"),
    "mapping-key": ("mappings: [{users: 1, queue: default}]", "unknown key 'users'"),
    "mapping-override": ("mappings: [{user: 1, queue: default, override: maybe}]", "true or false"),
    "mapping-placeholder": ("mappings: [{user: 1, queue: '%group'}]", "%primary_group"),
    "mapping-placeholder-first": ("mappings: [{user: 1, queue: '%user.x'}]", "only the last part"),
    "preemption-key": ("preemption: {delay: 1s}", "unknown key 'delay'"),
    "preemption-as-a-switch": ("preemption: false", "preemption"),
}


@pytest.mark.parametrize(("line", "cause"), BAD_SECTIONS.values(), ids=BAD_SECTIONS)
def test_a_bad_section_names_its_line(bare, line, cause):
    said = complaint(bare, f"queues:\n{line}")
    assert f"{bare.config}:2: " in said
    assert cause in said


def test_a_daemon_does_not_start_with_an_unknown_resource(bare):
    bare.config.write_text(config_text("queues:\n  a: {capacity: {tpu: 1}}"))
    flags = ["--config", bare.config, "--state", bare.state, "--socket", bare.socket]
    assert f"{bare.config}:2: queue a: unknown resource 'tpu'" in bare.run("allotd", *flags, check=1).stderr


def chain(depth):
    return "queues: " + "{q: {queues: " * (depth - 1) + "{q: {}}" + "}}" * (depth - 1)


def grid(parents, children):
    leaves = ", ".join(f"c{i}: {{capacity: 1w}}" for i in range(children))
    return "queues:\n" + "".join(f"  p{i}: {{capacity: 1w, queues: {{{leaves}}}}}\n" for i in range(parents))


def multiplying_aliases():
    def level(depth):
        return f"  q{depth}: &q{depth} {{queues: {{{', '.join(f'c{i}: *q{depth - 1}' for i in range(9))}}}}}"

    return "\n".join(["queues:", "  q0: &q0 {}", *map(level, range(1, 11))])


EXCESSES = {
    "too-many": grid(65, 63),
    "too-deep": chain(13),
    "far-too-deep": chain(20000),
    "queue-within-itself": "queues:\n  a: &a {queues: {b: *a}}",
    "queues-within-themselves": "queues: &all\n  a: {queues: *all}\n  b: {queues: *all}",
    "multiplying-aliases": multiplying_aliases(),
}


@pytest.mark.parametrize("text", EXCESSES.values(), ids=EXCESSES)
def test_a_tree_past_the_limits_is_refused(bare, text):
    assert re.search(rf"{bare.config}:\d+: .*limit of \d+", complaint(bare, text))


@pytest.mark.parametrize(
    ("text", "count", "leaf"),
    [(grid(64, 63), 4096, "p63.c62"), (chain(12), 12, ".".join("q" * 12))],
    ids=["widest", "deepest"],
)
def test_a_tree_at_the_limits_runs_jobs(bare, text, count, leaf):
    assert len(start(bare, text).json("queues")) == count + 1
    assert bare.allot("run", "-q", leaf, "-g", 4, "--", "echo", "ran").stdout == "ran\n"


def test_queues_may_share_settings_through_an_alias(bare):
    start(bare, "queues:\n  a: &team {capacity: 1w, maximum: {gpu: 3}}\n  b: *team")
    assert (amounts(bare, "guarantee"), amounts(bare, "maximum")) == ({"a": 2, "b": 2}, {"a": 3, "b": 3})
