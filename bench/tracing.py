"""What it costs to trace, and to profile waits."""
import os
import re
import shutil
import statistics
import subprocess
from pathlib import Path

from harness import HERE, Command, measure, output, perf, show, show_ratio, tool, tree_size

CALLS = 250000
ROUNDS = 9


def medians(job: Command, *prefixes: Command) -> "list[float]":
    """The job's own seconds under each prefix, in alternating runs."""
    rounds = [[float(output([*prefix, *job])) for prefix in prefixes] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds)]


def perf_flags(optrace: Command) -> "list[str]":
    """The tracepoints that optrace opens, with the filters that give the same events without its BPF programs."""
    said = subprocess.run([*optrace, "--verbose", "true"], capture_output=True, text=True, check=True,
                          env={**os.environ, "OPSCOPE_BPF": "off"}).stderr
    flags = []
    for system, name, condition in re.findall(r"probe (\w+)/(\w+) ?(.*)", said):
        flags += ["-e", f"{system}:{name}", *(["--filter", condition] if condition else [])]
    return flags


def run_tracing(work: Path, program: Path) -> None:
    job: Command = [program, "files", str(CALLS)]
    ours: Command = [tool("optrace"), "-d", work / "trace"]
    peer = perf(work, "record", "-o", work / "perf.data", "-m", "8M", *perf_flags(ours))
    plain, without, traced, recorded = medians(job, [], ["env", "OPSCOPE_BPF=off", *ours], ours, peer)
    straced = float(output(["strace", "-f", "-o", work / "strace.txt", *job]))
    traced_us, recorded_us, straced_us = (1e6 * (time - plain) / (2 * CALLS) for time in (traced, recorded, straced))
    show_ratio("added to a system call, beside strace -f", traced_us, straced_us, "us", 10)
    show_ratio("added to a system call, beside perf record", traced_us, recorded_us, "us", 1)
    print(f"     without BPF: {1e6 * (without - plain) / (2 * CALLS):.3f} us")
    show_ratio("the trace, beside perf.data", tree_size(work / "trace/samples/current") / 1e6,
               (work / "perf.data").stat().st_size / 1e6, "MB", 5)
    print(f"     with the copies of binaries: {tree_size(work / 'trace/images') / 1e6:.3g} MB more, once")
    lost = output([*ours, "--report"]).split("\n")[0].split(", ")[-1]
    show("records", lost, "0 lost", lost == "0 lost")
    print(f"     from start to end: {measure([*ours, *job], 3).wall:.2f} s; "
          f"perf {measure([*peer, *job], 3).wall:.2f} s")


def run_waits(work: Path, program: Path) -> None:
    trips = 50000
    job: Command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), program, "switches", str(trips)]
    ours: Command = [tool("operf"), "-d", work / "waits", "-e"]
    peer = perf(work, "record", "-o", work / "perf.data", "-e", "context-switches", "-c", "1", "--call-graph=dwarf")
    plain, *times = medians(job, [], [*ours, "off-cpu"], [*ours, "off-cpu:u"], peer)
    whole, user, theirs = (1e6 * (time - plain) / (2 * trips) for time in times)
    print(f"     off-cpu, at {2 * trips / plain:.0f} switches a second: {whole:.2f} us a switch, or {user:.2f} as "
          f"off-cpu:u; perf with 8 KB stacks {theirs:.2f} us")
    print(f"     stored: {tree_size(work / 'waits/samples/current') / 1e3:.0f} KB; "
          f"perf {(work / 'perf.data').stat().st_size / 1e6:.0f} MB")
    shutil.rmtree(work / "waits")


def run(work: Path) -> None:
    output(["gcc", "-O2", HERE / "calls.c", "-o", work / "calls"])
    run_tracing(work, work / "calls")
    run_waits(work, work / "calls")
