"""Watch and `allot events`."""

import contextlib
import json
import signal

from harness import eventually
from queueing import restart
from test_protocol import Connection, frame


class Reader:
    def __init__(self, machine, *flags):
        self.path = machine.dir / f"events{len(machine.clients)}"
        with self.path.open("w") as output:
            self.process = machine.spawn("allot", "events", *flags, stdout=output)
        assert "watching" in self.process.stderr.readline()

    def lines(self):
        return self.path.read_text().split("\n")[:-1]

    def events(self, kind):
        return [event.get(kind, event) for event in map(json.loads, self.lines()) if event["kind"] == kind]

    def states(self, kind, its_id):
        return [item["state"] for item in self.events(kind) if item["id"] == its_id]


def watch(machine, stack):
    connection = Connection(machine)
    stack.enter_context(connection.socket)
    connection.send(frame("Watch", ["more"]))
    return connection


def test_each_change_is_told_once_and_no_environment(machine):
    machine.allot("drain", "gpu0")
    reader = Reader(machine, "--json")
    job = machine.hold("a", "--device", "gpu0", then="exit 3", env={"WORD": "confidential"})
    machine.allot("resume", "gpu0")
    machine.pid_of("a")
    machine.let_go("a")
    machine.allot("wait", job, check=3)
    machine.allot("drain", "gpu1")
    eventually(lambda: reader.states("device", "gpu1") == ["drained"])

    assert reader.states("job", job) == ["waiting", "running", "failed"]
    assert [state for state in reader.states("device", "gpu0") if state != "releasing"][-2:] == [
        "busy",
        "free",
    ]
    assert reader.states("device", "gpu2") == []
    assert "confidential" not in reader.path.read_text()


def test_events_are_as_the_interface_says(machine):
    with contextlib.ExitStack() as stack:
        watcher = watch(machine, stack)
        assert watcher.reply("Watch") == {}
        machine.hold("a", "-g", 1)
        assert [watcher.reply("Watch")["event"]["kind"] for _ in range(2)] in (
            ["job", "device"],
            ["job", "job"],
        )


def test_lines_for_people_keep_text_as_text(machine):
    reader = Reader(machine)
    job = machine.submit("exit 3", "--device", "gpu1")
    machine.allot("wait", job, check=3)
    machine.allot("drain", "gpu0", "--reason", "a\x1b[2J\nb")
    eventually(lambda: "drained" in reader.path.read_text())
    lines = [line.split(" ", 2)[2] for line in reader.lines()]
    assert any(line.startswith(f"job {job} failed (3) ") and "devices=gpu1" in line for line in lines)
    assert r"device gpu0 drained: a\x1b[2J\x0ab" in lines


def test_it_carries_on_after_a_restart_and_says_so(machine):
    reader = Reader(machine, "--json")
    restart(machine)
    eventually(lambda: reader.events("gap"))
    job = machine.submit("true")
    eventually(lambda: "done" in reader.states("job", job))
    assert ["may have been missed" in gap["reason"] for gap in reader.events("gap")] == [True]


def test_a_reader_that_stalls_is_dropped_and_others_miss_nothing(machine):
    stalled, steady = Reader(machine, "--json"), Reader(machine, "--json")
    stalled.process.send_signal(signal.SIGSTOP)
    machine.allot("drain", "gpu0")
    client = Connection(machine)
    with client.socket:
        # Each of these bytes takes eight in JSON.
        command = {"argv": ["true", "\0ff" * 1000]}
        for count in range(1, 701):
            client.call("Submit", command=command, request={"devices": ["gpu0"]})
            if count % 100 == 0:
                eventually(lambda count=count: len(steady.lines()) > count)
    stalled.process.send_signal(signal.SIGCONT)

    eventually(lambda: stalled.events("gap"))
    assert len(stalled.events("job")) < 200
    assert (len(steady.events("job")), steady.events("gap")) == (700, [])


def test_watchers_are_limited_and_must_ask_for_more(machine):
    with contextlib.ExitStack() as stack:
        for _ in range(16):
            watch(machine, stack).reply("Watch")
        refused = watch(machine, stack)
        assert refused.error() == "Busy"
        refused.send(frame("Watch"))
        assert refused.error() == "InvalidRequest"
    Reader(machine)
