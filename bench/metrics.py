"""What the metrics cost beside atop, at the same interval and at the same time."""
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from harness import BUILD, HERE, SECONDS, Daemon, measure, output, reap, show, show_ratio, start, tool, tree_size
from history import START

INTERVAL, DAY = 10, 86400
NO_SAMPLES = "--event=major-faults:1000000000"  # It never fires, so the two daemons differ only in the metrics.
SAMPLES = max(3, int(3 * SECONDS) // INTERVAL)


def find_atop(work: Path) -> Path:
    """Returns its folder. The package is only unpacked, because installing it would start its services."""
    installed = shutil.which("atop")
    if installed:
        return Path(installed).parent
    subprocess.run(["apt-get", "-qq", "-oAPT::Sandbox::User=root", "download", "atop"], cwd=work, check=True)
    subprocess.run(["dpkg-deb", "-x", next(work.glob("atop_*.deb")), work / "atop"], check=True)
    return work / "atop/usr/bin"


def count_processes() -> int:
    return sum(name.isdigit() for name in os.listdir("/proc"))


def cpu_of(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def record(atop: Path, session: Path, log: Path) -> None:
    """The cost of metrics is what a daemon takes with them, less what its twin takes without."""
    plain_session = session.with_suffix(".plain")
    ours, plain = Daemon(session, NO_SAMPLES, "--watch=metrics"), Daemon(plain_session, NO_SAMPLES)
    # Without process accounting atop is at its cheapest, though it then misses the processes that exit.
    peer = start(["env", "ATOPACCT=", atop / "atop", "-w", log, str(INTERVAL)])

    def costs() -> "list[float]":
        return [ours.cpu_so_far(), plain.cpu_so_far(), cpu_of(peer.pid), tree_size(session / "samples"),
                tree_size(plain_session / "samples"), log.stat().st_size]

    try:
        time.sleep(1.5 * INTERVAL)
        bpf, first = ours.bpf_seconds(), costs()
        time.sleep(SAMPLES * INTERVAL)
        last = costs()
        bpf = (ours.bpf_seconds() - bpf) / SAMPLES
    finally:
        peer.terminate()
        peer.wait()
        ours.shut_down()
        plain.shut_down()
    cpu, plain_cpu, peer_cpu, size, plain_size, peer_size = ((b - a) / SAMPLES for a, b in zip(first, last))
    show_ratio("CPU for each sample", 1000 * (cpu - plain_cpu + bpf), 1000 * peer_cpu, "ms", 5)
    print(f"     the whole daemon: {1000 * (cpu + bpf):.2f} ms")
    # Each hour's segment starts with its table of processes.
    show_ratio("bytes for each sample", size - plain_size + (first[3] - first[4]) * INTERVAL / 3600, peer_size, "B", 10)


def read_a_day(atop: Path, session: Path, log: Path) -> None:
    """Each side's recording is repeated to fill a day."""
    ours, theirs = session.with_suffix(".day"), log.with_suffix(".long")
    ours.mkdir(mode=0o700)
    shutil.copytree(session / "images", ours / "images")
    windows = len(output([tool("opstat"), f"--session-dir={session}", "-n", "--interval=10s", "--format=csv"]).split())
    measure([BUILD / "tests/repeat", session, ours, str(START), str(-(-DAY // INTERVAL // windows)), "1G", "recorded"])
    samples = output([atop / "atop", "-r", log, "-PCPL"]).count("SEP")
    with theirs.open("wb") as file:
        subprocess.run([atop / "atopcat", *[log] * (DAY // INTERVAL // samples)], stdout=file, check=True)
    cost = measure([tool("opstat"), f"--session-dir={ours}", "--by=process", "--exact"], 3).wall
    peer = min(measure([atop / "atopsar", "-O", "-r", theirs], 3).wall,
               measure([atop / "atop", "-r", theirs, "-PPRC"]).wall)
    show("opstat --by=process over a day", f"{cost:.3g} s against {peer:.3g} s: 1/{peer / cost:.1f}", "faster",
         cost < peer)


def run(work: Path) -> None:
    atop = find_atop(work)
    output(["gcc", "-O2", HERE / "crowd.c", "-o", work / "crowd"])
    for total in (100, 1000):
        crowd = start([work / "crowd", str(max(total - count_processes() - 4, 10))])
        try:
            time.sleep(1)
            print(f"     with {count_processes() + 3} processes:")
            record(atop, work / f"metrics-{total}", work / f"atop-{total}")
        finally:
            os.killpg(crowd.pid, signal.SIGKILL)
            reap(crowd)
        read_a_day(atop, work / f"metrics-{total}", work / f"atop-{total}")
