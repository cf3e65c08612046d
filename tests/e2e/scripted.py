"""Directs tests/tools/scripted-plugin.c, whose opening comment lists what it can be told."""

from harness import eventually


class ScriptedPlugin:
    """Offers devices RESOURCE0, RESOURCE1, ... with no nodes, until it is told otherwise."""

    def __init__(self, machine, resource, count=1, library="scripted", **settings):
        self.dir = machine.dir / f"plugin-{resource}"
        self.dir.mkdir()
        self.entry = {"plugin": machine.prefix / f"tools/{library}.so", "directory": self.dir} | settings
        self.devices = [f"device {resource}{i}" for i in range(count)]
        self.on("open", f"resource {resource}")
        self.on("discover", *self.devices)
        (self.dir / "journal").touch()

    def on(self, call, *lines):
        draft = self.dir / "draft"
        draft.write_text("".join(f"{line}\n" for line in lines))
        draft.rename(self.dir / call)

    def block(self, call):
        self.on(call, f"await {self.dir}/{call}.go")

    def unblock(self, call):
        (self.dir / f"{call}.go").touch()

    def calls(self, *names):
        """Those made so far, as "NAME JOB DEVICE..."."""
        return [line for line in (self.dir / "journal").read_text().splitlines() if line.split()[0] in names]

    def hooks(self):
        return self.calls("allocated", "released")

    def await_hook(self, line):
        eventually(lambda: line in self.hooks())


def configure_plugins(machine, *plugins):
    entries = (", ".join(f"{key}: {value}" for key, value in plugin.entry.items()) for plugin in plugins)
    devices = "".join(f"  - {{{entry}}}\n" for entry in entries)
    machine.config.write_text(f"devices:\n{devices}resources: {{vcores: 16}}\n")
    return machine
