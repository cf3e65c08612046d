"""Devices that a test describes as JSON, and can change while the daemon runs."""

import json

from harness import eventually


def describe(machine, devices):
    (machine.dir / "draft").write_text(json.dumps(devices))
    (machine.dir / "draft").rename(machine.dir / "devices.json")


def serve(machine, devices, settings="interval: 100ms", extra="resources: {vcores: 16}\n"):
    describe(machine, devices)
    command = f"[/bin/cat, {machine.dir}/devices.json]"
    machine.config.write_text(
        f"devices:\n  - {{plugin: script, resource: gpu, command: {command}, {settings}}}\n{extra}"
    )
    return machine.start()


def await_device(machine, name, state):
    return eventually(lambda: (device := machine.devices().get(name, {})).get("state") == state and device)


def granted(machine, *flags, **options):
    return machine.allot("run", *flags, "--", "printenv", "ALLOT_DEVICES", **options).stdout.strip()
