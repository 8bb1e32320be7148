"""Makes format-2-parts.tar.xz. It needs what make2.py does, and ClickHouse.

    PYTHONPATH=tests:bench unshare --mount --uts python3 -B tests/sessions/method/make2_parts.py OUTPUT.tar.xz
"""
import json
import os
import shutil
import sys
import time
from pathlib import Path

from clickhouse import Server
from record import ALPHA, BETA, at_minute, build_workloads, disguise_machine
from support import BUILD, NIGHT, Session, disk_use, run
from test_compatibility import outcome

SCRIPT = """def inner():
    return sum(i * i for i in range(20000))


for _ in range(600):
    inner()
"""
EVER = "--format=csv --since=2000-01-01"
VIEWS = ["--symbols", "--group-by=job", *(f"--symbols event:{event}" for event in ("memory", "io", "sync")),
         "--group-by=reason"]
COMMANDS = [
    *(f"opreport --session-dir=history {EVER} {view}" for view in VIEWS),
    f"opreport --session-dir=history {EVER} --timeline=1h",
    *(f"opstat --session-dir=history {EVER} {words}" for words in ("", "--by=process")),
    "opreport --session-dir=history --format=folded",
    *(f"opreport archive:script --format=folded --frames={frames}" for frames in ("script", "native", "all")),
    "opreport archive:script --format=csv --symbols --frames=script",
    "optrace --session-dir=trace --report --format=json",
]
FLEET_COMMANDS = [*(f"opreport {EVER} {view}" for view in VIEWS), f"opstat {EVER}",
                  "opreport --format=folded --since=2000-01-01"]


def make_history():
    """Three short stretches, of which the limit on size folds the oldest."""
    history = Session("out/history")
    settings = dict(cpus=1, programs=[ALPHA, BETA], workers=2, resources=True)
    for hour in range(3):
        history.replay(NIGHT + 3600 * hour, 70, **settings)
    history.replay(NIGHT + 3 * 3600, 0, max_size=disk_use(history.path / "samples"), **settings)


def dump_fleet():
    """Returns the statements that make the tables again, and the reports on them."""
    host = Session("host")
    host.replay(NIGHT, 20, cpus=1, programs=[ALPHA, BETA], workers=2, resources=True)
    server = Server(Path("server").resolve())
    server.configure([server]).start()
    try:
        run("oppush", f"--to={server.url}", "--init", "--ttl=10000")
        host.tool("oppush", f"--to={server.url}", "--label=role=web")
        statements = []
        for table in server.ask("SHOW TABLES FROM opscope").split():
            create = server.ask(f"SHOW CREATE TABLE opscope.{table} FORMAT TabSeparatedRaw")
            rows = server.ask(f"SELECT * FROM opscope.{table} FORMAT TabSeparated")
            statements.append(create.replace("opscope.", "$"))
            statements += [f"INSERT INTO ${table} FORMAT TabSeparated\n{rows}\n"] if rows else []
        return {"statements": statements, "reports": reports(FLEET_COMMANDS, f" --from={server.url}")}
    finally:
        server.kill()


def reports(commands, more=""):
    results = {command: outcome(command + more, Path("out").resolve()) for command in commands}
    assert not any(result["status"] for result in results.values()), results
    return {command: result["stdout"] for command, result in results.items()}


def main(output):
    os.environ["PATH"] = f"{BUILD}/bin:{os.environ['PATH']}"
    disguise_machine()
    build_workloads()
    os.mkdir("out")
    make_history()
    Path("job.py").write_text(SCRIPT)
    # Before its time of change, the interpreter's file would be taken for a later one.
    today = at_minute(int(time.time() - NIGHT) // 60 + 1)
    run("operf", "-d", "script", "-g", "--event=cpu-clock:4000000:0:0:1", "/usr/bin/python3", "job.py", env=today)
    run("oparchive", "--session-dir=script", "--names-only", "-o", "out/script", env=today)
    run("optrace", "-d", "out/trace", "--groups=lock", ALPHA, "lock", env=at_minute(0))
    Path("out/fleet.json").write_text(json.dumps(dump_fleet(), indent=1))
    for path in (ALPHA, BETA, Path("job.py")):
        path.unlink()
    shutil.rmtree("script")
    Path("out/expected.json").write_text(json.dumps(reports(COMMANDS), indent=1))
    run("tar", "-cJf", output, "--sort=name", "--numeric-owner", "-C", "out", *sorted(os.listdir("out")))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
