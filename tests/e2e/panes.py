"""Programs on a real terminal: a tmux server of the test's own."""

from contextlib import contextmanager

from harness import eventually


class Pane:
    def __init__(self, machine, socket):
        self.machine, self.socket = machine, socket

    def tmux(self, *args, **options):
        return self.machine.run("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *args, **options).stdout

    def lines(self, *flags):
        return self.tmux("capture-pane", "-p", *flags).splitlines()

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def value(self, name):
        return self.tmux("display", "-p", f"#{{{name}}}").strip()

    def until(self, condition):
        """The screen's lines, once they satisfy the condition."""
        try:
            return eventually(lambda: condition(lines := self.lines()) and lines)
        except AssertionError:
            raise AssertionError("\n".join(["the screen stayed as:", *self.lines()])) from None

    def shows(self, *texts):
        return self.until(lambda lines: all(text in "\n".join(lines) for text in texts))


@contextmanager
def pane_running(machine, *argv, width=80, height=24, env=None):
    pane = Pane(machine, machine.dir / f"tmux{len(list(machine.dir.glob('tmux*')))}")
    pane.tmux("new-session", "-d", "-x", width, "-y", height, "env", *argv, env=env)
    try:
        yield pane
    finally:
        pane.tmux("kill-server", check=None)
