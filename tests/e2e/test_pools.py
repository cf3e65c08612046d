"""Devices set aside for another scheduler, the jobs that root runs on them, and jobs' names."""

import json
import socket

import pytest
from harness import ALICE, BOB, STANDIN_MAJOR, eventually, make_node, note_pid, until_exists
from scripted import ScriptedPlugin, configure_plugins
from test_protocol import Connection, frame

pytestmark = pytest.mark.root
AS_ALICE = {"uid": ALICE, "gid": BOB, "groups": [7]}


def set_pools(machine, pools, extra=""):
    devices = machine.config.read_text().partition("resources:")[0]
    machine.config.write_text(f"{devices}resources: {{vcores: 2}}\npools: {pools}\n{extra}")
    return machine


def restart(machine, pools):
    machine.stop()
    set_pools(machine, pools).start()


@pytest.fixture
def pooled(bare):
    return set_pools(bare.configure(), "{other: [gpu2, GPU3]}").start()


def send(machine, script, **request):
    command = {"argv": ["sh", "-c", script], "directory": str(machine.dir)}
    command["environment"] = [f"PATH={machine.env['PATH']}"]
    connection = Connection(machine)
    with connection.socket:
        connection.send(frame("Submit", command=command, request=request))
        return connection.receive()["parameters"]


def hold(machine, name, /, **request):
    reply = send(machine, f"{note_pid(name)}; {until_exists(f'{name}.go')}", pool="other", **request)
    assert "id" in reply, reply
    return reply["id"]


def test_listings_show_the_pool(pooled):
    job = hold(pooled, "a", devices=["gpu2"], name="container_1")
    pooled.pid_of("a")
    listed = [(device["resource"], device.get("pool")) for device in pooled.json("devices")]
    assert listed == [("gpu", None)] * 2 + [("gpu", "other")] * 2
    assert "gpu (pool other)  busy" in pooled.allot("devices").stdout
    shown = pooled.show(job)
    assert (shown["pool"], shown["resources"], shown["devices"]) == ("other", {"gpu": 1}, ["gpu2"])
    row = pooled.allot("ps").stdout.splitlines()[1]
    assert "pool other" in row and "container_1" in row
    assert {"name": "gpu", "pool": "other", "total": 2, "used": 1} in pooled.json("info")["resources"]
    for queue in pooled.json("queues"):
        assert queue["maximum"].keys() == {"vcores", "memory", "gpu"}
        assert (queue["maximum"]["gpu"], queue["used"]["gpu"], queue["running"]) == (2, 0, 0)


def test_local_jobs_never_get_its_devices(pooled):
    assert pooled.allot("run", "-g", 2, "can-open", *pooled.nodes).stdout == "gpu0,gpu1\n"
    assert "has 2; pool other has 2 gpu" in pooled.refusal("run", "-g", 3, "true")
    assert "gpu3 is in pool other" in pooled.refusal("run", "--device", "gpu3", "true")
    job = pooled.hold("a", "-g", 2)
    pooled.pid_of("a")
    assert "gpu3 is in pool other" in pooled.refusal("update", "--device", "gpu3", job)
    assert pooled.allot("run", "-g", 1, "--wait-timeout", 0, "true", check=None).returncode == 75


def test_all_takes_what_no_other_pool_names(bare):
    machine = set_pools(bare.configure(), "{rest: all, other: gpu1}").start()
    assert [device["pool"] for device in machine.json("devices")] == ["rest", "other", "rest", "rest"]
    assert "pool rest has 3 gpu" in machine.refusal("run", "-g", 1, "true")


def test_a_plugin_cannot_choose_from_a_pool(bare):
    plugin = ScriptedPlugin(bare, "board", count=3)
    plugin.on("choose", "pick 1")
    machine = set_pools(configure_plugins(bare, plugin), "{other: [board1]}").start()
    assert machine.allot("run", "-r", "board=1", "printenv", "ALLOT_DEVICES").stdout == "board2\n"


def test_its_jobs_wait_only_for_their_devices(bare):
    queues = "queues: {default: {max-running: 1, max-time: 1h}}\n"
    machine = set_pools(bare.configure(), "{other: [gpu2, gpu3]}", queues).start()
    machine.hold("local", "-c", 2)
    first = hold(machine, "first", devices=["gpu2"], resources={"vcores": 8, "memory": 64})
    second = hold(machine, "second", devices=["gpu2", "gpu3"])
    machine.pid_of("local"), machine.pid_of("first")
    assert machine.in_use()["vcores"] == 2
    assert "time_limit_usec" not in machine.show(first)
    assert f"gpu2 is held by job {first}" in machine.allot("why", second).stdout
    assert "cannot be changed" in machine.refusal("update", "-t", "1m", first)
    machine.allot("reload")
    machine.kill()
    machine.start().let_go("first")
    machine.pid_of("second")
    assert machine.in_use()["vcores"] == 2


def test_root_runs_a_job_as_another_user_and_denies_it_more(pooled):
    foreign = [make_node(pooled.dir / f"foreign{i}", STANDIN_MAJOR, 50 + i) for i in range(2)]
    nodes = " ".join(map(str, pooled.nodes + foreign))
    request = {"pool": "other", "devices": ["gpu3"], "user": AS_ALICE, "deny": [f"c {STANDIN_MAJOR}:50"]}
    job = send(pooled, f"id -u; id -G; {until_exists('go')}; can-open {nodes}", **request)["id"]
    pooled.await_state(job, "running")
    restart(pooled, "{other: [gpu2, gpu3]}")
    (pooled.dir / "go").touch()
    pooled.allot("wait", job)
    assert pooled.allot("logs", job, user=ALICE).stdout == f"{ALICE}\n{BOB} 7\ngpu3,foreign1\n"


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"pool": "none"}, "no pool 'none'"),
        ({"devices": ["gpu0"]}, "gpu0 is not in pool other"),
        ({"resources": {"gpu": 1}}, "names its devices"),
        ({"queue": "default"}, "takes no queue"),
        ({"user": {"uid": ALICE}}, "'user' must have"),
        ({"user": AS_ALICE | {"uid": 2**32 - 1}}, "'user' must have"),
        ({"deny": ["c 1:2 rwm"]}, "'deny' takes"),
    ],
)
def test_a_bad_request_is_refused(pooled, wrong, message):
    assert message in send(pooled, "true", **{"pool": "other"} | wrong)["message"]
    assert pooled.json("ps", "--all") == []


@pytest.mark.parametrize("request_", [{"pool": "other"}, {"user": AS_ALICE}, {"deny": ["c 1:3"]}])
def test_only_root_may_act_for_others(pooled, request_):
    call = frame("Submit", command={"argv": ["true"]}, request=request_)
    client = f"import socket; s = socket.socket({socket.AF_UNIX:d}); s.connect('{pooled.socket}');"
    client += f"s.send({call!r}); print(s.recv(9999)[:-1].decode())"
    reply = json.loads(pooled.run("python3", "-c", client, user=BOB).stdout)
    assert reply["error"] == "io.allot.NotPermitted"


def test_a_held_device_joins_a_pool_only_when_it_is_given_back(pooled):
    local = pooled.hold("local", "--device", "gpu0", then=f"can-open {pooled.nodes[0]}")
    pinned = pooled.submit("true", "--device", "gpu0")
    pooled.pid_of("local")
    restart(pooled, "{other: [gpu0]}")
    assert "gpu0 is in pool other" in pooled.await_state(pinned, "failed")["reason"]
    container = hold(pooled, "container", devices=["gpu0"])
    assert pooled.states(local, container) == ["running", "waiting"]
    pooled.let_go("local")
    pooled.pid_of("container")
    assert pooled.allot("logs", local).stdout == "gpu0\n"
    assert "has 3; pool other has 1 gpu" in pooled.refusal("run", "-g", 4, "true")


def test_no_sharer_joins_a_gpu_that_is_bound_for_a_pool(pooled):
    pooled.hold("local", "--device", "gpu0", "-g", 0.5)
    pooled.pid_of("local")
    restart(pooled, "{other: [gpu0]}")
    assert pooled.allot("run", "-g", 0.5, "can-open", *pooled.nodes).stdout in ("gpu1\n", "gpu2\n", "gpu3\n")


def test_a_held_device_leaves_a_pool_only_when_it_is_given_back(pooled):
    container = hold(pooled, "container", devices=["gpu2"])
    second = hold(pooled, "second", devices=["gpu2"])
    pooled.pid_of("container")
    restart(pooled, "{}")
    assert "not in pool other" in pooled.await_state(second, "failed")["reason"]
    assert "until its job ends" in pooled.refusal("run", "--device", "gpu2", "true")
    assert pooled.allot("run", "-g", 3, "can-open", *pooled.nodes).stdout == "gpu0,gpu1,gpu3\n"
    assert pooled.devices()["gpu2"]["jobs"] == [container]
    pooled.let_go("container")
    eventually(lambda: pooled.devices()["gpu2"]["state"] == "free")
    pooled.allot("run", "-g", 4, "true")


def test_a_pools_job_cannot_be_entered(pooled):
    container = hold(pooled, "container", devices=["gpu2"])
    pooled.pid_of("container")
    assert "belongs to pool other" in pooled.refusal(
        "exec", container, "true", user=pooled.show(container)["uid"]
    )


def test_pools_change_only_at_a_restart(pooled):
    assert "only when allotd restarts" in set_pools(pooled, "{other: all}").refusal("reload")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pools: {a: [gpu0], b: [GPU0]}", "'GPU0' is already in pool a"),
        ("pools: {a: all, b: all}", "'all' is already in pool a"),
        ("pools: {a@b: all}", "a pool's name"),
        ("yarn: {user: root}", "'local-dirs' and 'log-dirs'"),
        ("yarn: {local-dirs: [/a/../b]}", "absolute path"),
        ("yarn: {log-dirs: /}", "absolute path"),
        ("yarn: {users: root}", "unknown key 'users'"),
    ],
)
def test_a_bad_config_is_refused(bare, text, message):
    bare.config.write_text(f"devices: []\n{text}\n")
    result = bare.run("allotd", "--check", "--config", bare.config, check=None)
    assert result.returncode != 0 and "config.yaml:2" in result.stderr and message in result.stderr


def test_anyone_may_name_a_job(machine):
    job = machine.submit("true", "--name", "night run\x1b", user=ALICE)
    machine.stop()
    assert machine.start().show(job)["name"] == "night run\x1b"
    assert "night run\\x1b" in machine.allot("ps", "--all").stdout
    assert "night run\\x1b" in machine.allot("show", job).stdout
    machine.allot("run", "--name", "x" * 128, "true")
    for name in ("", "x" * 129):
        assert "1 to 128 bytes" in machine.refusal("run", "--name", name, "true")


@pytest.mark.parametrize("tasks, state", [("1", "done"), ("1-3", "cancelled")])
def test_an_array_whose_device_joins_a_pool_outlasts_its_running_task(bare, tasks, state):
    machine = set_pools(bare.configure(), "{other: [gpu3]}").start()
    array = machine.hold("task", "--array", tasks, "--device", "gpu0")
    machine.pid_of("task")
    restart(machine, "{other: [gpu0]}")
    machine.allot("run", "-g", 1, "true")
    assert machine.states(array) == ["running"]
    machine.let_go("task")
    shown = machine.await_state(array, state)
    assert (shown["tasks"]["done"], shown["tasks"]["failed"]) == (1, 0)
    assert state == "done" or "gpu0 is in pool other" in shown["reason"]
