"""The table's rows, and the samples gathered for each."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum

KERNEL = "kernel's floor"
EXHAUSTIVE = "exhaustive search"
YARN, YARN_TUNED, YARN_SYNCED = "YARN", "YARN, tuned", "YARN, synced"
YARN_RULE = "YARN's rule"


class Row(Enum):
    """In the table's order. {depth} and {burst} stand for the sizes of the run."""

    BLOCKING = "Blocking one-GPU job, ms"
    BLOCKING_P99 = "The same, 99th percentile, ms"
    BURST = "{burst:,} jobs, one command each, per second"
    ARRAY_RATE = "{burst:,} tasks of one array, per second"
    ARRAY_SMALL = "Submit an array of ten tasks, ms"
    ARRAY_LARGE = "Submit an array of a million tasks, ms"
    HANDOVER = "Hand-over between instant jobs, ms"
    HANDOVER_AFTER_WORK = "Hand-over between 10 ms jobs, ms"
    SUBMIT_SHORT = "Submit with 0 to 9 waiting, ms"
    SUBMIT_LONG = "Submit with {depth:,} waiting, ms"
    CANCEL_SHORT = "Cancel with 1 to 10 waiting, ms"
    CANCEL_LONG = "Cancel with {depth:,} waiting, ms"
    LIST_LONG = "List {depth:,} waiting, ms"
    RSS_IDLE = "Daemon's RSS when idle, MiB"
    RSS_LONG = "Daemon's RSS with {depth:,} waiting, MiB"
    PSS_IDLE = "PSS of all its processes when idle, MiB"
    PSS_LONG = "PSS of all its processes with {depth:,} waiting, MiB"
    SHOW_SHORT = "`show` with 10 waiting, ms"
    SHOW_LONG = "`show` with {depth:,} waiting, ms"
    WHY_SHORT = "`why` with 10 waiting, ms"
    WHY_LONG = "`why` with {depth:,} waiting, ms"
    DEVICES_SHORT = "`devices` with 10 waiting, ms"
    DEVICES_LONG = "`devices` with {depth:,} waiting, ms"
    RESTART_LONG = "Restart after `kill -9` with {depth:,} waiting, ms"
    LIBRARY_RUN = "Blocking one-GPU job through liballot, ms"
    VARLINK_RUN = "Submit and Wait over raw Varlink, ms"
    LIBRARY_BURST = "{burst:,} jobs through liballot, per second"
    LIBRARY_LEASE = "Acquire and release through liballot, per second"
    REPLAY = "Simulate the Philly trace, s"
    REPLAY_TENFOLD = "Simulate ten times that trace, s"
    REPLAY_PREEMPTING = "Simulate the Philly trace, with preemption, s"
    REPLAY_TENFOLD_PREEMPTING = "Simulate ten times that trace, with preemption, s"
    WAIT_PARTITIONS = "Philly's mean wait in fixed partitions, h"
    WAIT_FIFO = "Philly's mean wait in one FIFO queue, h"
    WAIT_QUEUES = "Philly's mean wait in capacity queues, h"
    WAIT_PREEMPTING = "Philly's mean wait in capacity queues, with preemption, h"
    PREEMPTIONS = "Preemptions in that run"
    WORK_LOST = "GPU-hours lost to them, % of the trace's"
    FLAT_FEW = "Scheduling cycle, flat, 1,000 waiting, µs"
    FLAT_MANY = "Scheduling cycle, flat, 100,000 waiting, µs"
    FLAT_PREEMPTING_FEW = "Scheduling cycle, flat, with preemption, 1,000 waiting, µs"
    FLAT_PREEMPTING_MANY = "Scheduling cycle, flat, with preemption, 100,000 waiting, µs"
    NESTED_FEW = "Scheduling cycle, nested, 1,000 waiting, µs"
    NESTED_MANY = "Scheduling cycle, nested, 100,000 waiting, µs"
    NESTED_PREEMPTING_FEW = "Scheduling cycle, nested, with preemption, 1,000 waiting, µs"
    NESTED_PREEMPTING_MANY = "Scheduling cycle, nested, with preemption, 100,000 waiting, µs"
    SMALL_NVSWITCH = "Choose 8 of 16, NVSwitch, µs"
    SMALL_PCIE = "Choose 8 of 16, PCIe tree, µs"
    SMALL_BRIDGED = "Choose 8 of 16, PCIe tree with NVLink bridges, µs"
    SMALL_CUBE_MESH = "Choose 8 of 16, two cube meshes, µs"
    SMALL_TORUS = "Choose 8 of 16, 4 by 4 torus, µs"
    SMALL_RANDOM = "Choose 8 of 16, random links, µs"
    LARGE_PARTITIONS = "Choose 16 of 64, eight cards in partitions, µs"
    LARGE_PCIE = "Choose 16 of 64, PCIe tree, µs"
    LARGE_CUBE_MESH = "Choose 16 of 64, eight cube meshes, µs"
    LARGE_TORUS = "Choose 16 of 64, 8 by 8 torus, µs"
    LARGE_CUBE_TORUS = "Choose 16 of 64, 4 by 4 by 4 torus, µs"
    LARGE_RANDOM = "Choose 16 of 64, random links, µs"
    LARGE_EXHAUSTIVE = "Choose 16 of 64, extrapolated from its rate, days"
    MESH_PROVEN = "16 of 64 on meshes, tori and random links: proved best, %"
    MESH_BEATEN = "Of all those choices, beaten by long annealing, %"
    MESH_SHORTFALL = "The largest such shortfall, % of the score"
    UNCHECKED = "Blocking job with an `allocated` hook, no health check, ms"
    CHECKED = "The same during a constant, slow health check, ms"
    DEVICES_FEW = "`devices` with 8 devices, ms"
    DEVICES_MANY = "`devices` with 256 devices, ms"
    TOPOLOGY_FEW = "`topology` with 8 devices, ms"
    TOPOLOGY_MANY = "`topology` with 256 devices, ms"
    GRANT_16_OF_64 = "Blocking job on 16 of 64 linked GPUs, ms"
    GRANT_8_OF_256 = "Blocking job on 8 of 256 linked GPUs, ms"
    CONDITIONS_FEW = "Blocking job with `--model`, 8 GPUs, {depth:,} waiting, ms"
    CONDITIONS_MANY = "Blocking job with `--model`, 256 GPUs, {depth:,} waiting, ms"
    PROGRAMMINGS = "Programmings for 2,000 FPGA jobs"
    CARDS_MEAN_WAIT = "Their mean wait, min"
    CARDS_LONGEST_WAIT = "Their longest wait, min"
    CARDS_DELAY = "The most that one starts later than under YARN's rule, min"
    PROGRAMMINGS_FLAT = "Programmings, Zipf exponent 0.7"
    PROGRAMMINGS_STEEP = "Programmings, Zipf exponent 1.3"
    PROGRAMMINGS_USERS = "Programmings, five users"
    PROGRAMMINGS_FAIR = "Programmings, five users in a fair queue"
    PROGRAMMINGS_10_S = "Programmings, 10 s jobs"
    PROGRAMMINGS_3_MIN = "Programmings, 3 min jobs"
    PROGRAMMINGS_10_MIN = "Programmings, 10 min jobs"
    PROGRAMMINGS_PATIENT = "Programmings, 10 min jobs, `reorder: 1h`"
    CARDS_WORST_DELAY = "The most that any of all those jobs starts later, at `reorder: 15m`, min"
    CARD_SUBMIT = "Submit an FPGA job with no bitstream, ms"
    CARD_SUBMIT_SMALL = "Submit with a known 1 kB bitstream, ms"
    CARD_SUBMIT_LARGE = "Submit with a known 200 MB bitstream, ms"
    CARD_SUBMIT_NEW = "Submit with a new 200 MB bitstream, ms"
    CARD_COPY = "`sha256sum`, `cp` and `sync` of that file, ms"
    STALL_COPYING = "Another client's slowest submit during that intake, ms"
    STALL_IDLE = "The slowest of as many with no intake, ms"
    CARD_RUN = "Blocking FPGA job with no bitstream, ms"
    CARD_RUN_LOADED = "The same with a 200 MB bitstream that a card holds, ms"
    SUBMIT_TO_START = "From submission to a one-GPU job's start, ms"
    CONTAINER_RATE = "One-GPU jobs or containers, per second"
    PSS_AFTER_WORK = "PSS of all its processes after those, MiB"
    ASSIGN_ALONE = "Assign and release a device, one caller, per second"
    ASSIGN_TOGETHER = "Assign and release a device, eight callers, per second"
    CALL_CHECK = "YARN executor: check the setup, ms"
    CALL_LOCALIZE = "YARN executor: run a localizer, ms"
    CALL_MODULE = "YARN executor: one module, ms"
    CALL_LAUNCH = "YARN executor: launch a container and see it end, ms"
    CALL_SIGNAL = "YARN executor: signal, ms"
    CALL_LIST = "YARN executor: list, ms"
    CALL_DELETE = "YARN executor: delete, ms"
    FLOOR_SPAWN = "Spawn the job and wait, ms"
    FLOOR_CONFINED = "The same in a new cgroup with a device filter, ms"
    FLOOR_SYNC = "Overwrite 4 KiB and `fdatasync`, ms"


class Figures:
    def __init__(self) -> None:
        self._samples: dict[tuple[Row, str], list[float]] = defaultdict(list)

    def add(self, row: Row, system: str, samples: Iterable[float]) -> None:
        self._samples[row, system].extend(samples)

    def systems(self) -> list[str]:
        return list(dict.fromkeys(system for _, system in self._samples))

    def value(self, row: Row, system: str) -> float | None:
        samples = sorted(self._samples.get((row, system), ()))
        if not samples:
            return None
        if row is Row.BLOCKING_P99:
            return samples[math.ceil(0.99 * len(samples)) - 1]
        return statistics.median(samples)
