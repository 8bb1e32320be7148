"""A fleet's hour in ClickHouse, and what pushing costs a host beside recording."""
import os
import shutil
import time
from pathlib import Path

from clickhouse import Server
from harness import BUILD, SECONDS, Command, Daemon, busy_machine, measure, output, show, tool

CPUS, REAL_HOSTS = 2, 5
PARTS = "SELECT sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'opscope' AND table = '{}'"


def multiply(server: Server, first: int, end: int) -> None:
    """Copies the real hosts' batches under other names and IDs, in the server."""
    for table in ("samples", "totals", "batches"):
        names = server.ask(f"SELECT name FROM system.columns WHERE database = 'opscope' AND table = '{table}'").split()
        changed = {"batch": "bitXor(batch, copy * 1000003)", "host": "concat(host, '-', toString(copy))",
                   "session": "bitXor(session, copy)"}
        for start in range(first, end, 10):
            server.ask(f"INSERT INTO opscope.{table} SELECT {', '.join(changed.get(name, name) for name in names)} "
                       f"FROM (SELECT * FROM opscope.{table} WHERE length(host) = 2) ARRAY JOIN "
                       f"[{', '.join(f'toUInt64({i})' for i in range(start, min(start + 10, end)))}] AS copy")
    while server.ask("SELECT count() FROM system.merges") != "0":
        time.sleep(1)


def ask_the_fleet(work: Path, server: Server) -> None:
    start = int(time.time()) // 86400 * 86400 - 86400
    for i in range(REAL_HOSTS):
        programs = [tool(name) for name in ("opreport", "opannotate", "optrace", "ocount")]
        measure([BUILD / "tests/replay", work / f"h{i}", str(CPUS), str(start + 10 * i), "3600", "0", *programs])
        measure([tool("oppush"), f"--session-dir={work}/h{i}", f"--host=h{i}", f"--to={server.url}"])
    have = 1
    for hosts in (100, 1000):
        multiply(server, have, hosts // REAL_HOSTS)
        have = hosts // REAL_HOSTS
        command: Command = [tool("opreport"), f"--from={server.url}", "--symbols", "--threshold=0.1"]
        cost = measure(command, 5)
        show(f"top symbols of {hosts} hosts' hour", f"{cost.wall:.2f} s", "about 1 s", cost.wall < 1.5)
        cut = measure([*command, f"--since=@{start + 130}", f"--until=@{start + 3470}"], 3)
        print(f"     between two times that cut batches: {cut.wall:.2f} s")
    for table in ("samples", "totals", "stacks", "names"):
        rows, size = map(int, server.ask(PARTS.format(table)).split())
        print(f"     {table}: {rows} rows, {size / rows:.1f} bytes each")


def push_beside_recording(work: Path, server: Server) -> None:
    """Five minutes of a busy machine with the service's settings, after five that fill the dictionaries."""
    url = f"{server.url}/?database=real"
    measure([tool("oppush"), f"--to={url}", "--init"])
    daemon = Daemon(work / "pushed", "--frequency=49", "--callgraph=256")
    with busy_machine():
        for _ in range(2):
            before = daemon.cpu_so_far() + daemon.bpf_seconds()
            time.sleep(5 * SECONDS)
            recording = daemon.cpu_so_far() + daemon.bpf_seconds() - before
            pushing = measure([tool("oppush"), daemon.flag, f"--to={url}"]).cpu
    daemon.shut_down()
    show("CPU to push, beside CPU to record", f"{pushing:.3f} s against {recording:.3f} s: {pushing / recording:.2f}",
         "1", pushing <= recording)
    samples = int(server.ask("SELECT sum(samples) FROM real.samples"))
    for table in ("samples", "totals", "stacks", "names"):
        rows, size = map(int, server.ask(PARTS.replace("opscope", "real").format(table)).split())
        print(f"     {table}: {rows} rows, {size / rows:.1f} bytes each, for {samples} samples")
    assert output([tool("opreport"), f"--from={url}"])


def run(work: Path) -> None:
    server = Server(work / "clickhouse")
    try:
        server.configure([server]).start()
        measure([tool("oppush"), f"--to={server.url}", "--init"])
        parts = os.environ.get("BENCH_FLEET", "push ask")
        if "push" in parts:
            push_beside_recording(work, server)
        if "ask" in parts:
            ask_the_fleet(work, server)
    finally:
        server.kill()
        shutil.rmtree(server.folder)
