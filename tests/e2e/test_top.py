"""`allot top`, as one frame and on a real terminal."""

import os
import re
import signal
import subprocess
import unicodedata
from contextlib import contextmanager

import pytest
import queueing
from bench_cards import Cards
from harness import ALICE, BOB, eventually, is_alive, is_stopped
from panes import pane_running
from raw_calls import call_each, submit_each
from scripted_devices import await_device, describe, serve

READ = {"utilization": 50, "memory_used": 20480, "temperature": 61.2, "power": 250}
CARD = {"attributes": {"model": "Stand-in", "memory": 81920}}
COLOUR = re.compile(r"\x1b\[(\d+;)*[34][0-8]")
# Runs it between two readings of the terminal's modes. Its own pid is noted, and the shell outlives Ctrl-C.
WRAPPED = (
    "trap : INT; ulimit -c 0; stty -g > before; echo earlier text;"
    " sh -c 'echo $$ > top.pid; exec allot top'; status=$?;"
    " stty -g > after; echo ended $status; exec sleep 600"
)


@contextmanager
def top(machine, *variables, **size):
    with pane_running(machine, *variables, "sh", "-c", WRAPPED, **size) as pane:
        yield pane


def frame(machine, **options):
    return machine.allot("top", "--once", **options).stdout.splitlines()


def row(lines, first_word):
    (found,) = (line for line in lines if line.split()[:1] == [str(first_word)])
    return found


def job_ids(lines):
    return [int(found[1]) for line in lines if (found := re.match(r" +(\d+) .* (running|waiting) ", line))]


def columns(text):
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) == "W" else 1 for c in text
    )


def test_readings_are_shown_and_unknown_ones_are_dashes(bare):
    idle = dict.fromkeys(READ, 0)
    serve(bare, [{"id": "a", "readings": READ, **CARD}, {"id": "b", "readings": idle, **CARD}, {"id": "c"}])
    lines = frame(bare)
    half, quarter, none = "■" * 10 + "·" * 10, "■" * 5 + "·" * 15, "·" * 20
    assert row(lines, "a").split()[1:] == [
        "Stand-in",
        "free",
        "50%",
        half,
        "20.0/80Gi",
        quarter,
        "61°C",
        "250W",
    ]
    assert row(lines, "b").split()[3:] == ["0%", none, "0.0/80Gi", none, "0°C", "0W"]
    assert row(lines, "c").split() == ["c", "free", "-", "-", "-", "-"]
    assert "Nothing is running or waiting." in lines[-1]


def test_absurd_readings_stay_within_their_bars(bare):
    serve(bare, [{"id": "a", "readings": {"utilization": 1e12, "memory_used": -5}, **CARD}])
    assert re.findall("[■·]+", row(frame(bare), "a")) == ["■" * 20, "·" * 20]


@pytest.mark.root
def test_holders_shares_queues_and_reasons(bare):
    queueing.start(bare, "queues: {a: {capacity: {gpu: 1}}, b: {capacity: {gpu: 3}, maximum: {gpu: 3}}}")

    def submit(uid, **request):
        user = {"uid": uid, "gid": uid, "groups": []}
        return submit_each(bare, [request | {"user": user}])[0]

    pair = submit(ALICE, queue="a", devices=["gpu0", "gpu1"], name="train", time_limit_usec=7200 * 10**6)
    half, quarter = submit(ALICE, queue="b", share=0.5), submit(BOB, queue="b", share=0.25)
    for job in (pair, half, quarter):
        bare.await_state(job, "running")
    bare.allot("drain", "--reason", "a new fan", "gpu3")
    late = submit(BOB, queue="b", resources={"gpu": 1}, after=[pair])

    lines = frame(bare, env={"COLUMNS": "200"})
    assert re.search(r"gpu 2\.75/\d .* 3 running  1 waiting", lines[0])
    assert row(lines, "gpu1").endswith(f"{ALICE} #{pair}")
    assert row(lines, "gpu2").endswith(f"{ALICE} #{half} 50%, {BOB} #{quarter} 25%")
    assert re.search("drained .* a new fan", row(lines, "gpu3"))
    assert re.search(r"gpu +2 +1 +\d +■+▣+·+ +borrows 1$", row(lines, "a"))
    assert re.search(r"gpu +0\.75 +[\d.]+ +3 +■+□+", row(lines, "b"))
    assert job_ids(lines) == [pair, half, quarter, late]
    assert re.search(r"gpu=2 .* train +gpu0,gpu1; 1h5\dm left", row(lines, pair))
    assert "gpu=0.25" in row(lines, quarter)
    assert row(lines, late).endswith(bare.show(late)["reason"])


@pytest.mark.root
def test_an_outsider(bare):
    outsider = bare.spawn("sleep", "600", user=BOB)
    serve(
        bare, [{"id": "a", "readings": READ, "processes": [{"pid": outsider.pid, "memory": 20480}], **CARD}]
    )
    await_device(bare, "a", "occupied")
    assert row(frame(bare), "a").endswith(f"outside: {BOB} sleep (pid {outsider.pid})")


def test_an_arrays_progress(machine):
    script = "case $ALLOT_TASK_ID in 1) exit 1 ;; [2-5]) ;; *) exec sleep 600 ;; esac"
    (array,) = submit_each(machine, [{"array": "1-10%2", "resources": {"gpu": 1}}], script)
    lines = eventually(
        lambda: "task 7 of" in "".join(seen := frame(machine, env={"COLUMNS": "200"})) and seen
    )
    assert "×■■■■□□··· 4/10 done, 1 failed, 2 running" in row(lines, array)


def test_a_cards_bitstream(bare):
    bare.allot("run", *Cards(bare, 1).asking("adder"), "--", "true")
    assert row(frame(bare), "acl0").endswith("bitstream adder")


def test_a_booking(machine):
    starts_usec = (int(machine.run("date", "+%s").stdout) + 86400) * 10**6
    request = {"devices": ["gpu1"], "starts_usec": starts_usec}
    next(call_each(machine, "Hold", [{"request": request}]))
    lines = frame(machine)
    assert "booked by" in row(lines, "gpu1") and "(hold)" in lines[-1]


def test_without_a_terminal_it_prints_one_frame_of_the_first_jobs(machine):
    jobs = submit_each(machine, [{"resources": {"gpu": 4}}] * 60)
    machine.await_state(jobs[0], "running")
    output = machine.allot("top", env={"COLUMNS": "80", "TERM": "xterm"}).stdout
    assert job_ids(output.splitlines()) == jobs[:50]
    assert "1-50 of 60" in output and "\x1b" not in output
    assert max(map(len, output.splitlines())) <= 80


def test_one_frame_needs_a_daemon(bare):
    assert "no daemon is listening" in bare.refusal("top", "--once")
    assert "unexpected argument" in bare.refusal("top", "gpu0")


@pytest.mark.parametrize("terminal", ["dumb", "no-such-terminal"])
def test_a_terminal_that_cannot_be_drawn_on_gets_one_frame(machine, terminal):
    with top(machine, f"TERM={terminal}") as pane:
        pane.shows("earlier text", "gpu3", "ended 0")


def test_it_follows_jobs_and_readings(bare):
    serve(bare, [{"id": "a", "readings": READ}], settings="interval: 1h")
    with top(bare) as pane:
        pane.shows("Nothing is running", "61°C")
        job = bare.hold("job", "-g", "1", "--name", "train")
        describe(bare, [{"id": "a", "readings": READ | {"temperature": 75}}])
        pane.shows("train", f"#{job}", "75°C")
        bare.let_go("job")
        pane.shows("Nothing is running", "free")


def test_colour_and_its_absence(bare):
    serve(bare, [{"id": "a", "readings": READ, **CARD}])
    with top(bare) as pane:
        coloured = pane.shows("free")
        assert COLOUR.search("".join(pane.lines("-e")))
    with top(bare, "NO_COLOR=1") as pane:
        assert pane.shows("free")[1:] == coloured[1:]
        assert not COLOUR.search("".join(pane.lines("-e")))


def test_a_locale_without_unicode_gets_ascii(bare):
    serve(bare, [{"id": "a", "readings": READ, **CARD}])
    bare.hold("job", "-g", "1", "--name", "模型 " + "x" * 100)
    with top(bare, "LC_ALL=C") as pane:
        text = "\n".join(pane.shows("running", "?? xxx", "x~", "61C", "##.."))
    assert text.isascii()


def test_names_stay_text_and_keep_the_columns(machine):
    names = [
        "plain",
        "\x1b[2J\x1b]2;owned\x07",
        "模型訓練" * 9,
        "a模型訓練" * 9,
        "e\u0301\u202eflip\u200d",
        "%s%n\n\x9b",
    ]
    blocker = machine.hold("blocker", "-g", "4")
    jobs = submit_each(machine, [{"name": name, "after": [blocker]} for name in names])
    reason = machine.show(jobs[0])["reason"][:12]
    with top(machine, width=100) as pane:
        screen = pane.until(lambda lines: job_ids(lines)[1:] == jobs)
        assert pane.value("pane_title") != "owned"
    for lines in (screen, frame(machine, env={"COLUMNS": "100"})):
        assert len({columns(row(lines, job).partition(reason)[0]) for job in jobs}) == 1
        assert all(reason in row(lines, job) for job in jobs)
        for job, shown in zip(
            jobs[1:], [r"\x1b[2J", "模型", "a模型", "e\u0301?flip?", r"%s%n\x0a"], strict=True
        ):
            assert shown in row(lines, job)


def test_it_follows_resizes(bare):
    serve(bare, [{"id": f"gpu{i}", "readings": READ, **CARD} for i in range(8)])
    jobs = submit_each(bare, [{"resources": {"gpu": 8}}] * 40)
    with top(bare, "COLUMNS=80", "LINES=24") as pane:
        lines = pane.shows("gpu7", "#1", "of 40")
        assert "q quit" in lines[23]
        narrow = row(lines, "gpu0")
        pane.resize(160, 60)
        lines = pane.until(lambda lines: job_ids(lines) == jobs and "q quit" in lines[59])
        assert row(lines, "gpu0").count("■") > narrow.count("■")
        for size in ((20, 5), (2, 2), (1, 1)):
            pane.resize(*size)
            pane.press("Tab", "End", "PageUp")
        pane.resize(80, 24)
        pane.until(lambda lines: "q quit" in lines[23] and "of 40" in "".join(lines))


def test_scrolling_through_many_devices_and_jobs(bare):
    queueing.start(bare, "", gpus=256)
    running = [bare.hold("first", "-g", "255")]
    waiting = submit_each(bare, [{"resources": {"gpu": 1}, "after": running}] * 600)
    running.append(bare.hold("last", "-g", "1"))
    jobs = running + waiting
    with top(bare) as pane:
        n = len(job_ids(pane.shows("2 running  600 waiting", "of 602", "of 256")))
        moves = {
            "Down": 1,
            "j": 2,
            "PageDown": n + 2,
            "Up": n + 1,
            "End": 602 - n,
            "b": 602 - 2 * n,
            "Home": 0,
        }
        for key, first in moves.items():
            pane.press(key)
            lines = pane.until(lambda lines, first=first: job_ids(lines) == jobs[first : first + n])
            assert f"{first + 1}-{first + n} of 602" in "".join(lines)
        pane.press("End", "Tab", "End")
        pane.shows("gpu255", "-256 of 256", "-602 of 602")
        next(call_each(bare, "CancelAll", [{"filter": {"states": ["waiting"]}}]))
        pane.until(lambda lines: job_ids(lines) == running)


def test_the_daemon_gives_only_the_stretch_that_is_asked_for(machine):
    jobs = submit_each(machine, [{"resources": {"gpu": 4}}] * 10)
    machine.await_state(jobs[0], "running")
    asks = [{"filter": {"states": ["waiting"]}, "skip": skip, "limit": 3} for skip in (0, 7, 50)]
    pages = list(call_each(machine, "ListJobs", asks))
    assert [[job["id"] for job in page["jobs"]] for page in pages] == [jobs[1:4], jobs[8:], []]
    assert {page["total"] for page in pages} == {9}


def test_it_outlasts_the_daemon(bare):
    bare.configure()
    with top(bare) as pane:
        pane.shows("The daemon is down")
        bare.start()
        bare.hold("job", "-g", "1", "--name", "survivor")
        pane.shows("survivor", "q quit")
        bare.kill()
        pane.shows("The daemon is down")
        bare.start()
        pane.shows("survivor", "q quit")


def test_a_stuck_daemon_does_not_take_the_keyboard(machine):
    with top(machine) as pane:
        pane.shows("gpu3")
        try:
            machine.daemon.send_signal(signal.SIGSTOP)
            pane.shows("not answering")
            pane.press("q")
            pane.shows("ended 0")
        finally:
            machine.daemon.send_signal(signal.SIGCONT)


def assert_restored(machine, pane):
    assert (machine.dir / "before").read_text() == (machine.dir / "after").read_text()
    assert [pane.value(name) for name in ("alternate_on", "cursor_flag", "keypad_cursor_flag")] == list("010")
    assert pane.lines()[0] == "earlier text"


@pytest.mark.parametrize(("key", "status"), [("q", 0), ("C-c", 130)])
def test_a_key_ends_it_and_the_terminal_is_restored(machine, key, status):
    with top(machine) as pane:
        pane.shows("gpu3")
        assert pane.value("alternate_on") == "1"
        pane.press(key)
        pane.shows(f"ended {status}")
        assert_restored(machine, pane)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGABRT])
def test_a_signal_ends_it_and_the_terminal_is_restored(machine, number):
    with top(machine) as pane:
        pane.shows("gpu3")
        os.kill(machine.pid_of("top"), number)
        pane.shows(f"ended {128 + number}")
        assert_restored(machine, pane)


def test_it_can_be_suspended(machine):
    with pane_running(machine, "bash", "--norc") as pane:
        pane.type("sh -c 'echo $$ > top.pid; exec allot top'\n")
        pane.shows("gpu3")
        pane.press("C-z")
        eventually(lambda: is_stopped(machine.pid_of("top")) and pane.value("alternate_on") == "0")
        pane.type("fg\n")
        pane.shows("gpu3", "q quit")


def test_it_ends_with_its_terminal_even_if_deaf_to_hangups(machine):
    with pane_running(machine, "sh", "-c", "trap '' HUP; echo $$ > top.pid; exec allot top") as pane:
        pane.shows("gpu3")
    eventually(lambda: not is_alive(machine.pid_of("top")))


def test_no_other_command_loads_ncurses(prefix):
    libraries = {
        name: subprocess.check_output(["ldd", prefix / "libexec/allot" / name], text=True)
        for name in ("allot-top", "allot-full")
    }
    assert "ncurses" in libraries["allot-top"] and "ncurses" not in libraries["allot-full"]
