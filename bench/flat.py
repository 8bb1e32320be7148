"""Flat sampling of the whole machine, beside perf record and perf report."""
from pathlib import Path

from harness import SECONDS, Daemon, busy_machine, measure, perf, perf_record, show_limit, show_ratio, tool

WARM_UP = 1 / 6  # of the run; by then the job's binaries have been copied


def run_long(work: Path) -> None:
    """Both record the same ten minutes."""
    data = work / "long.data"
    daemon = Daemon(work / "long", "--event=cpu-clock", "--frequency=4000")
    perf_record(work, data, 10 * SECONDS, "-F", "4000")
    daemon.shut_down()
    ours = measure([tool("opreport"), daemon.flag, "--symbols"], 5)
    peer = measure(perf(work, "report", "--stdio", "-i", data), 3)
    show_ratio("opreport --symbols, ten times as long", ours.wall, peer.wall, "s", 50)
    data.unlink()


def steady_cost(session: Path, flag: str) -> None:
    with busy_machine():
        daemon = Daemon(session, "--event=cpu-clock", "--frequency=4000", flag)
        daemon.watch(SECONDS * WARM_UP)
        samples, cpu = daemon.count("Samples taken"), daemon.cpu_so_far() + daemon.bpf_seconds()
        daemon.watch(SECONDS * (1 - WARM_UP))
        samples = daemon.count("Samples taken") - samples
        cpu = daemon.cpu_so_far() + daemon.bpf_seconds() - cpu
        lost = daemon.count("Samples lost")
        daemon.shut_down()
    show_limit("daemon and BPF CPU for a sample, once warm", 1e6 * cpu / samples, "us", 0.1)
    show_limit("daemon's private memory", daemon.peak_bytes / 2 ** 20, "MB", 32)
    show_limit("lost at 4 kHz", lost, "samples", 0)


def run(work: Path) -> None:
    for scripts in ("yes", "no"):
        print(f"     with --scripts={scripts}")
        steady_cost(work / f"flat-{scripts}", f"--scripts={scripts}")
    with busy_machine():
        daemon = Daemon(work / "fast", "--event=SPU_CYCLES:100000")
        daemon.watch(SECONDS / 3)
        show_limit("lost at SPU_CYCLES:100000", daemon.count("Samples lost"), "samples", 0)
        daemon.shut_down()
