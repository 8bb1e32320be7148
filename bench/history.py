"""Long histories: reports and the recorder's memory as they grow, and the disk that the service takes."""
import os
import re
import subprocess
import time
from pathlib import Path

from harness import BUILD, Daemon, Footprint, busy_machine, footprint, output, show, show_limit, tool, tree_size

START = 1768014000
SMALL_SECONDS = 1200
REAL_SECONDS = 600


def binaries() -> "list[Path]":
    libraries = re.findall(r"=> (\S+/lib(?:c|stdc\+\+|xml2)\.so\S*)", output(["ldd", tool("opreport")]))
    return [tool("opreport"), *(Path(path).resolve() for path in libraries)]


def replay(session: Path, seconds: int, max_size: str, workers: int = 0) -> float:
    """Returns its peak memory in MB."""
    return footprint(["env", *([f"WORKERS={workers}", "RESOURCES=1"] if workers else []), BUILD / "tests/replay",
                      session, "64", str(START), str(seconds), max_size, *binaries()]).peak_kb / 1024


def show_growth(figure: str, small: float, large: float, unit: str, most: float) -> None:
    show(figure, f"{large:.4g} {unit} against {small:.4g} {unit}: {large / small:.2f}x", f"at most {most:.3g}x",
         large <= most * small)


def compare_reports(small: Path, large: Path, view: str) -> None:
    def report(session: Path, *words: str) -> Footprint:
        return footprint([tool("opreport"), f"--session-dir={session}", view, "-t", "1", *words], times=3)

    period = (f"--since=@{START + 300}", "--until=+10m")
    show_growth(f"{view}, ten minutes", report(small, *period).wall, report(large, *period).wall, "s", 1.5)
    before, after = report(small), report(large)
    show_growth(f"{view}, everything: time", before.wall, after.wall, "s", 10)
    show_growth(f"{view}, everything: memory", before.peak_kb / 1024, after.peak_kb / 1024, "MB", 10)


def run(work: Path) -> None:
    """The made-up machine does the same all along, so ten times as long is ten times the rows."""
    small, large = work / "small", work / "large"
    before, after = replay(small, SMALL_SECONDS, "1G"), replay(large, 10 * SMALL_SECONDS, "1G")
    print(f"     stored: {tree_size(small / 'samples') / 1e6:.1f} MB and {tree_size(large / 'samples') / 1e6:.1f} MB")
    show_growth("recorder's memory", before, after, "MB", 1.1)
    for view in ("--symbols", "--tree", "--timeline"):
        compare_reports(small, large, view)
    bounded = replay(work / "bounded", 5 * SMALL_SECONDS, "64M")
    print(f"     recorder's memory while it merges old history: {bounded:.1f} MB")


def run_service(work: Path) -> None:
    session = work / "service"
    with busy_machine():
        daemon = Daemon(session, "--frequency=49", "--callgraph=256")
        time.sleep(REAL_SECONDS / 2)
        cpu = daemon.cpu_so_far() + daemon.bpf_seconds()
        time.sleep(REAL_SECONDS / 2)
        cpu = daemon.cpu_so_far() + daemon.bpf_seconds() - cpu
        samples = daemon.count("Samples taken")
        daemon.shut_down()
    used = int(subprocess.check_output(["du", "-sB1", session / "samples"]).split()[0])
    show_limit(f"disk for each of {samples} samples", used / samples, "bytes", 32)
    show_limit("daemon CPU in the second half, of the machine",
               100 * cpu / (REAL_SECONDS / 2) / (os.cpu_count() or 1), "%", 0.1)
    print(f"     kept images, once: {tree_size(session / 'images') / 1e6:.1f} MB;"
          f" daemon CPU: {100 * daemon.cpu / REAL_SECONDS:.3f}% of one CPU")
