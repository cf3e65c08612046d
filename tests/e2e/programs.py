"""Builds programs against the installed library, as its users would."""

import functools
import json
import os
import subprocess

from harness import BUILD, REPO


def output_of(*argv, **options):
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def pkg_config(prefix, *flags):
    environment = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    return output_of("pkg-config", "--define-prefix", *flags, "allot", env=environment).split()


def sanitizer_flags():
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    value = next(option["value"] for option in options if option["name"] == "b_sanitize")
    # Meson 1.8 made it a list.
    names = ",".join(value) if isinstance(value, list) else value
    return [] if names in ("", "none") else [f"-fsanitize={names}"]


@functools.cache
def build_program(prefix, source):
    program = prefix / "tools" / (REPO / source).stem
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    library = [*pkg_config(prefix, "--cflags", "--libs"), f"-Wl,-rpath,{prefix}/lib"]
    output_of("cc", *strict, *sanitizer_flags(), REPO / source, "-o", program, *library)
    return program


def start_holder(machine, resources="gpu=1"):
    """Starts the example that holds devices until its input ends."""
    return machine.spawn(build_program(machine.prefix, "examples/hold-devices.c"), resources)


def await_lease(holder):
    """The lease's id, once the holder has its devices."""
    line = holder.stdout.readline()
    assert line, holder.stderr.read()
    return int(line.split()[1])
