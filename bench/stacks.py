"""Call stacks without frame pointers, beside perf record --call-graph dwarf and perf script."""
import os
import subprocess
from pathlib import Path

from harness import (SECONDS, Daemon, busy_machine, measure, perf, perf_record, show, show_limit,
                     show_ratio, tool, tree_size)

JOB = (b"cc1plus", b"python", b"x86_64-linux-gnu-", b"aarch64-linux-gnu-", b"g++", b"as")


def whole_share(flag: str) -> float:
    """Of the job's stacks, those that are not cut: each of them ends at a thread's entry."""
    whole = every = 0
    with subprocess.Popen([tool("opreport"), flag, "--format=folded"], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as report:
        for line in report.stdout or ():
            if line.startswith(JOB):
                count = int(line[line.rindex(b" "):])
                every += count
                whole += 0 if b";[truncated];" in line else count
    return 100 * whole / every


def run(work: Path) -> None:
    session, data = work / "stacks", work / "stacks.data"
    with busy_machine():
        daemon = Daemon(session, "--event=cpu-clock", "--frequency=4000", "--callgraph=1024")
        daemon.watch(1)
        daemon.watch(SECONDS - 1)
        lost = daemon.count("Samples lost")
        daemon.shut_down()
    peer_cpu = perf_record(work, data, SECONDS, "-F", "4000", "--call-graph", "dwarf")
    ours = measure([tool("opreport"), daemon.flag, "--format=folded"])
    peer = measure(perf(work, "script", "--no-inline", "-i", data))
    whole = whole_share(daemon.flag)

    show_ratio("sample data on disk", tree_size(session / "samples") / 1e6,
               data.stat().st_size / 1e6, "MB", 1000)
    data.unlink()
    show_ratio("CPU to record, stop and print all stacks", daemon.cpu + ours.cpu,
               peer_cpu + peer.cpu, "s", 20)
    show("stacks that reach their thread's entry", f"{whole:.2f}%", "at least 99%", whole >= 99)
    show_limit("lost at 4 kHz", lost, "samples", 0)
    show_limit("daemon's and helper's private memory", daemon.peak_bytes / 2 ** 20, "MB", 64)

    with busy_machine():
        daemon = Daemon(work / "slow", "--event=cpu-clock", "--frequency=49", "--callgraph=1024")
        daemon.watch(SECONDS / 3)
        cpu = daemon.cpu_so_far()
        daemon.watch(SECONDS * 2 / 3)
        cpu = daemon.cpu_so_far() - cpu
        daemon.shut_down()
    show_limit("daemon CPU at 49 Hz, of the machine",
               100 * cpu / (SECONDS * 2 / 3) / (os.cpu_count() or 1), "%", 0.1)

    run_true(work)


def run_true(work: Path) -> None:
    """A sample in the kernel, which about half of the runs have, makes a new session read kallsyms."""
    ours = measure([tool("operf"), f"--session-dir={work / 'true'}", "true"], 9)
    firsts = [measure([tool("operf"), f"--session-dir={work}/true{i}", "true"]).wall for i in range(20)]
    peer = measure(perf(work, "record", "-o", work / "true.data", "true"), 3)
    show_ratio("operf true", ours.wall, peer.wall, "s", 10)
    show_ratio("operf true, mean in a new directory", sum(firsts) / len(firsts), peer.wall, "s", 10)
