"""What watching memory, I/O and waits adds to a switch, to a page fault, and to three real servers."""
import contextlib
import os
import re
import shutil
import signal
import statistics
import time
from pathlib import Path
from typing import Callable, Iterator

from harness import HERE, SECONDS, Command, Daemon, output, show, show_limit, start, tool

ROUNDS = 7
PORT = "54329"
RUN_SECONDS = max(int(SECONDS / 15), 1)
NGINX = """daemon off; worker_processes 1; pid {0}/pid; error_log {0}/log; events {{}}
http {{ access_log off; server {{ listen 127.0.0.1:{1}; location / {{ return 200 hello; }} }} }}"""


@contextlib.contextmanager
def running(command: Command) -> Iterator[None]:
    process = start(command)
    time.sleep(3)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGINT)
        process.wait()


def run_switches(work: Path) -> None:
    program = work / "switch"
    output(["gcc", "-O2", "-D_GNU_SOURCE", HERE / "switch.c", "-o", program])
    times: "dict[str, list[list[float]]]" = {"none": [], "ours": [], "peer": []}

    def take(name: str) -> None:
        times[name].append([float(word) for word in output([program]).split()])

    def added(name: str, column: int) -> float:
        return statistics.median(own[column] - none[column] for own, none in zip(times[name], times["none"])) / 1000

    for number in range(ROUNDS):
        take("none")
        # Without a budget the hooks stay attached all the time, which is their worst case.
        daemon = Daemon(work / f"switches{number}", "--preset=service", "--max-cpu=none")
        take("ours")
        daemon.shut_down()
        with running(["offcputime", "1000"]):
            take("peer")
    show("added to a context switch", f"{added('ours', 0):.2f} us, against offcputime's {added('peer', 0):.2f}",
         "at most 0.3 us", added("ours", 0) <= 0.3)
    print(f"     added to a page fault and its release: {added('ours', 1):.2f} us")
    print("     without a profiler: {:.2f} us a switch, {:.2f} us a fault".format(
        *(min(column) / 1000 for column in zip(*times["none"]))))


def compare(name: str, daemon: Daemon, throughput: Callable[[], float]) -> None:
    """Alternates runs with and without the preset. The daemon stays warm, and is stopped for the latter."""
    def under(action: str) -> float:
        output([tool("opctl"), daemon.flag, action])
        time.sleep(1)
        return throughput()

    throughput()
    runs = [under("--start" if number % 2 else "--stop") for number in range(2 * ROUNDS + 1)]
    losses = sorted(100 * (1 - 2 * runs[i] / (runs[i - 1] + runs[i + 1])) for i in range(1, 2 * ROUNDS, 2))
    output([tool("opctl"), daemon.flag, "--start"])
    show_limit(f"{name}: throughput lost, median", statistics.median(losses), "%", 2)
    print(f"     its {ROUNDS} rounds: {losses[0]:.1f}% to {losses[-1]:.1f}%")


def figure(pattern: str, command: Command) -> float:
    return float(re.findall(pattern, output(command))[-1])


def run_postgresql(work: Path, daemon: Daemon) -> None:
    programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), work / "postgresql"
    as_owner, server = ["setpriv", "--reuid=postgres"], ["-h", "127.0.0.1", "-p", PORT, "-U", "postgres"]
    os.environ["PGDATABASE"] = "postgres"
    work.chmod(0o755)
    data.mkdir(mode=0o700)
    shutil.chown(data, "postgres")
    output([*as_owner, programs / "initdb", "-A", "trust", data])
    with running([*as_owner, programs / "postgres", "-D", data, "-p", PORT, "-k", data]):
        output([programs / "pgbench", *server, "-i", "-s", "10"])
        compare("PostgreSQL", daemon,
                lambda: figure(r"tps = ([\d.]+)", [programs / "pgbench", *server, "-c", "8", "-T", str(RUN_SECONDS)]))


def run_servers(work: Path) -> None:
    daemon = Daemon(work / "servers", "--preset=service")
    (work / "nginx.conf").write_text(NGINX.format(work, PORT))
    try:
        run_postgresql(work, daemon)
        with running(["redis-server", "--bind", "127.0.0.1", "--port", PORT, "--save", ""]):
            compare("Redis", daemon, lambda: figure(r'"SET","([\d.]+)"', [
                "redis-benchmark", "-p", PORT, "-t", "set", "-n", str(80000 * RUN_SECONDS), "--csv"]))
        with running(["nginx", "-c", work / "nginx.conf"]):
            compare("nginx", daemon, lambda: figure(r"Requests/sec: *([\d.]+)", [
                "wrk", "-t1", "-c32", f"-d{RUN_SECONDS}", f"http://127.0.0.1:{PORT}/"]))
    finally:
        daemon.shut_down()
