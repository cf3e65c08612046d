"""Holds, and bookings for a set time."""

import signal
from datetime import UTC, datetime, timedelta, timezone

import pytest
import queueing
import test_terminal
from harness import ALICE, BOB

terminal = test_terminal.terminal

HOUR_USEC = 3600 * 10**6
# Five and a half hours east, written so that it needs no zone files.
ZONE, ZONE_NAME = timezone(timedelta(hours=5.5)), "IST-5:30"


def hold(machine, *flags, **options):
    return int(machine.allot("hold", *flags, **options).stdout)


def test_a_hold_keeps_its_devices_until_it_is_cancelled(machine):
    held = hold(machine, "-g", 4)
    shown = machine.show(held)
    assert (shown["state"], shown["time_limit_usec"]) == ("running", 8 * HOUR_USEC)
    assert "(hold)" in machine.allot("ps").stdout
    machine.allot("wait", "--all")
    waiting = machine.submit("true", "-g", 1)
    queueing.restart(machine)
    queueing.expect(machine, running=[held], waiting=[waiting])
    machine.allot("cancel", held)
    machine.allot("wait", waiting)


def test_update_moves_its_end(machine):
    held = hold(machine, "-g", 1, "-t", "4h")
    machine.allot("update", "-t", "+1h", held)
    assert machine.show(held)["time_limit_usec"] == 5 * HOUR_USEC
    machine.allot("update", "-t", "1ms", held)
    machine.allot("wait", held)
    assert "no time limit" in machine.refusal("update", "-t", "+1h", machine.hold("endless"))


def test_it_returns_when_it_has_its_devices(machine):
    first = hold(machine, "-g", 4)
    machine.allot("hold", "-g", 1, "--wait-timeout", 0, check=75)
    machine.allot("cancel", hold(machine, "-g", 1, "--no-wait"))
    waiter = machine.spawn("allot", "hold", "-g", 1)
    second = int(waiter.stdout.readline())
    queueing.restart(machine)
    assert waiter.poll() is None
    machine.allot("cancel", first)
    assert waiter.wait(30) == 0
    assert machine.states(second) == ["running"]


def test_it_says_why_it_waits_and_ctrl_c_cancels_it(machine, terminal):
    hold(machine, "-g", 4)
    waiter = terminal.start("allot", "hold", "-g", 1)
    second = int(terminal.expect(r"hold (\d+) is waiting: .*gpu")[1])
    terminal.type(test_terminal.CTRL_C)
    assert waiter.wait(30) == -signal.SIGINT
    assert machine.states(second) == ["cancelled"]


def test_times_are_read_in_the_callers_zone(machine):
    now = datetime.now(ZONE).replace(second=0, microsecond=0)
    soon, gone = now + timedelta(hours=2), now - timedelta(hours=2)
    later = (now + timedelta(days=3)).replace(hour=21, minute=0)
    for text, expected in {
        f"{soon:%H:%M}": soon,
        f"{gone:%I:%M%p}": gone + timedelta(days=1),
        f"{later:%A} 9pm": later,
        f" {later:%a}, 21:00 ": later,
        f"{later:%F %R}": later,
        f"{later:%F}": later.replace(hour=0),
        f"{later:%F}T21:00:00.000Z": later.replace(tzinfo=UTC),
        f"{later:%F}T21:00-03:00": later.replace(tzinfo=timezone(timedelta(hours=-3))),
        "Tomorrow 9:00": (datetime.now(ZONE) + timedelta(days=1)).replace(
            hour=9, minute=0, second=0, microsecond=0
        ),
    }.items():
        booking = hold(machine, "-g", 1, "--at", text, env={"TZ": ZONE_NAME})
        assert machine.show(booking)["starts_usec"] == expected.timestamp() * 10**6, text
        machine.allot("cancel", booking)


@pytest.mark.parametrize(
    "flags, cause",
    [
        *((["-g", 1, "--at", text], "not a time") for text in ("", "14", "25:00", "tomorrow", "01/02/2030")),
        (["-g", 1, "--at", "2030-02-30 9:00"], "no such time"),
        (["-g", 1, "--at", "2020-01-01"], "has passed"),
        (["-g", 1, "--at", "+8d"], "up to 7d"),
        (["-g", 0.5, "--at", "+1h"], "whole devices"),
        (["--at", "+1h"], "add -g 1"),
        (["-g", 1, "bash"], "unexpected argument"),
    ],
    ids=str,
)
def test_bad_input_is_refused_with_its_cause(machine, flags, cause):
    assert cause in machine.refusal("hold", *flags)


def test_a_collision_is_refused_with_its_cause(machine):
    booked = machine.allot("hold", "--device", "gpu0", "--at", "+2h", "-t", "2h")
    assert "booked gpu0 from" in booked.stderr
    said = machine.refusal("hold", "--device", "gpu0", "--at", "+3h", "-t", "2h")
    assert "gpu0 is booked" in said and f"job {int(booked.stdout)}" in said
    hold(machine, "--device", "gpu0", "--at", "+5h")
    endless = machine.hold("endless", "--device", "gpu1")
    machine.pid_of("endless")
    assert f"held by job {endless}, which has no time limit" in machine.refusal(
        "hold", "-g", 3, "--at", "+3h"
    )
    assert machine.allot("devices").stdout.count(" booked ") == 2


def test_a_booked_device_takes_only_jobs_that_end_in_time(bare):
    bare.configure(gpus=1).start()
    booking = hold(bare, "-g", 1, "--at", "+2h")
    queueing.restart(bare)
    long = bare.submit("true", "-g", 1, "-t", "3h")
    assert "booked" in queueing.why(bare, long)
    short = hold(bare, "-g", 1, "-t", "1h")
    assert f"booked by job {booking}" in bare.refusal("update", "-t", "+2h", short)
    bare.allot("cancel", short, booking)
    bare.allot("wait", long)


def test_a_booking_begins_at_its_time_even_across_a_kill(machine):
    booking = hold(machine, "-g", 4, "--at", "+2s", "-t", "1h")
    due = machine.show(booking)["starts_usec"]
    waiting = machine.submit("true", "-g", 1)
    queueing.restart(machine)
    shown = machine.await_state(booking, "running")
    assert shown["started_usec"] >= due
    assert shown["started_usec"] + shown["time_limit_usec"] == due + HOUR_USEC
    queueing.expect(machine, waiting=[waiting])


def test_the_queue_sets_what_may_be_booked(bare):
    queueing.start(bare, "queues: {a: {capacity: {gpu: 2}}, b: {capacity: {gpu: 2}, book-ahead: 0}}")
    assert "takes no bookings" in bare.refusal("hold", "-q", "b", "-g", 1, "--at", "+1h")
    assert "guarantee" in bare.refusal("hold", "-q", "a", "-g", 3, "--at", "+1h")
    hold(bare, "-q", "a", "-g", 2, "--at", "+1h", "-t", "1h")
    assert "other bookings" in bare.refusal("hold", "-q", "a", "-g", 1, "--at", "+1h")
    hold(bare, "-q", "a", "-g", 2, "--at", "+1d", "-t", "1h")


def test_update_cannot_take_a_holds_limit_away(machine):
    held = hold(machine, "-g", 1, "-t", "1h")
    assert "always has a time limit" in machine.refusal("update", "-t", 0, held)


def test_growing_and_extending_at_once_keeps_off_a_booked_device(bare):
    bare.configure(gpus=3).start()
    held = hold(bare, "--device", "gpu0", "-t", "1h")
    hold(bare, "--device", "gpu1", "--at", "+2h")
    assert "cannot grow" in bare.refusal("update", "-g", 3, "-t", "5h", held)
    bare.allot("update", "-g", 2, "-t", "5h", held)
    assert bare.show(held)["devices"] == ["gpu0", "gpu2"]


@pytest.mark.parametrize(
    "rule, flags, cause",
    [
        ("capacity: {gpu: 1}", ["--no-borrow"], "guaranteed 1 gpu"),
        ("capacity: {gpu: 1}, maximum: {gpu: 1}", [], "maximum of 1 gpu"),
        ("capacity: {gpu: 2}, user-limit: {gpu: 1}", [], "each user 1 gpu"),
        ("capacity: {gpu: 2}", ["-m", "16Gi"], "machine"),
    ],
    ids=str,
)
def test_a_booking_is_no_way_round_a_limit(bare, rule, flags, cause):
    queueing.start(bare, f"queues: {{a: {{{rule}}}, b: {{}}}}")
    hold(bare, "-q", "a", "-g", 1, "-t", "2h", *flags)
    memory = flags if "-m" in flags else []
    assert cause in bare.refusal("hold", "-q", "a", "-g", 1, *memory, "--at", "+1h")
    hold(bare, "-q", "a", "-g", 1, *memory, "--at", "+3h")


def test_a_job_that_may_borrow_leaves_the_guarantee_to_a_booking(bare):
    queueing.start(bare, queueing.HALVES)
    hold(bare, "-q", "a", "-g", 2)
    hold(bare, "-q", "a", "-g", 2, "--at", "+1h")


@pytest.mark.root
def test_a_user_limit_counts_only_that_users_bookings(bare):
    queueing.start(bare, "queues: {default: {user-limit: {gpu: 1}}}")
    for user in (ALICE, BOB):
        hold(bare, "-g", 1, "--at", "+1h", user=user)
    assert "each user 1 gpu" in bare.refusal("hold", "-g", 1, "--at", "+1h", user=BOB)
