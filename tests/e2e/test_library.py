"""liballot as it is installed, through the examples."""

import re
import shutil
import signal

import pytest
from harness import eventually
from programs import await_lease, build_program, output_of, pkg_config, start_holder

ALL_GPUS = "gpu=4"


@pytest.fixture
def run_job(prefix):
    return build_program(prefix, "examples/run-job.c")


def symbols(prefix, which):
    listing = output_of("nm", "--dynamic", which, prefix / "lib/liballot.so")
    return {line.split()[-1].partition("@")[0] for line in listing.splitlines()}


def test_a_job_runs_on_the_callers_descriptors_and_gives_its_status(machine, run_job):
    script = "cat; echo $ALLOT_DEVICES >&2; exit 7"
    result = machine.run(run_job, "gpu=2", "sh", "-c", script, input="typed\n", check=7)
    assert (result.stdout, result.stderr) == ("typed\n", "gpu0,gpu1\n")
    assert "not found" in machine.run(run_job, "gpu=1", "absent-command", check=127).stderr


def test_a_job_ends_with_the_program_that_runs_it(machine, run_job):
    caller = machine.spawn(run_job, "gpu=1", "sh", "-c", "echo $ALLOT_JOB_ID; exec sleep 600")
    job = int(caller.stdout.readline())
    caller.kill()
    machine.await_state(job, "cancelled")


def test_every_call_returns_what_the_header_says_and_prints_nothing(machine):
    result = machine.run(build_program(machine.prefix, "tests/e2e/library_calls.c"))
    assert result.stdout + result.stderr == ""


@pytest.mark.root
def test_jobs_are_denied_the_devices_of_a_lease(machine):
    await_lease(start_holder(machine, "gpu=2"))
    assert machine.allot("run", "-g", 2, "--", "can-open", *machine.nodes).stdout == "gpu2,gpu3\n"


@pytest.mark.parametrize("restart", [False, True], ids=["one daemon", "across a restart"])
@pytest.mark.parametrize("ending", ["release", "death"])
def test_a_lease_passes_on_only_when_it_is_released_or_its_process_ends(machine, ending, restart):
    holder = start_holder(machine, ALL_GPUS)
    lease = await_lease(holder)
    successor = start_holder(machine, ALL_GPUS)
    waiting = eventually(lambda: machine.json("ps")[1:])[0]["id"]
    if restart:
        machine.kill()
        machine.start()
    assert [job["state"] for job in machine.json("ps")] == ["running", "waiting"]
    assert machine.devices()["gpu0"]["jobs"] == [lease]

    if ending == "release":
        holder.stdin.close()
        assert holder.wait(30) == 0
    else:
        holder.kill()
    assert await_lease(successor) == waiting
    assert machine.show(lease)["state"] != "running"


def test_a_lease_whose_process_ended_while_the_daemon_was_down_is_lost(machine):
    holder = start_holder(machine, ALL_GPUS)
    lease = await_lease(holder)
    machine.kill()
    holder.kill()
    holder.wait()
    machine.start().allot("run", "-r", ALL_GPUS, "--", "true")
    assert machine.show(lease)["state"] == "lost"


def test_cancelling_a_lease_signals_its_process_or_ends_its_wait(machine):
    holder = start_holder(machine, ALL_GPUS)
    lease = await_lease(holder)
    waiter = start_holder(machine, ALL_GPUS)
    machine.allot("cancel", eventually(lambda: machine.json("ps")[1:])[0]["id"])
    assert waiter.wait(30) == 1 and "cancelled" in waiter.stderr.read()

    machine.allot("cancel", lease)
    assert holder.wait(30) == -signal.SIGTERM
    assert machine.show(lease)["state"] == "cancelled"


def test_a_cancelled_lease_whose_process_ignores_term_is_killed_after_the_grace(machine):
    program = build_program(machine.prefix, "examples/hold-devices.c")
    holder = machine.spawn("env", "--ignore-signal=TERM", program, ALL_GPUS)
    machine.allot("cancel", "--grace", "100ms", await_lease(holder))
    assert holder.wait(30) == -signal.SIGKILL


def test_a_lease_ends_at_its_time_limit_even_across_a_restart(machine):
    holder = start_holder(machine)
    lease = await_lease(holder)
    machine.allot("update", "-t", "2s", lease)
    machine.kill()
    machine.start()
    assert holder.wait(30) == -signal.SIGTERM
    machine.allot("wait", lease, check=124)


def test_the_library_exports_what_its_header_declares_and_no_more(prefix):
    declared = re.findall(
        r"^ALLOT_API .*?(allot_\w+)\(", (prefix / "include/allot/allot.h").read_text(), re.M
    )
    assert symbols(prefix, "--defined-only") == set(declared)


def test_the_library_cannot_exit_print_or_install_a_signal_handler(prefix):
    forbidden = re.compile(
        r"_*(exit|Exit|quick_exit|abort|assert_fail|raise|stdout|stderr|v?d?printf|puts|perror|v?errx?|v?warnx?"
        r"|error|syslog|signal|sysv_signal|sigaction)(_chk)?"
    )
    imported = symbols(prefix, "--undefined-only")
    assert "connect" in imported
    assert not set(filter(forbidden.fullmatch, imported))


@pytest.mark.parametrize("compiler, language, standard", [("cc", "c", "c99"), ("c++", "c++", "c++11")])
def test_each_public_header_compiles_alone(prefix, compiler, language, standard):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    flags = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", *pkg_config(prefix, "--cflags")]
    headers = {header.name: "" for header in (prefix / "include/allot").iterdir()}
    assert "plugin.h" in headers
    headers["allot.h"] = "struct allot_request request = ALLOT_REQUEST_INIT;"
    for header, use in headers.items():
        source = f"#include <allot/{header}>\n{use}\n"
        output_of(compiler, *flags, "-fsyntax-only", "-x", language, "-", input=source)
