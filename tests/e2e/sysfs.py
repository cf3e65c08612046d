"""A machine's /sys, /proc and /dev in a scratch folder, laid out as the kernel does, for plugins to read."""

import os
import shutil

from harness import STANDIN_MAJOR, eventually, make_node

DISPLAY_CLASS, ACCELERATOR_CLASS = 0x030000, 0x120000


def write(folder, **files):
    """Each file is replaced at once, since a plugin may be reading it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / ".new").write_text(f"{value}\n")
        (folder / ".new").rename(folder / name)
    return folder


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    target.mkdir(parents=True, exist_ok=True)
    # The kernel's links end in the target's name, even when that is an ancestor.
    path.symlink_to(f"{os.path.relpath(target.parent, path.parent)}/{target.name}")


class Sysfs:
    """Device nodes have majors that no driver answers to. Without root, plain files take their place."""

    def __init__(self, machine):
        self.machine = machine
        self.sys, self.proc, self.dev = (write(machine.dir / name) for name in ("sys", "proc", "dev"))
        self.majors = {}
        self.add_major("mem", 1)

    def add_major(self, driver, major):
        self.majors[driver] = major
        lines = "".join(f"{number:3} {name}\n" for name, number in self.majors.items())
        write(self.proc, devices=f"Character devices:\n{lines}\nBlock devices:\n  8 sd")

    def add_node(self, name, major, minor):
        path = self.dev / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.geteuid() == 0:
            make_node(path, major, minor)
        else:
            path.write_text(f"{major}:{minor}")
        return path

    def _add_to_bus(self, bus, folder, driver):
        link(folder / "subsystem", self.sys / "bus" / bus)
        link(self.sys / "bus" / bus / "devices" / folder.name, folder)
        if driver:
            link(folder / "driver", self.sys / "bus" / bus / "drivers" / driver)
            link(self.sys / "bus" / bus / "drivers" / driver / folder.name, folder)
        return folder

    def add_pci(self, address, driver, vendor, device=0x1234, kind=DISPLAY_CLASS, behind=None, **files):
        """`behind` lists the bridges above it, from the root port down. With none it is on a root bus."""
        chain = [*(behind or []), address]
        folder = self.sys.joinpath("devices", f"pci{chain[0].rpartition(':')[0]}", *chain)
        ids = {"vendor": f"{vendor:#06x}", "device": f"{device:#06x}", "class": f"{kind:#08x}"}
        return self._add_to_bus("pci", write(folder, **ids | {"numa_node": -1} | files), driver)

    def add_platform(self, name, driver=None):
        return self._add_to_bus("platform", write(self.sys / "devices/platform" / name), driver)

    def add_class_device(self, parent, kind, node, major, minor):
        """`node` is its path under /dev, and ends in its name. Returns its folder."""
        name = node.rpartition("/")[2]
        self.add_node(node, major, minor)
        folder = write(parent / kind / name, dev=f"{major}:{minor}")
        link(folder / "device", parent)
        link(self.sys / "class" / kind / name, folder)
        link(self.sys / f"dev/char/{major}:{minor}", folder)
        return folder

    def add_drm(self, parent, card=None, render=None):
        for name, minor in ((f"card{card}", card), (f"renderD{render}", render)):
            if minor is not None:
                self.add_class_device(parent, "drm", f"dri/{name}", STANDIN_MAJOR, minor)
        return parent

    def remove(self, folder):
        """Unplugs what is at or below a folder, with its nodes and the links that lead to it."""
        numbers = {path.read_text().strip() for path in folder.rglob("dev") if path.is_file()}
        shutil.rmtree(folder.rename(self.machine.dir / "unplugged"))
        for path in self.dev.rglob("*"):
            if path.is_char_device() and not path.is_symlink():
                number = path.stat().st_rdev
                if f"{os.major(number)}:{os.minor(number)}" in numbers:
                    path.unlink()
            elif path.is_file() and not path.is_symlink() and path.read_text() in numbers:
                path.unlink()
        for path in [*self.sys.rglob("*"), *self.dev.rglob("*")]:
            if path.is_symlink() and not path.exists():
                path.unlink()

    def configure(self, *plugins, **settings):
        """Lists the plugins, each with these roots and settings."""
        settings = {"dev": "dev", "proc": "proc", "sys": "sys", "interval": "1s"} | settings
        lines = "".join(f"    {name.replace('_', '-')}: {value}\n" for name, value in settings.items())
        entries = "".join(f"  - plugin: {plugin}\n{lines}" for plugin in plugins)
        self.machine.config.write_text(f"devices:\n{entries}resources: {{vcores: 16}}\n")

    def start(self, *plugins, **settings):
        """Returns the machine when every first discovery has ended, one way or the other."""
        self.configure(*plugins, **settings)
        self.machine.start()
        eventually(lambda: all(each["state"] != "starting" for each in self.machine.json("info")["plugins"]))
        return self.machine

    def await_device(self, device_id, state):
        def reached():
            device = self.machine.devices().get(device_id)
            return device and device["state"] == state and device

        return eventually(reached)

    def can_open(self, *flags, **options):
        """The names of the nodes that the kernel lets a job with these flags open."""
        nodes = sorted(path for path in self.dev.rglob("*") if path.is_char_device())
        said = self.machine.allot("run", *flags, "--", "can-open", *nodes, **options).stdout
        return set(filter(None, said.strip().split(",")))

    def variables(self, *flags, **options):
        said = self.machine.allot("run", *flags, "--", "env", "-0", **options).stdout
        return dict(entry.split("=", 1) for entry in said.split("\0") if entry)
