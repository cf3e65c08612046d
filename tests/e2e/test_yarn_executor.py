"""The executor, called as a NodeManager calls it. tests/yarn has the same under real Hadoop."""

import os
import resource
import shutil
import signal
import stat
from pathlib import Path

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
    use_memory,
)
from test_protocol import Connection
from yarn_node import APPLICATION, BOARD_MAJOR, NOBODY, NODE_MANAGER_UID, YarnNode, make_folder

pytestmark = pytest.mark.root
ID = "container_1410901177871_0001_01_000005"


@pytest.fixture
def node(bare):
    node = YarnNode(bare)
    bare.start()
    node.set_up("--hadoop-fpga")
    node.call("--checksetup")
    return node


def snapshot(node):
    folders = [node.local_dir, node.log_dir, Path(f"{node.machine.socket}.yarn")]
    return sorted(path for folder in folders for path in folder.rglob("*")), node.machine.json("ps", "--all")


def test_a_container_gets_what_the_modules_leave_it(node):
    assert node.container().run() == ""
    container = node.container()
    container.module("gpu", "--excluded_gpus", "0x1,")
    container.module("fpga", "--excluded_fpgas=1")
    container.module("devices", "-e", f"c-{BOARD_MAJOR}:0-rwm", "-a", f"{BOARD_MAJOR}:1")
    assert container.run() == "gpu2,acl0,board1"
    assert container.run() == ""
    container.module("gpu")
    assert container.run() == "gpu1,gpu2"


@pytest.mark.parametrize("lists_minors", [True, False])
def test_what_any_call_excludes_stays_excluded(node, lists_minors):
    if not lists_minors:
        node.edit_cfg("gpu.allowed-device-minor-numbers=1,2", "")
    container = node.container()
    container.module("gpu", "--excluded_gpus", 1)
    container.module("gpu")
    assert container.run() == "gpu2"


def test_devices_that_are_not_allots_are_denied_too(node):
    nodes = [make_node(node.machine.dir / f"other{i}", STANDIN_MAJOR + 5, i) for i in range(3)]
    node.edit_cfg("[devices]", f"[devices]\ndevices.denied-numbers={STANDIN_MAJOR + 5}:2")
    container = node.container(f"{node.probe} {' '.join(map(str, nodes))}")
    container.module("devices", "-e", f"c-{STANDIN_MAJOR + 5}:0-rwm", "-a", f"{STANDIN_MAJOR + 5}:1")
    assert container.run() == "other1"
    assert "denied-numbers" in container.module("devices", "-a", f"{STANDIN_MAJOR + 5}:2", check=255).stderr


def test_an_fpga_that_another_container_holds_is_denied(node):
    first, second, third = (node.container() for _ in range(3))
    first.module("fpga", "--excluded_fpgas", 1)
    first.hold()
    second.module("fpga")
    second.hold()
    assert "held by another container" in third.module("fpga", check=255).stderr
    assert (first.finish(), second.finish()) == ("acl0", "acl1")


def test_fpgas_are_worked_out_when_modules_come_out_of_turn(node):
    first, second = node.container(), node.container()
    second.module("fpga")
    first.module("fpga", "--excluded_fpgas", 1)
    assert (second.hold().finish(), first.run()) == ("acl1", "acl0")


def test_a_container_that_never_starts_keeps_no_fpga(node):
    failed, later = node.container(), node.container()
    failed.module("fpga", "--excluded_fpgas", 1)
    node.call("nobody", "alice", 3, failed.work_dir)
    later.module("fpga")
    assert later.run() == "acl0,acl1"


@pytest.mark.parametrize(
    "end",
    [
        lambda container: container.launch(check=255, run_as="bin"),
        lambda container: container.launch(check=5, log_dirs="/"),
        lambda container: container.node.call("bin", "alice", 3, container.work_dir, check=255),
    ],
    ids=["banned user", "wrong folder", "banned user's, never launched"],
)
def test_a_refused_container_keeps_no_fpga(node, end):
    refused, later = node.container(), node.container()
    refused.module("fpga", "--excluded_fpgas", 1)
    end(refused)
    later.module("fpga")
    assert later.run() == "acl0,acl1"


def test_a_refused_launch_leaves_a_running_container_its_fpga(node):
    running, later = node.container(), node.container()
    running.module("fpga", "--excluded_fpgas", 1)
    running.hold().launch(check=255, run_as="bin")
    later.module("fpga")
    assert (later.run(), running.finish()) == ("acl1", "acl0")


@pytest.mark.parametrize(
    ("status", "words"),
    [
        *(
            (1, f"--module-gpu -c {bad}")
            for bad in ("container_1_2_3", "container_e_1_2_3_4", f"{ID}/..", f"{ID}_")
        ),
        (1, f"--module-gpu -c {ID}{'0' * 128}"),
        (1, "--module-fpga --excluded_fpgas 1"),
        *((1, f"--module-gpu -c {ID} -e {bad}") for bad in ("1x", "-1", "1,a", "1048576", "1:2")),
        (1, f"--module-gpu -c {ID} -e {'1,' * 1025}"),
        *(
            (1, f"--module-devices -c {ID} -e {bad}")
            for bad in ("c", "c-", "x-1:2-rwm", "c-1-rwm", "c-1:2-z", "1:2")
        ),
        (1, f"--module-devices -c {ID} -a 1:"),
        (1, f"--module-gpu -c {ID} --allowed_devices 1:2"),
        (1, f"--module-gpu -c {ID} stray"),
        (1, f"--module-gpu -c {ID} -e"),
        (255, f"--module-gpu -c {ID} -e 7"),
        (255, f"--module-devices -c {ID} -a {STANDIN_MAJOR}:0"),
        (1, ""),
        (1, "nobody alice 1 too few"),
        (1, "nobody alice 2 -1 9"),
        (3, "nobody alice launch"),
        (21, "nobody alice 3"),
        (5, "nobody alice 3 /var/tmp/allot-test-absent"),
        (5, "nobody alice 5 /etc"),
        (32, "nobody alice 4 docker"),
        (32, "--run-docker file"),
    ],
    ids=lambda value: str(value)[:70],
)
def test_bad_input_is_refused_and_changes_nothing(node, status, words):
    make_folder(node.cgroups / "devices/hadoop-yarn" / ID)
    before = snapshot(node)
    assert node.call(*words.split(), check=status).stderr
    assert snapshot(node) == before


def test_a_bad_launch_is_refused_and_changes_nothing(node):
    container, outside = node.container(), make_folder(node.machine.dir / "outside")
    before = snapshot(node)
    for key in ("work_dir", "script", "tokens", "pid_file", "local_dirs", "log_dirs"):
        for path in (
            outside,
            f"{node.local_dir}/nmPrivate/../../outside",
            f"{node.local_dir}2",
            "nmPrivate/x",
        ):
            assert "NodeManager's directories" in container.launch(check=5, **{key: path}).stderr
    container.launch(check=5, work_dir=str(container.work_dir).replace("alice", "bob"))
    container.launch(check=43, container="container_1")
    container.launch(check=1, application="../application_1_1")
    container.launch(check=1, user="..")
    container.launch(check=32, cgroups=["cgroups=none", "traffic-rules"])
    for run_as, message in [
        ("root", "as root"),
        ("bin", "banned"),
        ("daemon", "below"),
        ("no-one", "no user"),
    ]:
        assert message in container.launch(check=255, run_as=run_as).stderr
    assert (snapshot(node), list(outside.iterdir())) == (before, [])


def test_the_cfg_can_only_tighten_who_may_run(node):
    container = node.container("id -un")
    node.edit_cfg("min.user.id=1000", "min.user.id=0")
    assert "allotd's config" in container.launch(check=255, run_as="daemon").stderr
    node.edit_cfg("min.user.id=0", "min.user.id=70000")
    assert "container-executor.cfg" in container.launch(check=255).stderr
    node.edit_cfg("allowed.system.users=", "allowed.system.users=daemon, nobody")
    assert container.run() == "nobody"
    node.edit_cfg("banned.users=", "banned.users=nobody,")
    assert "banned" in container.launch(check=255).stderr


def test_a_reload_can_allow_a_system_user(node):
    with node.machine.config.open("a") as config:
        config.write("  allowed-system-users: [daemon, root]\n")
    node.machine.allot("reload")
    node.edit_cfg("min.user.id=1000", "")
    node.container().launch(run_as="daemon")
    node.container().launch(check=255, run_as="root")


def test_only_the_node_manager_is_served(node):
    for user in (ALICE, 0):
        assert "is not the NodeManager's" in node.call("--checksetup", user=user, check=24).stderr
        node.call(*node.container().launch_words(), user=user, check=7)
    assert node.machine.json("ps", "--all") == []
    container = node.container().hold()
    node.call("nobody", "alice", 2, container.pid, 9, user=ALICE, check=8)
    container.finish()
    connection = Connection(node.machine)
    with connection.socket:
        assert connection.call("GetYarn")["settings"]["uid"] == NODE_MANAGER_UID


def test_the_cfg_is_read_as_people_save_it(node):
    clean = node.cfg.read_text()
    messy = clean.replace("=", " = ").replace("true", '"TRUE" # on').replace("[gpu]", "  [ GPU ]")
    node.cfg.write_bytes(f"\ufeff# notes\n{messy}".replace("\n", " \r\n").encode())
    container = node.container()
    container.module("gpu", "-e", 1)
    assert container.run() == "gpu2"
    for old, new, status, message in [
        ("module.enabled=true", "module.enabled=false", 255, "module.enabled"),
        ("yarn-hierarchy=", "#", 255, "[cgroups]"),
        (f"gpu.major-device-number={STANDIN_MAJOR}\ngpu", "#", 255, "is 195, but gpu"),
        ("[gpu]", "[gpu", 24, "line 12"),
        ("min.user.id=1000", "min.user.id=many", 24, "min.user.id"),
    ]:
        node.cfg.write_text(clean.replace(old, new))
        assert message in container.module("gpu", check=status).stderr


def test_other_calls_go_to_the_stock_executor(node):
    stock = node.machine.dir / "stock"
    stock.write_text('#!/bin/sh\necho "$@"; exit 29\n')
    stock.chmod(0o755)
    node.edit_cfg("[allot]", f"[allot]\nstock-executor={stock}")
    for words in ("nobody alice 4 docker", "--run-docker file", "nobody alice 2 4194303 0"):
        assert node.call(*words.split(), check=29).stdout == f"{words}\n"


def test_a_container_starts_as_under_hadoops_executor(node):
    container = node.container(
        "id -u; id -G; umask; pwd; ulimit -n; nice; echo ${HOME-clean}; cat *token* yarn*"
    )
    stores = [container.write(name, f" {name}") for name in ("keys", "trust")]

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (500, 500))
        os.nice(3)

    node.call(*container.launch_words(scheme=["--https", *stores]), preexec_fn=limit)
    expected = [
        NOBODY.pw_uid,
        NOBODY.pw_gid,
        "0027",
        container.work_dir,
        500,
        min(os.nice(0) + 3, 19),
        "clean",
    ]
    assert container.output.read_text().splitlines() == [*map(str, expected), "secret keys trust"]
    for path, mode in {
        node.local_dir / "usercache/alice": 0o2750,
        node.log_dir / APPLICATION: 0o2750,
        node.log_dir / APPLICATION / container.name: 0o2750,
        container.work_dir / "tmp": 0o2750,
        container.work_dir / "launch_container.sh": 0o700,
        container.work_dir / "container_tokens": 0o600,
    }.items():
        found = path.stat()
        assert (stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid) == (
            mode,
            NOBODY.pw_uid,
            NODE_MANAGER_UID,
        )


def test_privileges_that_the_node_manager_gave_up_stay_given_up(node):
    script = "grep -E '^(CapBnd|NoNewPrivs):' /proc/self/status"
    restricted = ["setpriv", "--no-new-privs", "--bounding-set", "-chown,-net_raw", "--clear-groups"]
    restricted += ["--reuid", NODE_MANAGER_UID, "--regid", NODE_MANAGER_UID]
    container = node.container(script)
    node.machine.run(*restricted, node.executor, *container.launch_words())
    assert container.output.read_text() == node.machine.run(*restricted, "sh", "-c", script).stdout


@pytest.mark.parametrize(("own", "passed_on"), [(5, 5), (22, 1), (24, 1)])
def test_its_exit_status_never_takes_the_node_out_of_service(node, own, passed_on):
    container = node.container(f"exit {own}")
    assert (f"exited with {own}" in container.launch(check=passed_on).stderr) == (own != passed_on)
    assert Path(f"{container.pid_file}.exitcode").read_text() == str(passed_on)


def test_no_link_is_followed_with_more_rights_than_its_maker_has(node):
    guarded = make_folder(node.machine.dir / "guarded", uid=0, mode=0o700)
    (guarded / "secret").write_text("root's")
    container = node.container()
    (container.private / "link").symlink_to(guarded / "secret")
    container.launch(check=34, tokens=container.private / "link")
    (node.local_dir / "usercache/bob").symlink_to(guarded)
    container.launch(check=35, user="bob", work_dir=str(container.work_dir).replace("alice", "bob"))

    later = node.container()
    later.work_dir.symlink_to(guarded)
    later.launch(check=35)
    node.call("nobody", "alice", 3, later.work_dir / "secret", check=255)
    node.call("nobody", "alice", 5, later.work_dir / "secret", check=255)
    assert (guarded.stat().st_uid, os.listdir(guarded)) == (0, ["secret"])


def test_it_is_signalled_and_outlives_both_its_caller_and_the_daemon(node):
    container = node.container()
    container.module("gpu", "-e", 2)
    container.hold()
    assert container.pid_file.read_text() == str(container.pid)
    assert node.containers()[container.name]["devices"] == ["gpu1"]
    assert "already running" in container.launch(check=7).stderr
    container.call.kill()
    node.machine.kill()
    assert (container.signal(0), container.signal(15)) == (0, 0)
    eventually(lambda: container.signal(0) == 9)
    assert Path(f"{container.pid_file}.exitcode").read_text() == "143"

    waiting = node.machine.spawn(node.executor, "--checksetup", user=NODE_MANAGER_UID)
    node.machine.start()
    assert waiting.wait(60) == 0
    eventually(lambda: node.machine.devices()["gpu1"]["state"] == "free")
    assert os.listdir(f"{node.machine.socket}.yarn") == []


def test_a_launch_returns_only_when_no_process_is_left(node):
    container = node.container(f"cd {node.machine.dir}; {escapee('orphan')}")
    container.launch()
    assert not is_alive(node.machine.pid_of("orphan"))


@pytest.mark.parametrize("is_daemon_down", [False, True])
def test_one_that_is_killed_while_it_waits_leaves_the_queue(node, is_daemon_down):
    machine, killed, later = node.machine, node.container(), node.container()
    machine.allot("drain", "acl0")
    killed.module("fpga", "--excluded_fpgas", 1)
    call = machine.spawn(node.executor, *killed.launch_words(), user=NODE_MANAGER_UID)
    job = eventually(lambda: node.containers().get(killed.name))
    assert job["state"] == "waiting"
    if is_daemon_down:
        machine.kill()

    # With no pid to signal, this is all that a NodeManager does.
    shutil.rmtree(killed.private)
    assert call.wait(60) == 143 and "killed before it could start" in call.stderr.read()
    if is_daemon_down:
        machine.start()
    else:
        machine.await_state(job["id"], "cancelled")
    machine.allot("resume", "acl0")
    later.module("fpga")
    assert later.run() == "acl0,acl1" and not killed.output.exists()


def test_one_that_the_node_manager_could_not_stop_is_killed(node):
    node.container("sleep 600").launch(check=26, pid_file=node.local_dir / "nmPrivate/gone/pid")


@pytest.mark.parametrize(
    "sizes",
    [{"memory.limit_in_bytes": "64M", "cpu.shares": "2048"}, {"memory.max": 64 << 20, "cpu.weight": 200}],
)
def test_its_size_becomes_its_limits(node, sizes):
    if notice := node.machine.json("info")["notice"]:
        pytest.skip(notice)
    container = node.container()
    groups = [
        make_folder(node.cgroups / name.split(".")[0] / "hadoop-yarn" / container.name) for name in sizes
    ]
    for group, (name, amount) in zip(groups, sizes.items(), strict=True):
        (group / name).write_text(f"{amount}\n")
    files = "%".join(f"{group}/cgroup.procs" for group in groups)
    container.hold(f"exec {use_memory(200)}", cgroups=f"cgroups={files}")
    assert node.containers()[container.name]["resources"] == {"vcores": 2, "memory": 64}
    assert (cpu_quota(container.pid), node.machine.in_use()["vcores"]) == (2, 0)
    container.let_go()
    assert container.call.wait(60) == 137 and "memory" in container.call.stderr.read()
    assert not any(group.exists() for group in groups)


@pytest.mark.parametrize("controller", ["devices", ""], ids=["v1", "v2"])
def test_the_node_manager_may_use_a_real_hierarchy(node, controller):
    own = cgroup_of(os.getpid(), controller)
    if controller and not (own / "devices.deny").exists():
        pytest.skip("no v1 devices hierarchy is mounted")
    hierarchy, container = own / node.machine.dir.name, node.container()
    (node.cgroups / "devices").rmdir()
    (node.cgroups / "devices").symlink_to(own)
    node.edit_cfg("hierarchy=hadoop-yarn", f"hierarchy={hierarchy.name}")
    group = make_folder(hierarchy / container.name)
    try:
        container.module("gpu", "--excluded_gpus", 2)
        container.launch(cgroups=f"cgroups={group}/cgroup.procs")
        assert container.output.read_text() == "gpu1\n" and not group.exists()
    finally:
        for folder, _, _ in os.walk(hierarchy, topdown=False):
            os.rmdir(folder)


def localizer_words(node, script):
    container = node.container()
    places = [container.private / "tokens", node.local_dir, node.log_dir]
    return ["nobody", "alice", 0, APPLICATION, container.name, *places, "/bin/sh", "-c", script]


def test_a_localizer_runs_as_the_user_with_no_device(node):
    script = f"id -un; pwd; cat tokens; echo $WORD; {node.probe}"
    output = node.call(*localizer_words(node, script), env={"WORD": "!"}).stderr
    assert output == f"nobody\n{node.local_dir}/usercache/alice/appcache/{APPLICATION}\nsecret!\n\n"
    node.call(*localizer_words(node, "exit 24"), check=1)


def test_a_localizer_ends_with_its_caller(node):
    words = localizer_words(node, "echo $$; exec sleep 600")
    caller = node.machine.spawn(node.executor, *words, user=NODE_MANAGER_UID)
    pid = int(caller.stderr.readline())
    caller.send_signal(signal.SIGTERM)
    eventually(lambda: not is_alive(pid))


def test_listing_and_deleting(node):
    kept = make_folder(node.machine.dir / "kept", uid=NOBODY.pw_uid)
    (kept / "file").touch()
    deep = '/usr/bin/python3 -c \'import os\nfor _ in range(3000): os.mkdir("d"); os.chdir("d")\''
    container = node.container(f"mkdir -p shut/in; ln -s {kept} link; chmod 0 shut/in shut; {deep}")
    container.launch()
    script = container.work_dir / "launch_container.sh"
    listed = node.call("nobody", "alice", 5, container.work_dir).stdout.split()
    assert sorted(listed) == ["container_tokens", "d", script.name, "link", "shut", "tmp"]
    assert node.call("nobody", "alice", 5, script).stdout == f"{script}\n"
    link = container.work_dir / "link"
    assert node.call("nobody", "alice", 5, link).stdout == f"{link}\n"
    node.call("nobody", "alice", 5, link / "file", check=255)

    node.call("nobody", "alice", 3, "", container.work_dir, node.local_dir, check=5)
    assert script.exists()
    for _ in range(2):
        node.call("nobody", "alice", 3, script)
        node.call("nobody", "alice", 3, container.name, container.work_dir.parent)
        node.call("nobody", "alice", 3, "", node.log_dir / APPLICATION)
    assert os.listdir(container.work_dir.parent) == os.listdir(node.log_dir) == []
    assert os.listdir(kept) == ["file"]
    node.call("nobody", "alice", 3, container.private, check=255)
