"""Jobs that take a part of a GPU."""

import pytest
import queueing
from scripted_devices import serve

SLEEP = "exec sleep 600"


def running(machine, *flags):
    return machine.await_state(machine.submit(SLEEP, *flags), "running")


@pytest.mark.parametrize("restarts", [False, True])
def test_sharers_are_packed_and_counted_as_their_parts(machine, restarts):
    jobs = [
        running(machine, *flags) for flags in (["-g", 0.5], ["-r", "GPUs = .25"], ["-g", 0.5], ["-g", 1.0])
    ]
    if restarts:
        queueing.restart(machine)
    assert [job["devices"] for job in jobs] == [["gpu0"], ["gpu0"], ["gpu1"], ["gpu2"]]
    assert machine.devices()["gpu0"]["shares"] == [0.5, 0.25]
    assert queueing.amounts(machine, "used") == {"default": 2.25}
    assert "2.25 of 4 in use" in machine.allot("info").stdout
    assert " 2.25 " in machine.allot("queues").stdout
    assert "gpu=0.25" in machine.allot("ps").stdout
    rows = [row.split() for row in machine.allot("devices").stdout.splitlines()[1:3]]
    assert [rows[0][:5], rows[1][:2]] == [["gpu0", "gpu", "busy", "1", "(0.5)"], ["2", "(0.25)"]]


def test_a_whole_gpu_waits_for_the_last_sharer_and_is_not_starved(bare):
    bare.configure(gpus=1).start()
    thirds = [running(bare, "-g", 0.3333)["id"] for _ in range(3)]
    whole, late = bare.submit(SLEEP, "-g", 1), bare.submit(SLEEP, "-g", 0.25)
    bare.allot("cancel", *thirds[:2])
    queueing.expect(bare, running=thirds[2:], waiting=[whole, late])
    bare.allot("cancel", thirds[2])
    queueing.expect(bare, running=[whole], waiting=[late])


def test_a_queues_maximum_counts_parts(bare):
    queueing.start(bare, "queues: {a: {maximum: {gpu: 1}}}")
    jobs = [queueing.occupy(bare, "a", 0.5) for _ in range(3)]
    queueing.expect(bare, running=jobs[:2], waiting=jobs[2:])


def test_sharers_make_way_for_a_guarantee(bare):
    queueing.start(
        bare, "preemption: {grace: 1s}\nqueues: {owner: {capacity: {gpu: 1}}, default: {}}", gpus=1
    )
    jobs = [running(bare, "-g", 0.5)["id"] for _ in range(2)]
    bare.allot("run", "-q", "owner", "-g", 1, "--", "true")
    queueing.expect(bare, running=jobs)
    assert [bare.show(job)["preemptions"] for job in jobs] == [1, 1]


def test_memory_is_a_part_of_a_gpu_that_has_enough(bare):
    serve(
        bare, [{"id": name, "attributes": {"memory": mib}} for name, mib in (("small", 8192), ("big", 40960))]
    )
    script = "echo $ALLOT_DEVICES $ALLOT_GPU_SHARE $ALLOT_GPU_MEMORY"
    assert bare.allot("run", "--gpu-memory", "10Gi", "--", "sh", "-c", script).stdout == "big 0.25 10240\n"
    assert "memory" in queueing.refused(bare, "--gpu-memory", "41Gi")


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["-g", 1.5], "a whole number, or for a part of one"),
        (["-g", "0.0001"], "from 0.001 to 1"),
        (["-g", "0,5"], "--gpus"),
        (["-g", 0.5, "-g", 1], "twice"),
        (["-g", 0.5, "--gpu-memory", "1Gi"], "not both"),
        (["-g", 2, "--gpu-memory", "1Gi"], "only one GPU"),
        (["-g", 0.5, "--device", "gpu0,gpu1"], "gpu"),
        (["--gpu-memory", 0], "more than 0"),
        (["--gpu-memory", "1Gi"], "memory"),
    ],
    ids=str,
)
def test_bad_input_is_refused_with_its_cause(machine, flags, cause):
    assert cause in queueing.refused(machine, *flags).lower().replace("one gpu", "one GPU")


def test_a_part_cannot_change(machine):
    job = running(machine, "-g", 0.5)["id"]
    for gpus in (0.25, 1):
        assert "part of a GPU" in machine.refusal("update", "-g", gpus, job)


@pytest.mark.root
def test_the_kernel_gives_sharers_their_gpu_and_denies_it_to_others(machine):
    def opened(*flags):
        return machine.allot("run", *flags, "--", "can-open", *machine.nodes).stdout.strip()

    first = machine.hold("first", "-g", 0.5, then=f"can-open {' '.join(map(str, machine.nodes))}")
    machine.pid_of("first")
    assert [opened("-g", 0.5), opened("-g", 3), opened()] == ["gpu0", "gpu1,gpu2,gpu3", ""]
    machine.let_go("first")
    assert machine.allot("logs", "-f", first).stdout == "gpu0\n"


def test_history_replays_sharers_side_by_side(bare):
    bare.configure(gpus=1).start()
    for _ in range(2):
        running(bare, "-g", 0.5)
    report = bare.json("simulate", "--config", "config.yaml", "--history")
    assert report["machine"]["gpu"]["total"] == 1
    assert report["total"]["wait_seconds"]["max"] == 0
    assert 0.4 < report["total"]["use"]["gpu"]["share"] <= 1
