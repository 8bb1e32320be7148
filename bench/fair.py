"""The headline figures: all that each side costs, with the peers at their best settings, over several rounds."""
import contextlib
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

from guest import compiler_and_browser, kernel_seconds
from harness import (BUILD, HERE, SECONDS, Command, Daemon, busy_machine, measure, output, perf, reap, show, start,
                     tool, tree_size)
from metrics import find_atop

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))
PAIRS = 7
PLAIN, PACKED = "MB of samples, against plain perf", "MB of samples, against perf -z"
WHOLE, SENT = "MB with each side's copies of binaries", "MB to report on another machine, packed"
SHARE = "% of the machine, to record"
REPORT, CPU = "seconds to report", "CPU seconds, from recording to report"


def show_rounds(rounds: "list[tuple[dict[str, float], dict[str, float]]]", targets: "dict[str, int]") -> None:
    """Each round gives our figures and the peer's. With no target, ours should be the smaller."""
    for name in rounds[0][0]:
        ratios = sorted(theirs[name] / own[name] for own, theirs in rounds)
        own, peer = (statistics.median(one[side][name] for one in rounds) for side in (0, 1))
        ratio, most = statistics.median(ratios), targets.get(name, 1)
        low, middle, high = (f"1/{one:.3g}" if one >= 1 else f"{1 / one:.3g}" for one in (ratios[0], ratio, ratios[-1]))
        show(name, f"{own:.3g} against {peer:.4g}: {middle} ({low} to {high})", f"1/{most}", ratio >= most)


def packed_megabytes(*paths: Path) -> float:
    """Their size in a tar file that zstd has compressed."""
    command: Command = ["tar", "--zstd", "--dereference", "-cf", "-", *paths]
    return len(subprocess.run(command, check=True, capture_output=True).stdout) / 1e6


def files_that_perf_needs(work: Path, data: Path) -> "list[Path]":
    """The binaries with samples, as perf archive would choose them, and the kernel's symbols."""
    shutil.copyfile("/proc/kallsyms", work / "kallsyms")
    listed = output(perf(work, "buildid-list", "--with-hits", "-i", data)).splitlines()
    return [work / "kallsyms", *filter(Path.is_file, {Path(line[41:]) for line in listed})]


def ours(work: Path, seconds: float, view: str, *settings: str) -> "dict[str, float]":
    """Records the job, reports on it, and packs it for another machine."""
    session, archive = work / "session", work / "archive"
    with busy_machine():
        daemon = Daemon(session, "--event=cpu-clock", "--frequency=4000", *settings)
        time.sleep(seconds)
        daemon.shut_down()
    report = measure([tool("opreport"), daemon.flag, view], 3)
    measure([tool("oparchive"), daemon.flag, "--names-only", "-o", archive])
    samples = tree_size(session / "samples") / 1e6
    figures = {PLAIN: samples, PACKED: samples, WHOLE: tree_size(session) / 1e6, SENT: packed_megabytes(archive),
               REPORT: report.wall, CPU: daemon.cpu + report.cpu}
    for folder in (session, archive):
        shutil.rmtree(folder)
    return figures


def perfs(work: Path, seconds: float, with_stacks: bool) -> "dict[str, float]":
    """perf records both plain and compressed, and each measure takes whichever is better for it."""
    files = [work / "plain.data", work / "packed.data"]
    recording: "list[float]" = []
    stacks = ["--call-graph=dwarf"] if with_stacks else []
    for data, flags in zip(files, (stacks, [*stacks, "-z"])):
        with busy_machine():
            recording.append(measure(perf(work, "record", "-a", "-N", "-e", "cpu-clock", "-F", "4000", "-o", data,
                                          *flags, "sleep", str(seconds))).cpu)
    reading: "list[str]" = ["script", "--no-inline"] if with_stacks else ["report", "--stdio"]
    reports = [measure(perf(work, *reading, "-i", data), 1 if with_stacks else 3) for data in files]
    plain, packed = (data.stat().st_size / 1e6 for data in files)
    needed = files_that_perf_needs(work, files[0])
    for data in files:
        data.unlink()
    return {PLAIN: plain, PACKED: packed, WHOLE: packed + sum(file.stat().st_size for file in needed) / 1e6,
            SENT: packed + packed_megabytes(*needed), REPORT: min(report.wall for report in reports),
            CPU: min(cpu + report.cpu for cpu, report in zip(recording, reports))}


def transforms() -> int:
    """How much work two copies of the FFT get done in a second of CPU time each."""
    jobs = [subprocess.Popen([BUILD / "examples/fft", "1"], stdout=subprocess.PIPE, text=True)
            for _ in range(2)]
    began = time.perf_counter()
    done = sum(int(re.findall(r"\d+", job.communicate()[0])[0]) for job in jobs)
    return round(1000 * done / (time.perf_counter() - began))


def slowdown(work: Path, with_stacks: bool) -> None:
    ratios = []
    for _ in range(PAIRS):
        daemon = Daemon(work / "slowdown", "--event=cpu-clock", "--frequency=4000", f"--callgraph={1024 * with_stacks}")
        time.sleep(1.5)
        own = transforms()
        daemon.shut_down()
        peer = start(perf(work, "record", "-a", "-e", "cpu-clock", "-F", "4000", "-N",
                          *["--call-graph=dwarf"] * with_stacks, "-o", work / "slowdown.data"))
        time.sleep(1.5)
        ratios.append(transforms() / own)
        peer.send_signal(signal.SIGINT)
        reap(peer)
    mean, noise = statistics.mean(ratios), 2.45 * statistics.stdev(ratios) / PAIRS ** 0.5
    show("workload's time, against that under perf", f"{mean:.3f} +- {noise:.3f} (95%)",
         "1 or less, within noise", mean - noise <= 1)


def run(work: Path) -> None:
    flat = [(ours(work, SECONDS, "--symbols"), ours(work, SECONDS, "--symbols", "--scripts=no"),
             perfs(work, SECONDS, False)) for _ in range(ROUNDS)]
    targets = {PLAIN: 100, SENT: 20, REPORT: 20, CPU: 2}
    print("     without stacks")
    show_rounds([(default, peer) for default, _, peer in flat], targets)
    slowdown(work, False)
    print("     the same with --scripts=no, since perf names no Python function")
    show_rounds([(native, peer) for _, native, peer in flat], targets)
    print("     with stacks, for a third as long")
    show_rounds([(ours(work, SECONDS / 3, "--format=folded", "--callgraph=1024"), perfs(work, SECONDS / 3, True))
                 for _ in range(ROUNDS)], {PLAIN: 1000, SENT: 20, CPU: 20})
    slowdown(work, True)


@contextlib.contextmanager
def untidy_machine(work: Path) -> Iterator[int]:
    """Runs a build, a browser, short processes, containers, Python and node. Yields Python's PID."""
    loops = ["date; ls /usr/lib | sort | head; sleep 0.1",
             "unshare --mount --pid --fork --mount-proc sh -c 'ps; perl -e \"1 for 1..1e6\"'; sleep 1",
             "node -e 'JSON.stringify(Array.from({length: 3e5}, Math.random).sort())'; sleep 2"]
    jobs = [start([sys.executable, HERE / "job.py"]),
            *(start(["sh", "-c", f"while :; do {loop}; done"]) for loop in loops)]
    try:
        with compiler_and_browser(work):
            yield jobs[0].pid
    finally:
        for job in jobs:
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()


def cpu_seconds(pid: int) -> float:
    return sum(int(file.read_text().split()[0]) for file in Path("/proc", str(pid)).glob("task/*/schedstat")) / 1e9


def run_replaced(work: Path) -> None:
    """The preset and the three tools record the same machine at once. Each round is one period after the warm-up."""
    spy = shutil.which("py-spy")
    if SECONDS < 10:
        sys.exit("bench: the group replaced needs BENCH_SECONDS of at least 10, which is one window")
    if not spy or not shutil.which("chromium") or not shutil.which("node"):
        sys.exit("bench: the group replaced needs chromium, node and py-spy; conda-forge has py-spy")
    atop, session, theirs = find_atop(work), work / "replaced", work / "theirs"
    theirs.mkdir()
    rounds: "list[tuple[dict[str, float], dict[str, float]]]" = []
    with untidy_machine(work) as python:
        daemon = Daemon(session, "--preset=service")
        peers = [start(["env", "ATOPACCT=", atop / "atop", "-w", theirs / "atop", "10"]),
                 start(perf(work, "record", "-a", "-N", "-z", "-e", "cpu-clock", "-F", "49", "--call-graph=dwarf",
                            "-o", theirs / "perf.data")),
                 start([spy, "record", "--nonblocking", "--rate=49", "--format=raw", f"--output={theirs}/spy",
                        f"--pid={python}"])]

        def costs() -> "list[float]":
            return [kernel_seconds(daemon), sum(cpu_seconds(peer.pid) for peer in peers),
                    tree_size(session / "samples"), tree_size(theirs)]

        try:
            time.sleep(2 * SECONDS)
            for _ in range(ROUNDS):
                before = costs()
                time.sleep(SECONDS)
                used = [(late - early) / SECONDS for late, early in zip(costs(), before)]
                percent = 100 / (os.cpu_count() or 1)
                own, peer = ({SHARE: used[side] * percent, "MB an hour": used[2 + side] * 3600 / 1e6}
                             for side in (0, 1))
                rounds.append((own, peer))
        finally:
            daemon.shut_down()
            for recorder in peers:
                recorder.send_signal(signal.SIGINT)
                recorder.wait()
    show_rounds(rounds, {})
    share = statistics.median(own[SHARE] for own, _ in rounds)
    show("the preset, warm, on the untidy job", f"{share:.2f}% of the machine", "at most 0.1%", share <= 0.1)
