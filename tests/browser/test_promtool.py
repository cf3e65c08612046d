"""Prometheus's own checker reads /metrics."""

import shutil
import subprocess

from conftest import bare, prefix  # noqa: F401
from harness import IDLE, REPO
from serving import DEVICES, Web, start_lab

PROMTOOL = shutil.which("promtool") or REPO / "build/promtool"


def check(text):
    result = subprocess.run([PROMTOOL, "check", "metrics"], input=text, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_promtool_finds_no_fault(bare):  # noqa: F811
    odd = {"id": 'a"b\\', "attributes": {"model": 'é"} 1\\n'}, "readings": {"tiny": 1e-9, "huge": 1e30}}
    with Web(start_lab(bare, [*DEVICES, odd])) as web:
        check(web.request("/metrics").text)
        bare.submit(IDLE, "-q", "vision", "-g", 4, "--name", '"} 1')
        bare.submit(IDLE, "-q", "dev", "-g", 1)
        web.metrics(lambda series: series['allot_jobs{state="running"}'])
        check(web.request("/metrics").text)
        bare.stop()
        web.metrics(lambda series: not series["allot_up"])
        check(web.request("/metrics").text)
