"""A job starts on cards that hold its bitstream, and a failure costs only what is to blame."""

import sqlite3
from contextlib import closing

import pytest
from bench_cards import ONE, PRINT_HELD, Cards
from harness import eventually, is_alive


def test_a_card_is_programmed_once_and_remembers_it_through_a_crash(bare):
    cards = Cards(bare, 3)
    assert cards.run("fft") + cards.run("matmul") + cards.run("fft") == [
        "acl0 fft",
        "acl1 matmul",
        "acl0 fft",
    ]
    bare.kill()
    bare.start()
    assert cards.run("matmul") == ["acl1 matmul"]
    assert cards.programmed() == ["acl0 fft", "acl1 matmul"]
    assert cards.recorded() == ["fft", "matmul", None]
    assert "matmul" in bare.allot("devices").stdout


def test_a_job_gets_exactly_as_many_matching_cards_as_it_asked_for(bare):
    """YARN gives more, and skips the card after each match."""
    cards = Cards(bare, 4)
    cards.run("other")
    assert cards.run("fft", 3) == ["acl1 fft", "acl2 fft", "acl3 fft"]
    assert cards.run("fft") == ["acl1 fft"]
    assert cards.run("fft", 2) == ["acl1 fft", "acl2 fft"]
    assert len(cards.programmed()) == 4


def test_cards_are_programmed_side_by_side_with_visible_progress(bare):
    cards = Cards(bare, 3)
    (bare.dir / "slow").touch()
    pair, single = cards.submit("fft", 2), cards.submit("matmul")
    cards.await_programmings(3)
    eventually(lambda: all(f"writing acl{i}: 40%" in bare.show(pair)["reason"] for i in (0, 1)))
    assert bare.devices()["acl2"]["state"] == "programming"
    assert "programming acl2 with matmul for" in bare.devices()["acl2"]["reason"]
    assert bare.states(pair, single) == ["waiting", "waiting"]
    bare.allot("run", "--", "true")

    (bare.dir / "slow").unlink()
    bare.allot("wait", pair, single)
    assert bare.allot("logs", pair).stdout == "acl0 fft\nacl1 fft\n"


def test_a_backlog_is_ordered_to_avoid_programming(bare):
    cards = Cards(bare, 1)
    bare.allot("drain", "acl0")
    jobs = {cards.submit(name): name for name in "abcabcabc"}
    bare.allot("resume", "acl0")
    bare.allot("wait", "--all")
    assert cards.programmed() == ["acl0 a", "acl0 b", "acl0 c"]
    assert all(bare.allot("logs", job).stdout == f"acl0 {name}\n" for job, name in jobs.items())


def test_a_queue_can_turn_that_off(bare):
    cards = Cards(bare, 1, extra="queues: {default: {reorder: 0}}")
    bare.allot("drain", "acl0")
    for name in "aba":
        cards.submit(name)
    bare.allot("resume", "acl0")
    bare.allot("wait", "--all")
    assert cards.programmed() == ["acl0 a", "acl0 b", "acl0 a"]


@pytest.mark.parametrize("victims", ["daemon", "daemon and hosts"])
def test_a_crash_during_programming_ends_the_tool_and_leaves_the_card_unknown(bare, victims):
    cards = Cards(bare, 1)
    cards.run("fft")
    (bare.dir / "acl0.pid").unlink()
    (bare.dir / "slow").touch()
    job = cards.submit("matmul")
    tool = bare.pid_of("acl0")
    bare.allot("drain", "acl0")
    if "hosts" in victims:
        bare.daemon.send_signal(19)
        bare.run("pkill", "-9", "-P", bare.daemon.pid, "-f", "allot-plugin-host")
    bare.kill()
    eventually(lambda: not is_alive(tool))

    (bare.dir / "slow").unlink()
    bare.start()
    assert cards.recorded() == [None]
    bare.allot("resume", "acl0")
    bare.allot("wait", job)
    assert bare.allot("logs", job).stdout == "acl0 matmul\n"


def test_a_stop_during_programming_loses_no_job_and_blames_no_card(bare):
    cards = Cards(bare, 1)
    (bare.dir / "slow").touch()
    job = cards.submit("fft")
    cards.await_programmings(1)
    assert bare.stop() == 0
    (bare.dir / "slow").unlink()
    bare.start().allot("wait", job)
    assert cards.states() == ["free"]


def test_after_a_reboot_nothing_is_known(bare):
    cards = Cards(bare, 1)
    cards.run("fft")
    bare.stop()
    with closing(sqlite3.connect(bare.state / "allot.db")) as store, store:
        assert store.execute("UPDATE settings SET value = 'earlier' WHERE key = 'boot'").rowcount == 1
    bare.start()
    assert cards.recorded() == [None]
    cards.run("fft")
    assert len(cards.programmed()) == 2


def test_a_job_with_no_bitstream_takes_a_blank_card_and_may_have_changed_any_that_it_held(bare):
    cards = Cards(bare, 2)
    cards.run("fft")
    assert bare.allot("run", *ONE, "--", "printenv", "ALLOT_DEVICES").stdout == "acl1\n"
    assert cards.recorded() == ["fft", None]
    bare.allot("run", "--device", "acl0", "--", "true")
    assert cards.recorded() == [None, None]


def test_a_cancel_lets_the_programming_finish_before_the_card_passes_on(bare):
    cards = Cards(bare, 1)
    (bare.dir / "slow").touch()
    cancelled, following = bare.submit("touch ran", *cards.asking("fft")), cards.submit("fft")
    cards.await_programmings(1)
    bare.allot("cancel", cancelled)
    assert bare.states(cancelled, following) == ["cancelled", "waiting"]
    (bare.dir / "slow").unlink()
    bare.allot("wait", following)
    assert cards.programmed() == ["acl0 fft"] and not (bare.dir / "ran").exists()


def test_a_bad_card_costs_that_card(bare):
    cards = Cards(bare, 3)
    (bare.dir / "acl0.broken").touch()
    assert cards.run("fft") == ["acl1 fft"]
    assert cards.states() == ["fenced", "free", "free"]
    assert "acl0 does not answer on JTAG" in bare.devices()["acl0"]["reason"]

    (bare.dir / "acl0.broken").unlink()
    bare.allot("resume", "acl0")
    assert cards.run("matmul") == ["acl0 matmul"]


def test_a_job_of_several_cards_replaces_the_bad_one_and_keeps_the_rest(bare):
    cards = Cards(bare, 3)
    (bare.dir / "acl1.broken").touch()
    assert cards.run("fft", 2) == ["acl0 fft", "acl2 fft"]
    assert sorted(cards.programmed()) == ["acl0 fft", "acl1 fft", "acl2 fft"]
    assert cards.states() == ["free", "fenced", "free"]


@pytest.mark.parametrize("count, tries", [(1, 1), (2, 2), (8, 3)])
def test_a_bad_bitstream_costs_that_job_and_no_card(bare, count, tries):
    cards = Cards(bare, count)
    said = bare.refusal("run", *cards.asking("corrupt"), "--", "touch", "ran")
    assert "CRC error in section 3" in said and not (bare.dir / "ran").exists()
    assert len(cards.programmed()) == tries

    for name in ("corrupt", "corrupt2", "corrupt3"):
        bare.refusal("run", *cards.asking(name), "--", "true")
    assert len(cards.run("fft", count)) == count
    assert cards.states() == ["free"] * count


def test_a_failed_programming_leaves_no_stale_record(bare):
    """YARN keeps the old hash, and starts the job anyway."""
    cards = Cards(bare, 1)
    cards.run("fft")
    bare.refusal("run", *cards.asking("corrupt"), "--", "true")
    assert cards.recorded() == [None]
    assert cards.run("fft") == ["acl0 fft"]


def test_a_sweep_with_a_bad_bitstream_tries_one_card_for_each_later_job(bare):
    cards = Cards(bare, 4, extra="queues: {default: {max-running: 1}}")
    (bare.dir / "slow").touch()
    jobs = [cards.submit("corrupt") for _ in range(5)]
    (bare.dir / "slow").unlink()
    bare.allot("wait", "--all", check=1)
    assert bare.states(*jobs) == ["failed"] * 5
    assert len(cards.programmed()) == 3 + 4


def test_a_bitstream_that_suits_one_card_does_not_take_out_the_others_one_by_one(bare):
    cards = Cards(bare, 4)
    for card in ("acl0", "acl1", "acl3"):
        (bare.dir / f"{card}.broken").touch()
    assert cards.run("fft") == ["acl2 fft"]
    holder = bare.hold("holder", *cards.asking("fft"))
    bare.pid_of("holder")
    job = cards.submit("fft")
    eventually(lambda: f"acl2 is held by job {holder}" in bare.show(job)["reason"])
    bare.let_go("holder")
    bare.allot("wait", job)
    assert cards.states().count("fenced") == 1


def test_a_named_card_that_refuses_fails_the_job(bare):
    cards = Cards(bare, 2)
    (bare.dir / "acl1.broken").touch()
    assert "JTAG" in bare.refusal("run", *cards.asking("fft"), "--device", "acl1", "--", "true")


def test_a_programming_that_hangs_is_ended_at_its_deadline(bare):
    cards = Cards(bare, 1, "program-timeout: 1s")
    (bare.dir / "slow").touch()
    assert "did not answer within 1" in bare.refusal("run", *cards.asking("fft"), "--", "true")
    eventually(lambda: not is_alive(bare.pid_of("acl0")))
    assert cards.states() == ["free"]


def test_a_running_job_cannot_gain_a_card_that_lacks_its_bitstream(bare):
    cards = Cards(bare, 2)
    job = bare.hold("job", *cards.asking("fft"), then=PRINT_HELD)
    bare.pid_of("job")
    assert "cannot gain a card" in bare.refusal("update", "-r", "fpga=2", job)


def test_a_card_that_is_reset_while_its_neighbour_is_programmed_is_programmed_again(bare):
    script = bare.dir / "find"
    script.write_text(f"#!/bin/sh\ncat {bare.dir}/listed\n")
    script.chmod(0o755)
    (bare.dir / "listed").write_text("acl0/121:0,acl1/121:1")
    cards = Cards(bare, 0, "discovery-script: ./find, interval: 50ms")
    cards.run("fft")
    (bare.dir / "slow").touch()
    job = cards.submit("fft", 2)
    cards.await_programmings(2)
    (bare.dir / "listed").write_text("acl1/121:1")
    eventually(lambda: bare.devices()["acl0"]["health"] == "faulty")
    (bare.dir / "acl0.holds").write_text("nothing")
    (bare.dir / "listed").write_text("acl0/121:0,acl1/121:1")
    (bare.dir / "slow").unlink()
    bare.allot("wait", job)
    assert bare.allot("logs", job).stdout == "acl0 fft\nacl1 fft\n"


@pytest.mark.root
@pytest.mark.parametrize("ending", ["deadline", "crash"])
def test_a_tool_that_has_left_its_process_group_is_ended_before_the_card_passes_on(bare, ending):
    cards = Cards(bare, 1, "program-timeout: 2s" if ending == "deadline" else "")
    (bare.dir / "aocl").rename(bare.dir / "real-aocl")
    (bare.dir / "aocl").write_text(f'#!/bin/sh\nsetsid -w {bare.dir}/real-aocl "$@"\n')
    (bare.dir / "aocl").chmod(0o755)
    (bare.dir / "slow").touch()
    job = cards.submit("fft")
    tool = bare.pid_of("acl0")
    if ending == "crash":
        bare.kill()
        bare.start()
    else:
        bare.allot("wait", job, check=125)
    assert not is_alive(tool)


def test_a_job_that_needs_every_card_waits_for_the_bad_one_to_be_mended(bare):
    cards = Cards(bare, 2)
    (bare.dir / "acl1.broken").touch()
    job = cards.submit("fft", 2)
    eventually(lambda: "acl1 is fenced" in bare.show(job)["reason"])
    (bare.dir / "acl1.broken").unlink()
    bare.allot("resume", "acl1")
    bare.allot("wait", job)


def test_a_resumed_card_is_tried_again_by_the_job_that_it_refused(bare):
    cards = Cards(bare, 2)
    bare.hold("holder", "--device", "acl1")
    (bare.dir / "acl0.broken").touch()
    job = cards.submit("fft")
    eventually(lambda: "id!=acl0" in bare.show(job)["reason"])
    (bare.dir / "acl0.broken").unlink()
    bare.allot("resume", "acl0")
    bare.allot("wait", job)


def test_a_job_with_a_bitstream_is_not_backfilled(bare):
    cards = Cards(bare, 2)
    bare.hold("first", *ONE, "-t", "1h")
    bare.pid_of("first")
    large = bare.submit("true", "-r", "fpga=2")
    job = bare.submit("true", *cards.asking("fft"), "-t", "1m")
    assert f"kept for job {large}" in bare.show(job)["reason"]
