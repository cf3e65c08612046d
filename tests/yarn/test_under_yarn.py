"""allot under unmodified Hadoop: two NodeManagers, each with an allotd, set up by `allot yarn setup`."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest
from cluster import EXECUTOR, PATIENCE_SECONDS, Cluster, Jvm
from conftest import open_folder, prefix  # noqa: F401
from harness import REPO, Machine, cgroup_of, cpu_quota, escapee, is_alive, note_pid, until_exists, use_memory
from test_cluster import hadoop  # noqa: F401
from yarn_node import NOBODY, PAIRED_BOARDS, YarnNode, make_folder

pytestmark = pytest.mark.root
GPU, FPGA, BOARD = "yarn.io/gpu", "yarn.io/fpga", "acme.com/board"
# The first leaves its FPGAs to Hadoop's handler, and the second offers them through allot's plugin.
SETUP_FLAGS = {"first": ["--hadoop-fpga"], "second": []}


class Host(YarnNode):
    """An allotd and its NodeManager. It alone has a resource of its own name, by which to aim at it."""

    def __init__(self, machine, name):
        super().__init__(machine, boards=4, topology=PAIRED_BOARDS)
        machine.start()
        self.name = name
        self.site = self.set_up(*SETUP_FLAGS[name]) | {f"yarn.nodemanager.resource-type.{name}": 100}
        make_folder(machine.dir / "aocl/bin")
        tool = shutil.copy(REPO / "tests/standins/fpga/aocl", machine.dir / "aocl/bin")
        (machine.dir / "aocl/diagnose.txt").write_text("DIAGNOSTIC_PASSED\n")
        self.site["yarn.nodemanager.resource-plugins.fpga.path-to-discovery-executables"] = tool

    def hold(self, resources, then="", before=":", **options):
        return Held(self, resources | {self.name: 1}, then, before, options)

    def opened_with(self, resources, **options):
        return self.hold(resources, **options).finish()

    def await_idle(self):
        self.cluster.until(lambda: not any(device["jobs"] for device in self.machine.json("devices")))


class Held:
    """A running container. Once it is let go, it says which devices it can open."""

    def __init__(self, host, resources, then, before, options):
        self.host, folder = host, host.machine.dir
        wait = f"cd {folder}; {before}; {note_pid('$CONTAINER_ID')}; {until_exists('$CONTAINER_ID.go')}"
        script = f"{wait}; {host.probe} > $CONTAINER_ID.out; {then}"
        self.application = host.cluster.submit(script, resources, **options)
        (self.name,) = self.application.placed()

        def has_started():
            assert not self.application.status()["is_over"], self.application.status()
            return (folder / f"{self.name}.pid").exists()

        host.cluster.until(has_started)
        self.pid = host.machine.pid_of(self.name)

    def finish(self, exit_code=0):
        self.host.machine.let_go(self.name)
        self.ending = self.application.wait()[self.name]
        assert self.ending["exit_code"] == exit_code, self.ending
        return (self.host.machine.dir / f"{self.name}.out").read_text().strip()


@pytest.fixture(scope="module")
def hosts(hadoop, prefix):  # noqa: F811
    with contextlib.ExitStack() as stack:

        def scratch():
            folder = open_folder(0o777)
            stack.callback(shutil.rmtree, folder)
            return folder

        hosts = []
        for name in SETUP_FLAGS:
            machine = Machine(prefix, scratch())
            stack.callback(machine.close)
            hosts.append(Host(machine, name))

        types = hosts[0].printed("resource-types.xml")["yarn.resource-types"].split(",")
        cluster = Cluster(
            hadoop, scratch(), [*types, *SETUP_FLAGS], hosts[0].printed("capacity-scheduler.xml")
        )
        stack.callback(cluster.close)
        jar = cluster.dir / "allot-yarn.jar"
        hosts[0].machine.run(
            prefix / "share/allot/yarn/build-plugin", jar, ":".join(hadoop.classpath), timeout=180
        )
        for host in hosts:
            host.cluster, host.manager = cluster, cluster.add_node(host.site, [jar])
        cluster.start()
        yield hosts


@pytest.fixture
def host(hosts):
    return hosts[0]


@pytest.fixture(autouse=True)
def show_warnings(hosts):
    """For a test that fails."""
    yield
    for host in hosts:
        lines = host.manager.log.read_text().splitlines()
        print(*[line[:400] for line in lines if " INFO " not in line and "\tat " not in line][-40:], sep="\n")


def test_each_node_offers_its_pool(hosts):
    for host in hosts:
        offered = host.cluster.capacities()[host.manager.port]
        assert (offered[GPU], offered[FPGA], offered[BOARD]) == (2, 2, 4)


def test_each_container_opens_only_its_own_gpu(hosts):
    cluster = hosts[0].cluster
    probes = "; ".join(f"{host.probe} >> {cluster.dir}/$CONTAINER_ID" for host in hosts)
    application = cluster.submit(f"{until_exists(cluster.dir / 'go')}; {probes}", {GPU: 1}, count=4)
    placed = application.placed()
    cluster.until(lambda: [len(host.containers()) for host in hosts] == [2, 2])

    expected = {}
    for host in hosts:
        containers, devices = host.containers(), host.machine.devices()
        assert sorted(job["devices"] for job in containers.values()) == [["gpu1"], ["gpu2"]]
        for name, job in containers.items():
            (expected[name],) = job["devices"]
            assert (placed[name]["port"], job["uid"]) == (host.manager.port, NOBODY.pw_uid)
            assert devices[expected[name]]["jobs"] == [job["id"]]
            assert name in host.machine.allot("ps").stdout
        assert host.machine.allot("run", "-g", 1, "sh", "-c", host.probe).stdout == "gpu0\n"

    (cluster.dir / "go").touch()
    for name, container in application.wait().items():
        assert container["exit_code"] == 0, container
        # The two hosts' stand-ins have the same numbers.
        assert (cluster.dir / name).read_text().split() == [expected[name]] * 2


def test_hadoops_own_example_runs_as_in_the_docs(host):
    cluster = host.cluster
    (jar,) = (jar for jar in cluster.hadoop.classpath if "distributedshell" in jar)
    if cluster.hadoop.version not in Path(jar).name:
        pytest.skip("the distributed shell at hand is another release's")
    main = "org.apache.hadoop.yarn.applications.distributedshell.Client"
    settings = {"yarn.application.classpath": f"{cluster.dir}/shell,{Path(jar).parent}/*"}
    # With no HDFS, it must be the user that the localizer reads its files as.
    client = Jvm(cluster, "shell", main, settings, NOBODY.pw_uid)
    client.start(
        *("-jar", jar, "-master_memory", "512"),
        *("-shell_command", f"{host.probe} | tee {cluster.dir}/opened"),
        *("-container_resources", f"memory-mb=64,vcores=1,{GPU}=2,{host.name}=1"),
    )
    assert client.process.wait(PATIENCE_SECONDS) == 0, client.log.read_text()[-6000:]
    assert (cluster.dir / "opened").read_text() == "gpu1,gpu2\n"


def test_a_container_with_no_device_opens_none(hosts):
    assert [host.opened_with({}) for host in hosts] == ["", ""]


def test_cgroup_v2_does_the_filtering(host):
    held = host.hold({GPU: 1})
    job = host.containers()[held.name]
    assert cgroup_of(held.pid) != cgroup_of(host.machine.daemon.pid)
    assert str(job["id"]) in cgroup_of(held.pid).name
    assert cgroup_of(held.pid, "devices") in (cgroup_of(held.pid), cgroup_of(os.getpid(), "devices"))
    assert [held.finish()] == job["devices"]


def test_every_handler_serves_one_container(hosts):
    for host in hosts:
        assert host.opened_with({GPU: 2, FPGA: 2, BOARD: 4}) == ",".join(node.name for node in host.nodes[1:])


def test_no_container_opens_anothers_fpga(hosts):
    for host in hosts:
        first, second = host.hold({FPGA: 1}), host.hold({FPGA: 1})
        assert sorted([second.finish(), first.finish()]) == ["acl0", "acl1"]


def test_hadoops_handler_still_programs_cards(host):
    bitstream = host.cluster.dir / "design.aocx"
    bitstream.write_text("gates")
    wish = {"env": {"REQUESTED_FPGA_IP_ID": "design"}, "files": [bitstream], "visibility": "PUBLIC"}
    card = host.opened_with({FPGA: 1}, **wish)
    assert (host.machine.dir / f"aocl/{card}.holds").read_text() == "gates"


def test_the_plugin_places_by_links(host):
    first, second = host.hold({BOARD: 2}), host.hold({BOARD: 2})
    assert (first.finish(), second.finish()) == ("board0,board2", "board1,board3")
    spread = host.opened_with({BOARD: 2}, env={"NVIDIA_TOPO_POLICY": "SPREAD"})
    assert spread not in ("board0,board2", "board1,board3") and spread.count("board") == 2


def test_files_are_localized_and_all_is_cleaned_up(host):
    (host.cluster.dir / "status").write_text("7")
    application = host.cluster.submit(
        "exit $(cat status)", {host.name: 1}, files=[host.cluster.dir / "status"]
    )
    ((name, container),) = application.wait().items()
    assert container["exit_code"] == 7, container
    assert (host.log_dir / application.id / name / "prelaunch.out").stat().st_uid == NOBODY.pw_uid
    host.cluster.until(lambda: not list(host.local_dir.glob("usercache/*/appcache/*")))
    assert not list(host.cgroups.glob("*/hadoop-yarn/*"))
    assert not os.listdir(f"{host.machine.socket}.yarn")


def test_yarns_size_is_enforced(host):
    if notice := host.machine.json("info")["notice"]:
        pytest.skip(notice)
    held = host.hold({"memory-mb": 96, "vcores": 3}, then=f"exec {use_memory(300)}")
    assert host.containers()[held.name]["resources"] == {"vcores": 3, "memory": 96}
    assert cpu_quota(held.pid) == 3
    held.finish(exit_code=137)


def test_a_containers_own_exit_code_cannot_stop_the_node(host):
    held = host.hold({}, then="exit 24")
    held.finish(exit_code=1)
    assert "exited with 24" in held.ending["diagnostics"]
    assert host.opened_with({GPU: 2}) == "gpu1,gpu2"


def test_a_killed_application_frees_its_devices(host):
    everything = {GPU: 2, FPGA: 2, BOARD: 4}
    held = host.hold(everything, before=escapee("orphan"))
    held.application.kill()
    host.await_idle()
    assert not is_alive(held.pid) and not is_alive(host.machine.pid_of("orphan"))
    assert host.opened_with(everything).count(",") == 7


def test_a_container_that_is_killed_while_it_waits_leaves_the_queue(host):
    host.machine.allot("drain", "gpu1")
    try:
        application = host.cluster.submit("true", {GPU: 2, host.name: 1})
        (name,) = application.placed()
        job = host.cluster.until(lambda: host.containers().get(name))
        application.kill()
        host.cluster.until(lambda: name not in host.containers())
        assert host.machine.show(job["id"])["state"] == "cancelled"
    finally:
        host.machine.allot("resume", "gpu1")


def restart_node_manager(host, how):
    host.manager.restart(how)


def restart_with_its_executors(host, how):
    def end_executors():
        for pid in (host.cluster.cgroup / "cgroup.procs").read_text().split():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(bytes(host.executor)):
                    os.kill(int(pid), signal.SIGKILL)

    host.manager.restart(how, meanwhile=end_executors)


def restart_allotd(host, how):
    host.machine.stop(how)
    host.machine.start()


@pytest.mark.parametrize(
    ("restart", "how"),
    [
        (restart_node_manager, signal.SIGTERM),
        (restart_with_its_executors, signal.SIGKILL),
        (restart_allotd, signal.SIGTERM),
        (restart_allotd, signal.SIGKILL),
    ],
)
def test_a_restart_keeps_containers_and_their_devices(host, restart, how):
    one_of_each = {GPU: 1, FPGA: 1, BOARD: 1}
    kept = host.hold(one_of_each, then="exit 5")
    held = host.containers()[kept.name]["devices"]
    restart(host, how)
    assert is_alive(kept.pid) and host.containers()[kept.name]["devices"] == held
    others = host.opened_with(one_of_each).split(",")
    assert len(others) == 3 and not set(others) & set(held)
    assert sorted(kept.finish(exit_code=5).split(",")) == sorted(held)
    host.await_idle()


def test_a_container_can_end_or_be_killed_while_allotd_is_down(host):
    ending, killed = host.hold({GPU: 1}, then="exit 6"), host.hold({GPU: 1})
    host.machine.kill()
    try:
        ending.finish(exit_code=6)
        killed.application.kill()
        host.cluster.until(lambda: not is_alive(killed.pid))
    finally:
        host.machine.start()
    assert host.opened_with({GPU: 2}) == "gpu1,gpu2"


@contextlib.contextmanager
def own_cgroup(host, controller):
    group = make_folder(cgroup_of(os.getpid(), controller) / f"{host.machine.dir.name}-{controller}")
    try:
        yield group
    finally:
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_node_manager_may_keep_real_cgroups(hosts, version):
    host = hosts[1]
    if version == "v1" and not (cgroup_of(os.getpid(), "devices") / "devices.deny").exists():
        pytest.skip("no v1 devices hierarchy is mounted")

    with contextlib.ExitStack() as stack:
        if version == "v1":
            root, changes = make_folder(host.machine.dir / "v1"), {}
            for controller in ("devices", "cpu", "memory"):
                (root / controller).symlink_to(stack.enter_context(own_cgroup(host, controller)))
        else:
            root = stack.enter_context(own_cgroup(host, ""))
            changes = {f"yarn.nodemanager.resource.{name}.enabled": "false" for name in ("cpu", "memory")}

        def restart_with(old_root, new_root, settings):
            host.edit_cfg(f"root={old_root}", f"root={new_root}")
            host.manager.configure(settings | {f"{EXECUTOR}.cgroups.mount-path": new_root})
            host.manager.restart()

        restart_with(host.cgroups, root, changes)
        stack.callback(restart_with, root, host.cgroups, {})
        held = host.hold({GPU: 1, FPGA: 1})
        size = {"vcores": 1, "memory": 64} if version == "v1" else {}
        assert host.containers()[held.name]["resources"] == {"gpu": 1, "fpga": 1} | size
        assert (host.opened_with({}), host.opened_with({GPU: 1})) == ("", "gpu2")
        assert held.finish() == "gpu1,acl0"
        assert (root / "devices/hadoop-yarn").exists() and not list(root.glob("*/hadoop-yarn/container*"))


def test_bad_input_gets_yarns_exit_code_and_changes_nothing(host):
    held = host.hold({GPU: 1})
    before = host.machine.json("ps", "--all")
    outside = make_folder(host.machine.dir / "outside", uid=NOBODY.pw_uid)
    host.call("--module-gpu", "--container_id", f"{held.name}x", check=1)
    host.call("--module-gpu", "--container_id", held.name, "--excluded_gpus", "1,two", check=1)
    host.call("--module-devices", "--container_id", held.name, "--excluded_devices", "c-1-rwm", check=1)
    host.call("nobody", "root", 3, outside, check=5)
    host.call("nobody", "root", 3, "../outside", host.local_dir, check=5)
    assert outside.exists() and host.machine.json("ps", "--all") == before
    assert held.finish() == "gpu1"
