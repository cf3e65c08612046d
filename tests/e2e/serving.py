"""`allot web` beside a test's daemon, and a lab for it to show."""

import json
import re
from http.client import HTTPConnection
from urllib.parse import urlsplit

from harness import eventually
from scripted_devices import serve

QUEUES = """\
resources: {vcores: 16}
queues:
  vision: {capacity: {gpu: 1}}
  speech:
    capacity: {gpu: 2}
    queues:
      prod: {capacity: 50%}
      dev: {capacity: 50%}
"""
MEASURED = {
    "attributes": {"model": "Stand-in", "memory": 81920},
    "readings": {"utilization": 75, "memory_used": 20480, "temperature": 61, "power": 250, "fan": 40},
}
# The last has no readings.
DEVICES = [{"id": "gpu0"} | MEASURED, {"id": "gpu1"} | MEASURED, {"id": "gpu2"}]


def start_lab(machine, devices=DEVICES):
    return serve(machine, devices, extra=QUEUES)


class Web:
    def __init__(self, machine, *flags, listen="127.0.0.1:0", **options):
        self.process = machine.spawn("allot", "web", "--listen", listen, *flags, **options)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        self.address = urlsplit(self.url).hostname, urlsplit(self.url).port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Politely, so that the sanitizers look for leaks."""
        self.process.terminate()
        assert self.process.wait(30) == 0, self.process.stderr.read()

    def request(self, path, method="GET", **options):
        """The response, with its body in `text`."""
        connection = HTTPConnection(*self.address, timeout=30)
        connection.request(method, path, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def json(self, path):
        response = eventually(lambda: (answer := self.request(path)).status != 503 and answer)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def overview(self, condition=lambda overview: True):
        """The page's data, once it meets the condition: answers are reused for a moment."""
        return eventually(lambda: condition(found := self.json("/overview.json")) and found)

    def metrics(self, condition=lambda series: True):
        """Values by series, once they meet the condition."""

        def scrape():
            lines = re.findall(r"^(allot_.*) (\S+)$", self.request("/metrics").text, re.M)
            series = {name: float(value) for name, value in lines}
            assert len(series) == len(lines), "a series is repeated"
            return condition(series) and series

        return eventually(scrape)
