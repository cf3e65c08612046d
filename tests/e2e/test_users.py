"""Several users: a job has its submitter's rights, and only its owner or an admin may touch it."""

import pytest
from harness import ALICE, BOB, is_alive, note_pid

pytestmark = pytest.mark.root

ADMIN, OPERATOR, OPERATORS, LAB = 61003, 61004, 61100, 61101
ADMINS = {
    "root": {},
    "by-uid": {"user": ADMIN},
    "by-extra-group": {"user": OPERATOR, "groups": [LAB, OPERATORS]},
    "by-primary-group": {"user": OPERATORS},
}


@pytest.fixture
def machine(bare):
    return bare.configure(extra=f'resources: {{vcores: 16}}\nadmins: [{ADMIN}, "@{OPERATORS}"]\n').start()


@pytest.fixture
def alices_job(machine):
    script = f"echo results; {note_pid('j')}; exec sleep 600"
    job = machine.submit(script, "-g", "1", user=ALICE, env={"TOKEN": "hush"})
    machine.pid_of("j")
    return job


def identity(machine, *prefix, **options):
    fields = "^(Uid|Gid|Groups|Cap[A-Z][a-z]+|NoNewPrivs):"
    return machine.run(*prefix, "grep", "-E", fields, "/proc/self/status", **options).stdout


def test_a_job_has_exactly_its_submitters_identity_whoever_ran_before(machine):
    for who in (
        {"user": ALICE, "groups": [LAB]},
        {},
        {"user": BOB},
        {"user": BOB, "groups": range(62000, 62500)},
    ):
        assert identity(machine, "allot", "run", "--", **who) == identity(machine, **who)


def test_privileges_that_the_submitter_gave_up_stay_given_up(machine):
    restricted = ["setpriv", "--no-new-privs", "--bounding-set", "-chown,-net_raw"]
    assert identity(machine, *restricted, "allot", "run", "--") == identity(machine, *restricted)


def test_identity_comes_from_the_socket_and_not_from_variables(machine):
    job = machine.submit("id -u", user=ALICE, env={"USER": "root", "LOGNAME": "root", "UID": "0"})
    assert machine.allot("logs", "-f", job).stdout == f"{ALICE}\n"
    assert machine.show(job)["user"] == str(ALICE)


def test_a_job_can_reopen_its_own_log(machine):
    job = machine.submit("echo one; echo two >> /dev/stderr; echo three", user=ALICE)
    assert machine.allot("logs", "-f", job, user=ALICE).stdout == "one\ntwo\nthree\n"


def test_everyone_sees_who_holds_what_but_not_a_jobs_secrets(machine, alices_job):
    assert machine.json("ps", user=BOB)[0]["user"] == str(ALICE)
    assert [device["users"] for device in machine.json("devices", user=BOB) if device["jobs"]] == [
        [str(ALICE)]
    ]
    shown = machine.show(alices_job, user=BOB)
    assert shown["state"] == "running"
    assert not any(shown.get(key) for key in ("environment", "directory", "output"))


def test_another_user_may_not_touch_a_job(machine, alices_job):
    before = machine.show(alices_job)
    for command in (["cancel"], ["update", "-t", "1ms"], ["logs"], ["logs", "-f"], ["show", "--env"]):
        # With the number of the admins' uid as a group, which must not count.
        assert "only its owner or an admin" in machine.refusal(*command, alices_job, user=BOB, groups=[ADMIN])
    assert machine.show(alices_job)["resources"] == before["resources"]
    assert machine.states(alices_job) == ["running"] and is_alive(machine.pid_of("j"))


def test_another_user_cannot_read_logs_or_variables_from_the_disk(machine, alices_job):
    files = [path for path in machine.state.rglob("*") if path.is_file()]
    assert machine.run("grep", "-laE", "hush|results", *files).stdout
    assert machine.run("grep", "-laE", "hush|results", *files, user=BOB, check=None).stdout == ""


@pytest.mark.parametrize("who", [{"user": ALICE}, *ADMINS.values()], ids=["owner", *ADMINS])
def test_the_owner_and_admins_may_read_update_and_cancel(machine, alices_job, who):
    assert machine.allot("logs", alices_job, **who).stdout == "results\n"
    assert "TOKEN=hush" in machine.json("show", "--env", alices_job, **who)["environment"]
    machine.allot("update", "-g", "2", alices_job, **who)
    machine.allot("cancel", alices_job, **who)
    job = machine.show(alices_job)
    assert (job["state"], len(job["devices"])) == ("cancelled", 2)
    assert ("its owner" if who.get("user") == ALICE else f"admin (uid {who.get('user', 0)})") in job["reason"]


@pytest.mark.parametrize("who", ADMINS.values(), ids=ADMINS)
def test_only_admins_may_drain_and_resume(machine, who):
    for command, before, after in (("drain", "free", "drained"), ("resume", "drained", "free")):
        assert "only an admin" in machine.refusal(command, "gpu0", user=ALICE)
        assert machine.devices()["gpu0"]["state"] == before
        assert machine.allot(command, "gpu0", **who).stdout == f"gpu0 is {after}\n"


def test_wait_all_concerns_only_the_callers_jobs(machine, alices_job):
    machine.allot("wait", machine.submit("false", user=ALICE), user=BOB, check=1)
    own = machine.submit("true", user=BOB)
    machine.allot("wait", "--all", user=BOB)
    assert machine.states(alices_job, own) == ["running", "done"]


def test_the_directory_is_entered_with_the_users_rights(machine):
    directory = machine.dir / "closing"
    directory.mkdir(0o755)
    machine.allot("drain", "gpu0")
    job = machine.submit(f"touch {machine.dir}/ran", "--device", "gpu0", user=ALICE, cwd=directory)
    directory.chmod(0o700)
    machine.allot("resume", "gpu0")
    assert f"cannot enter {directory}: Permission denied" in machine.allot("wait", job, check=125).stderr
    assert not (machine.dir / "ran").exists()


def test_the_command_is_run_with_the_users_rights(machine):
    program = machine.dir / "roots"
    program.write_text("#!/bin/sh\n")
    program.chmod(0o700)
    assert "Permission denied" in machine.allot("run", "--", program, user=ALICE, check=126).stderr


def test_the_output_file_is_written_and_read_with_the_users_rights(machine):
    machine.allot("wait", machine.submit("true", "-o", "own", user=ALICE))
    assert (machine.dir / "own").stat().st_uid == ALICE

    roots = machine.dir / "roots"
    roots.write_text("precious")
    roots.chmod(0o600)
    job = machine.submit("true", "-o", roots, user=ALICE)
    assert "Permission denied" in machine.allot("wait", job, check=125).stderr
    assert "Permission denied" in machine.refusal("logs", job, user=ALICE)
    assert roots.read_text() == "precious"
