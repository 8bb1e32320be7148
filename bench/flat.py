"""Flat sampling of the whole machine, beside perf record and perf report."""
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path

from harness import (BUILD, SECONDS, Daemon, busy_machine, measure, perf, perf_record, reap, show,
                     show_limit, show_ratio, start, tool)

WARM_UP = 1 / 6  # of the run; by then the job's binaries have been copied
PAIRS = 7


def transforms() -> int:
    """How much work two copies of the FFT get done in a second of CPU time each."""
    jobs = [subprocess.Popen([BUILD / "examples/fft", "1"], stdout=subprocess.PIPE, text=True)
            for _ in range(2)]
    began = time.perf_counter()
    done = sum(int(re.findall(r"\d+", job.communicate()[0])[0]) for job in jobs)
    return round(1000 * done / (time.perf_counter() - began))


def slowdown(work: Path) -> None:
    ratios = []
    for _ in range(PAIRS):
        daemon = Daemon(work / "slowdown", "--event=cpu-clock", "--frequency=4000")
        time.sleep(0.5)
        ours = transforms()
        daemon.shut_down()
        peer = start(perf(work, "record", "-a", "-e", "cpu-clock", "-F", "4000",
                          "-o", work / "slowdown.data"))
        time.sleep(1.5)
        ratios.append(transforms() / ours)
        peer.send_signal(signal.SIGINT)
        reap(peer)
    mean, noise = statistics.mean(ratios), 2.45 * statistics.stdev(ratios) / PAIRS ** 0.5
    show("workload's time, against that under perf", f"{mean:.3f} +- {noise:.3f} (95%)",
         "1 or less, within noise", mean - noise <= 1)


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


def run(work: Path) -> None:
    session = work / "flat"
    with busy_machine():
        daemon = Daemon(session, "--event=cpu-clock", "--frequency=4000")
        daemon.watch(SECONDS * WARM_UP)
        samples, cpu = daemon.count("Samples taken"), daemon.cpu_so_far()
        daemon.watch(SECONDS * (1 - WARM_UP))
        samples, cpu = daemon.count("Samples taken") - samples, daemon.cpu_so_far() - cpu
        lost = daemon.count("Samples lost")
        daemon.shut_down()
    show_limit("daemon CPU for a sample, steady state", 1e6 * cpu / samples, "us", 0.1)
    show_limit("daemon's private memory", daemon.peak_bytes / 2 ** 20, "MB", 32)
    show_limit("lost at 4 kHz", lost, "samples", 0)

    with busy_machine():
        daemon = Daemon(work / "fast", "--event=SPU_CYCLES:100000")
        daemon.watch(SECONDS / 3)
        show_limit("lost at SPU_CYCLES:100000", daemon.count("Samples lost"), "samples", 0)
        daemon.shut_down()
    slowdown(work)
