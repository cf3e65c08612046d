"""What `allot web` gives the page, and YARN's clients."""

import os
import pwd

import pytest
from harness import IDLE, STANDIN_MAJOR
from serving import DEVICES, Web, start_lab
from test_pools import hold, pooled  # noqa: F401

ME = pwd.getpwuid(os.geteuid()).pw_name
RESOURCES = "/ws/v1/node/resources"


@pytest.fixture
def web(bare):
    with Web(start_lab(bare)) as server:
        yield server


def test_the_overview_has_holders_runs_queues_and_reasons(bare, web):
    ended = bare.submit("exit 3", "-q", "dev", "--device", "gpu2", "--name", "brief")
    bare.await_state(ended, "failed")
    holder = bare.submit(IDLE, "-q", "vision", "--device", "gpu0,gpu1", "--name", "train")
    bare.await_state(holder, "running")
    waiter = bare.submit("true", "-q", "prod", "-g", 3)
    overview = web.overview(lambda found: found["waiting"] and len(found["runs"]) == 2)

    held = [{"job": holder, "user": ME, "share": 1}]
    assert [device["holders"] for device in overview["devices"]] == [held, held, []]
    assert [(run["name"], run["devices"], run["state"]) for run in overview["runs"]] == [
        ("train", ["gpu0", "gpu1"], "running"),
        ("brief", ["gpu2"], "failed"),
    ]
    vision = next(queue for queue in overview["queues"] if queue["path"] == "root.vision")
    assert (vision["used"]["gpu"], vision["guarantee"]["gpu"]) == (2, 1)
    assert [(job["id"], job["reason"]) for job in overview["waiting"]] == [
        (waiter, bare.show(waiter)["reason"])
    ]


def test_waiting_jobs_are_bounded_and_the_rest_counted(bare, web):
    bare.await_state(bare.submit(IDLE, "-q", "vision", "-g", 3), "running")
    bare.run("sh", "-c", "for i in $(seq 53); do allot submit -q dev -g 1 -- true; done")
    overview = web.overview(lambda found: found["queues"][0]["waiting"] == 53)
    assert [job["id"] for job in overview["waiting"]] == list(range(2, 52))


def test_an_array_waits_for_as_long_as_it_has_tasks_to_start(bare, web):
    array = bare.submit(IDLE, "-q", "vision", "-g", 1, "--array", "1-9%2")
    overview = web.overview(lambda found: len(found["running"]) == 2)
    assert [job["task"] for job in overview["running"]] == [1, 2]
    assert [(job["id"], job["tasks"]["waiting"]) for job in overview["waiting"]] == [(array, 7)]


def test_environments_directories_and_logs_are_never_served(bare):
    start_lab(bare, [{"id": "gpu0", "env": {"KEY": "hunter2"}}])
    job = bare.submit(f"echo $TOKEN; {IDLE}", "-q", "vision", "-g", 1, env={"TOKEN": "hunter2"})
    bare.await_state(job, "running")
    with Web(bare) as web:
        assert "echo $TOKEN" in web.request("/overview.json").text
        for path in ("/overview.json", "/metrics", f"{RESOURCES}/gpu"):
            assert "hunter2" not in (text := web.request(path).text)
            assert str(bare.dir) not in text
    with Web(bare, "--no-commands") as web:
        assert ["command" in listed for listed in web.overview()["running"]] == [False]


def test_bytes_that_are_not_text_are_spelled_out(bare, web):
    bare.allot("submit", "-q", "dev", "-g", 1, "--", "sh", "-c", IDLE, b"caf\xc3\xa9 \xff\x1b[2J")
    (job,) = web.overview(lambda found: found["running"])["running"]
    assert job["command"][-1] == r"café \xff\x1b[2J"


# The members in these two are those that a NodeManager of Hadoop 3.4.2 was seen to give.
def test_gpus_are_given_as_by_a_node_manager(bare):
    attributes = DEVICES[0]["attributes"] | {"index": 3, "minor": 5}
    start_lab(bare, [DEVICES[0] | {"attributes": attributes}, DEVICES[2]])
    job = bare.submit(IDLE, "-q", "vision", "--device", "gpu0")
    bare.await_state(job, "running")
    with Web(bare) as web:
        record = web.json(f"{RESOURCES}/yarn.io%2Fgpu")
        assert web.json(f"{RESOURCES}/gpu") == record
        assert web.json(f"{RESOURCES}/yarn.io%2Ffpga") == web.json(f"{RESOURCES}/%ff") == {}

    known, unknown = record["gpuDeviceInformation"].pop("gpus")
    assert known == {
        "productName": "Stand-in",
        "uuid": "gpu0",
        "minorNumber": 5,
        "gpuUtilizations": {"overallGpuUtilization": 75},
        "gpuMemoryUsage": {"usedMemoryMiB": 20480, "availMemoryMiB": 61440, "totalMemoryMiB": 81920},
        "temperature": {"currentGpuTemp": 61, "maxGpuTemp": None, "slowThresholdGpuTemp": None},
    }
    assert {*unknown["gpuMemoryUsage"].values(), *unknown["gpuUtilizations"].values()} == {None}
    assert record == {
        "gpuDeviceInformation": {"driverVersion": None},
        "totalGpuDevices": [{"index": 3, "minorNumber": 5}, {"index": 1, "minorNumber": -1}],
        "assignedGpuDevices": [{"index": 3, "minorNumber": 5, "containerId": f"allot_job_{job}"}],
    }


@pytest.mark.root
def test_other_devices_are_given_as_a_node_managers_plugin_would(bare):
    bare.configure(gpus=2)
    bare.config.write_text(bare.config.read_text().replace("resource: gpu", "resource: acme.com/board"))
    job = bare.start().submit(IDLE, "--device", "gpu1")
    bare.await_state(job, "running")
    common = {"majorNumber": STANDIN_MAJOR, "busID": "", "healthy": True}
    boards = [
        common | {"id": i, "devPath": str(bare.nodes[i]), "minorNumber": i, "status": state}
        for i, state in enumerate(["free", "busy"])
    ]
    with Web(bare) as web:
        assert web.json(f"{RESOURCES}/acme.com%2Fboard") == {
            "totalDevices": boards,
            "assignedDevices": [{"device": boards[1], "containerId": f"allot_job_{job}"}],
        }


@pytest.mark.root
def test_a_container_goes_by_its_own_id(pooled):  # noqa: F811
    pooled.await_state(hold(pooled, "a", devices=["gpu2"], name="container_1"), "running")
    with Web(pooled) as web:
        assigned = web.json(f"{RESOURCES}/gpu")["assignedGpuDevices"]
        assert web.metrics()['allot_resource_used{resource="gpu",pool="other"}'] == 1
    assert assigned == [{"index": 2, "minorNumber": 2, "containerId": "container_1"}]
