"""Raw connections to a test's own daemon, made as other users."""

import contextlib
import json
import os
import signal
import socket

MIB = 1 << 20


def frame(method, more=False, **parameters):
    message = {"method": f"io.allot.{method}", "parameters": parameters} | ({"more": True} if more else {})
    return json.dumps(message, separators=(",", ":")).encode() + b"\0"


class Caller:
    def __init__(self):
        self.socket = socket.socket(socket.AF_UNIX)
        self.unread = b""

    def __del__(self):
        self.socket.close()

    def send(self, data, fds=()):
        """The daemon may refuse it, and hang up, before all of it has gone."""
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            sent = socket.send_fds(self.socket, [data], fds) if fds else 0
            self.socket.sendall(data[sent:])

    def receive(self):
        while b"\0" not in self.unread:
            assert (data := self.socket.recv(MIB)), "the daemon hung up"
            self.unread += data
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def reply(self):
        message = self.receive()
        assert "error" not in message, message
        return message["parameters"]

    def complaint(self):
        message = self.receive()
        assert "error" in message, message
        return message["parameters"]["message"]

    def call(self, method, **parameters):
        self.send(frame(method, **parameters))
        return self.reply()


def connect_as(machine, user, count=1):
    """The daemon goes by the process that connected, so that one lives until the test ends."""
    callers = [Caller() for _ in range(count)]

    def connect():
        for caller in callers:
            caller.socket.connect(str(machine.socket))

    machine.spawn("sleep", 600, user=user, preexec_fn=connect)
    for caller in callers:
        caller.socket.settimeout(60)
    return callers


@contextlib.contextmanager
def paused(machine):
    """What clients do meanwhile, the daemon meets all at once, as it would when it is busy."""
    machine.daemon.send_signal(signal.SIGSTOP)
    os.waitpid(machine.daemon.pid, os.WUNTRACED)
    try:
        yield
    finally:
        machine.daemon.send_signal(signal.SIGCONT)
