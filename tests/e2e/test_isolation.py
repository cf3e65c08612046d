"""What the kernel denies a job, and that nothing of it is left afterwards."""

import os
import stat

import pytest
from harness import (
    ALICE,
    STANDIN_MAJOR,
    cgroup_of,
    cpu_quota,
    escapee,
    eventually,
    is_alive,
    make_node,
    note_pid,
    until_exists,
    use_memory,
)

pytestmark = pytest.mark.root


def openable(machine, *flags, nodes=None, **options):
    """The names of the nodes that a job with these flags can open."""
    return machine.allot("run", *flags, "--", "can-open", *(nodes or machine.nodes), **options).stdout.strip()


def make_block_node(path, minor):
    os.mknod(path, stat.S_IFBLK | 0o600, os.makedev(STANDIN_MAJOR, minor))
    return path


def cgroups_of_new_job(machine):
    """Starts a held job that has every kind of limit, and so is in every hierarchy that allot uses."""
    machine.hold("j", "-g", "1", "-m", "256", "-c", "1")
    pid = machine.pid_of("j")
    return {cgroup_of(pid, name) for name in ("", "memory", "cpu")} - {
        cgroup_of(machine.daemon.pid, name) for name in ("", "memory", "cpu")
    }


@pytest.mark.parametrize("user", [None, ALICE], ids=["root", "user"])
def test_a_job_opens_its_own_nodes_and_neither_held_nor_free_ones(machine, user):
    machine.hold("other", "--device", "gpu0")
    assert openable(machine, "--device", "gpu1,gpu3", user=user) == "gpu1,gpu3"
    assert openable(machine, "--device", "gpu2", user=user) == "gpu2"


def test_a_job_with_no_device_is_denied_all_whatever_its_variables_say(machine):
    script = "ALLOT_DEVICES=gpu0 ALLOT_DEVICE_NODES=$PWD/dev/gpu0 CUDA_VISIBLE_DEVICES=0,1,2,3 can-open dev/*"
    for flags in ([], ["-g", "0"]):
        assert machine.allot("run", *flags, "--", "sh", "-c", script, user=ALICE).stdout == "\n"


def test_reading_and_writing_are_each_denied_with_eperm(machine):
    for redirection in ("<", ">"):
        result = machine.allot("run", "--", "bash", "-c", f": {redirection} dev/gpu0", check=1)
        assert "Operation not permitted" in result.stderr


def test_a_background_job_and_its_orphans_are_confined_too(machine):
    job = machine.submit("(setsid can-open dev/* &) | cat", "--device", "gpu2")
    assert machine.allot("logs", "-f", job).stdout == "gpu2\n"


def test_a_second_node_for_the_same_device_is_denied_too(machine):
    aliases = [make_node(machine.dir / f"alias{minor}", STANDIN_MAJOR, minor) for minor in (0, 1)]
    assert openable(machine, "--device", "gpu1", nodes=aliases) == "alias1"


def test_unmanaged_devices_stay_open(machine):
    neighbour = make_node(machine.dir / "neighbour", STANDIN_MAJOR, 4)
    block_namesake = make_block_node(machine.dir / "block", 0)
    nodes = [neighbour, block_namesake, "/dev/null", "/dev/urandom", "/dev/ptmx"]
    assert openable(machine, nodes=nodes) == "neighbour,block,null,urandom,ptmx"


def test_block_devices_are_shared_out_like_any_other(bare):
    disks = [make_block_node(bare.dir / f"disk{minor}", minor) for minor in (0, 1)]
    namesake = make_node(bare.dir / "character", STANDIN_MAJOR, 0)
    bare.config.write_text("devices: [{plugin: static, resource: disk, nodes: [disk0, disk1]}]")
    assert openable(bare.start(), "--device", "disk1", nodes=[*disks, namesake]) == "disk1,character"


def test_a_denied_node_can_still_be_seen_to_exist(machine):
    script = "import os; print([os.access('dev/gpu0', mode) for mode in (os.F_OK, os.R_OK, os.W_OK)])"
    assert machine.allot("run", "--", "python3", "-c", script).stdout == "[True, False, False]\n"


def test_processes_outside_jobs_are_not_confined(machine):
    machine.hold("j", "-g", "1")
    machine.pid_of("j")
    assert machine.run("can-open", *machine.nodes).stdout == "gpu0,gpu1,gpu2,gpu3\n"


@pytest.mark.parametrize("ending", ["cancelled", "by-itself"])
def test_an_orphan_that_holds_the_node_is_dead_before_the_next_job_starts(bare, ending):
    # A stand-in cannot be held open. This has the numbers of /dev/full, which can.
    make_node(bare.dir / "gpu0", 1, 7)
    bare.config.write_text("devices: [{plugin: static, resource: gpu, nodes: [gpu0]}]")
    machine = bare.start()
    script = f"{escapee('orphan', 'exec 3< gpu0')}; {until_exists('j.go')}"
    first = machine.submit(script, "-g", "1", user=ALICE)
    orphan = machine.pid_of("orphan")
    assert os.readlink(f"/proc/{orphan}/fd/3") == str(machine.dir / "gpu0")

    following = machine.submit(f"test ! -e /proc/{orphan}/fd/3 && can-open gpu0", "-g", "1")
    if ending == "cancelled":
        machine.allot("cancel", "--grace", "200ms", first)
    else:
        machine.let_go("j")
    assert machine.allot("logs", "-f", following).stdout == "gpu0\n"
    assert not is_alive(orphan)


def test_a_job_killed_for_memory_says_so(limiting):
    result = limiting.allot("run", "-m", "32Mi", "--", *use_memory(128).split(), check=137)
    assert "killed for exceeding the job's memory limit of 32Mi" in result.stderr
    assert "memory limit" in limiting.show(1)["reason"]


def test_a_child_killed_for_memory_is_reported_though_the_job_succeeds(limiting):
    limiting.allot("run", "-m", "32Mi", "--", "sh", "-c", f"{use_memory(128)}; true")
    assert "one of its processes was killed" in limiting.show(1)["reason"]


def test_memory_is_not_blamed_for_another_kill(limiting):
    result = limiting.allot(
        "run", "-m", "256Mi", "--", "sh", "-c", f"{use_memory(64)} && kill -9 $$", check=137
    )
    assert "memory" not in result.stderr


def test_a_cpu_request_is_a_quota_that_the_kernel_accounts_against(limiting):
    limiting.submit(f"{note_pid('j')}; yes | cat > /dev/null", "-c", "1")
    pid = limiting.pid_of("j")
    assert cpu_quota(pid) == 1
    # Whether it is ever throttled depends on the idle CPUs. Periods are counted only under a quota.
    statistics = cgroup_of(pid, "cpu") / "cpu.stat"
    eventually(lambda: int(dict(map(str.split, statistics.read_text().splitlines()))["nr_periods"]) > 0)


def test_an_implied_vcore_is_not_a_limit(limiting):
    limiting.hold("j")
    pid = limiting.pid_of("j")
    assert cgroup_of(pid, "cpu") == cgroup_of(limiting.daemon.pid, "cpu") or cpu_quota(pid) is None


def test_show_lists_the_jobs_processes(machine):
    job = machine.submit(f"{escapee('orphan')}; {note_pid('j')}; exec sleep 600")
    assert {machine.pid_of("j"), machine.pid_of("orphan")} <= set(machine.show(job)["pids"])


def test_no_cgroup_is_left_by_a_job_or_by_an_idle_daemon(machine):
    cgroups = cgroups_of_new_job(machine)
    assert cgroups and all(cgroup.exists() for cgroup in cgroups)
    # As a container runtime inside the job would.
    for cgroup in cgroups:
        (cgroup / "nested").mkdir()
    machine.let_go("j")
    eventually(lambda: not any(cgroup.exists() for cgroup in cgroups))
    assert machine.stop() == 0
    assert not any(cgroup.parent.exists() for cgroup in cgroups)


def test_teardown_refuses_while_the_daemon_or_a_job_runs(machine):
    cgroups = cgroups_of_new_job(machine)
    teardown = ["allotd", "--teardown", "--state", machine.state]
    assert "stop it first" in machine.run(*teardown, "--force", check=3).stderr
    machine.stop()
    assert "job 1 is running" in machine.run(*teardown, check=1).stderr
    assert is_alive(machine.pid_of("j"))

    machine.let_go("j")
    eventually(lambda: machine.run(*teardown, check=None).returncode == 0)
    assert not any(cgroup.parent.exists() for cgroup in cgroups)
    assert machine.start().states(1) == ["done"]


def test_forced_teardown_ends_the_jobs_and_can_be_repeated(machine):
    cgroups = cgroups_of_new_job(machine)
    machine.submit(f"{escapee('orphan')}; sleep 600")
    pids = [machine.pid_of("j"), machine.pid_of("orphan")]
    machine.stop()
    for _ in range(2):
        machine.run("allotd", "--teardown", "--force", "--state", machine.state)
        assert not any(map(is_alive, pids))
        assert not any(cgroup.parent.exists() for cgroup in cgroups)
    machine.start().allot("run", "-g", "4", "--", "true")
    assert set(machine.states(1, 2)) <= {"cancelled", "failed", "lost"}


def test_teardown_leaves_another_instance_alone(machine):
    machine.hold("j", "--device", "gpu0", then="can-open dev/*")
    other = ["--state", machine.dir / "other"]
    assert "cannot find" in machine.run("allotd", "--teardown", *other, check=1).stderr
    daemon = machine.spawn(
        "allotd", "--config", machine.config, *other, "--socket", machine.dir / "other.sock"
    )
    try:
        assert any("serving" in line for line in daemon.stderr)
    finally:
        daemon.kill()
        daemon.wait()
        machine.run("allotd", "--teardown", "--force", *other)
    machine.let_go("j")
    assert machine.allot("logs", "-f", 1).stdout == "gpu0\n"


def test_root_may_choose_advisory_isolation_and_jobs_are_told(bare):
    machine = bare.configure(extra="isolation: advisory").start()
    result = machine.allot("run", "-g", "1", "--", "can-open", *machine.nodes)
    assert result.stdout == "gpu0,gpu1,gpu2,gpu3\n"
    assert "isolation is advisory" in result.stderr
