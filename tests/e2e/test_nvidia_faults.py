"""A GPU or a driver that gives errors or no answer costs only itself, and only for as long as that lasts."""

import time

from harness import eventually, is_alive
from nvidia_machine import HANG, LOST, uuid, uuids, without_real_gpus

pytestmark = without_real_gpus


def test_a_gpu_that_is_lost_from_the_start_costs_only_itself(nvidia):
    """https://github.com/NVIDIA/k8s-device-plugin/issues/2038"""
    nvidia.install(minors=(0, 1, 2)).change(1, state=LOST)
    machine = nvidia.start()
    assert nvidia.states() == {"gpu0": "free", "gpu1": "offline", "gpu2": "free"}
    lost = machine.json("devices")[1]
    assert lost["health"] == "faulty" and "GPU is lost" in lost["reason"] and lost["nodes"] == []
    assert nvidia.granted("-g", 2) == uuids(0, 2)

    nvidia.change(1, state="ok")
    nvidia.await_device(uuid(1), "free")
    assert set(machine.devices()) == {uuid(0), uuid(1), uuid(2)}


def test_a_gpu_that_is_lost_later_keeps_its_uuid_and_is_waited_for(nvidia):
    machine = nvidia.install().start()
    nvidia.change(2, state=LOST)
    lost = nvidia.await_device(uuid(2), "offline")
    assert "GPU is lost" in lost["reason"] and lost["nodes"] == [str(nvidia.dev / "nvidia0")]
    assert nvidia.granted("-g", 3) == uuids(0, 1, 3)

    job = machine.submit("true", "-g", 4)
    assert machine.show(job)["state"] == "waiting"
    nvidia.change(2, state="ok")
    machine.allot("wait", job)


def test_a_lost_gpu_does_not_inherit_the_uuid_of_one_that_moved(nvidia):
    machine = nvidia.install(minors=(0, 1, 2)).start()
    del nvidia.gpus[0]
    nvidia.change(1, state=LOST)
    nvidia.await_device(uuid(2), "offline")
    assert machine.devices()[uuid(1)]["state"] == "free"
    assert nvidia.granted("-g", 1) == uuid(1)


def test_a_hung_gpu_costs_only_itself_and_is_probed_once(nvidia):
    nvidia.install().start(probe_timeout="1s")
    nvidia.change(1, state=HANG)
    assert "did not answer" in nvidia.await_device(uuid(1), "offline")["reason"]

    # Seeing another GPU go and come back shows that two more checks have run.
    nvidia.change(3, state=LOST)
    nvidia.await_device(uuid(3), "offline")
    nvidia.change(3, state="ok")
    nvidia.await_device(uuid(3), "free")
    assert len(nvidia.hung_calls()) == 1
    assert nvidia.states() == {"gpu0": "free", "gpu1": "offline", "gpu2": "free", "gpu3": "free"}
    assert nvidia.granted("-g", 3) == uuids(0, 2, 3)

    nvidia.change(1, state="ok")
    assert nvidia.await_device(uuid(1), "free")["health"] == "ok"


def test_the_daemon_stops_cleanly_with_a_probe_stuck(nvidia):
    nvidia.install().change(0, state=HANG)
    machine = nvidia.start(probe_timeout="1s")
    [host] = nvidia.hung_calls()
    assert machine.stop() == 0
    eventually(lambda: not is_alive(host))


def test_a_hung_driver_leaves_the_daemon_answering(nvidia):
    """https://github.com/NVIDIA/gpu-monitoring-tools/issues/46"""
    machine = nvidia.install().start(timeout="2s")
    job = machine.hold("holder", "--device", "gpu0")
    pid = machine.pid_of("holder")
    nvidia.set_driver(HANG)
    eventually(nvidia.hung_calls)

    started = time.monotonic()
    assert machine.show(job)["state"] == "running"
    assert time.monotonic() - started < 1.5

    assert nvidia.await_device(uuid(1), "offline")["health"] == "unknown"
    assert is_alive(pid)
    machine.allot("cancel", job)
    machine.await_state(job, "cancelled")
    assert not is_alive(pid)

    *earlier, _ = eventually(lambda: len(calls := nvidia.hung_calls()) >= 3 and calls, timeout=40)
    assert not any(map(is_alive, earlier))

    nvidia.set_driver("ok")
    eventually(lambda: set(nvidia.states().values()) == {"free"}, timeout=40)


def test_a_job_starts_while_a_check_hangs(nvidia):
    machine = nvidia.install().start(timeout="10m", probe_timeout="5m")
    nvidia.change(1, state=HANG)
    eventually(nvidia.hung_calls)
    assert nvidia.granted("--device", "gpu0") == uuid(0)
    # The check has not given up on it, so it was under way throughout.
    assert machine.devices()[uuid(1)]["state"] == "free"


def test_a_gpu_that_stops_answering_has_no_readings(nvidia):
    machine = nvidia.install().change(0, temperature=40).start()
    assert machine.devices()[uuid(0)]["readings"] == {"memory_used": 1024, "temperature": 40}
    nvidia.change(0, memory=LOST)
    assert nvidia.await_device(uuid(0), "offline")["readings"] == {}


def test_a_lost_gpu_is_noticed_before_the_next_check_is_due(nvidia):
    nvidia.install().start(interval="1h")
    nvidia.raise_event(2, 13)
    nvidia.change(2, state=LOST)
    assert "GPU is lost" in nvidia.await_device(uuid(2), "offline")["reason"]
