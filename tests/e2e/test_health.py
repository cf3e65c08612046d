"""Devices that fail, and plugins that are slow or wrong."""

import pytest
from harness import ALICE, IDLE, eventually, is_alive, note_pid
from scripted import ScriptedPlugin, configure_plugins
from scripted_devices import await_device, describe, granted, serve

HEALTHY = [{"id": "gpu0"}, {"id": "gpu1"}]
FAILED = [{"id": "gpu0", "failure": "its memory is \x1b[31mburnt"}, {"id": "gpu1"}]


@pytest.fixture
def machine(bare):
    return serve(bare, HEALTHY)


def test_a_failed_device_is_fenced_alone_until_it_is_resumed(machine):
    describe(machine, FAILED)
    assert "burnt" in await_device(machine, "gpu0", "fenced")["reason"]
    describe(machine, HEALTHY)
    assert granted(machine, "-g", 1) == "gpu1"
    waiting = machine.submit("true", "-g", 2)

    machine.kill()
    assert "gpu0 is fenced (its memory" in machine.start().show(waiting)["reason"]
    assert "\x1b" not in machine.allot("devices").stdout
    machine.allot("resume", "gpu0")
    machine.allot("wait", waiting)


def test_a_fence_outlasts_the_devices_absence(machine):
    describe(machine, FAILED)
    await_device(machine, "gpu0", "fenced")
    describe(machine, HEALTHY[1:])
    eventually(lambda: "gpu0" not in machine.devices())
    describe(machine, HEALTHY)
    assert "burnt" in await_device(machine, "gpu0", "fenced")["reason"]


def test_a_lasting_failure_fences_it_again(machine):
    describe(machine, FAILED)
    await_device(machine, "gpu0", "fenced")
    machine.allot("resume", "gpu0")
    await_device(machine, "gpu0", "fenced")


@pytest.mark.root
def test_only_an_admin_clears_a_fence(machine):
    describe(machine, FAILED)
    await_device(machine, "gpu0", "fenced")
    assert "admin" in machine.refusal("resume", "gpu0", user=ALICE)


@pytest.mark.parametrize("key, event", [("failure", "has failed"), ("fault", "is offline")])
def test_a_background_job_is_told_once_and_runs_on(machine, key, event):
    job, neighbour = machine.hold("job", "-g", 1), machine.hold("neighbour", "-g", 1)
    pid = machine.pid_of("job")
    describe(machine, [{"id": "gpu0", key: "too hot"}, {"id": "gpu1"}])
    news = f"device gpu0 {event}: too hot"
    eventually(lambda: machine.show(job)["reason"] == news)

    machine.kill()
    machine.start()
    assert is_alive(pid) and machine.show(neighbour)["reason"] is None
    machine.let_go("job")
    machine.allot("wait", job)
    assert machine.allot("logs", job).stdout == f"allot: {news}\n"
    assert machine.show(job)["warning"] == news


def test_a_foreground_job_is_told_at_once(machine):
    client = machine.spawn("allot", "run", "-g", 1, "--", "sh", "-c", f"{note_pid('job')}; {IDLE}")
    machine.pid_of("job")
    describe(machine, FAILED)
    told = next(line for line in client.stderr if "advisory" not in line)
    assert told == "allot: device gpu0 has failed: its memory is \\x1b[31mburnt\n"


def test_a_device_that_appears_is_used_with_no_restart(machine):
    describe(machine, [*HEALTHY, {"id": "gpu2"}])
    await_device(machine, "gpu2", "free")
    assert granted(machine, "-g", 3) == "gpu0,gpu1,gpu2"


def test_a_job_does_not_wait_for_a_health_check(bare):
    script = "[ ! -e checked ] || { touch stuck; sleep 600; }; touch checked; cat devices.json"
    describe(bare, [{"id": "gpu0", "env": {"CARD": "zero"}}])
    command = f"[sh, -c, 'cd {bare.dir}; {script}']"
    bare.config.write_text(
        f"devices: [{{plugin: script, resource: gpu, interval: 10ms, command: {command}}}]"
    )
    bare.start()
    eventually((bare.dir / "stuck").exists)
    assert bare.allot("run", "-g", 1, "--", "printenv", "CARD", timeout=20).stdout == "zero\n"


def test_what_a_hung_plugin_started_ends_with_it(bare):
    (bare.dir / "tool").write_text(f"{note_pid('tool')}; exec sleep 600")
    script = f"cd {bare.dir}; [ -e tool.pid ] || sh tool; echo []"
    bare.config.write_text(
        f"devices: [{{plugin: script, resource: gpu, timeout: 1s, command: [sh, -c, '{script}']}}]"
    )
    pid = bare.start().pid_of("tool")
    eventually(lambda: not is_alive(pid))
    eventually(lambda: bare.json("info")["plugins"][0]["state"] == "ready")


@pytest.mark.parametrize(
    "resource, cause",
    [("10x", "'10x' is not a resource name"), ("memory", "cannot count as"), ("matlab", "under 'resources'")],
)
def test_a_plugin_with_a_bad_resource_is_rejected_by_name_and_the_others_carry_on(bare, resource, cause):
    configure_plugins(bare, ScriptedPlugin(bare, resource), ScriptedPlugin(bare, "gpu"))
    bare.config.write_text(bare.config.read_text().replace("vcores: 16", "matlab: 2"))
    assert cause in bare.run("allotd", "--check", "--config", bare.config, check=1).stderr

    assert granted(bare.start(), "-g", 1) == "gpu0"
    rejected = bare.json("info")["plugins"][0]
    assert (rejected["name"], rejected["state"]) == ("scripted", "failed") and cause in rejected["reason"]
    assert list(bare.devices()) == ["gpu0"]


def test_two_plugins_cannot_register_one_resource_of_their_own(bare):
    first, second = ScriptedPlugin(bare, "board"), ScriptedPlugin(bare, "other")
    second.entry["plugin"] = bare.dir / "rival.so"
    second.entry["plugin"].write_bytes(first.entry["plugin"].read_bytes())
    second.on("open", "resource board")
    second.on("discover", "pause 300", *second.devices)
    configure_plugins(bare, first, second)
    cause = "resource board is already registered by plugin scripted"
    assert f"plugin rival: {cause}" in bare.run("allotd", "--check", "--config", bare.config, check=1).stderr

    bare.start()
    eventually(lambda: bare.json("info")["plugins"][1]["reason"] == cause)
    assert list(bare.devices()) == ["board0"]


def test_a_card_that_two_plugins_report_goes_to_the_earlier_entry_whichever_answers_first(bare):
    def entry(name, delay):
        report = f'[{{"id": "{name}", "attributes": {{"pci": "0000:07:00.0"}}}}]'
        (bare.dir / name).write_text(report)
        command = f"[sh, -c, 'sleep {delay}; cat {bare.dir}/{name}']"
        return f"  - {{plugin: script, resource: gpu, command: {command}}}\n"

    bare.config.write_text(f"devices:\n{entry('slow', 0.3)}{entry('quick', 0)}")
    await_device(bare.start(), "slow", "free")
    assert "slow" in await_device(bare, "quick", "offline")["reason"]


def test_a_hung_health_check_does_not_drain_a_device_that_is_released_behind_it(bare):
    plugin = ScriptedPlugin(bare, "gpu", interval="50ms", timeout="2s")
    job = configure_plugins(bare, plugin).start().hold("job", "-g", 1)
    bare.pid_of("job")
    plugin.block("discover")
    checks = len(plugin.calls("discover"))
    eventually(lambda: len(plugin.calls("discover")) > checks)
    bare.let_go("job")
    bare.allot("wait", job)
    plugin.on("discover", *plugin.devices)
    await_device(bare, "gpu0", "free")
