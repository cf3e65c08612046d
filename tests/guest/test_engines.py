"""allot run --image under systemd, for an ordinary user: with Docker's own daemon, and with podman."""

import shutil
import subprocess
from pathlib import Path

import pytest
from container_engines import IMAGE, await_process, boxed, make_image, sleeper
from harness import ALICE, BOB, REPO, cgroup_of, eventually, is_alive, use_memory
from test_logins import accounts, host, login
from test_systemd import bare, no_bus, prefix, system

__all__ = ["accounts", "bare", "host", "no_bus", "prefix", "system"]

DOCKER_GROUP = 61200
UNPACKED = REPO / "build/docker"
DOCKER = ("--engine", "docker")
MEMBER = {"user": ALICE, "groups": [DOCKER_GROUP], "timeout": 300}
PATIENCE_S = 300
# Engines keep images on overlays, which cannot be stacked on the guest's own.
STORAGE = Path("/run/engines")


@pytest.fixture
def storage():
    # Any ordinary system has this, and the engines expect it.
    Path("/dev/mqueue").mkdir(exist_ok=True)
    STORAGE.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", STORAGE], check=True)
    yield STORAGE
    subprocess.run(["umount", "--lazy", STORAGE], check=True)
    STORAGE.rmdir()


@pytest.fixture
def docker(storage, host):
    # Mounted, since users may be unable to enter the checkout.
    (programs := storage / "programs").mkdir()
    host.run("mount", "--bind", UNPACKED, programs)
    host.env["PATH"] = f"{programs}/usr/bin:{programs}/usr/sbin:{programs}/sbin:{host.env['PATH']}:/usr/sbin"
    for folder in ("etc/apparmor", "usr/share/apparmor-features"):
        shutil.copytree(programs / folder, Path("/", folder), dirs_exist_ok=True)

    def serve(name, *flags):
        settings = [
            "Type=notify",
            "Delegate=yes",
            "TimeoutStartSec=infinity",
            f"StandardOutput=append:{host.log}",
        ]
        unit = [f"--unit={name}", "--setenv=PATH", *(f"--property={setting}" for setting in settings)]
        host.run("systemd-run", "--collect", *unit, name, *flags, timeout=PATIENCE_S)

    # dockerd would start this itself, but gives it too little time for a slow guest.
    (config := storage / "containerd.toml").write_text('disabled_plugins = ["aufs", "cri"]\n')
    serve("containerd", f"--root={storage}/containerd", f"--config={config}")
    own = [f"--data-root={storage}/docker", "--containerd=/run/containerd/containerd.sock"]
    serve("dockerd", *own, f"--group={DOCKER_GROUP}", "--bridge=none", "--iptables=false")
    host.run("docker", "import", make_image(host), IMAGE, timeout=PATIENCE_S)
    yield host.configure().start()
    host.systemctl("stop", "dockerd", "containerd")


def test_docker(docker):
    script = "can-open dev/* /stowaway; id -u; cat; exit 3"
    result = docker.allot("run", *boxed(script, *DOCKER, "--device=gpu1,gpu2"), input="in", check=3, **MEMBER)
    assert (result.stdout, result.stderr) == (f"gpu1,gpu2\n{ALICE}\nin", "")
    assert "permission denied" in docker.refusal("run", *boxed("true", *DOCKER), user=BOB, timeout=PATIENCE_S)

    greedy = boxed(f"exec {use_memory(400)}", *DOCKER, "-m", "128Mi")
    assert "memory limit of 128Mi" in docker.allot("run", *greedy, check=137, **MEMBER).stderr

    # A node that has a driver, since only one that is really open makes an outsider.
    (node := docker.nodes[0]).unlink()
    docker.run("mknod", "-m", "666", node, "c", 1, 7)
    docker.restart()
    script = f"trap '' TERM; exec 3<{node}; {sleeper(docker, 'a')}"
    job = int(docker.allot("submit", *boxed(script, *DOCKER, "-g", 4), **MEMBER).stdout)
    pid = await_process(docker, "a", PATIENCE_S)
    assert cgroup_of(pid).parent.name == f"job-{job}"
    with node.open():
        outsiders = eventually(lambda: docker.devices()["gpu0"]["outsiders"], PATIENCE_S)
        assert ALICE not in [outsider["uid"] for outsider in outsiders]

    follower = docker.submit(f"! grep -qs '^State:.[RSD]' /proc/{pid}/status", "-g", 4)
    docker.kill()
    docker.reload_systemd()
    assert is_alive(pid)
    docker.allot("cancel", "--grace", "0s", job)
    docker.allot("wait", follower, timeout=PATIENCE_S)
    eventually(lambda: not docker.run("docker", "ps", "--all", "--quiet").stdout, PATIENCE_S)


def test_podman_without_root_behind_the_login_fence(storage, host):
    for name in ("subuid", "subgid"):
        Path("/etc", name).write_text("guest-alice:200000:65536\n")
    (home := storage / "alice").mkdir()
    shutil.chown(home, ALICE, ALICE)
    host.configure().start().allot("fence", "on")
    host.env |= {"XDG_DATA_HOME": str(home), "XDG_CONFIG_HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    host.env["STORAGE_DRIVER"] = "vfs"

    # Without root, an image can have no nodes.
    host.run("tar", "--delete", "-f", archive := make_image(host), "./stowaway")
    host.run(*login(ALICE, "podman", "import", archive, IMAGE), timeout=PATIENCE_S)
    command = ["allot", "run", *boxed("can-open dev/*; touch made", "--device", "gpu2")]
    assert host.run(*login(ALICE, *command), timeout=PATIENCE_S).stdout == "gpu2\n"
    assert (host.dir / "made").stat().st_uid == ALICE
