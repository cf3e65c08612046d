"""The config file: what `allotd --check` and a starting daemon accept, and how they explain the rest."""

import pytest
from harness import STANDIN_MAJOR, make_node

STATIC = "devices:\n  - plugin: static\n    resource: gpu\n"
VALID = f"{STATIC}    count: 2\nresources:\n  vcores: 3\n  memory: 2Gi\n"

# The text, the line to blame, and the cause.
MISTAKES = {
    "unknown-key": (f"{VALID}devcies: []\n", 8, "unknown key 'devcies'"),
    "unknown-key-crlf": (f"{VALID}devcies: []\n".replace("\n", "\r\n"), 8, "unknown key 'devcies'"),
    "repeated-key": (f"{VALID}Resources: {{}}\n", 8, "'resources' is given twice"),
    "repeated-alias": (f"{VALID}  memory-mb: 5\n", 8, "memory is given twice"),
    "not-a-mapping": ("# a list\n- static\n", 2, "'key: value' pairs"),
    "devices-not-a-list": ("devices:\n  plugin: static\n", 2, "must be a list"),
    "tab": ("resources:\n\tvcores: 2\n", 2, "spaces, not tabs"),
    "unclosed-bracket": ("admins: [0\nisolation: advisory\n", 2, "from line 1"),
    "not-utf-8": (f"{VALID}# caf\udce9 \n", 8, "UTF-8"),
    "nul": ('isolation: "advisory\\0"\n', 1, "NUL"),
    "second-document": (f"{VALID}---\nisolation: advisory\n", 9, "second document"),
    "no-plugin": ("devices:\n  - resource: gpu\n", 2, "needs a 'plugin'"),
    "unknown-plugin": ("devices:\n  - plugin: nvidai\n", 2, "unknown plugin 'nvidai'"),
    "missing-plugin-file": ("devices:\n  - plugin: ./acme.so\n", 2, "acme.so: No such file"),
    "unknown-plugin-key": (f"{STATIC}    count: 1\n    colour: red\n", 5, "'colour'"),
    "no-resource": ("devices:\n  - plugin: static\n    count: 1\n", 2, "'resource'"),
    "neither-nodes-nor-count": (STATIC, 2, "either 'nodes' or 'count'"),
    "both-nodes-and-count": (
        f"{STATIC}    nodes: [/dev/full]\n    count: 1\n",
        5,
        "either 'nodes' or 'count'",
    ),
    "bad-count": (f"{STATIC}    count: many\n", 4, "whole number"),
    "not-a-node": (f"{STATIC}    nodes: [config.yaml]\n", 4, "not a device node"),
    "wildcard": (f"{STATIC}    nodes: /dev/gpu*\n", 4, "list each"),
    "namesakes": (f"{STATIC}    nodes: [a/gpu0, b/gpu0]\n", 4, "two nodes are named gpu0"),
    "bad-timeout": (f"{STATIC}    count: 1\n    timeout: soon\n", 5, "'soon' is not a duration"),
    "bad-unit": ("resources:\n  memory: 8Qi\n", 2, "'8Qi' is not an amount of memory"),
    "negative-amount": ("resources:\n  matlab: -1\n", 2, "'-1' is not a whole number"),
    "blank-amount": ("resources:\n  matlab:\n", 2, "matlab has no value"),
    "bad-resource-name": ("resources:\n  my licence: 1\n", 2, "not a resource name"),
    "devices-also-counted": (f"{STATIC}    count: 2\nresources: {{gpus: 8}}\n", 5, "gpu"),
    "bad-isolation": ("isolation: off\n", 1, "'enforced' or 'advisory'"),
    "too-many-devices": (f"{STATIC}    count: 1025\n", 4, "1024"),
    "too-many-entries": ("devices:\n" + "  - plugin: static\n" * 1000, None, "limit"),
    "too-many-resources": ("resources:\n" + "".join(f"  r{n}: 1\n" for n in range(33)), 34, "32"),
    "too-deep": ("admins: " + "[" * 100_000, 1, "limit of 32"),
    "too-many-aliases": ("admins: [&a 0" + ", *a" * 300 + "]", 1, "limit of 256"),
    "too-large": ("#" * (1 << 20) + "\n", None, "limit of 1 MiB"),
}


def write(machine, text):
    machine.config.write_bytes(text.encode(errors="surrogateescape"))


def check(machine, status=0):
    return machine.run("allotd", "--check", "--config", machine.config, check=status)


def start_and_fail(machine):
    argv = ["allotd", "--config", machine.config, "--state", machine.state, "--socket", machine.socket]
    return machine.run(*argv, check=1, timeout=20)


@pytest.mark.parametrize(("text", "line", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_reported_with_file_line_and_cause(bare, text, line, cause):
    write(bare, text)
    for attempt in (lambda: check(bare, 1), lambda: start_and_fail(bare)):
        said = attempt().stderr.splitlines()[-1]
        assert (f"{bare.config}:{line}: " if line else str(bare.config)) in said
        assert cause in said


@pytest.mark.parametrize(
    "text",
    [
        VALID,
        VALID.replace("\n", "\r\n"),
        f"\ufeff{VALID}",
        VALID.upper(),
        f"---\n{VALID.rstrip()}  # a comment\n---\n",
        '{"devices": [{"plugin": "static", "resource": "yarn.io/gpu", "count": 2}],\n'
        ' "resources": {"vcores": "3", "memory-mb": 2048}}',
    ],
    ids=["plain", "crlf", "byte-order-mark", "upper-case", "document-markers", "json-with-yarn-names"],
)
def test_one_config_may_be_written_in_many_ways(bare, text):
    write(bare, text)
    assert check(bare).stdout == f"{bare.config} is valid\n"
    assert list(bare.start().devices()) == ["gpu0", "gpu1"]
    totals = {resource["name"]: resource["total"] for resource in bare.json("info")["resources"]}
    assert totals == {"gpu": 2, "vcores": 3, "memory": 2048}


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "devices: []\nresources:\nadmins:\n"])
def test_an_empty_config_runs_jobs_on_what_was_detected(bare, text):
    write(bare, text)
    check(bare)
    assert bare.start().allot("run", "-c", "1", "-m", "256", "--", "echo", "ran").stdout == "ran\n"


def test_a_missing_node_is_an_offline_device_and_no_mistake(bare):
    write(bare, f"{STATIC}    nodes: [unplugged]\n")
    assert "unplugged would be offline" in check(bare).stderr
    job = bare.start().submit("true", "-g", "1")
    assert bare.devices()["unplugged"]["state"] == "offline"
    assert f"{bare.dir}/unplugged" in bare.show(job)["reason"]


def test_a_job_can_have_the_largest_number_of_devices(bare):
    write(bare, f"{STATIC}    count: 1024\n")
    granted = bare.start().allot("run", "-g", "1024", "--", "printenv", "ALLOT_DEVICES").stdout
    assert len(set(granted.split(","))) == 1024


def test_a_config_that_cannot_be_read_is_named(bare):
    assert f"{bare.config}: No such file" in check(bare, 1).stderr
    assert f"{bare.config}: No such file" in start_and_fail(bare).stderr
    bare.config.mkdir()
    assert f"{bare.config}: Is a directory" in check(bare, 1).stderr


def test_checking_creates_nothing(bare):
    write(bare, VALID)
    check(bare)
    assert list(bare.dir.iterdir()) == [bare.config]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--bogus", "--bogus"), ("--config", "--config"), ("extra", "'extra'"), ("--force", "--teardown")],
)
def test_bad_usage_of_the_daemon_names_its_cause(bare, flags, cause):
    assert cause in bare.run("allotd", "--state", bare.state, "--socket", bare.socket, flags, check=2).stderr


@pytest.mark.root
def test_a_namesake_from_another_entry_is_rejected_and_stays_denied(bare):
    nodes = []
    for minor, folder in enumerate("ab"):
        (bare.dir / folder).mkdir()
        nodes.append(make_node(bare.dir / folder / "gpu0", STANDIN_MAJOR, minor))
    entries = "".join(f"  - {{plugin: static, resource: gpu, nodes: [{node}]}}\n" for node in nodes)
    bare.config.write_text(f"devices:\n{entries}")

    checked = bare.run("allotd", "--check", "--config", bare.config, check=1)
    assert f"{bare.config}:3: an earlier entry has a device named gpu0" in checked.stderr

    bare.start()
    assert "device gpu0 is already reported" in bare.allot("info").stdout
    assert bare.allot("run", "--", "can-open", *nodes).stdout == "\n"
    assert bare.allot("run", "-g", 1, "--", "can-open", *nodes).stdout == "gpu0\n"


def test_an_unknown_admin_is_noted_with_its_line_and_does_not_stop_the_daemon(bare):
    write(bare, 'admins:\n  - no-such-user\n  - "@no-such-group"\n')
    said = check(bare).stderr
    assert f"{bare.config}:2: note: there is no user 'no-such-user'" in said
    assert f"{bare.config}:3: note: there is no group 'no-such-group'" in said
    assert "no-such-user" in bare.start().log.read_text()
