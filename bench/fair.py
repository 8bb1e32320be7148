"""The headline figures: all that each side costs, with the peers at their best settings, over several rounds."""
import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

from guest import compiler_and_browser, kernel_seconds
from harness import HERE, SECONDS, Command, Daemon, busy_machine, measure, output, perf, show, start, tool, tree_size
from metrics import find_atop

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))


def show_rounds(rounds: "list[dict[str, tuple[float, float]]]", targets: "dict[str, int]") -> None:
    """Each round gives our figure and the peer's for each measure. With no target, ours should be the smaller."""
    for name in rounds[0]:
        ratios = sorted(peer / ours for ours, peer in (one[name] for one in rounds))
        ours, peer = (statistics.median(one[name][side] for one in rounds) for side in (0, 1))
        ratio, most = statistics.median(ratios), targets.get(name, 1)
        show(name, f"{ours:.3g} against {peer:.4g}: 1/{ratio:.3g} (1/{ratios[0]:.3g} to 1/{ratios[-1]:.3g})",
             f"1/{most}", ratio >= most)


def packed_megabytes(*paths: Path) -> float:
    """Their size in a tar file that zstd has compressed."""
    command: Command = ["tar", "--zstd", "--dereference", "-cf", "-", *paths]
    return len(subprocess.run(command, check=True, capture_output=True).stdout) / 1e6


def files_that_perf_needs(work: Path, data: Path) -> "list[Path]":
    """The binaries with samples, as perf archive would choose them, and the kernel's symbols."""
    shutil.copyfile("/proc/kallsyms", work / "kallsyms")
    listed = output(perf(work, "buildid-list", "--with-hits", "-i", data)).splitlines()
    return [work / "kallsyms", *filter(Path.is_file, {Path(line[41:]) for line in listed})]


def one_round(work: Path, with_stacks: bool) -> "dict[str, tuple[float, float]]":
    """perf records both plain and compressed, and each measure takes whichever is better for it."""
    session, archive, files = work / "session", work / "archive", [work / "plain.data", work / "packed.data"]
    with busy_machine():
        daemon = Daemon(session, "--event=cpu-clock", "--frequency=4000", f"--callgraph={1024 * with_stacks}")
        time.sleep(SECONDS)
        daemon.shut_down()
    recording: "list[float]" = []
    stacks = ["--call-graph=dwarf"] if with_stacks else []
    for data, flags in zip(files, (stacks, [*stacks, "-z"])):
        with busy_machine():
            recording.append(measure(perf(work, "record", "-a", "-N", "-e", "cpu-clock", "-F", "4000", "-o", data,
                                          *flags, "sleep", str(SECONDS))).cpu)
    times = 1 if with_stacks else 3
    ours = measure([tool("opreport"), daemon.flag, "--format=folded" if with_stacks else "--symbols"], times)
    reading: "list[str]" = ["script", "--no-inline"] if with_stacks else ["report", "--stdio"]
    reports = [measure(perf(work, *reading, "-i", data), times) for data in files]
    measure([tool("oparchive"), daemon.flag, "--names-only", "-o", archive])
    plain, packed = (data.stat().st_size / 1e6 for data in files)
    figures = {
        "MB of samples, against plain perf": (tree_size(session / "samples") / 1e6, plain),
        "MB of samples, against perf -z": (tree_size(session / "samples") / 1e6, packed),
        "MB with our copies of binaries": (tree_size(session) / 1e6, packed),
        "MB to report on another machine": (packed_megabytes(archive),
                                            packed + packed_megabytes(*files_that_perf_needs(work, files[0]))),
        "seconds to report": (ours.wall, min(report.wall for report in reports)),
        "CPU seconds, from recording to report": (daemon.cpu + ours.cpu,
                                                  min(cpu + report.cpu for cpu, report in zip(recording, reports)))}
    for folder in (session, archive):
        shutil.rmtree(folder)
    for data in files:
        data.unlink()
    return figures


def run(work: Path) -> None:
    print("     without stacks")
    show_rounds([one_round(work, False) for _ in range(ROUNDS)],
                {"MB of samples, against plain perf": 100, "MB to report on another machine": 20,
                 "seconds to report": 20, "CPU seconds, from recording to report": 2})
    print("     with stacks")
    show_rounds([one_round(work, True) for _ in range(ROUNDS)],
                {"MB of samples, against plain perf": 1000, "MB to report on another machine": 20,
                 "CPU seconds, from recording to report": 20})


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
    if not spy or not shutil.which("chromium") or not shutil.which("node"):
        sys.exit("bench: the group replaced needs chromium, node and py-spy; conda-forge has py-spy")
    atop, session, theirs = find_atop(work), work / "replaced", work / "theirs"
    theirs.mkdir()
    rounds: "list[dict[str, tuple[float, float]]]" = []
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
                rounds.append({"% of the machine, to record": (used[0] * percent, used[1] * percent),
                               "MB an hour": (used[2] * 3600 / 1e6, used[3] * 3600 / 1e6)})
        finally:
            daemon.shut_down()
            for peer in peers:
                peer.send_signal(signal.SIGINT)
                peer.wait()
    show_rounds(rounds, {})
    share = statistics.median(one["% of the machine, to record"][0] for one in rounds)
    show("the preset, warm, on the untidy job", f"{share:.2f}% of the machine", "at most 0.1%", share <= 0.1)
