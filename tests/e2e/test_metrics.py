"""The values in /metrics. tests/browser has promtool check their form."""

import os
import pwd

import pytest
from harness import IDLE
from scripted_devices import describe
from serving import DEVICES, Web, start_lab

ME = pwd.getpwuid(os.geteuid()).pw_name


@pytest.fixture
def web(bare):
    with Web(start_lab(bare)) as server:
        yield server


def test_they_follow_jobs_and_queues(bare, web):
    bare.await_state(
        bare.submit(IDLE, "-q", "vision", "--device", "gpu0,gpu1", "-r", "memory=1Gi"), "running"
    )
    bare.submit("true", "-q", "dev", "-g", 2)
    bare.allot("drain", "gpu2")
    expected = {
        "allot_up": 1,
        'allot_plugin_up{plugin="script"}': 1,
        'allot_jobs{state="running"}': 1,
        'allot_jobs{state="waiting"}': 1,
        'allot_resource_used{resource="gpu",pool=""}': 2,
        'allot_resource_used{resource="memory",pool=""}': 2**30,
        'allot_queue_used{queue="root.vision",resource="gpu"}': 2,
        'allot_queue_jobs{queue="root.speech",state="waiting"}': 1,
        'allot_queue_jobs{queue="root.speech.prod",state="waiting"}': 0,
        'allot_device_state{device="gpu0",state="busy"}': 1,
        'allot_device_state{device="gpu0",state="free"}': 0,
        'allot_device_state{device="gpu2",state="drained"}': 1,
        f'allot_device_held_ratio{{device="gpu1",user="{ME}"}}': 1,
    }
    web.metrics(lambda series: expected.items() <= series.items())


def test_readings_are_in_base_units_and_absent_when_unknown(web):
    expected = {
        'allot_device_utilization_ratio{device="gpu0"}': 0.75,
        'allot_device_memory_used_bytes{device="gpu0"}': 20 * 2**30,
        'allot_device_memory_bytes{device="gpu0"}': 80 * 2**30,
        'allot_device_temperature_celsius{device="gpu0"}': 61,
        'allot_device_power_watts{device="gpu0"}': 250,
        'allot_device_reading{device="gpu0",reading="fan"}': 40,
    }
    series = web.metrics()
    assert {name: series.get(name) for name in expected} == expected
    assert not {name.replace("gpu0", "gpu2") for name in expected} & set(series)


def test_jobs_add_no_series(bare, web):
    bare.await_state(bare.submit(IDLE, "-q", "vision", "-g", 3), "running")
    before = web.metrics(lambda found: found['allot_jobs{state="running"}'])
    for i in range(5):
        bare.submit("true", "-q", "dev", "-g", 1, "--name", f'x"}} 1 {i}')
    assert set(web.metrics(lambda found: found['allot_jobs{state="waiting"}'] == 5)) == set(before)


def test_labels_stay_text(bare):
    start_lab(bare, [{"id": 'a"b\\', "attributes": {"model": 'é"} 1'}}])
    with Web(bare) as web:
        (info,) = [name for name in web.metrics() if name.startswith("allot_device_info")]
    assert info.startswith(r'allot_device_info{device="a\"b\\",')
    assert info.endswith(r',model="é\"} 1"}')


def test_failures_show(bare, web):
    describe(bare, [*DEVICES[:2], {"id": "gpu2", "fault": "it fell off the bus"}])
    series = web.metrics(lambda found: found['allot_device_state{device="gpu2",state="offline"}'])
    assert [series[f'allot_device_healthy{{device="gpu{i}"}}'] for i in range(3)] == [1, 1, 0]
    describe(bare, "not a list")
    web.metrics(lambda found: found['allot_plugin_up{plugin="script"}'] == 0)
    bare.stop()
    web.metrics(lambda found: found == {"allot_up": 0})
