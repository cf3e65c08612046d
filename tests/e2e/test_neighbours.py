"""What one user does, by accident or not, must not reach another's jobs or hold the daemon up."""

import resource
from pathlib import Path

import pytest
import varlink
from harness import ALICE, BOB, cgroup_of, eventually, use_memory

pytestmark = pytest.mark.root


@pytest.fixture
def api(machine):
    with varlink.Client(f"unix:{machine.socket}") as client, client.open("io.allot") as connection:
        yield connection


def test_each_job_has_a_session_keyring_of_its_own(machine):
    def keyrings(user):
        listed = machine.allot("run", "--", "cat", "/proc/keys", user=user).stdout
        return {line.split()[0] for line in listed.splitlines() if " _ses" in line}

    if not Path("/proc/keys").exists():
        pytest.skip("the kernel has no keyrings")
    alices, bobs = keyrings(ALICE), keyrings(BOB)
    assert alices and bobs and not alices & bobs


def test_a_file_lease_on_a_log_does_not_block_the_daemon(machine):
    job = machine.submit("echo hello", user=ALICE)
    machine.allot("wait", job)
    take_lease = (
        "import fcntl, os, signal, sys; signal.signal(signal.SIGIO, signal.SIG_IGN);"
        f"fcntl.fcntl(os.open('{machine.state}/logs/{job}', os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK);"
        "print(flush=True); sys.stdin.read()"
    )
    holder = machine.spawn("python3", "-c", take_lease, user=ALICE)
    assert holder.stdout.readline() == "\n"
    assert "busy" in machine.allot("logs", job, user=ALICE, check=125, timeout=20).stderr


def test_jobs_that_ask_for_nothing_cannot_use_up_the_daemons_descriptors(bare):
    bare.configure().start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    jobs = [bare.submit("exec sleep 600", "-c", 0, user=ALICE) for _ in range(17)]
    assert "allows each user 16 running jobs" in bare.show(jobs[-1])["reason"]
    assert bare.allot("run", "--", "echo", "ran", user=BOB).stdout == "ran\n"


def test_only_show_repeats_a_long_command(api):
    job = api.Submit({"argv": ["true", "x" * 100_000]})["id"]
    assert len(api.Wait(job)["job"]["command"][1]) < 2000
    assert len(api.Show(job)["job"]["command"][1]) == 100_000


def test_a_limit_set_just_after_submission_binds(machine, api):
    for _ in range(10):
        blocker = api.Acquire({"resources": {"gpu": 4}})["job"]["id"]
        job = api.Submit({"argv": ["sh", "-c", use_memory(100)]}, {"resources": {"gpu": 1}})["id"]
        api.Update(job, {"memory": 32})
        api.Release(blocker)
        assert api.Wait(job)["job"]["exit_code"] == 137


def test_jobs_cancelled_just_after_submission_leave_no_cgroup(machine, api):
    holder = machine.hold("holder", "-g", 4)
    tree = cgroup_of(machine.pid_of("holder")).parent
    for _ in range(200):
        api.Cancel(api.Submit({"argv": ["true"]}, {"resources": {"gpu": 1}})["id"])
    eventually(lambda: [path.name for path in tree.glob("job-*")] == [f"job-{holder}"])


def test_a_shortage_of_processes_pauses_the_queue_and_fails_no_job(bare):
    bare.config.write_text("devices: [{plugin: static, resource: gpu, count: 1}]\n")
    bare.daemon_uid = ALICE
    bare.start().hold("first", "-g", 1, user=ALICE)
    bare.pid_of("first")
    jobs = [bare.submit("true", "-g", 1, user=ALICE) for _ in range(4)]

    def limit_shims(processes):
        for pid in bare.run("pgrep", "-f", f"allot-shim {bare.state}").stdout.split():
            bare.run("prlimit", "--pid", pid, f"--nproc={processes}:", user=ALICE, check=None)

    limit_shims(1)
    bare.let_go("first")
    eventually(lambda: "no job can start" in (bare.show(jobs[-1])["reason"] or ""))
    limit_shims(resource.getrlimit(resource.RLIMIT_NPROC)[0])
    bare.allot("wait", *jobs)


def test_a_wait_for_all_inside_a_job_does_not_hide_that_jobs_failure(machine):
    machine.allot("wait", machine.submit("allot wait --all; exit 3"), check=3)
    machine.submit("true")
    machine.allot("wait", "--all", check=1)
