"""What queues allow, whom they admit, and whose job goes next."""

import re
import time

import pytest
from harness import ALICE, BOB, eventually, is_alive
from queueing import (
    CAROL,
    HALVES,
    TEAM,
    amounts,
    expect,
    finish,
    occupy,
    occupy_deaf,
    queues,
    refused,
    restart,
    start,
    start_order,
    why,
)

SECOND, MINUTE, HOUR = 10**6, 60 * 10**6, 3600 * 10**6

UPSETS = {"calm": lambda machine: None, "restart": restart, "reload": lambda machine: machine.allot("reload")}
with_upsets = pytest.mark.parametrize("upset", UPSETS.values(), ids=UPSETS)


def quick(machine, queue, gpus, *flags, **options):
    return occupy(machine, queue, gpus, *flags, script="true", **options)


@with_upsets
def test_a_queue_borrows_up_to_its_maximum(bare, upset):
    start(bare, "queues: {a: {capacity: {gpu: 1}, maximum: {gpu: 3}}, b: {capacity: {gpu: 3}}}")
    *held, last = (occupy(bare, "a") for _ in range(4))
    upset(bare)
    expect(bare, running=held, waiting=[last])
    assert amounts(bare, "used") == {"a": 3, "b": 0}
    assert "queue a has a maximum of 3 gpu" in why(bare, last)
    expect(bare, running=[occupy(bare, "b")], waiting=[last])
    finish(bare, held[0])
    expect(bare, running=[last])


def test_children_share_their_parents_maximum(bare):
    start(bare, "queues: {p: {maximum: {gpu: 3}, queues: {x: {}, y: {}}}}")
    first, second = occupy(bare, "x", 2), occupy(bare, "y", 2)
    expect(bare, running=[first], waiting=[second])
    assert re.search(f"queue p has a maximum of 3 gpu.*held by job {first}", why(bare, second))
    assert amounts(bare, "used") == {"p": 2, "p.x": 2, "p.y": 0}


def test_a_job_within_its_guarantee_goes_before_an_older_borrower(bare):
    start(bare, HALVES)
    kept, leaving, borrower = (occupy(bare, "a", 2) for _ in range(3))
    owner = occupy(bare, "b", 2)
    finish(bare, leaving)
    expect(bare, running=[kept, owner], waiting=[borrower])


def test_the_queue_with_the_least_for_its_guarantee_borrows_first(bare):
    start(bare, "queues: {big: {capacity: {gpu: 3}}, small: {capacity: {gpu: 1}}, other: {}}", gpus=7)
    occupy(bare, "big", 4)
    occupy(bare, "small", 2)
    leaving = occupy(bare, "other")
    small, big = occupy(bare, "small"), occupy(bare, "big")
    finish(bare, leaving)
    expect(bare, running=[big], waiting=[small])


def test_a_request_that_can_never_fit_is_refused_with_the_limit(bare):
    text = """
        queues:
          lab:
            maximum: {gpu: 3, memory: 1Gi}
            queues: {wide: {}, narrow: {maximum: {gpu: 1}}, shared: {user-limit: {gpu: 2}}}
          cpu: {maximum: {gpu: 0}}
          shut: {max-running: 0}
    """
    start(bare, text)
    for flags, limit in {
        "-q wide -g 5": "this machine has 4",
        "-q wide -g 4": "queue lab has a maximum of 3 gpu",
        "-q wide -m 2Gi": "queue lab has a maximum of 1Gi memory",
        "-q narrow -g 2": "queue lab.narrow has a maximum of 1 gpu",
        "-q narrow --device gpu0,gpu1": "queue lab.narrow has a maximum of 1 gpu",
        "-q shared -g 3": "queue lab.shared allows each user 2 gpu",
        "-q cpu -g 1": "queue cpu has a maximum of 0 gpu",
        "-q shut": "queue shut has a maximum of 0 running jobs",
    }.items():
        assert limit in refused(bare, *flags.split())
    assert bare.json("ps", "--all") == []
    bare.allot("run", "-q", "cpu", "--", "true")


def test_a_job_that_would_fit_its_queue_but_for_a_drained_device_waits(bare):
    start(bare, "queues: {a: {capacity: 100%, maximum: 100%}}").allot("drain", "gpu0")
    whole = occupy(bare, "a", 4, "--no-borrow")
    expect(bare, waiting=[whole])
    bare.allot("run", "-g", 1, "--", "true")
    bare.allot("resume", "gpu0")
    expect(bare, running=[whole])


def test_a_queue_is_named_by_its_path_or_a_unique_last_part(bare):
    start(bare, "queues: {a: {queues: {dev: {}, Prod: {}}}, b: {queues: {dev: {}}}}")
    for name in ("prod", "PROD", "a.prod", "root.a.prod"):
        assert bare.show(quick(bare, name, 0))["queue"] == "a.prod"
    assert "a.dev or b.dev" in refused(bare, "-q", "dev")
    assert "queues beneath it" in refused(bare, "-q", "a")
    assert "no queue 'c'" in refused(bare, "-q", "c")
    assert "--queue: a.dev, a.prod, b.dev" in refused(bare)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("{root: {maximum: {gpu: 1}}}", "root"),
        ("{root: {queues: {a: {maximum: {gpu: 1}}}}, a: {}}", "root.a"),
    ],
    ids=["leaf", "parent"],
)
def test_a_queue_called_root_is_not_taken_for_the_root(bare, text, label):
    start(bare, f"queues: {text}")
    first, second = occupy(bare, f"root.{label}"), occupy(bare, f"root.{label}")
    expect(bare, running=[first], waiting=[second])


@with_upsets
def test_priority_goes_before_age(bare, upset):
    blocker = occupy(start(bare, "queues: {a: {order: priority}}"), "a", 4)
    low, plain, high, peer, raised = (quick(bare, "a", 4, "--priority", p) for p in (-1, 0, 5, 5, 0))
    bare.allot("update", "-p", 9, raised)
    upset(bare)
    assert bare.show(raised)["priority"] == 9
    finish(bare, blocker)
    assert start_order(bare, low, plain, high, peer, raised) == [raised, high, peer, plain, low]


def test_fifo_ignores_priority_and_says_so(bare):
    blocker = occupy(start(bare, ""), "default", 4)
    first = quick(bare, "default", 4)
    urgent = bare.allot("submit", "-g", 4, "-p", 9, "--", "true")
    assert "does not go by priority" in urgent.stderr
    finish(bare, blocker)
    assert start_order(bare, int(urgent.stdout), first) == [first, int(urgent.stdout)]


def test_a_priority_out_of_range_is_refused(machine):
    assert all("1000" in refused(machine, "-p", priority) for priority in (1001, -1001))


@pytest.mark.root
@with_upsets
def test_fair_puts_first_the_user_who_has_used_least(bare, upset):
    start(bare, "queues: {a: {order: fair}, other: {}}")
    bare.allot("wait", occupy(bare, "a", 4, script="sleep 0.1", user=ALICE))
    blocker = occupy(bare, "other", 4)
    alices, bobs = quick(bare, "a", 4, user=ALICE), quick(bare, "a", 4, user=BOB)
    upset(bare)
    finish(bare, blocker)
    assert start_order(bare, alices, bobs) == [bobs, alices]


@pytest.mark.root
@with_upsets
def test_fair_counts_the_use_of_a_job_that_is_still_running(bare, upset):
    start(bare, "queues: {a: {order: fair}}")
    bobs_past = quick(bare, "a", 1, user=BOB)
    bare.allot("wait", bobs_past)
    long = occupy(bare, "a", 4, user=ALICE)
    alices, bobs = quick(bare, "a", 4, user=ALICE), quick(bare, "a", 4, user=BOB)
    # So that Alice has used more, however long Bob's job took.
    past = bare.show(bobs_past)
    time.sleep(0.3 + (past["ended_usec"] - past["submitted_usec"]) / SECOND)
    upset(bare)
    finish(bare, long)
    assert start_order(bare, alices, bobs) == [bobs, alices]


@pytest.mark.root
def test_fair_forgets_old_use_but_not_what_is_held(bare):
    start(bare, "queues: {a: {order: fair, half-life: 1ms}, other: {}}")
    bare.allot("wait", occupy(bare, "a", 4, script="sleep 0.2", user=BOB))
    occupy(bare, "a", 1, user=ALICE)
    blocker = occupy(bare, "other", 3)
    alices, bobs = quick(bare, "a", 3, user=ALICE), quick(bare, "a", 3, user=BOB)
    finish(bare, blocker)
    assert start_order(bare, alices, bobs) == [bobs, alices]


@pytest.mark.root
@pytest.mark.parametrize(
    ("setting", "limit"),
    [
        ("user-limit: {gpu: 2}", "2 gpu"),
        ("user-limit: {gpu: 51%}", "2 gpu"),
        ("user-limit: 100%", "2 gpu"),
        ("user-max-running: 2", "2 running jobs"),
    ],
)
def test_an_inherited_user_limit_holds_back_that_user_alone(bare, setting, limit):
    start(bare, f"queues: {{p: {{capacity: {{gpu: 2}}, {setting}, queues: {{a: {{capacity: 100%}}}}}}}}")
    *held, last = (occupy(bare, "a", user=ALICE) for _ in range(3))
    expect(bare, running=[*held, occupy(bare, "a", 2, user=BOB)], waiting=[last])
    assert f"queue p.a allows each user {limit}" in why(bare, last)
    finish(bare, held[0])
    expect(bare, running=[last])


def test_a_user_limit_may_pass_the_guarantee(bare):
    start(bare, "queues: {a: {capacity: {gpu: 1}, user-limit: 300%}}")
    assert "each user 3 gpu" in refused(bare, "-g", 4)
    expect(bare, running=[occupy(bare, "a", 3)])


def test_limits_on_jobs_count_a_queue_and_its_children(bare):
    start(bare, "queues: {p: {max-running: 1, max-waiting: 2, queues: {x: {}, y: {}}}, other: {}}")
    first, second, third = (occupy(bare, queue) for queue in "xyx")
    expect(bare, running=[first, occupy(bare, "other")], waiting=[second, third])
    assert "queue p has a maximum of 1 running job" in why(bare, second)
    assert "queue p allows 2 waiting jobs" in refused(bare, "-q", "y")
    assert [queues(bare)["p"][count] for count in ("running", "waiting")] == [1, 2]
    finish(bare, third, first)
    expect(bare, running=[second], waiting=[occupy(bare, "y")])


@pytest.mark.root
def test_a_limit_on_waiting_jobs_is_for_each_user(bare):
    occupy(start(bare, "queues: {a: {user-max-waiting: 1}}"), "a", 4, user=ALICE)
    alices = occupy(bare, "a", user=ALICE)
    assert "each user 1 waiting job" in refused(bare, "-g", 1, user=ALICE)
    expect(bare, waiting=[alices, occupy(bare, "a", user=BOB)])


TIMED = """
    queues:
      p:
        default-time: 1h
        max-time: 2h
        queues: {heir: {}, short: {max-time: 10m}, free: {default-time: 0, max-time: 0}}
      capped: {max-time: 3h}
      brief: {default-time: 50ms}
"""


def test_a_job_gets_its_queues_default_time_or_else_its_longest(bare):
    start(bare, TIMED)
    for queue, limit in {"heir": HOUR, "short": 10 * MINUTE, "free": None, "capped": 3 * HOUR}.items():
        assert bare.show(quick(bare, queue, 0)).get("time_limit_usec") == limit, queue
    assert "time limit" in bare.allot("run", "-q", "brief", "--", "sleep", 600, check=124).stderr


def test_no_job_may_pass_its_queues_longest_time(bare):
    assert "queue p.heir allows at most 2h" in refused(start(bare, TIMED), "-q", "heir", "-t", "121m")
    job = occupy(bare, "heir", 1, "-t", "2h")
    assert "at most 2h" in bare.refusal("update", "-t", "3h", job)
    bare.allot("update", "-t", 0, job)
    assert bare.show(job)["time_limit_usec"] == HOUR


GUARDED = f"""
    queues:
      lab:
        submit: [{ALICE}, "@{TEAM}"]
        admins: [{CAROL}]
        queues: {{heir: {{}}, open: {{submit: "*"}}, closed: {{submit: []}}, bobs: {{submit: {BOB}}}}}
      other: {{submit: [no-such-user]}}
"""


@pytest.mark.root
@pytest.mark.parametrize(
    ("user", "groups", "allowed"),
    [
        (ALICE, [], {"heir", "open"}),
        (BOB, [], {"open", "bobs"}),
        (BOB, [TEAM], {"heir", "open", "bobs"}),
        (TEAM, [], {"heir", "open"}),
        (CAROL, [], {"heir", "open", "closed", "bobs"}),
        (0, [], {"heir", "open", "closed", "bobs", "other"}),
    ],
    ids=["user", "in-a-child", "secondary-group", "primary-group", "queue-admin", "root"],
)
def test_who_may_submit(bare, user, groups, allowed):
    start(bare, GUARDED)
    for queue in ("heir", "open", "closed", "bobs", "other"):
        if queue in allowed:
            quick(bare, queue, 0, user=user, groups=groups)
        else:
            assert "you may not submit" in refused(bare, "-q", queue, user=user, groups=groups)


@pytest.mark.root
def test_a_queues_admin_manages_its_jobs_and_nothing_else(bare):
    inside, outside = occupy(start(bare, GUARDED), "heir", user=ALICE), occupy(bare, "other")
    for command in (["cancel"], ["update", "-t", "1h"]):
        assert "not yours" in bare.refusal(*command, outside, user=CAROL)
        assert "not yours" in bare.refusal(*command, inside, user=BOB, groups=[TEAM])
    assert "not yours" in bare.refusal("logs", inside, user=CAROL)
    assert "admin" in bare.refusal("drain", "gpu0", user=CAROL)
    assert "admin" in bare.refusal("reload", user=CAROL)
    bare.allot("update", "-t", "1h", inside, user=CAROL)
    bare.allot("cancel", inside, user=CAROL)
    assert f"uid {CAROL}" in bare.await_state(inside, "cancelled")["reason"]


def joins(machine, user, *flags, groups=()):
    return machine.show(machine.submit("true", *flags, user=user, groups=groups))["queue"]


@pytest.mark.root
def test_an_override_beats_the_flag_which_beats_the_first_rule_which_beats_the_default(bare):
    text = f"""
        queues: {{default: {{}}, first: {{}}, second: {{}}, forced: {{}}, named: {{}}}}
        mappings:
          - {{user: no-such-user, queue: forced, override: true}}
          - {{user: {ALICE}, queue: first}}
          - {{group: {ALICE}, queue: second}}
          - {{group: {TEAM}, queue: forced, override: true}}
    """
    start(bare, text)
    assert joins(bare, ALICE, "-q", "named", groups=[TEAM]) == "forced"
    assert joins(bare, ALICE, groups=[TEAM]) == "forced"
    assert joins(bare, ALICE, "-q", "named") == "named"
    assert joins(bare, ALICE) == "first"
    assert joins(bare, BOB, groups=[ALICE]) == "second"
    assert joins(bare, BOB) == "default"
    assert "queue forced" in bare.allot("submit", "-q", "named", "--", "true", user=TEAM).stderr


@pytest.mark.root
def test_a_placeholder_matches_only_a_queue_that_exists(bare):
    text = f"""
        queues:
          default: {{}}
          users: {{queues: {{{ALICE}: {{}}}}}}
          primary: {{queues: {{{BOB}: {{}}}}}}
          secondary: {{queues: {{{CAROL}: {{}}, {TEAM}: {{}}}}}}
        mappings:
          - {{user: "*", queue: users.%user}}
          - {{user: "*", queue: root.primary.%primary_group}}
          - {{user: "*", queue: secondary.%secondary_group}}
    """
    start(bare, text)
    assert joins(bare, ALICE) == f"users.{ALICE}"
    assert joins(bare, BOB, groups=[TEAM]) == f"primary.{BOB}"
    assert joins(bare, CAROL, groups=[BOB, TEAM]) == f"secondary.{TEAM}"
    assert joins(bare, CAROL, groups=[CAROL]) == "default"


@pytest.mark.root
def test_acls_choose_a_queue_where_no_rule_does_and_no_rule_gets_past_them(bare):
    text = f"""
        queues: {{a: {{submit: {ALICE}}}, b: {{submit: {BOB}}}}}
        mappings: [{{user: {CAROL}, queue: a, override: true}}]
    """
    start(bare, text)
    assert (joins(bare, ALICE), joins(bare, BOB)) == ("a", "b")
    assert "may not submit to queue a" in refused(bare, user=CAROL)
    assert "no running queue that you may submit to" in refused(bare, user=TEAM)


def test_a_stopped_queue_takes_nothing_new_and_finishes_the_rest(bare):
    text = "queues: {p: {state: %s, queues: {a: {state: running}}}}"
    start(bare, text % "running")
    first, second = occupy(bare, "a", 4), quick(bare, "a", 4)
    bare.stop()
    start(bare, text % "stopped")
    assert queues(bare)["p.a"]["state"] == "stopped"
    assert "queue p.a is stopped" in refused(bare, "-q", "a")
    expect(bare, running=[first], waiting=[second])
    finish(bare, first)
    bare.allot("wait", second)


def test_an_update_stays_within_the_maximum(bare):
    start(bare, "queues: {a: {maximum: {gpu: 3}}}")
    growing, other, waiting = occupy(bare, "a"), occupy(bare, "a"), occupy(bare, "a", 2)
    for job in (growing, waiting):
        assert "queue a has a maximum of 3 gpu" in bare.refusal("update", "-g", 4, job)
    finish(bare, waiting)
    assert "queue a has a maximum of 3 gpu" in bare.refusal("update", "-g", 3, growing)
    bare.allot("update", "-g", 2, growing)
    assert amounts(bare, "used") == {"a": 3}
    expect(bare, running=[growing, other], waiting=[occupy(bare, "a")])
    finish(bare, growing, other)
    eventually(lambda: amounts(bare, "used") == {"a": 1})


def block_a_wide_job(machine, *flags):
    """A job that leaves one GPU free, and one that waits for all four."""
    return occupy(start(machine, ""), "default", 3, *flags), occupy(machine, "default", 4)


def test_only_a_job_that_ends_in_time_is_backfilled(bare):
    blocker, wide = block_a_wide_job(bare, "-t", "1h")
    endless, long, short = (occupy(bare, "default", 1, "-t", limit) for limit in (0, "2h", "10m"))
    expect(bare, running=[blocker, short], waiting=[wide, endless, long])
    finish(bare, short)
    expect(bare, waiting=[wide, endless, long])
    assert f"kept for job {wide}" in why(bare, long)


def test_nothing_is_backfilled_behind_a_job_with_no_time_limit(bare):
    blocker, wide = block_a_wide_job(bare)
    short = occupy(bare, "default", 1, "-t", "1m")
    expect(bare, running=[blocker], waiting=[wide, short])
    assert f"held by job {blocker}" in why(bare, wide)
    assert "should start" not in why(bare, wide)
    bare.allot("update", "-t", "1h", blocker)
    expect(bare, running=[short])


@with_upsets
def test_a_backfilled_job_cannot_be_extended_past_the_job_that_it_passed(bare, upset):
    _, wide = block_a_wide_job(bare, "-t", "1h")
    short = occupy(bare, "default", 1, "-t", "10m")
    expect(bare, running=[short])
    upset(bare)
    bare.allot("update", "-t", "30m", short)
    for limit in ("2h", 0):
        assert f"ahead of job {wide}" in bare.refusal("update", "-t", limit, short)
    finish(bare, wide)
    bare.allot("update", "-t", "2h", short)


@pytest.mark.parametrize("is_cancelled", [False, True], ids=["left-alone", "cancelled-with-a-long-grace"])
def test_a_backfilled_job_that_ignores_term_is_killed_in_time(bare, is_cancelled):
    blocker, wide = block_a_wide_job(bare)
    short = occupy_deaf(bare, "short", "default", 1, "-t", "1s")
    # Set last, so that no slow step above eats into the gap.
    started = bare.await_state(blocker, "running")["started_usec"] / SECOND
    bare.allot("update", "-t", f"{time.time() - started + 2.5:.3f}s", blocker)
    pid = bare.pid_of("short")
    if is_cancelled:
        bare.allot("cancel", "--no-wait", "--grace", "1h", short)

    expect(bare, running=[wide])
    assert not is_alive(pid)
    # The usual grace after a time limit would hold the wide job up for over eight seconds.
    assert bare.show(short)["ended_usec"] - bare.show(blocker)["ended_usec"] < 4 * SECOND


def test_why_estimates_a_start_from_the_time_limits_ahead(bare):
    blocker = occupy(start(bare, "queues: {a: {maximum: {gpu: 2}}}"), "a", 2, "-t", "1h")
    second, third, fourth = (occupy(bare, "a", 2, "-t", limit) for limit in ("2h", 0, "1h"))
    started = bare.await_state(blocker, "running")["started_usec"]
    for job, wait in {second: HOUR, third: 3 * HOUR}.items():
        assert bare.json("why", job)["estimated_start_usec"] - started == pytest.approx(wait, abs=MINUTE)
    assert re.search(f"behind job {second}.*should start in about (2h59m|3h00m)", why(bare, third), re.DOTALL)
    assert "estimated_start_usec" not in bare.json("why", fourth)


@pytest.mark.parametrize(("locale", "glyphs"), [("C", "#+-."), ("C.UTF-8", "█▓░·")])
def test_the_table_is_a_tree_with_bars(bare, locale, glyphs):
    text = """
        queues:
          lab:
            capacity: {gpu: 3}
            queues: {dev: {capacity: {gpu: 1}, maximum: {gpu: 3}}}
          old: {state: stopped, maximum: {gpu: 0}}
    """
    start(bare, text)
    expect(bare, running=[occupy(bare, "dev", 2)], waiting=[occupy(bare, "dev", 2)])
    lines = bare.allot("queues", env={"LANG": locale}).stdout.splitlines()
    used, borrowed, owned, borrowable = (glyph * 5 for glyph in glyphs)
    assert [line.split() for line in lines] == [
        "QUEUE STATE RUNNING WAITING RESOURCE USED GUARANTEE MAXIMUM USE".split(),
        f"root running 1 1 gpu 2 4 4 {used * 2}{owned * 2}".split(),
        f"lab running 1 1 gpu 2 3 4 {used * 2}{owned}{borrowable}".split(),
        f"dev running 1 1 gpu 2 1 3 {used}{borrowed}{borrowable}".split(),
        "old stopped 0 0 gpu 0 0 0".split(),
    ]
    assert [len(line) - len(line.lstrip()) for line in lines[1:]] == [0, 2, 4, 2]
