"""allot run --image, with the real podman as root. tests/guest has Docker, and podman without root."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from container_engines import IMAGE, await_process, boxed, install_podman, sleeper
from harness import (
    ALICE,
    BOB,
    STANDIN_MAJOR,
    cgroup_of,
    cpu_quota,
    eventually,
    is_alive,
    is_stopped,
    make_node,
    until_exists,
)
from mishaps import Mishaps
from nvidia_machine import uuid, without_real_gpus
from raw_calls import reply_to
from scripted import ScriptedPlugin, configure_plugins
from vendor_cdi import install_vendor_spec

pytestmark = pytest.mark.root

DEAF = "trap '' TERM HUP; "
# The first process of a process namespace, whose first thread ends.
HEADLESS = f"""
import ctypes, os, threading, time
pid = os.readlink("/proc/self")
os.setuid({ALICE})
ctypes.CDLL(None).prctl(1, {signal.SIGKILL.value})
threading.Thread(target=time.sleep, args=[600]).start()
print(pid, flush=True)
ctypes.CDLL(None).pthread_exit(None)
"""
# Has clone3 give a child of root's the pid in argv[1]. The child lasts until its input closes.
SUCCESSOR = """
import ctypes, os, sys
pid = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(pid), 1)
if child := ctypes.PyDLL(None).syscall(435, arguments, ctypes.c_size_t(80)):
    print(child, flush=True)
os.read(0, 1)
"""


@pytest.fixture
def podman(bare):
    install_podman(bare)
    return bare.configure().start()


def ancestor_named(pid, name):
    while Path(f"/proc/{pid}/comm").read_text().strip() != name:
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return pid


def test_the_container_opens_its_devices_and_no_other(podman):
    # The other nodes are there to be tried, since they are below the directory that it is given.
    script = (
        "can-open dev/*; echo $ALLOT_DEVICES $ALLOT_JOB_ID ${SECRET-unset}; ls /usr 2>/dev/null; touch made"
    )
    result = podman.allot("run", *boxed(script, "--device", "gpu1,gpu3"), env={"SECRET": "x"})
    assert (result.stdout, result.stderr) == ("gpu1,gpu3\ngpu1,gpu3 1 unset\n", "")
    assert (podman.dir / "made").exists()
    assert podman.allot("run", *boxed("can-open dev/*")).stdout == "\n"
    assert podman.show(1)["name"] == IMAGE
    assert podman.run("podman", "ps", "--all", "--quiet").stdout == ""
    assert not list(podman.dir.glob("allot-*"))


def test_it_has_the_jobs_input_output_words_and_status(podman):
    odd = podman.dir / 'a,b:c "d" $(e)'
    odd.mkdir()
    script = 'cat; printf "%s|" "$PWD" "$@" $(umask) >&2; exit 7'
    words = ["sh", "--privileged", "", b"\xff $(x)"]
    result = podman.allot(
        "run", *boxed(script), *words, input=b"in", text=False, cwd=odd, umask=0o27, check=7
    )
    assert (result.stdout, result.stderr) == (b"in", bytes(odd) + b"|--privileged||\xff $(x)|0027|")

    assert "killed by signal 11" in podman.allot("run", *boxed("kill -SEGV $$"), check=139).stderr
    assert "nothing: not found" in podman.allot("run", "--image", IMAGE, "nothing", check=127).stderr
    option = "--engine-option=--env=GREETING=a b"
    assert podman.allot("run", *boxed("echo $GREETING", option)).stdout == "a b\n"


def test_each_task_of_an_array_has_a_container(podman):
    flags = ["--each", "-", "-g", 1, "-o", "out-%a"]
    job = podman.allot("submit", *boxed('echo "$0 $ALLOT_TASK_ID"', *flags), input="a b\nc\n").stdout
    podman.allot("wait", job.strip())
    assert [(podman.dir / f"out-{task}").read_text() for task in (1, 2)] == ["a b 1\n", "c 2\n"]


def test_bad_requests_are_refused_with_their_cause(podman):
    for name in ("", "--privileged", "a b", "a\nb", "$(touch x)", "é"):
        assert "is not an image's name" in podman.refusal("run", f"--image={name}", "true")
    assert "up to 1024 bytes" in podman.refusal("submit", "--image", "a" * 2000, "true")
    assert "go with --image" in podman.refusal("run", "--engine", "podman", "true")
    assert "engine 'nothing'" in podman.refusal("run", *boxed("true"), env={"ALLOT_ENGINE": "nothing"})
    assert "neither is in PATH" in podman.refusal("run", *boxed("true"), env={"PATH": f"{podman.prefix}/bin"})
    assert podman.json("ps", "--all") == []

    said = podman.refusal("run", "--image", "absent;true", "--engine-option=--pull=never", "-g", 4, "true")
    assert "podman could not start a container from absent;true" in said
    assert "namespace of its own" in podman.run(podman.prefix / "libexec/allot/allot-gate", check=125).stderr
    assert not list(podman.dir.glob("allot-*"))


def test_signals_reach_the_command_once_and_it_has_its_grace(podman):
    saver = f"trap 'echo term' TERM; touch ready; {until_exists('go')}; echo saved"
    job = int(podman.allot("submit", *boxed(f"({saver}) 2>/dev/null & wait", "-g", 1)).stdout)
    eventually((podman.dir / "ready").exists)
    podman.spawn("allot", "cancel", "--grace", "10m", job)
    eventually(lambda: "term" in podman.allot("logs", job).stdout)
    (podman.dir / "go").touch()
    podman.await_state(job, "cancelled")
    assert podman.allot("logs", job).stdout.split() == ["term", "saved"]

    client = podman.spawn("allot", "run", *boxed(sleeper(podman, "a")), process_group=0)
    pid = await_process(podman, "a")
    client.send_signal(signal.SIGTSTP)
    eventually(lambda: is_stopped(pid) and is_stopped(client.pid))
    client.send_signal(signal.SIGCONT)
    eventually(lambda: not is_stopped(pid))
    client.send_signal(signal.SIGUSR1)
    assert client.wait(30) == 128 + signal.SIGUSR1


@pytest.mark.parametrize("victim", ["client", "allot-container", "allot-gate", "allot-shim", "daemon"])
def test_the_devices_pass_on_only_when_the_container_is_gone(podman, victim):
    client = podman.spawn("allot", "run", *boxed(DEAF * (victim != "client") + sleeper(podman, "a"), "-g", 4))
    pid = await_process(podman, "a")
    follower = podman.submit(f"! grep -qs '^State:.[RSD]' /proc/{pid}/status", "-g", 4)

    if victim == "client":
        client.kill()
    elif victim == "daemon":
        podman.kill()
        podman.start()
    elif victim == "allot-gate":
        os.kill(ancestor_named(pid, ".allot-gate"), signal.SIGKILL)
    else:
        main = int((cgroup_of(pid).parent / "cgroup.procs").read_text().split()[0])
        os.kill(ancestor_named(main, victim), signal.SIGKILL)

    if victim in ("daemon", "allot-shim"):
        assert podman.states(1, follower) == ["running", "waiting"]
        assert is_alive(pid)
        podman.allot("cancel", "--grace", "0s", 1)
    podman.allot("wait", follower)


def test_it_starts_although_the_daemon_is_down_for_a_while(podman):
    slow = podman.dir / "slow-podman"
    slow.write_text(f'#!/bin/sh\ntouch asked; {until_exists("go")}; exec podman "$@"\n')
    slow.chmod(0o755)
    job = int(podman.allot("submit", *boxed("can-open dev/*", "--device=gpu2", "--engine", slow)).stdout)
    eventually((podman.dir / "asked").exists)
    podman.kill()
    (podman.dir / "go").touch()
    eventually(lambda: podman.run("podman", "ps", "--quiet").stdout)
    podman.start().allot("wait", job)
    assert podman.allot("logs", job).stdout == "gpu2\n"


def test_the_jobs_limits_bind_it(podman):
    if notice := podman.json("info")["notice"]:
        pytest.skip(notice)
    job = int(podman.allot("submit", *boxed(sleeper(podman, "a"), "-c", 1)).stdout)
    assert cpu_quota(await_process(podman, "a")) == 1
    podman.allot("update", "-t", "0.1s", job)
    podman.await_state(job, "timeout")

    greedy = "exec dd if=/dev/zero of=/dev/null bs=900M count=1"
    assert "memory limit of 256Mi" in podman.allot("run", *boxed(greedy, "-m", "256Mi"), check=137).stderr


def test_under_advisory_isolation_it_still_ends_with_its_job(bare):
    install_podman(bare)
    bare.configure(extra="isolation: advisory\n").start()
    job = int(bare.allot("submit", *boxed(DEAF + sleeper(bare, "a"), "-g", 1)).stdout)
    pid = await_process(bare, "a")
    bare.allot("cancel", "--grace", "0s", job)
    eventually(lambda: not is_alive(pid))


def test_it_gets_what_the_plugin_describes(bare):
    install_podman(bare)
    plugin = ScriptedPlugin(bare, "board")
    control = make_node(bare.dir / "control", STANDIN_MAJOR, 9)
    plugin.on("allocated", "env BOARD 7")
    plugin.on("container", f"node {control}", f"mount {plugin.dir} /acme", "volume cache /cache", "warn mind")
    configure_plugins(bare, plugin).start()

    script = f"echo $BOARD; can-open {control}; cat /acme/open; touch /cache/a && ! touch /acme/a 2>/dev/null"
    result = bare.allot("run", *boxed(script, "-r", "board=1"), cwd="/")
    assert (result.stdout, result.stderr) == ("7\ncontrol\nresource board\n", "allot: mind\n")


@without_real_gpus
def test_an_nvidia_job_gets_libraries_from_the_vendors_spec(nvidia):
    machine = nvidia.machine
    specs = install_podman(machine)
    nvidia.install(minors=(2, 3)).configure()
    machine.start()
    script = f"can-open {nvidia.dev}/*; echo $CUDA_VISIBLE_DEVICES; cat /usr/lib/libcuda.so.1"
    command = ["run", *boxed(script, "--device", uuid(1))]
    if not Path("/usr/bin/nvidia-container-runtime").exists():
        assert "no NVIDIA driver libraries" in machine.allot(*command, cwd="/", check=1).stderr

    (library := machine.dir / "libcuda.so.550").write_text("the driver")
    install_vendor_spec(specs, {uuid(0): nvidia.dev / "nvidia2", uuid(1): nvidia.dev / "nvidia3"}, library)
    result = machine.allot(*command, cwd="/")
    assert result.stdout == "nvidia3\n0\nthe driver"
    assert "driver libraries" not in result.stderr


def test_only_a_users_own_new_container_can_be_added_to_a_job(machine):
    def refusal(job, pid, user=ALICE):
        return reply_to(machine, "AddContainer", user, id=job, pid=pid)["parameters"].get("message")

    def unshared(name, uid):
        ids = ["setpriv", f"--reuid={uid}", "--pdeathsig=KILL"]
        return ["unshare", "--pid", "--kill-child", *ids, "sh", "-c", sleeper(machine, name)]

    def start(name, uid):
        machine.spawn(*unshared(name, uid))
        return await_process(machine, name)

    job = machine.hold("a", user=ALICE)
    machine.pid_of("a")
    own, second, bobs = start("own", ALICE), start("second", ALICE), start("bobs", BOB)
    machine.allot("submit", "--", *unshared("elsewhere", ALICE))
    plain = machine.spawn("sleep", "600", user=ALICE).pid

    assert "is not yours" in refusal(job, bobs, BOB)
    assert "does not run as the job's user" in refusal(job, bobs)
    assert "not the first of a container" in refusal(job, plain)
    assert "belongs to another job" in refusal(job, await_process(machine, "elsewhere"))
    assert "no process" in refusal(job, 2**32 + own)
    assert "not running" in refusal(99, own)
    assert [refusal(job, own), refusal(job, own)] == [None, None]
    assert "already has a container" in refusal(job, second)
    assert own in machine.show(job)["pids"]
    machine.let_go("a")
    eventually(lambda: not is_alive(own))


def test_a_process_whose_first_thread_hides_its_job_is_not_moved(machine):
    job = machine.hold("a", user=ALICE)
    machine.pid_of("a")
    headless = machine.spawn("unshare", "--pid", "--kill-child", "/usr/bin/python3", "-c", HEADLESS)
    reply = reply_to(machine, "AddContainer", ALICE, id=job, pid=int(headless.stdout.readline()))
    assert "more than one thread" in str(reply)


def test_a_stranger_that_gets_the_containers_pid_is_not_moved(bare):
    mishaps = Mishaps(bare)
    job = bare.configure().start().hold("a", user=ALICE)
    cgroup = cgroup_of(bare.pid_of("a"))
    ids = ["setpriv", f"--reuid={ALICE}", "--pdeathsig=KILL"]
    parent = bare.spawn("unshare", "--pid", "--kill-child", *ids, "sh", "-c", sleeper(bare, "own"))
    pid = await_process(bare, "own")

    with ThreadPoolExecutor() as threads, mishaps.during("moves-hang"):
        reply = threads.submit(reply_to, bare, "AddContainer", ALICE, id=job, pid=pid)
        eventually((cgroup / "container").exists)
        os.kill(pid, signal.SIGKILL)
        parent.wait(30)
        assert int(bare.spawn("/usr/bin/python3", "-c", SUCCESSOR, pid).stdout.readline()) == pid
    assert pid not in bare.show(job)["pids"]
    assert "No such process" in str(reply.result())
