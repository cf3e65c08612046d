"""The command that is run on a device between its holders."""

import pytest
from bench_cards import Cards
from harness import eventually, is_alive, note_pid, until_exists
from scripted_devices import await_device

NOTE = "echo $ALLOT_DEVICE $ALLOT_JOB_ID >> cleaned"


def serve(machine, command, settings=""):
    machine.config.write_text(
        f"devices: [{{plugin: static, resource: gpu, count: 2, cleanup: {command}, {settings}}}]"
    )
    (machine.dir / "cleaned").touch()
    return machine.start(cwd="/")


def cleaned(machine):
    return sorted((machine.dir / "cleaned").read_text().splitlines())


def test_each_device_is_cleaned_before_it_passes_on_and_the_job_does_not_wait_for_that(bare):
    serve(bare, f"'{NOTE}; {until_exists('go')}'")
    bare.allot("run", "-g", 2, "--", "true")
    following = bare.submit("true", "-g", 1)
    eventually(lambda: cleaned(bare) == ["gpu0 1", "gpu1 1"])
    assert bare.devices()["gpu0"]["state"] == "releasing" and bare.states(following) == ["waiting"]
    (bare.dir / "go").touch()
    bare.allot("wait", following)


def test_a_list_is_run_with_no_shell_and_none_of_the_jobs_variables(bare):
    (bare.dir / "reset").write_text('#!/bin/sh\necho "$1 $ALLOT_JOB_UID ${MINE-unset}" >> cleaned\n')
    (bare.dir / "reset").chmod(0o755)
    serve(bare, "[./reset, '$HOME; x']").allot("run", "-g", 1, "--", "true", env={"MINE": "set"})
    eventually(lambda: cleaned(bare) == [f"$HOME; x {bare.show(1)['uid']} unset"])


@pytest.mark.parametrize(
    "command, cause",
    [
        ("'[ $ALLOT_DEVICE = gpu1 ] || { echo no power >&2; exit 3; }'", "exited with 3: no power"),
        ("'[ $ALLOT_DEVICE = gpu1 ] || sleep 600'", "did not answer within 2"),
    ],
)
def test_a_device_that_cannot_be_cleaned_is_drained_alone(bare, command, cause):
    serve(bare, command, "cleanup-timeout: 2s").allot("run", "-g", 2, "--", "true")
    assert cause in await_device(bare, "gpu0", "drained")["reason"]
    await_device(bare, "gpu1", "free")


def test_a_clean_up_that_a_crash_cut_short_is_ended_and_repeated(bare):
    serve(bare, f"'{NOTE}; {note_pid('tool')}; {until_exists('go')}'").allot("run", "-g", 1, "--", "true")
    following = bare.submit("cat cleaned", "--device", "gpu0")
    tool = bare.pid_of("tool")
    bare.kill()
    eventually(lambda: not is_alive(tool))
    (bare.dir / "go").touch()
    bare.start().allot("wait", following)
    assert bare.allot("logs", following).stdout == "gpu0 1\ngpu0 1\n"


@pytest.mark.parametrize("settings, programmings", [("", 2), ("cleanup-keeps-bitstream: yes", 1)])
def test_a_card_that_cannot_be_asked_is_taken_to_be_erased_by_it(bare, settings, programmings):
    cards = Cards(bare, 1, f"cleanup: 'true', {settings}")
    assert cards.run("fft") + cards.run("fft") == ["acl0 fft"] * 2
    assert len(cards.programmed()) == programmings


def test_a_device_gets_its_own_clean_up_after_the_entries_have_moved(bare):
    serve(bare, f"'{NOTE}'").hold("job", "-g", 1)
    bare.pid_of("job")
    bare.stop()
    bare.let_go("job")
    other = "{plugin: static, resource: board, count: 1, cleanup: 'echo wrong >> cleaned'}, "
    bare.config.write_text(bare.config.read_text().replace("[", f"[{other}", 1))
    bare.start().allot("run", "--device", "gpu0", "--", "true")
    assert cleaned(bare)[0] == "gpu0 1" and "wrong" not in cleaned(bare)
