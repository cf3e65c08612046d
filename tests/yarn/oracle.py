"""Runs Oracle.java, the real CapacityScheduler, in one JVM for all questions."""

import json
import subprocess
from pathlib import Path

from harness import REPO

HERE = Path(__file__).parent
CLASSPATH_FILE = REPO / "build/yarn-classpath"


def classpath():
    pom = HERE / "pom.xml"
    is_fresh = CLASSPATH_FILE.exists() and CLASSPATH_FILE.stat().st_mtime > pom.stat().st_mtime
    if not is_fresh or not all(Path(jar).exists() for jar in CLASSPATH_FILE.read_text().split(":")):
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={CLASSPATH_FILE}", "-Dmdep.regenerateFile"]
        subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", pom, *goal], check=True)
    return CLASSPATH_FILE.read_text()


class Oracle:
    def __init__(self, people):
        """`people` are the (user, group) pairs to try against each queue's ACLs."""
        names = [f"{user}:{group}" for user, group in people]
        self.jvm = subprocess.Popen(
            ["java", "-XX:TieredStopAtLevel=1", "-cp", classpath(), HERE / "Oracle.java", *names],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *files):
        print(json.dumps([str(file) for file in files]), file=self.jvm.stdin, flush=True)
        reply = self.jvm.stdout.readline()
        assert reply, "the JVM has ended; Hadoop needs Java 17 or later"
        return json.loads(reply)

    def close(self):
        self.jvm.communicate(timeout=30)


def walk(queue):
    yield queue
    for child in queue["children"]:
        yield from walk(child)
