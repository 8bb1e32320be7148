"""The machine's metrics against sar and known amounts, and opstat's tables."""
import csv
import io
import json
import os
import re
import subprocess
import sys
import time

import pytest
from pytest import approx

from support import MB, Session, measured, needs, needs_quiet, needs_root, refused, run, running, wait_until

pytestmark = needs_root

SEND = """
import socket, sys, threading
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
peer, _ = server.accept()
threading.Thread(target=lambda: (client.sendall(bytes(int(sys.argv[1]))), client.close())).start()
while peer.recv(1 << 20): pass
"""


def whole(session, *args):
    """One row for each subject, over all that was recorded. A day's bound may cut the machine's in two."""
    rows = session.stat_rows("--interval=1d", *args)
    if len({row["start"] for row in rows}) > 1:
        pytest.skip("midnight passed during the recording")
    return rows


@needs("sadf")
@needs_quiet
def test_the_machine_has_what_sar_says(session, usage):
    session.ctl("--watch=metrics", "--frequency=1", "--start-daemon")
    collect = next(path for path in ("/usr/lib/sysstat/sadc", "/usr/lib64/sa/sadc") if os.path.exists(path))
    session.ctl("--start")
    session.ctl("--mark=from")
    with running(collect, "-S", "DISK", "8", "2", "sa") as sar, running(usage, "hold", "500", "sleep", "60"):
        time.sleep(0.5)
        run(usage, *"cpu 2 write 200 read 200 peak 300".split())
        run(sys.executable, "-c", SEND, str(100 * MB))
        run("sh", "-c", "for i in $(seq 500); do /bin/true; done")
        assert sar.wait() == 0
        session.ctl("--mark=until")
    period = "--since=mark:from", "--until=mark:until"
    peer = json.loads(run("sadf", "-j", "sa", "--", "-u", "ALL", "-P", "ALL", "-rBdpw", "-n", "DEV").out)
    peer, = peer["sysstat"]["hosts"][0]["statistics"]
    machine, = whole(session, *period)
    for row, theirs in zip([machine, *whole(session, "--by=cpu", *period)], peer["cpu-load"], strict=True):
        assert row["user_percent"] == approx(theirs["usr"] + theirs["nice"], rel=0.05, abs=1.5)
        assert row["system_percent"] == approx(theirs["sys"], rel=0.05, abs=1.5)
        assert row["idle_percent"] == approx(theirs["idle"], rel=0.05, abs=1.5)
    assert machine["forks_per_second"] == approx(peer["process-and-context-switch"]["proc"], rel=0.05)
    assert machine["faults_per_second"] == approx(peer["paging"]["fault"], rel=0.05)
    assert machine["memory_total_bytes"] - machine["memory_used_bytes"] == \
        approx(peer["memory"]["avail"] * 1024, abs=25 * MB)
    assert machine["cache_bytes"] == approx((peer["memory"]["cached"] + peer["memory"]["buffers"]) * 1024, rel=0.05)
    loopback, = [row for row in whole(session, "--by=net", *period) if row["interface"] == "lo"]
    theirs, = [row for row in peer["network"]["net-dev"] if row["iface"] == "lo"]
    assert loopback["sent_bytes_per_second"] == approx(theirs["txkB"] * 1024, rel=0.05)
    assert loopback["received_bytes"] >= 100 * MB > machine["received_bytes"]
    disks = {row["disk"]: row for row in whole(session, "--by=disk", *period)}
    for theirs in peer["disk"]:
        if theirs["wkB"] > 1000 and theirs["disk-device"] in disks:
            row = disks[theirs["disk-device"]]
            assert row["written_bytes_per_second"] == approx(theirs["wkB"] * 1024, rel=0.05)
            assert row["read_bytes_per_second"] == approx(theirs["rkB"] * 1024, rel=0.05)
            assert row["busy_percent"] == approx(theirs["util-percent"], rel=0.05, abs=0.5)


def test_file_systems_have_what_df_says(watched):
    watched.ctl("--dump")
    size, used, free = map(int, run("df", "-B1", "--output=size,used,avail", "/").out.split()[3:])
    root, = [row for row in watched.stat_rows("--by=filesystem") if row["filesystem"] == "/"]
    assert root["used_bytes"] == approx(used, rel=0.05) and root["size_bytes"] <= size
    assert root["used_percent"] == approx(100 * used / (used + free), abs=1)


HUNG_MOUNT = """
exec 3<>/dev/fuse && mkdir hung && mount -i -t fuse.hung -o fd=3,rootmode=40000,user_id=0,group_id=0 none hung &&
    echo ready && exec cat
"""


def test_a_hung_mount_stalls_nothing(work, usage):
    with running("unshare", "-m", "sh", "-c", HUNG_MOUNT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"ready\n":
            pytest.skip("needs FUSE")
        Session("session", ["nsenter", "-m", f"-t{holder.pid}", f"--wd={work}"]).start("--watch=metrics", "--window=1")
        session = Session("session")
        with running(usage, "cpu", "3", "sleep", "60") as process:
            wait_until(lambda: session.process(process.pid)["cpu_seconds"] >= 3)
        assert f"Not measured: the file system at {work}/hung: it does not answer" in session.ctl("--status").out
        session.ctl("--shutdown", timeout=10)
    found = session.stats("--by=filesystem")
    assert "/" in [row["filesystem"] for row in found["rows"]] and "does not answer" in " ".join(found["notes"])
    assert max(row["seconds"] for row in session.stat_rows("--interval=1s")) < 2


@pytest.fixture
def three(watched, usage):
    """A session in which three processes have each led in one figure."""
    steps = ("cpu 1 sleep 1", "hold 150 sleep 1.1", "write 30 sleep 1.1")
    watched.pids = [measured(usage, *words.split()).pid for words in steps]
    watched.ctl("--shutdown")
    return watched


def test_tables(three):
    def order(*flags):
        return [row["pid"] for row in three.stat_rows("command:usage", *flags)]

    spinner, holder, writer = three.pids
    assert order()[0] == spinner and order("-r")[-1] == spinner and order("--top=1") == [spinner]
    assert order("--sort=peak")[0] == order("--sort= MEM")[0] == holder
    assert order("--sort=written_bytes")[0] == writer and order("--sort=start") == three.pids
    rows = three.stat_rows("command:usage")
    table = list(csv.DictReader(io.StringIO(three.tool("opstat", "command:usage", "--format=CSV").out, newline="")))
    assert [list(row) for row in table] == [list(row) for row in rows]
    assert [float(row["cpu_seconds"]) for row in table] == [row["cpu_seconds"] for row in rows]
    assert re.search(rf"^ *{holder} +root .* 15\dM .*usage hold 150", three.tool("opstat", "command:usage").out, re.M)
    together, = three.stat_rows("--by=command", "command:usage")
    assert together["cpu_seconds"] == approx(sum(row["cpu_seconds"] for row in rows))
    assert together["processes"] == 3 and together["peak_rss_bytes"] < 160 * MB
    parts = three.stat_rows("--interval=1s", f"process:{spinner}")
    assert len(parts) > 1 and sum(row["cpu_seconds"] for row in parts) == approx(rows[0]["cpu_seconds"])


def test_a_longer_interval_keeps_the_peaks(three):
    seconds, (merged,) = three.stat_rows("--interval=1s"), whole(three)
    assert merged["peak_memory_used_bytes"] == max(row["peak_memory_used_bytes"] for row in seconds)
    assert merged["peak_user_percent"] >= max(row["user_percent"] for row in seconds if row["seconds"] > 0.99) - 2
    assert all(0 <= row["peak_rss_bytes"] < 1 << 50 for row in three.stat_rows("--by=job", "--interval=1s")
               if row["peak_rss_bytes"] is not None)
    assert merged["forks"] == sum(row["forks"] for row in seconds)
    assert re.search(r"^from +usr% .*\n(.*\n){4,}whole period ", three.tool("opstat", "--interval=1s").out, re.M)


def test_bad_requests(watched):
    for words, phrase in ((["--by=colour"], "process"), (["--sort=colour"], "usr%"), (["--interval=0"], "10s"),
                          (["--by=disk", "user:root"], "selects nothing"), (["command:absent"], "nothing in that"),
                          (["--since=noonish"], "noonish"), (["--format=xml"], "json"), (["--top=-1"], "--top"),
                          (["{", "since:1h", "}", "{", "}"], "compare"), (["--until=2001-01-01"], "")):
        refused(watched.tool("opstat", *words, status=None), phrase)
