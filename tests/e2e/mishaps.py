"""Directs tests/tools/mishaps.c, whose opening comment lists what can go wrong."""

import contextlib


class Mishaps:
    """They befall the machine's next daemon, and any command that is given `env`."""

    def __init__(self, machine):
        self.dir = machine.dir / "mishaps"
        self.dir.mkdir()
        self.env = {
            "LD_PRELOAD": str(machine.prefix / "tools/mishaps.so"),
            "MISHAPS": str(self.dir),
            "ASAN_OPTIONS": machine.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }
        machine.daemon_env |= self.env

    def begin(self, name, text=""):
        draft = self.dir / "draft"
        draft.write_text(str(text))
        draft.rename(self.dir / name)

    def end(self, name):
        (self.dir / name).unlink(missing_ok=True)

    @contextlib.contextmanager
    def during(self, name):
        self.begin(name)
        try:
            yield
        finally:
            self.end(name)
