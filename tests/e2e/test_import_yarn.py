"""`allot config import-yarn`. tests/yarn compares it with Hadoop itself."""

import pytest
from hadoop_xml import SCHEDULER, write_properties
from harness import SHARED_DATA

CORPUS = SHARED_DATA / "yarn-config"
ONE_QUEUE = {"root.queues": "a", "root.a.capacity": 100}
TWO_LEVELS = ONE_QUEUE | {"root.a.queues": "b,c", "root.a.b.capacity": 50, "root.a.c.capacity": 50}
CLOSED_ROOT = {"root.acl_submit_applications": " ", "root.acl_administer_queue": " "}
VECTORS = {"legacy-queue-mode.enabled": "false"}

needs_corpus = pytest.mark.skipif(not CORPUS.exists(), reason=f"needs {CORPUS}")


def import_files(machine, *files):
    """Gives the config and the notes, once allotd has accepted the config."""
    result = machine.allot("config", "import-yarn", *files)
    machine.config.write_text(f"devices: []\n{result.stdout}")
    machine.run("allotd", "--check", "--config", machine.config)
    return result.stdout, result.stderr


def convert(machine, properties):
    return import_files(machine, write_properties(machine.dir / "cs.xml", properties).name)


def convert_xml(machine, body, prolog=""):
    queues = f'<property name="{SCHEDULER}root.queues" value="a"/>'
    (machine.dir / "cs.xml").write_text(f"{prolog}<configuration>{queues}\n{body}</configuration>")
    return import_files(machine, "cs.xml")


def capacity_of_a(value, extra=""):
    return f"<property><name> {SCHEDULER}root.a.capacity </name><value>{value}</value>{extra}</property>\n"


@needs_corpus
@pytest.mark.parametrize("file", sorted(CORPUS.glob("*.xml")), ids=lambda file: file.name)
def test_a_real_file_imports(bare, file):
    import_files(bare, file)


@needs_corpus
def test_real_files_of_each_kind_combine_in_any_order(bare):
    patterns = ["node-resources-*", "*-absolute-gpu.xml", "yarn-site-*", "resource-types-gpu-*"]
    files = [next(CORPUS.glob(pattern)) for pattern in patterns]
    config, notes = import_files(bare, *files)
    assert "resources:\n  resource1: 5\n  resource2: 2\n" in config
    assert "capacity: {memory: 100Gi, vcores: 20, gpu: 1}" in config
    assert "gpu.docker-plugin: no equivalent" in notes
    assert import_files(bare, *reversed(files))[0] == config


def test_every_kind_of_setting(bare):
    config, _ = convert(
        bare,
        {
            "yarn.nodemanager.resource.memory-mb": 65536,
            "yarn.nodemanager.resource.cpu-vcores": -1,
            "yarn.resourcemanager.scheduler.monitor.enable": "TRUE",
            "yarn.cluster.max-application-priority": 5,
            "root.queues": " prod , dev,",
            "root.maximum-application-lifetime": 7200,
            "root.prod.capacity": 87.5,
            "root.prod.maximum-capacity": -1,
            "root.prod.maximum-application-lifetime": 0,
            "root.prod.user-limit-factor": 1.1,
            "root.prod.maximum-applications": "0x10",
            "root.dev.capacity": 12.5,
            "root.dev.maximum-capacity": 50,
            "root.dev.state": "stopped",
            "root.dev.max-parallel-apps": 3,
            "root.dev.queues": "ann",
            "root.dev.ann.capacity": "2w",
            "root.dev.ann.ordering-policy": "fair",
            "root.dev.ann.default-application-lifetime": 90,
            "queue-mappings": "u:bo:ann,\n g:ops:prod, u:%user:dev.%user",
            "queue-mappings-override.enable": "true",
        },
    )
    assert config == (
        "resources:\n"
        "  memory: 64Gi\n"
        "preemption: {grace: 15s}\n"
        "queues:\n"
        "  prod:\n"
        "    capacity: 87.5%\n"
        "    order: priority\n"
        "    max-waiting: 16\n"
        "    user-limit: 110%\n"
        "  dev:\n"
        "    capacity: 12.5%\n"
        "    maximum: 50%\n"
        "    state: stopped\n"
        "    max-running: 3\n"
        "    queues:\n"
        "      ann:\n"
        "        capacity: 2w\n"
        "        order: fair\n"
        "        max-time: 2h\n"
        "        default-time: 90s\n"
        "mappings:\n"
        "- {user: bo, queue: root.dev.ann, override: true}\n"
        "- {group: ops, queue: root.prod, override: true}\n"
        '- {user: "*", queue: root.dev.%user, override: true}\n'
    )


@pytest.mark.parametrize(
    "written, imported",
    [
        ("[memory=10,vcores=10,gpus=10,fpgas=10]", "{memory: 10Mi, vcores: 10, gpu: 10, fpga: 10}"),
        ("<memory-mb=4Gi, yarn.io/gpu=0>", "{memory: 4Gi, gpu: 0}"),
        ("memory=4G,vcores=2k", "{memory: 3814Mi, vcores: 2000}"),
        ("\n  [memory=50%, vcores=0.5w, acme.com/x=3]\n", "{memory: 50%, vcores: 0.5w, acme.com/x: 3}"),
        ("1e-5", "0.00001%"),
    ],
)
def test_capacities(bare, written, imported):
    assert f"capacity: {imported}\n" in convert(bare, VECTORS | ONE_QUEUE | {"root.a.capacity": written})[0]


def test_custom_resources_are_counted_in_their_own_unit(bare):
    config, notes = convert(
        bare,
        {
            "yarn.resource-types": "disk",
            "yarn.resource-types.disk.units": "G",
            "yarn.nodemanager.resource-type.disk": "2T",
            "root.queues": "a",
            "root.a.capacity": "[memory=1,disk=5000M,typo=1]",
        },
    )
    assert "disk: 2000\n" in config and "{memory: 1Mi, disk: 5}" in config
    assert "typo is not in yarn.resource-types" in notes


def test_the_last_duplicate_wins_unless_one_is_final_or_it_is_empty(bare):
    config, notes = convert_xml(bare, capacity_of_a("1w") + capacity_of_a("2w") + capacity_of_a(""))
    assert "2w" in config
    assert f"cs.xml:2: {SCHEDULER}root.a.capacity: overridden by the duplicate at cs.xml:3" in notes

    config, notes = convert_xml(bare, capacity_of_a("1w", "<final>true</final>") + capacity_of_a("2w"))
    assert "1w" in config and "cs.xml:2 is final" in notes


def test_variables(bare):
    variables = '<property name="n" value="${m}"/><property name="m" value="3"/>'
    config, notes = convert_xml(bare, variables + capacity_of_a("${n}${env.ALLOT_UNSET:-w}"))
    assert "3w" in config and "no equivalent" not in notes

    endless = {"root.acl_submit_applications": "${yarn.x}", "yarn.x": "${yarn.x}${yarn.x}"}
    assert "expands without end" in convert(bare, ONE_QUEUE | endless)[1]


@pytest.mark.parametrize(
    "key, value, note",
    [
        ("root.ghost.capacity", "junk", "ghost is not in root.queues"),
        ("root.a.acl_submit_jobs", "ann", "has no such key"),
        ("root.a.minimum-user-limit-percent", 25, "no equivalent"),
        ("root.a.disable_preemption", "true", "no equivalent"),
        ("root.a.maximum-capacity", "[memory=1]", "ignored, as in YARN"),
        ("root.a.maximum-capacity", 40, "cut from 100% to 40%"),
        ("root.a.acl_submit_applications", "ann", "root.acl_submit_applications is '*' by default"),
        ("root.a.acl_administer_queue", "ann\u00a0staff", "is one name"),
        ("queue-mappings", "u:%user:%primary_group.%user", "no equivalent of"),
        ("mapping-rule-format", "json", "no equivalent"),
        ("yarn.acl.enable", "false", "always enforces"),
        ("yarn.keystore.password", "secret", "no equivalent"),
    ],
)
def test_nothing_is_dropped_in_silence(bare, key, value, note):
    config, notes = convert(bare, ONE_QUEUE | {key: value})
    assert note in notes and "secret" not in notes + config
    assert "default user-limit-factor of 1 is not carried over" in notes


def test_grants_add_up_down_the_tree(bare):
    acls = {
        "root.acl_administer_queue": "boss",
        "root.a.acl_submit_applications": " staff",
        "root.a.b.acl_submit_applications": "ann,no ",
        "root.a.c.acl_administer_queue": "*",
    }
    config, _ = convert(bare, TWO_LEVELS | CLOSED_ROOT | acls)
    assert '\n    submit: ["@staff"]\n    admins: [boss]\n' in config
    assert 'b:\n        capacity: 50%\n        submit: ["@staff", ann, "no"]\n' in config
    assert config.endswith('c:\n        capacity: 50%\n        submit: "*"\n')


def test_what_yarn_takes_literally_lets_nobody_in(bare):
    config, notes = convert(bare, ONE_QUEUE | CLOSED_ROOT | {"root.a.acl_submit_applications": "*,@staff"})
    assert "submit: []" in config
    assert "'*' is left out" in notes and "'@staff' is left out" in notes


def test_names_stay_text(bare):
    acl = {"root.a.acl_submit_applications": "x]:#'é"}
    assert """submit: ['x]:#''é']""" in convert(bare, ONE_QUEUE | CLOSED_ROOT | acl)[0]

    config, notes = convert(bare, VECTORS | {"root.queues": "A,a,r&d,007", "queue-mappings": "u:x:r&d"})
    assert config.startswith('queues:\n  A: {}\n  a-2: {}\n  r_d: {}\n  "007": {}\n')
    assert "queue: root.r_d" in config and "'r&d' is renamed 'r_d'" in notes


def test_what_yarn_cuts_at_run_time_is_cut_on_import(bare):
    amounts = {f"root.{path}.capacity": "[memory=1024,gpu=4]" for path in ("a", "a.b", "a.c")}
    config, notes = convert(bare, TWO_LEVELS | VECTORS | amounts)
    assert config.count("{memory: 512Mi, gpu: 2}") == 2 and "gpu is cut from 4 to 2" in notes


# Each changes TWO_LEVELS. tests/yarn checks that Hadoop refuses them too.
FAULTS = [
    ({"root.a.b.capacity": 40}, "root.a.queues", "add up to 90, not 100"),
    ({"root.a.b.capacity": "50%"}, "root.a.b.capacity", "is not a number from 0 to 100"),
    ({"root.a.b.capacity": "1w"}, "root.a.queues", "legacy-queue-mode"),
    ({"root.a.capacity": "[memory=1]"}, "root.a.queues", "all use amounts"),
    ({"root.a.capacity": "[memory=1"}, "root.a.capacity", "bracket is missing"),
    (
        {"root.a.capacity": "[memory=2]", "root.a.maximum-capacity": "[memory=1]"},
        "root.a.capacity",
        "more memory",
    ),
    (
        VECTORS | {"root.a.maximum-capacity": "[memory=1w]"},
        "root.a.maximum-capacity",
        "cannot be a weight",
    ),
    ({"root.state": "STOPPED", "root.a.state": "RUNNING"}, "root.a.state", "parent is STOPPED"),
    ({"root.a.max-parallel-apps": "many"}, "root.a.max-parallel-apps", "not a whole number"),
    (
        {"root.maximum-application-lifetime": 5, "root.a.default-application-lifetime": 6},
        "root.a.default-application-lifetime",
        "longer than the maximum",
    ),
    ({"queue-mappings": "u:ann:a"}, "queue-mappings", "has children"),
    ({"queue-mappings": "u:ann:ghost"}, "queue-mappings", "exactly one queue"),
    ({"queue-mappings": "ann:b"}, "queue-mappings", "is not u:USER:QUEUE"),
    ({"root.queues": ","}, "root.queues", "there are no queues"),
    ({"yarn.resource-types": "vcores"}, "yarn.resource-types", "built in"),
]


@pytest.mark.parametrize("changes, key, cause", FAULTS)
def test_a_refusal_gives_the_file_line_and_cause(bare, changes, key, cause):
    properties = TWO_LEVELS | changes
    write_properties(bare.dir / "cs.xml", properties)
    message = bare.refusal("config", "import-yarn", "cs.xml").splitlines()[-1]
    assert f"cs.xml:{list(properties).index(key) + 2}: " in message and key in message and cause in message


def test_no_other_file_is_read(bare):
    (bare.dir / "other.xml").write_text(capacity_of_a("9w"))
    (bare.dir / "other.dtd").write_text("not a DTD")
    prolog = (
        '<!DOCTYPE configuration SYSTEM "other.dtd" [<!ENTITY other SYSTEM "other.xml"><!ENTITY two "2w">]>'
    )
    include = '<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="other.xml"/>'
    config, notes = convert_xml(bare, capacity_of_a("&two;") + "&other;" + include, prolog)
    assert "2w" in config
    assert (
        "external entity 'other.xml' is not read" in notes
        and "included file 'other.xml' is not read" in notes
    )


NESTED_ENTITIES = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))


@pytest.mark.parametrize(
    "content, cause",
    [
        ("", "cs.xml:1: bad XML"),
        ("<configuration>\n<property></configuration>", "cs.xml:2: bad XML"),
        ("<a>" * 100, "deeper than the limit of 64"),
        (" " * (17 << 20), "larger than the limit of 16 MiB"),
        (f'<!DOCTYPE a [<!ENTITY e0 "text">{NESTED_ENTITIES}]><a>&e9;</a>', "amplification"),
    ],
    ids=["empty", "unclosed", "deep", "large", "entities"],
)
def test_bad_xml(bare, content, cause):
    (bare.dir / "cs.xml").write_text(content)
    assert cause in bare.refusal("config", "import-yarn", "cs.xml")


def test_the_deepest_tree_imports_and_a_deeper_one_is_refused(bare):
    def chain(depth):
        return VECTORS | {f"root{'.q' * level}.queues": "q" for level in range(depth)}

    convert(bare, chain(12))
    assert "limit of 12" in bare.refusal(
        "config", "import-yarn", write_properties(bare.dir / "cs.xml", chain(13))
    )


def test_usage(bare):
    assert "import-yarn FILE" in bare.allot("config", "--help").stdout
    assert "needs a file" in bare.refusal("config", "import-yarn")
    assert "unknown action" in bare.refusal("config", "export")
    assert "cannot read missing.xml" in bare.refusal("config", "import-yarn", "missing.xml")
