"""Call stacks without frame pointers: how many are whole, and what each costs."""
import os
import re
from pathlib import Path

from harness import (SECONDS, Daemon, busy_machine, measure, output, perf, show, show_limit,
                     show_ratio, show_whole, tool, whole_share)

JOB = (b"cc1plus", b"python", b"x86_64-linux-gnu-", b"aarch64-linux-gnu-", b"g++", b"as")
FAST = ("--event=cpu-clock", "--frequency=4000", "--callgraph=1024")


def interrupt_seconds(work: Path, seconds: float) -> float:
    """The time that all CPUs spend in timer interrupts, by x86's tracepoints. BPF programs run there."""
    data = work / "interrupts.data"
    measure(perf(work, "record", "-a", "-o", data, "-e", "irq_vectors:local_timer_entry", "-e",
                 "irq_vectors:local_timer_exit", "sleep", str(seconds)))
    entered: "dict[str, float]" = {}
    total = 0.0
    for cpu, time, side in re.findall(r"(\d+)\] +([\d.]+): +\S+_(entry|exit)",
                                      output(perf(work, "script", "--ns", "-F", "cpu,time,event", "-i", data))):
        if side == "entry":
            entered[cpu] = float(time)
        elif cpu in entered:
            total += float(time) - entered.pop(cpu)
    return total


def sample_cost(work: Path, unwinder: str, idle: float) -> "tuple[float, float]":
    """Microseconds for each sample, once warm: in the daemon with its helpers, and in the interrupt."""
    with busy_machine():
        daemon = Daemon(work / unwinder, *FAST, f"--unwind={unwinder}")
        daemon.watch(SECONDS / 3)
        samples, cpu = daemon.count("Samples taken"), daemon.cpu_so_far()
        daemon.watch(SECONDS / 2)
        samples, cpu = daemon.count("Samples taken") - samples, daemon.cpu_so_far() - cpu
        interrupts = interrupt_seconds(work, SECONDS / 6) - idle
        daemon.shut_down()
    return 1e6 * cpu / samples, 1e6 * interrupts / (samples / 3)


def run_unwinders(work: Path) -> None:
    with busy_machine():
        idle = interrupt_seconds(work, SECONDS / 6)
    ours, peer = sample_cost(work, "bpf", idle), sample_cost(work, "dwarf", idle)
    show_limit("daemon CPU for a sample with a stack", ours[0], "us", 1.5)
    show("with its interrupt, against --unwind=dwarf",
         f"{ours[0]:.2f} + {ours[1]:.2f} against {peer[0]:.2f} + {peer[1]:.2f} us: {sum(ours) / sum(peer):.2f}",
         "2/3", 3 * sum(ours) <= 2 * sum(peer))


def run(work: Path) -> None:
    session = work / "stacks"
    with busy_machine():
        daemon = Daemon(session, *FAST)
        daemon.watch(1)
        daemon.watch(SECONDS - 1)
        lost = daemon.count("Samples lost")
        daemon.shut_down()
    show_whole(whole_share(daemon, JOB))
    show_limit("lost at 4 kHz", lost, "samples", 0)
    show_limit("daemon's and helper's private memory", daemon.peak_bytes / 2 ** 20, "MB", 64)

    with busy_machine():
        daemon = Daemon(work / "slow", "--event=cpu-clock", "--frequency=49", "--callgraph=1024")
        daemon.watch(SECONDS / 3)
        cpu = daemon.cpu_so_far() + daemon.bpf_seconds()
        daemon.watch(SECONDS * 2 / 3)
        cpu = daemon.cpu_so_far() + daemon.bpf_seconds() - cpu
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
