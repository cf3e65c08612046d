#!/usr/bin/env python3
"""Runs the fuzzers until each has had its share of CPU time, however busy the machine is."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

# On the clock, since libFuzzer has no other way, and so generous.
HANG_SECONDS = 120
MEMORY_MIB = 2048


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_for(command: list[str], seconds: float, scratch: Path, log: Path) -> tuple[int, float]:
    """Gives the exit status, and the CPU time that it used."""
    with log.open("w") as output:
        fuzzer = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | {"TMPDIR": scratch})
    while not os.waitid(os.P_PID, fuzzer.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        # Not before it has read its seeds, which is a test in itself.
        if cpu_seconds(fuzzer.pid) >= seconds and b"INITED" in log.read_bytes():
            os.kill(fuzzer.pid, signal.SIGUSR1)
        time.sleep(0.5)
    used = cpu_seconds(fuzzer.pid)
    return fuzzer.wait(), used


def recorded_runs(folder: Path) -> list[dict[str, float]]:
    record = folder / "record.jsonl"
    return [json.loads(line) for line in record.read_text().splitlines()] if record.exists() else []


def last_number(pattern: str, text: str) -> int:
    return int(["0", *re.findall(pattern, text)][-1])


def fuzz(target: str, seconds: float, build: Path, folder: Path) -> bool:
    corpus, log = folder / "corpus", folder / "log"
    found = seeds.ROOT / "tests/fuzz/found" / target
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="allot-fuzz-") as name:
        scratch = Path(name)
        (scratch / "seeds").mkdir()
        seeds.write_seeds(target, scratch / "seeds")
        seeds.write_dictionary(target, scratch / "dictionary")
        command = [
            f"{build}/tests/fuzz/fuzz-{target}",
            f"-dict={scratch}/dictionary",
            f"-max_len={seeds.MAX_BYTES}",
            f"-timeout={HANG_SECONDS}",
            f"-report_slow_units={HANG_SECONDS}",
            f"-rss_limit_mb={MEMORY_MIB}",
            f"-artifact_prefix={folder}/",
            "-entropic_scale_per_exec_time=1",
            "-print_final_stats=1",
            "-print_funcs=0",
            *(str(path) for path in (corpus, scratch / "seeds", found) if path.exists()),
        ]
        status, used = run_for(command, seconds, scratch, log)

    text = log.read_text(errors="replace")
    run = {
        "cpu_seconds": used,
        "executions": last_number(r"executed_units: (\d+)", text),
        "edges": last_number(r" cov: (\d+)", text),
        "status": status,
    }
    with (folder / "record.jsonl").open("a") as record:
        print(json.dumps(run), file=record)
    if status != 0:
        print(*[line for line in text.splitlines() if not re.match(r"#\d+\t", line)][-60:], sep="\n")
    return status == 0


def fuzz_and_report(target: str, options: argparse.Namespace) -> bool:
    folder = options.state / target
    had = sum(run["cpu_seconds"] for run in recorded_runs(folder)) if options.resume else 0
    passed = had >= options.seconds or fuzz(target, options.seconds - had, options.build, folder)
    runs = recorded_runs(folder)
    seconds, inputs = (sum(run[key] for run in runs) for key in ("cpu_seconds", "executions"))
    verdict = "ok" if passed else "FAULT"
    print(
        f"{target:10} {verdict:5} {seconds:.0f} s of CPU, {inputs:,} inputs, {runs[-1]['edges']:,} edges",
        flush=True,
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=seeds.TARGETS, help="default: all")
    parser.add_argument("--build", type=Path, default=seeds.ROOT / "build/fuzz")
    parser.add_argument(
        "--state", type=Path, default=seeds.ROOT / "build/fuzz-state", help="corpus and record"
    )
    parser.add_argument("--seconds", type=float, default=600, help="CPU time for each target")
    parser.add_argument("--resume", action="store_true", help="count the time that earlier runs have had")
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    options = parser.parse_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(
            pool.map(lambda name: fuzz_and_report(name, options), options.targets or seeds.TARGETS)
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
