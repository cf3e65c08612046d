"""Real container engines, with one small image."""

from pathlib import Path

from harness import REPO, eventually

ENGINES = REPO / "tests/engines"
IMAGE = "localhost/box"


def make_image(machine):
    archive = machine.dir / "image.tar"
    machine.run(ENGINES / "make-image", archive)
    archive.chmod(0o644)
    return archive


def install_podman(machine):
    """Gives the machine a podman of its own, and returns the folder of its CDI specs."""
    folder = machine.dir / "engine"
    (folder / "run/cdi").mkdir(parents=True)
    (folder / "podman").symlink_to(ENGINES / "podman")
    machine.env |= {"PATH": f"{folder}:{machine.env['PATH']}", "TMPDIR": str(machine.dir)}
    machine.daemon_env["ALLOT_CDI_PATH"] = str(folder / "run/cdi")
    machine.run("podman", "import", "--quiet", make_image(machine), IMAGE)
    return folder / "run/cdi"


def boxed(script, *flags):
    """What follows `allot run` or `allot submit` for a script in a container."""
    return "--image", IMAGE, *flags, "--", "sh", "-c", script


def await_process(machine, name, timeout=60):
    """The pid, as the host has it, of the process that runs `sleeper(machine, name)`."""

    def find():
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "cmdline").read_bytes().endswith(f"\0--\0{machine.dir}/{name}\0".encode()):
                    return int(process.name)
            except OSError:
                continue

    return eventually(find, timeout)


def sleeper(machine, name):
    """A shell command that becomes a process which `await_process` finds, and never ends by itself."""
    return f"exec sh -c 'while :; do sleep 0.1; done' -- {machine.dir}/{name}"
