"""Runs and measures programs, and prints each figure beside its peer's."""
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional, Sequence, Union

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["OPSCOPE_BUILD"])
SECONDS = float(os.environ.get("BENCH_SECONDS", "60"))
Command = Sequence[Union[str, Path]]


@dataclass
class Cost:
    wall: float
    cpu: float


@dataclass
class Footprint:
    wall: float
    peak_kb: int


def tool(name: str) -> Path:
    return BUILD / "bin" / name


def perf(work: Path, *args: Union[str, Path]) -> Command:
    return ["perf", "--buildid-dir", work / "perf-cache", *args]


def start(command: Command) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                            start_new_session=True)


def reap(process: "subprocess.Popen[bytes]", began: float = 0) -> Cost:
    """Waits for it. The cost includes its children's."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode > 0:
        sys.exit(f"bench: {process.args!r} failed with status {process.returncode}")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime)


def measure(command: Command, times: int = 1) -> Cost:
    """The median run, by wall-clock time."""
    costs = []
    for _ in range(times):
        began = time.perf_counter()
        costs.append(reap(start(command), began))
    return sorted(costs, key=lambda cost: cost.wall)[times // 2]


def footprint(command: Command, times: int = 1) -> Footprint:
    """Adds the last run's peak memory. A child of Python's would seem to have had at least Python's own."""
    with tempfile.NamedTemporaryFile("r") as peak:
        return Footprint(measure(["/usr/bin/time", "-f%M", "-o", peak.name, *command], times).wall, int(peak.read()))


def output(command: Command) -> str:
    return subprocess.run(command, check=True, capture_output=True, errors="replace").stdout


def tree_size(path: Path) -> int:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


@contextlib.contextmanager
def compiling_beside(command: "list[Union[str, Path]]") -> Iterator[None]:
    """Runs a C++ compile over and over, beside the command."""
    loop = 'while :; do g++ -O2 -c "$1" -o /dev/null; done'
    jobs = [start(["sh", "-c", loop, "sh", HERE / "job.cc"]), start(command)]
    try:
        yield
    finally:
        for job in jobs:
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()


def busy_machine(python: Union[str, Path] = sys.executable) -> "contextlib.AbstractContextManager[None]":
    """Runs that compile beside a Python job."""
    return compiling_beside([python, HERE / "job.py"])


class Daemon:
    """opscoped as a child of this process, so that all of its CPU time can be counted."""

    def __init__(self, session: Path, *settings: str) -> None:
        self.flag = f"--session-dir={session}"
        self.peak_bytes = 0
        self.cpu = measure([tool("opctl"), self.flag, *settings]).cpu
        self.process = start([tool("opscoped"), self.flag, "--paused"])
        while not (session / "control").exists():
            time.sleep(0.01)
        self.cpu += measure([tool("opctl"), self.flag, "--start"]).cpu

    def pids(self) -> "list[str]":
        helpers = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, text=True)
        return [str(self.process.pid), *helpers.stdout.split()]

    def cpu_so_far(self) -> float:
        files = [file for pid in self.pids() for file in Path("/proc", pid).glob("task/*/schedstat")]
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    def bpf_seconds(self) -> float:
        """The time in its BPF programs, which the kernel charges to the threads that they interrupt."""
        status = output([tool("opctl"), self.flag, "--status"])
        return sum(map(float, re.findall(r"BPF programs: ([\d.]+) s", status)))

    def private_bytes(self, pids: Optional[Sequence[str]] = None) -> int:
        texts = [Path("/proc", pid, "status").read_text() for pid in pids or self.pids()]
        return sum(int(kb) * 1024 for text in texts for kb in re.findall(r"RssAnon:\s*(\d+)", text))

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def watch(self, seconds: float) -> None:
        end, pids = time.monotonic() + seconds, self.pids()
        while time.monotonic() < end:
            self.peak_bytes = max(self.peak_bytes, self.private_bytes(pids))
            time.sleep(0.1)

    def count(self, label: str) -> int:
        status = output([tool("opctl"), self.flag, "--status"])
        return int(re.findall(rf"{label}: (\d+)", status)[0])

    def shut_down(self) -> None:
        self.cpu += self.bpf_seconds()
        self.cpu += measure([tool("opctl"), self.flag, "--shutdown"]).cpu + reap(self.process).cpu


def whole_share(daemon: Daemon, programs: "tuple[bytes, ...]" = (b"",)) -> float:
    """The percentage of these programs' stacks that are not cut: each of those ends at a thread's entry."""
    whole = every = 0
    with subprocess.Popen([tool("opreport"), daemon.flag, "--format=folded"], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as report:
        for line in report.stdout or ():
            if line.startswith(programs):
                count = int(line[line.rindex(b" "):])
                every += count
                whole += 0 if b";[truncated]" in line else count
    return 100 * whole / every


def show_whole(share: float) -> None:
    show("stacks that reach their thread's entry", f"{share:.2f}%", "at least 99.9%", share >= 99.9)


def perf_record(work: Path, data: Path, seconds: float, *flags: str) -> float:
    """Records the busy machine, and returns perf's CPU time."""
    with busy_machine():
        command = perf(work, "record", "-a", "-e", "cpu-clock", "-o", data, *flags)
        return measure([*command, "sleep", str(seconds)]).cpu


def show(figure: str, value: str, target: str, met: bool) -> None:
    print(f"{'ok  ' if met else 'MISS'} {figure:<46} {value:<44} target: {target}", flush=True)


def show_ratio(figure: str, ours: float, peer: float, unit: str, most: int) -> None:
    value = f"{ours:.4g} {unit} against {peer:.4g} {unit}: 1/{peer / ours:.1f}"
    show(figure, value, f"1/{most}", ours * most <= peer)


def show_limit(figure: str, value: float, unit: str, most: float) -> None:
    show(figure, f"{value:.4g} {unit}", f"at most {most:g} {unit}", value <= most)
