"""Runs Oracle.java, the real CapacityScheduler, in one JVM for all questions."""

import json
import subprocess
from pathlib import Path

from releases import VERSIONS, fetch_jars

HERE = Path(__file__).parent


class Oracle:
    def __init__(self, people):
        """`people` are the (user, group) pairs to try against each queue's ACLs."""
        names = [f"{user}:{group}" for user, group in people]
        classpath = ":".join(fetch_jars(VERSIONS[0]))
        self.jvm = subprocess.Popen(
            ["java", "-XX:TieredStopAtLevel=1", "-cp", classpath, HERE / "Oracle.java", *names],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *files):
        print(json.dumps([str(file) for file in files]), file=self.jvm.stdin, flush=True)
        reply = self.jvm.stdout.readline()
        assert reply, "the JVM has ended"
        return json.loads(reply)

    def close(self):
        self.jvm.communicate(timeout=30)


def walk(queue):
    yield queue
    for child in queue["children"]:
        yield from walk(child)
