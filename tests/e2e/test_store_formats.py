"""Each sample in tests/stores is a dump of a release's store, with the jobs as that release listed them."""

import json
import sqlite3
from contextlib import closing

import pytest
from harness import REPO

SAMPLES = sorted((REPO / "tests/stores").glob("*.sql"))
CONFIG = """
devices: [{plugin: static, resource: gpu, count: 2}]
resources: {vcores: 4, memory: 8Gi}
queues: {lab: {order: fair}}
"""


def restore(machine, sample):
    machine.state.mkdir()
    machine.config.write_text(CONFIG)
    with closing(sqlite3.connect(machine.state / "allot.db")) as store:
        store.executescript(sample.read_text())
    return machine


def layout(machine):
    machine.stop()
    with closing(sqlite3.connect(machine.state / "allot.db")) as store:
        return store.execute("PRAGMA user_version").fetchall() + sorted(
            store.execute("SELECT m.name, c.* FROM sqlite_master m, pragma_table_info(m.name) c")
        )


@pytest.mark.root
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_an_earlier_releases_store_opens_whole(bare, sample):
    restore(bare, sample).start()
    listed = json.loads(sample.with_suffix(".jobs.json").read_text())
    for before, now in zip(listed, bare.json("ps", "--all"), strict=True):
        assert before.items() <= now.items()
    assert [(gpu["state"], gpu["reason"]) for gpu in bare.json("devices")] == [("drained", "fan")] * 2

    bare.allot("resume", "gpu1")
    bare.allot("wait", 4)
    assert bare.allot("logs", 4, text=False).stdout == b"hel\xfflo gpu1\n"
    assert bare.submit("true") == len(listed) + 1


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_it_then_has_the_layout_of_a_new_one(bare, sample):
    upgraded = layout(restore(bare, sample).start())
    bare.run("allotd", "--teardown", "--force", "--state", bare.state)
    bare.state = bare.dir / "fresh"
    assert layout(bare.start()) == upgraded
