"""Asking for devices by what they are."""

import pytest
from scripted import ScriptedPlugin, configure_plugins
from scripted_devices import await_device, describe, granted, serve


def gpu(name, model, memory, vendor="nvidia", **more):
    return {"id": name, "attributes": {"vendor": vendor, "model": model, "memory": memory} | more}


GPUS = [
    gpu("t4", "Tesla T4", 15360, rack="2"),
    gpu("a100", "NVIDIA A100-SXM4-40GB", 40960),
    gpu("a100b", "NVIDIA A100-SXM4-80GB", 81920),
    gpu("slice", "NVIDIA A100-SXM4-80GB", 9728, partition="1g.10gb"),
    gpu("mi210", "Instinct MI210", 65536, vendor="amd"),
]


@pytest.fixture
def machine(bare):
    return serve(bare, GPUS)


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["--model", "a100"], "a100"),
        (["--model", "H100, mi210"], "mi210"),
        (["--min-memory", "64Gi"], "a100b"),
        (["--min-memory", "41G", "--with", "vendor!=nvidia"], "mi210"),
        (["--mig", "1g.10gb"], "slice"),
        (["--mig", "ANY"], "slice"),
        (["--with", "rack>=2,memory<=16Gi"], "t4"),
        (["--with", "id!=t4|a100"], "a100b"),
    ],
    ids=str,
)
def test_a_job_gets_a_device_that_meets_its_conditions(machine, flags, expected):
    assert granted(machine, "-g", 1, *flags) == expected


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["-g", 1, "--model", "H100"], "has 0; model is Tesla T4 or NVIDIA A100-SXM4-40GB or"),
        (
            ["-g", 2, "--min-memory", "80Gi"],
            "2 gpu with memory>=80Gi, but this machine has 1; memory is 15Gi",
        ),
        (["-g", 1, "--with", "colour=red"], "none states its colour"),
        (["-g", 4], "4 gpu of one kind, but this machine has 3"),
        (["--device", "t4", "--model", "A100"], "names t4, but asks for a device with model=A100"),
        (["--model", "A100"], "asks for no device"),
        (["-g", 1, "--with", "fpga:model=U280"], "asks for no fpga"),
        (["-g", 1, "--with", "memory"], "quoted for the shell"),
        (["-g", 1, "--with", ""], "NAME=VALUE"),
        (["-g", 1, "--with", "memory>40"], "NAME>=NUMBER"),
        (["-g", 1, "--with", "rack>=two"], "takes one number"),
        (["-g", 1, "--model", ""], "a value is missing"),
        (["-g", 1, "--min-memory", "lots"], "'lots'"),
        (["-g", 1, "--model", "x" * 600], "under 512 bytes"),
        (["-g", 1, "--with", ",".join(f"a!={i}" for i in range(33))], "up to 32 conditions"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_condition_that_is_malformed_or_can_never_be_met_is_refused(machine, flags, cause):
    assert cause in machine.refusal("submit", *flags, "--", "true")
    assert machine.json("ps", "--all") == []


def test_a_job_waits_for_its_model_through_a_restart_while_others_run(machine):
    machine.hold("first", "-g", 1, "--model", "T4")
    job = machine.submit("printenv ALLOT_DEVICES", "-g", 1, "--model", "T4")
    assert "model=T4, 0 of 1 free; t4 is held by job 1" in machine.show(job)["reason"]
    assert granted(machine, "-g", 1) == "a100"

    machine.kill()
    assert machine.start().show(job)["conditions"] == ["gpu:model=T4"]
    assert "gpu:model=T4" in machine.allot("show", job).stdout
    machine.let_go("first")
    machine.allot("wait", job)
    assert machine.allot("logs", job).stdout == "t4\n"


def test_a_job_waits_for_a_model_that_is_offline_even_since_before_a_restart(machine):
    machine.stop()
    (machine.dir / "devices.json").unlink()
    job = machine.start().submit("true", "-g", 1, "--model", "MI210")
    assert "mi210 is offline" in machine.show(job)["reason"]
    describe(machine, GPUS)
    machine.allot("wait", job)


def test_a_growing_job_gets_more_of_the_same(machine):
    job = machine.hold("growing", "-g", 1, "--model", "A100")
    machine.pid_of("growing")
    machine.allot("update", "-g", 2, job)
    assert machine.show(job)["devices"] == ["a100", "a100b"]
    assert "model=A100" in machine.refusal("update", "-g", 3, job)


def test_a_plugin_cannot_choose_a_device_that_the_job_ruled_out(bare):
    plugin = ScriptedPlugin(bare, "gpu", 3)
    plugin.on("choose", "pick 0")
    configure_plugins(bare, plugin).start()
    assert granted(bare, "-g", 1, "--with", "id!=gpu0") == "gpu1"
    assert plugin.calls("choose") == ["choose 1 gpu1 gpu2"]


def test_a_card_that_is_partitioned_gives_way_to_its_parts_with_no_restart(bare):
    serve(bare, [gpu("whole", "A100", 40960, pci="0000:07:00.0") | {"nodes": ["/dev/kmsg"]}])
    describe(bare, [gpu(f"part{i}", "A100", 20000, pci="0000:07:00.0", partition="3g.20gb") for i in (0, 1)])
    await_device(bare, "part1", "free")
    assert list(bare.devices()) == ["part0", "part1"]
    assert granted(bare, "-g", 1) == "part0"
