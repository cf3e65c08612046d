"""The installed completions, in the real shells."""

import os
import re
import signal

import pytest
import queueing
from harness import ALICE, BOB, eventually
from panes import pane_running
from raw_calls import submit_each
from scripted_devices import serve
from test_private import SYSTEM_INSTALL

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*|(?<=  )-[a-zA-Z](?=,)")
PROMPT = "ready>"

# Each finds the installed file where it normally looks, and has Ctrl-T note the line and clear it.
SETUPS = {
    "bash": (
        ["bash", "--rcfile", "setup"],
        """
        PS1='{prompt} '
        unset HISTFILE
        . {share}/bash-completion/completions/allot
        bind 'set show-all-if-ambiguous on'
        bind -x '"\\C-t": echo "$READLINE_LINE" >> typed; READLINE_LINE='
        """,
    ),
    "zsh": (
        ["ZDOTDIR=.", "zsh", "-d"],
        """
        PS1='{prompt} '
        fpath=({share}/zsh/site-functions $fpath)
        autoload -U compinit && compinit -u -D
        unsetopt list_ambiguous
        note() {{ print -r -- $BUFFER >> typed; BUFFER=; zle -R -c }}
        zle -N note && bindkey -e && bindkey '^T' note
        """,
    ),
    "fish": (
        ["fish", "--private", "-C", "source setup"],
        """
        function fish_prompt; echo -n '{prompt} '; end
        set fish_autosuggestion_enabled 0
        set -p fish_complete_path {share}/fish/vendor_completions.d
        bind \\ct 'commandline >> typed; commandline ""'
        """,
    ),
}
# The usual way on a desktop or server, where that package loads the file when it is first needed.
SETUPS["bash-completion"] = (
    SETUPS["bash"][0],
    SETUPS["bash"][1].replace(
        ". {share}/bash-completion/completions/allot",
        "XDG_DATA_DIRS={share}; . /usr/share/bash-completion/bash_completion",
    ),
)


class Shell:
    def __init__(self, machine, pane):
        self.pane, self.typed = pane, machine.dir / "typed"

    def take_line(self):
        self.typed.unlink(missing_ok=True)
        self.pane.press("C-t")
        eventually(lambda: self.typed.exists() and self.typed.read_text().endswith("\n"))
        return self.typed.read_text().rstrip()

    def finish(self, line):
        """The line after one Tab."""
        self.pane.type(f"{line}\t")
        return self.take_line()

    def lists(self, line, words):
        """Waits until a Tab has listed them all on a clear screen."""
        self.pane.press("C-l")
        self.pane.until(lambda lines: "".join(lines).strip() == PROMPT)
        self.pane.type(f"{line}\t")
        self.pane.until(lambda lines: set(words) <= set(" ".join(lines).split()))
        self.take_line()


@pytest.fixture(params=SETUPS)
def shell(request, bare):
    argv, setup = SETUPS[request.param]
    for name in ("setup", ".zshrc"):
        (bare.dir / name).write_text(setup.format(prompt=PROMPT, share=bare.prefix / "share"))
    # Or fish would start a background job to make completions from every manual page.
    (bare.dir / ".local/share/fish/generated_completions").mkdir(parents=True)
    (bare.dir / ".cache/fish/generated_completions").mkdir(parents=True)
    with pane_running(bare, *argv, width=200, height=120) as pane:
        pane.shows(PROMPT)
        yield Shell(bare, pane)


def offered(machine, *words, **options):
    kind, *lines = machine.allot("complete", *words, **options).stdout.splitlines()
    return [line.partition("\t")[0] for line in lines] if kind == "words" else kind


def commands(machine):
    return re.findall(r"^  ([a-z-]+) ", machine.allot("--help").stdout, re.MULTILINE)


def test_every_command_and_flag_is_offered(bare, shell):
    names = commands(bare)
    assert {"run", "top", "simulate", "yarn"} <= set(names)
    shell.lists("allot ", names)
    for name in names:
        lines = bare.allot(name, "--help").stdout.splitlines()
        listed = (re.split(r"(?<=\S)  ", line)[0] for line in lines if line.startswith(("Usage:", "  ")))
        flags = {
            flag for line in listed if re.match(r"Usage:| +(-|allot )", line) for flag in FLAG.findall(line)
        }
        shell.lists(f"allot {name} -", flags | {"--help", "-h"})


def test_a_flag_in_any_help_is_offered_unless_it_is_another_commands(bare):
    for name in commands(bare):
        mentioned = set(FLAG.findall(bare.allot(name, "--help").stdout))
        for flag in mentioned - set(offered(bare, name, "-")):
            assert "unknown flag" in bare.refusal(name, flag)


def test_lines_are_finished(bare, shell):
    serve(bare, [{"id": "0000:3b:00.0"}, {"id": "zeta"}], extra="queues: {vision: {}, speech: {}}\n")
    job = bare.hold("job", "-q", "vision")
    (bare.dir / "my adder.xclbin").touch()
    for line, rest in {
        "allot topo": "logy",
        "allot help subm": "it",
        "allot run --no-b": "orrow",
        "allot config i": "mport-yarn",
        "allot config e": "xport-slurm",
        "allot run -q v": "ision",
        "allot run -g 1 --queue=s": "peech",
        "allot run --device zeta,0": "000:3b:00.0",
        "allot drain 0000:3": "b:00.0",
        "allot run -r gp": "u=",
        "allot cancel ": str(job),
        "allot run --bitstream my": r"\ adder.xclbin",
        "allot run --bitstream=my": r"\ adder.xclbin",
        "allot run -g 1 -- sha512s": "um",
        "allot run --queue=vision cat my": r"\ adder.xclbin",
        "allot run -t my": "",
    }.items():
        assert shell.finish(line) == line + rest


def test_a_name_never_runs(bare, shell):
    names = [
        "$(touch ran)",
        "`touch ran`",
        "';touch ran;'",
        '";touch ran;"',
        "(touch ran)",
        "a\x1b]2;ran\x07\nb",
    ]
    jobs = submit_each(bare.configure().start(), [{"name": name} for name in names])
    shell.lists("allot cancel ", map(str, jobs))
    assert shell.finish("allot submit --name ") == "allot submit --name"
    assert shell.finish(f"allot show {jobs[0]}") == f"allot show {jobs[0]}"
    assert not (bare.dir / "ran").exists() and shell.pane.value("pane_title") != "ran"


def test_a_daemon_that_is_down_or_stuck_leaves_the_shell_usable(bare, shell):
    assert shell.finish("allot cancel ") == "allot cancel"
    bare.configure().start().daemon.send_signal(signal.SIGSTOP)
    try:
        assert shell.finish("allot cancel ") == "allot cancel"
        assert shell.finish("allot cancel --gr") == "allot cancel --grace"
    finally:
        bare.daemon.send_signal(signal.SIGCONT)


@pytest.mark.skipif(any(map(os.path.exists, SYSTEM_INSTALL)), reason="this machine has a system install")
def test_no_private_daemon_is_started(bare):
    before = set(bare.dir.rglob("*"))
    for words in (["cancel", ""], ["drain", ""], ["run", "-q", ""]):
        assert offered(bare, *words, env={"ALLOT_SOCKET": ""}) == []
    assert set(bare.dir.rglob("*")) == before


@pytest.mark.root
def test_job_ids_suit_the_command(machine):
    ended = machine.submit("true", user=ALICE)
    machine.await_state(ended, "done")
    running = machine.hold("running", "-g", "4", user=ALICE)
    waiting = machine.submit("true", "-g", "1", user=ALICE)
    others = machine.submit("true", "-g", "1", user=BOB)
    machine.await_state(running, "running")
    for command, jobs in {
        "cancel": [running, waiting],
        "update": [running, waiting],
        "logs": [running, waiting, ended],
        "show": [running, waiting, others, ended],
        "wait": [running, waiting],
        "retry": [ended],
        "exec": [running],
        "attach": [],
    }.items():
        assert offered(machine, command, "", user=ALICE) == list(map(str, jobs)), command
    assert offered(machine, "cancel", running, "", user=ALICE) == [str(running), str(waiting)]
    assert offered(machine, "submit", "--after-any", f"1,{waiting}", user=ALICE) == [f"1,{waiting}"]


def test_typed_digits_reach_any_job(machine):
    jobs = submit_each(machine, [{"resources": {"gpu": 4}}] * 400)
    assert len(offered(machine, "cancel", "")) < len(jobs)
    assert offered(machine, "cancel", "29") == [str(job) for job in jobs if str(job).startswith("29")]
    assert offered(machine, "cancel", "9" * 40) == []


def test_devices_and_queues_suit_the_command(bare):
    queueing.start(bare, "queues: {a: {queues: {x: {}, y: {}}}, b: {}}")
    bare.allot("drain", "gpu2")
    assert offered(bare, "resume", "") == ["gpu2"]
    assert offered(bare, "drain", "--reason", "fan", "gpu0", "gpu3") == ["gpu3"]
    assert offered(bare, "submit", "-q", "") == ["a.x", "a.y", "b"]


def test_attributes_are_offered(bare):
    serve(bare, [{"id": "a", "attributes": {"model": "NVIDIA A100-SXM4-80GB", "partition": "1g.10gb"}}])
    assert offered(bare, "run", "--model", "") == ["A100"]
    assert offered(bare, "run", "--mig", "") == ["1g.10gb"]
    assert offered(bare, "run", "--with", "part") == ["partition="]
    assert offered(bare, "run", "--with", "partition=") == ["partition=1g.10gb"]


def test_the_place_in_the_line_is_understood(bare):
    assert offered(bare, "run", "-g2", "-m", "1Gi", "python", "--") == "command 5"
    assert offered(bare, "exec", "7", "--", "") == "command 4"
    assert offered(bare, "simulate", "-c", "") == offered(bare, "plugin", "check", "") == "files"
    assert "--spread" not in offered(bare, "yarn", "setup", "--")
    assert offered(bare, "ps", "-as", "done,ti") == ["done,timeout"]
    assert offered(bare, "ps", "-u", "") == "users"
    assert offered(bare, "report", "--by", "u") == ["user", "user,queue"]
    assert offered(bare, "fence", "o") == ["on", "off"]
    assert offered(bare, "nonsense", "") == []
