"""Varlink calls with no command in between, for when a test needs thousands."""

import json
import socket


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
