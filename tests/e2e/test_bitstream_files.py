"""How a bitstream gets from its owner's file to the card."""

import hashlib
import os
import time

import pytest
from bench_cards import ONE, PRINT_HELD, Cards
from harness import ALICE, BOB, eventually


@pytest.fixture
def cards(bare):
    return Cards(bare, 2)


def test_it_is_known_by_its_content_whatever_its_name(bare, cards):
    cards.run("fft")
    (bare.dir / "copy $(of) \x1b.bin").write_text("fft")
    job = bare.submit("printenv ALLOT_BITSTREAM_SHA256", *ONE, "--bitstream", "copy $(of) \x1b.bin")
    bare.allot("wait", job)
    digest = hashlib.sha256(b"fft").hexdigest()
    assert bare.show(job)["bitstream"] == {"sha256": digest, "name": "copy $(of) \x1b"}
    assert bare.allot("logs", job).stdout == f"{digest}\n"
    assert digest in (shown := bare.allot("show", job).stdout) and "\x1b" not in shown
    assert cards.programmed() == ["acl0 fft"]


def test_the_bytes_that_were_submitted_are_programmed_though_the_file_changes(bare, cards):
    bare.allot("drain", "acl0", "acl1")
    path = bare.dir / "design.aocx"
    jobs = {}
    for content in ("one", "two", "six"):
        # The same size, inode and time of modification.
        path.write_text(content)
        os.utime(path, (0, 0))
        jobs[bare.submit(PRINT_HELD, *ONE, "--bitstream", path)] = content
    path.unlink()
    bare.kill()
    bare.start().allot("resume", "acl0")
    bare.allot("wait", "--all")
    assert all(bare.allot("logs", job).stdout == f"acl0 {content}\n" for job, content in jobs.items())


def test_a_large_file_is_read_once_while_the_daemon_goes_on_serving(bare, cards):
    content = b"large".ljust(40) + os.urandom(1 << 20) * 200
    (bare.dir / "large.aocx").write_bytes(content)
    client = bare.spawn("allot", "run", *cards.asking("large"), "--", "true")
    # Stopping whatever reads the file stands in for a file system that hangs.
    while bare.run("pkill", "-STOP", "-P", bare.daemon.pid, "-f", "allot-intake", check=None).returncode:
        assert client.poll() is None
    assert cards.run("fft") == ["acl0 fft"]
    bare.run("pkill", "-CONT", "-P", bare.daemon.pid, "-f", "allot-intake")
    assert client.wait(60) == 0

    copy = cards.copy_of(content)
    assert copy.read_bytes() == content
    first = copy.stat().st_ino
    cards.run("large")
    assert copy.stat().st_ino == first and len(cards.programmed()) == 2


@pytest.mark.parametrize(
    "name, cause",
    [
        ("absent.aocx", "No such file"),
        ("empty.aocx", "is empty"),
        (".", "not a file"),
        ("pipe.aocx", "not a file"),
        ("/dev/zero", "not a file"),
        ("/dev/tty", "not a file"),
        ("/dev/stderr", "symbolic links"),
        ("huge.aocx", "limit of 4 GiB"),
        ("", "name is empty"),
    ],
)
def test_a_file_that_cannot_be_a_bitstream_is_refused_at_once(bare, cards, name, cause):
    (bare.dir / "empty.aocx").touch()
    os.mkfifo(bare.dir / "pipe.aocx")
    with (bare.dir / "huge.aocx").open("wb") as huge:
        huge.truncate(5 << 30)
    assert cause in bare.refusal("submit", *ONE, "--bitstream", name, "--", "true")
    assert bare.json("ps", "--all") == []


def test_a_bitstream_needs_a_card_that_can_be_programmed(bare, cards):
    cards.asking("fft")
    assert "add -r fpga=1" in bare.refusal("run", "--bitstream", "fft.aocx", "--", "true")
    bare.stop()
    bare.config.write_text("devices: [{plugin: static, resource: fpga, count: 1}]")
    assert "no plugin here can program" in bare.start().refusal("run", *cards.asking("fft"), "--", "true")


@pytest.mark.root
def test_it_is_read_with_the_submitters_rights_even_when_allot_has_a_copy(bare, cards):
    flags = cards.asking("secret")
    os.chown(bare.dir / "secret.aocx", ALICE, 4242)
    os.chmod(bare.dir / "secret.aocx", 0o640)
    bare.allot("run", *flags, "--", "true", user=ALICE)
    assert "Permission denied" in bare.refusal("run", *flags, "--", "true", user=BOB)
    bare.run("cat", cards.copy_of(b"secret"), user=BOB, check=1)
    bare.allot("run", *flags, "--", "true", user=BOB, groups=[4242])


@pytest.mark.root
def test_a_queue_says_who_may_program(bare):
    cards = Cards(bare, 1, extra=f"queues: {{lab: {{program: [{ALICE}], queues: {{ci: {{}}}}}}}}")
    assert "may not program cards in queue lab.ci" in bare.refusal(
        "run", *cards.asking("fft"), "--", "true", user=BOB
    )
    exported = {"REQUESTED_FPGA_IP_ID": "fft"}
    assert "may not program" in bare.refusal("run", *ONE, "--", "true", user=BOB, env=exported)
    bare.allot("run", *ONE, "--", "true", user=BOB)
    assert cards.run("fft", user=ALICE) == ["acl0 fft"]


def test_yarns_variable_names_a_file_in_the_jobs_directory(bare, cards):
    def run(ip_id, *flags):
        return bare.allot(
            "run", *flags, "--", "sh", "-c", PRINT_HELD, env={"REQUESTED_FPGA_IP_ID": ip_id}, check=None
        )

    (bare.dir / "Matrix_Mul.AOCX").write_text("matmul")
    (bare.dir / "matrix_mul_v2.aocx").write_text("other")
    assert run("matrix_mul", *ONE).stdout == "acl0 matmul\n"
    assert run("matrix_mul", *cards.asking("fft")).stdout == "acl1 fft\n"
    assert "has no absent.aocx" in run("absent", *ONE).stderr
    assert run("absent").returncode == 0
    (bare.dir / "matrix_mul.aocx").write_text("twin")
    assert "could mean" in run("matrix_mul", *ONE).stderr


def test_old_copies_are_removed_but_never_one_that_a_job_waits_for(bare, cards):
    bare.allot("drain", "acl0", "acl1")
    job = cards.submit("wanted")
    folder, long_ago = bare.state / "bitstreams", time.time() - 3600
    os.utime(cards.copy_of(b"wanted"), (0, 0))
    unused = [folder / (str(i) * 64) for i in range(3)]
    for age, copy in enumerate(unused):
        with copy.open("wb") as file:
            file.truncate(2 << 30)
        os.utime(copy, (long_ago - age, long_ago - age))
    cards.submit("newcomer")
    assert [copy.exists() for copy in unused] == [True, True, False]
    bare.allot("resume", "acl0")
    bare.allot("wait", job)


def test_many_submissions_at_once_all_get_through(bare, cards):
    flags = [cards.asking(f"design{i % 3}") for i in range(12)]
    clients = [bare.spawn("allot", "run", *own, "--", "sh", "-c", PRINT_HELD) for own in flags]
    assert [client.communicate(timeout=60)[0].split()[1] for client in clients] == [
        f"design{i % 3}" for i in range(12)
    ]
    eventually(lambda: not list((bare.state / "bitstreams").glob("incoming*")))
