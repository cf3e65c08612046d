"""Varlink calls with no command in between, for when a test needs thousands, or one that no command makes."""

import json
import socket

ONE_CALL = """
import socket, sys
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    connection.sendall(sys.argv[2].encode() + bytes(1))
    print(connection.recv(1 << 16)[:-1].decode())
"""


def reply_to(machine, method, user=None, **parameters):
    """The whole reply to a user's call, even an error."""
    call = json.dumps({"method": f"io.allot.{method}", "parameters": parameters})
    return json.loads(machine.run("/usr/bin/python3", "-c", ONE_CALL, machine.socket, call, user=user).stdout)


def call_each(machine, method, parameter_sets):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(machine.socket))
        for parameters in parameter_sets:
            call = {"method": f"io.allot.{method}", "parameters": parameters}
            connection.sendall(json.dumps(call).encode() + b"\0")
            received = b""
            while not received.endswith(b"\0"):
                received += (more := connection.recv(1 << 16))
                assert more
            reply = json.loads(received[:-1])
            assert "error" not in reply, reply
            yield reply["parameters"]


def submit_each(machine, requests, script="exec sleep 600"):
    calls = ({"command": {"argv": ["sh", "-c", script]}, "request": request} for request in requests)
    return [reply["id"] for reply in call_each(machine, "Submit", calls)]
