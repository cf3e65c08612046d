"""The contract of allot/plugin.h, and what a plugin that breaks it can cost."""

import pytest
from harness import STANDIN_MAJOR, eventually, is_alive, make_node
from scripted import ScriptedPlugin, configure_plugins

FPGA = ("-r", "fpga=1")
BOTH = ("-r", "fpga=1,gpu=1")


@pytest.fixture
def fpga(bare):
    return ScriptedPlugin(bare, "fpga", 3)


@pytest.fixture
def gpu(bare):
    return ScriptedPlugin(bare, "gpu")


@pytest.fixture
def machine(bare, fpga, gpu):
    return configure_plugins(bare, fpga, gpu).start()


def printed(machine, script, *flags, **options):
    return machine.allot("run", *flags, "--", "sh", "-c", script, **options).stdout.strip()


def await_device(machine, name, state):
    return eventually(lambda: (device := machine.devices()[name])["state"] == state and device)


def await_all_free(machine):
    eventually(lambda: all(device["state"] == "free" for device in machine.json("devices")))
    assert not any(machine.in_use().values())


def plugin_problems(machine):
    return " ".join(plugin["reason"] or "" for plugin in machine.json("info")["plugins"])


def test_the_runtime_spec_sets_and_removes_variables(bare, fpga):
    fpga.on("allocated", "env CARD granted", "env STALE")
    fpga.on("idle", "env CARD none")
    configure_plugins(bare, fpga).start()
    script, exported = "echo $CARD ${STALE-removed} $OTHER", {"CARD": "mine", "STALE": "kept", "OTHER": "too"}
    assert printed(bare, script, *FPGA, env=exported) == "granted removed too"
    assert printed(bare, script, env=exported) == "none kept too"


@pytest.mark.root
def test_a_guarded_node_opens_only_to_jobs_whose_runtime_spec_names_it(bare, fpga):
    names = ["card", "control", "undiscovered"]
    card, control, _ = (make_node(bare.dir / name, STANDIN_MAJOR, minor) for minor, name in enumerate(names))
    fpga.on("open", "resource fpga", f"guard {STANDIN_MAJOR}")
    fpga.on("discover", f"device fpga0 {card}")
    fpga.on("allocated", f"node {control}")
    configure_plugins(bare, fpga).start()
    script = f"can-open {' '.join(names)}"
    assert printed(bare, script, *FPGA) == "card,control"
    assert printed(bare, script) == ""

    bare.hold("adopted", *FPGA, then=f"{script} > opened")
    bare.pid_of("adopted")
    bare.kill()
    bare.start().let_go("adopted")
    bare.allot("wait", "--all")
    assert (bare.dir / "opened").read_text() == "card,control\n"


def test_a_plugins_choice_is_honoured_except_for_devices_asked_for_by_name(machine, fpga):
    fpga.on("choose", "pick 2")
    assert printed(machine, "echo $ALLOT_DEVICES", *FPGA) == "fpga2"
    assert printed(machine, "echo $ALLOT_DEVICES", "--device", "fpga1") == "fpga1"
    await_all_free(machine)
    assert fpga.hooks() == ["allocated 1 fpga2", "released 1 fpga2", "allocated 2 fpga1", "released 2 fpga1"]


@pytest.mark.parametrize("answer", [["pick 2", "pick 2"], ["pick 2", "pick 3"], ["fail undecided"]], ids=str)
def test_a_bad_choice_is_ignored(machine, fpga, answer):
    fpga.on("choose", *answer)
    assert printed(machine, "echo $ALLOT_DEVICES", "-r", "fpga=2") == "fpga0,fpga1"
    assert fpga.calls("choose")


def test_a_choice_of_a_device_that_was_taken_meanwhile_is_ignored(machine, fpga):
    fpga.on("choose", f"await {machine.dir}/decided", "pick 2")
    chooser = machine.hold("chooser", *FPGA)
    eventually(lambda: fpga.calls("choose"))
    rival = machine.hold("rival", "--device", "fpga2")
    (machine.dir / "decided").touch()
    granted = [machine.await_state(job, "running")["devices"] for job in (chooser, rival)]
    assert granted in ([["fpga0"], ["fpga2"]], [["fpga1"], ["fpga2"]])


def test_a_failed_preparation_is_rolled_back_whole(machine, fpga, gpu):
    fpga.on("allocated", "fail overheated")
    assert "overheated" in machine.refusal("run", *BOTH, "--", "touch", "ran")
    await_all_free(machine)
    assert not (machine.dir / "ran").exists()
    for plugin, device in ((fpga, "fpga0"), (gpu, "gpu0")):
        hooks = plugin.hooks()
        assert hooks and hooks == [f"allocated 1 {device}", f"released 1 {device}"] * (len(hooks) // 2)

    fpga.on("allocated")
    assert printed(machine, "echo $ALLOT_DEVICES", *BOTH) in ("fpga0,gpu0", "gpu0,fpga0")


def test_a_failed_update_leaves_the_job_as_it_was(machine, fpga, gpu):
    job = machine.hold("growing", *FPGA)
    machine.pid_of("growing")
    gpu.on("allocated", "fail overheated")
    assert "overheated" in machine.refusal("update", "-r", "fpga=2,gpu=1", job)
    await_device(machine, "gpu0", "free")
    await_device(machine, "fpga1", "free")
    assert fpga.hooks() == [f"allocated {job} fpga0", f"allocated {job} fpga1", f"released {job} fpga1"]
    assert machine.await_state(job, "running")["devices"] == ["fpga0"]


def test_devices_of_an_update_that_a_crash_cut_short_are_given_back(machine, fpga):
    job = machine.hold("growing", "--device", "fpga0")
    machine.pid_of("growing")
    fpga.on("choose", "pick 0")
    fpga.block("allocated")
    client = machine.spawn("allot", "update", "-r", "fpga=2", job)
    fpga.await_hook(f"allocated {job} fpga1")
    # Once this is acknowledged, whatever the daemon meant to save is saved.
    machine.submit("true")
    client.kill()
    machine.kill()
    fpga.unblock("allocated")
    assert machine.start().show(job)["devices"] == ["fpga0"]
    await_device(machine, "fpga1", "free")


def test_a_job_waits_for_a_device_that_is_still_being_released(machine, gpu):
    gpu.block("released")
    machine.allot("run", "-g", 1, "--", "true")
    following = machine.submit("true", "-g", 1)
    gpu.await_hook("released 1 gpu0")
    machine.allot("run", *FPGA, "--", "true")
    assert machine.devices()["gpu0"]["state"] == "releasing"
    assert "releas" in machine.await_state(following, "waiting")["reason"]
    assert gpu.hooks() == ["allocated 1 gpu0", "released 1 gpu0"]

    gpu.unblock("released")
    machine.allot("wait", following)


@pytest.mark.parametrize("failure, cause", [("fail dirty", "dirty"), ("crash", "ended")])
def test_a_device_that_cannot_be_released_is_drained_until_it_is_resumed(machine, gpu, failure, cause):
    gpu.on("released", failure)
    machine.allot("run", "-g", 1, "--", "true")
    following = machine.submit("true", "-g", 1)
    assert cause in await_device(machine, "gpu0", "drained")["reason"]

    gpu.on("released")
    machine.stop()
    machine.start()
    assert "gpu0" in machine.await_state(following, "waiting")["reason"]
    machine.allot("resume", "gpu0")
    machine.allot("wait", following)


def test_a_release_that_a_crash_cut_short_is_repeated_before_the_device_passes_on(machine, gpu):
    gpu.block("released")
    first, following = machine.submit("true", "-g", 1), machine.submit("true", "-g", 1)
    gpu.await_hook(f"released {first} gpu0")
    machine.kill()
    gpu.on("released")
    machine.start().allot("wait", first, following)
    assert gpu.hooks()[1:4] == [f"released {first} gpu0"] * 2 + [f"allocated {following} gpu0"]


@pytest.mark.parametrize("failure", ["crash", "await /never"])
def test_a_plugin_that_crashes_or_hangs_costs_only_its_own_idle_devices(bare, gpu, failure):
    fpga = ScriptedPlugin(bare, "fpga", 2, interval="50ms", timeout="1s")
    configure_plugins(bare, fpga, gpu).start()
    running = bare.hold("running", *FPGA)
    pid = bare.pid_of("running")
    fpga.on("discover", failure)
    device = await_device(bare, "fpga1", "offline")
    assert device["health"] == "unknown" and device["reason"]

    waiting = bare.submit("true", *FPGA)
    assert printed(bare, "echo $ALLOT_DEVICES", "-g", 1) == "gpu0"
    assert is_alive(pid) and bare.states(running, waiting) == ["running", "waiting"]

    fpga.on("discover", *fpga.devices)
    bare.allot("wait", waiting)
    bare.let_go("running")
    bare.allot("wait", running)


def test_a_job_starts_after_all_when_its_plugin_crashes_once_in_preparing_it(machine, gpu):
    gpu.on("allocated", f"await {machine.dir}/now", "crash")
    job = machine.submit("echo ran", "-g", 1)
    gpu.await_hook(f"allocated {job} gpu0")
    gpu.on("allocated")
    (machine.dir / "now").touch()
    machine.allot("wait", job)
    assert machine.allot("logs", job).stdout == "ran\n"
    assert gpu.hooks()[:3] == [f"{call} {job} gpu0" for call in ("allocated", "released", "allocated")]


def test_a_plugin_for_another_abi_is_never_called_and_costs_nothing_else(bare, gpu):
    foreign = ScriptedPlugin(bare, "fpga", library="wrong-abi")
    configure_plugins(bare, foreign, gpu)
    assert "ABI 999" in bare.run("allotd", "--check", "--config", bare.config, check=1).stderr

    bare.start().allot("run", "-g", 1, "--", "true")
    assert "ABI 999" in bare.refusal("run", *FPGA, "--", "true")
    assert not foreign.calls("open", "discover")


@pytest.mark.parametrize("report", ["device twin", "device with,comma"])
def test_a_repeated_or_invalid_id_costs_only_that_report(bare, fpga, report):
    fpga.on("discover", "device twin", report, "device other")
    configure_plugins(bare, fpga).start()
    assert printed(bare, "echo $ALLOT_DEVICES", "-r", "fpga=2") == "twin,other"
    assert len(bare.json("devices")) == 2
    assert report.split()[1] in plugin_problems(bare)


def test_an_id_that_two_plugins_report_is_one_device(bare, fpga, gpu):
    fpga.on("discover", *fpga.devices, "device gpu0")
    configure_plugins(bare, fpga, gpu).start()
    eventually(lambda: "gpu0" in plugin_problems(bare))
    assert sorted(device["id"] for device in bare.json("devices")) == ["fpga0", "fpga1", "fpga2", "gpu0"]


def test_a_job_cancelled_while_it_is_being_prepared_never_runs_and_is_undone(machine, gpu):
    gpu.block("allocated")
    job = machine.submit("touch ran", *BOTH)
    gpu.await_hook(f"allocated {job} gpu0")
    machine.allot("cancel", job)
    assert machine.show(job)["state"] == "cancelled"
    assert machine.devices()["gpu0"]["state"] != "free"

    gpu.unblock("allocated")
    await_all_free(machine)
    assert gpu.hooks() == [f"allocated {job} gpu0", f"released {job} gpu0"]
    assert not (machine.dir / "ran").exists()
