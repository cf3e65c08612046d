"""The Hadoop releases that are tested, newest first, and their jars."""

import subprocess
from pathlib import Path

from harness import REPO

VERSIONS = ["3.5.0", "3.4.3"]
POM = Path(__file__).with_name("pom.xml")


def fetch_jars(version):
    listing = REPO / f"build/yarn-{version}.classpath"
    is_fresh = listing.exists() and listing.stat().st_mtime > POM.stat().st_mtime
    if not is_fresh or not all(Path(jar).exists() for jar in listing.read_text().split(":")):
        maven = ["mvn", "--batch-mode", "--quiet", "--file", POM, f"-Dhadoop.version={version}"]
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={listing}", "-Dmdep.regenerateFile"]
        subprocess.run([*maven, "enforcer:enforce", *goal], check=True)
    return listing.read_text().split(":")
