"""Source lines, importing, and a machine that starts processes all the time."""
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from harness import (HERE, SECONDS, Daemon, measure, output, perf, perf_record, reap, show,
                     show_limit, show_ratio, start, tool)

PERF_PATIENCE = 2 * SECONDS


def large_python() -> "tuple[str, Path]":
    """A Python whose interpreter has DWARF, and the file that holds that interpreter."""
    ask = "import sys; print(sys.executable); print(open('/proc/self/maps').read())"
    for name in (os.environ.get("BENCH_PYTHON", "python3"), "python3-dbg"):
        if not shutil.which(name):
            continue
        lines = output([name, "-c", ask])
        python = lines.splitlines()[0]
        image = Path((re.findall(r"/\S*libpython\S*", lines) or [python])[0]).resolve()
        if ".debug_info" in output(["readelf", "-S", image]):
            return python, image
    sys.exit("bench: no Python with debug information; install python3-dbg or set BENCH_PYTHON")


def record_python(work: Path) -> "tuple[Path, str, Path]":
    """Returns a recording with about 190,000 samples, its session flag and the large image."""
    python, image = large_python()
    data, flag = work / "lines.data", f"--session-dir={work / 'lines'}"
    if not data.exists():
        measure(perf(work, "record", "-e", "cpu-clock:u", "-F", "20000", "-o", data,
                     python, HERE / "job.py", "10.5"))
        measure([tool("opimport"), flag, data])
    return data, flag, image


def source_lines(work: Path) -> None:
    data, flag, image = record_python(work)
    command = [str(tool("opreport")), flag, "-gd", str(image)]
    rows = re.findall(r"^  ([0-9a-f]{8,}) (\d+)", output([*command, "--exclude-symbols=x"]), re.M)
    addresses = work / "addresses"
    addresses.write_text("".join(f"0x{address}\n" for address, _ in rows))
    print(f"     {sum(int(count) for _, count in rows)} samples at {len(rows)} addresses, "
          f"in {image.stat().st_size / 1e6:.0f} MB")
    ours = measure(command, 5)
    symbolizer = measure(["sh", "-c", 'exec llvm-symbolizer --no-inlines -e "$1" <"$2"', "sh",
                          image, addresses], 5)
    show_ratio("source lines, against llvm-symbolizer", ours.wall, symbolizer.wall, "s", 1)

    began = time.perf_counter()
    peer = start(perf(work, "report", "--stdio", "--sort", "srcline", "-i", data))
    try:
        peer.wait(PERF_PATIENCE)
    except subprocess.TimeoutExpired:
        os.killpg(peer.pid, signal.SIGKILL)
        print(f"     perf was stopped, unfinished, after {PERF_PATIENCE:g} s")
    show_ratio("source lines, against perf", ours.wall, time.perf_counter() - began, "s", 100)
    peer.wait()


def importing(work: Path) -> None:
    data, flag = work / "million.data", f"--session-dir={work / 'million'}"
    perf_record(work, data, 42 / (os.cpu_count() or 1), "-F", "25000")
    print("    ", output([tool("opimport"), f"--session-dir={work / 'count'}", data]).split(" into")[0])
    ours = sorted(measure([tool("opimport"), f"{flag}{i}", data]).wall
                  + measure([tool("opreport"), f"{flag}{i}", "--symbols"]).wall for i in range(5))[2]
    peer = measure(perf(work, "report", "--stdio", "-i", data), 5)
    show_ratio("opimport and opreport --symbols", ours, peer.wall, "s", 3)


def churn(work: Path) -> None:
    measure(["cc", "-O2", HERE / "churn.c", "-o", work / "churn"])
    daemon = Daemon(work / "churning", "--event=cpu-clock")
    spawner = start([work / "churn", str(SECONDS + 1)])
    daemon.watch(SECONDS / 3)
    early, early_files = daemon.peak_bytes, daemon.open_files()
    daemon.watch(SECONDS * 2 / 3)
    late, late_files = daemon.peak_bytes, daemon.open_files()
    reap(spawner)
    lost = daemon.count("Samples lost")
    daemon.shut_down()
    notes = subprocess.run([tool("opreport"), daemon.flag], capture_output=True, text=True).stderr
    lost += sum(int(count) for count in re.findall(r"(\d+) records", notes))
    show_limit("lost at 1000 processes a second", lost, "records", 0)
    show("peak memory, first third and all", f"{early / 2**20:.1f} MB, {late / 2**20:.1f} MB",
         "flat", late <= early * 1.1 + 2 ** 19)
    show("open files, after a third and at the end", f"{early_files}, {late_files}", "flat",
         late_files <= early_files + 16)


def run(work: Path) -> None:
    source_lines(work)
    importing(work)
    churn(work)
