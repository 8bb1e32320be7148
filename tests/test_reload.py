"""Changing a running daemon's settings, and what it says to a service manager."""
import os
import signal
import socket
import subprocess
import time

import pytest

from support import STRANGER, build, measured, needs_bpf, needs_root, refused, run, running, wait_until

pytestmark = needs_root


def taken(session):
    return int(session.ctl("--status").out.split("Samples taken: ")[1].split()[0])


@pytest.mark.parametrize("first, second", [
    (["--window=1"], ["--window=2", "--callgraph=16"]),
    pytest.param(["--preset=service", "--max-cpu=none"], ["--window=1"], marks=needs_bpf)], ids=["plain", "preset"])
def test_a_reload_leaves_no_gap_and_counts_nothing_twice(session, work, first, second):
    program = build(work / "simple", "simple.c")
    pid = session.start(*first, "--frequency=500").pid()
    with running("sh", "-c", f"sleep 0.5; opctl --session-dir={session.path} {' '.join(second)} >said && "
                 f"opctl --session-dir={session.path} --reload >>said") as reloader:
        used = measured(program, "4").cpu_seconds
        assert reloader.wait(60) == 0
    assert "--reload" in (work / "said").read_text() and "Settings reloaded" in (work / "said").read_text()
    assert session.pid() == pid and "reloaded: window is now" in session.log()
    assert "not changed" in session.ctl("--reload").out and "keeps the settings" not in session.ctl("--status").out
    session.ctl("--stop")
    span = session.json()["span"]
    assert span["gaps"] == [] and session.total("event:cpu-clock") == taken(session)
    assert session.total("event:cpu-clock", program) == pytest.approx(500 * used, rel=0.06)
    assert any(stack[-2:] == ("main", "hot") for stack in session.stacks(program))
    session.ctl("--verify")


def test_a_paused_daemon_stays_paused(session, work):
    session.ctl("--start-daemon")
    session.ctl("--event=page-faults:1", "--max-size=20M")
    session.ctl("--reload")
    assert "Daemon paused" in session.ctl("--status").out
    session.ctl("--start")
    run("true")
    assert [event["name"] for event in session.json()["events"]] == ["page-faults"]


def test_new_limits_apply_at_once(session):
    session.replay(int(time.time()) - 7200, 60)
    session.start("--retain=1d")
    assert session.total("--until=1h")
    session.ctl("--retain=10m")
    assert "or the limits below" in session.ctl("--status").out
    session.ctl("--reload")
    wait_until(lambda: session.report("--until=1h", status=None).returncode)


@pytest.mark.parametrize("line, phrase", [("window = soon", "line 1"), ("event = nonsense", "nonsense"),
                                          ("max-memory = 16M\ncallgraph = 9\nunwind = dwarf\nstack-size = 64K\n"
                                           "event = " + ",".join(f"cpu-clock:{n}000000" for n in range(1, 25)),
                                           "max-memory")], ids=["value", "event", "rings"])
def test_a_bad_file_leaves_the_old_settings(session, work, line, phrase):
    session.start()
    (session.path / "config").write_text(line)
    refused(session.ctl("--check-config", status=1), phrase)
    refused(session.ctl("--reload", status=1), "keeps its old settings", phrase)
    run(build(work / "simple", "simple.c"))
    session.expect_hot("hot", work / "simple")
    assert "warning: the daemon keeps its old settings" in session.log()


def test_drop_ins_are_read_in_the_order_of_their_names(machine):
    files = {"/etc/opscope.conf": "frequency=1\nwindow=7\n", "/etc/opscope.conf.d/20-b.conf": "Frequency = 20\r\n",
             "/usr/lib/opscope.conf.d/10-a.conf": "frequency=10\ncallgraph=11\n",
             "/usr/lib/opscope.conf.d/20-b.conf": "wrong", "/usr/lib/opscope.conf.d/30-off.conf": "wrong",
             "/etc/opscope.conf.d/40-c.conf.dpkg-old": "wrong", "/run/opscope.conf.d/15-d.conf": "retain=2d"}
    for name, text in files.items():
        machine.path(name).parent.mkdir(exist_ok=True)
        machine.path(name).write_text(text)
    machine.path("/etc/opscope.conf.d/30-off.conf").symlink_to("/dev/null")
    status = machine.run("opctl", "--history", "--status").out
    assert "Frequency: 20\n" in status and "depth: 11\n" in status and "retain 2 d" in status
    checked = [line.rsplit("/")[-1] for line in machine.run("opctl", "--check-config").out.splitlines()[:4]]
    assert checked == ["opscope.conf", "10-a.conf", "15-d.conf", "20-b.conf"]
    machine.path("/run/opscope.conf.d/15-d.conf").write_text("\nread-group = no such\n")
    refused(machine.run("opctl", "--check-config", status=1), "/run/opscope.conf.d/15-d.conf: line 2: ")
    assert not machine.path("/var/lib/opscope-history").exists()


@pytest.mark.parametrize("user", [None, STRANGER])
def test_a_file_is_checked_before_it_is_installed(work, user):
    (work / "good").write_text("frequency = 99\n")
    (work / "bad").write_text("\nretain = long\n")
    assert ("work on this machine" in run("opctl", "--check-config", "good", user=user).out) == (user is None)
    refused(run("opctl", "--check-config=bad", user=user, status=1), "bad: line 2")
    refused(run("opctl", "--check-config=missing", user=user, status=1), "missing")
    refused(run("opctl", f"--session-dir={work}", "--reload", user=user, status=1))


def test_the_manager_hears_of_readiness_and_health(session, work):
    session.ctl("--event=cpu-clock")
    journal, stream = socket.socketpair()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, journal, stream:
        manager.bind(str(work / "notify"))
        manager.settimeout(30)
        names = os.fstat(stream.fileno())
        env = {**os.environ, "NOTIFY_SOCKET": str(work / "notify"), "WATCHDOG_USEC": "800000",
               "JOURNAL_STREAM": f"{names.st_dev}:{names.st_ino}"}
        with running("opscoped", f"--session-dir={session.path}", env=env, stderr=stream,
                     stdout=subprocess.DEVNULL) as daemon:
            assert manager.recv(99) == b"READY=1" and "Daemon running" in session.ctl("--status").out
            assert [manager.recv(99) for _ in range(3)] == [b"WATCHDOG=1"] * 3
            (session.path / "config").write_text("wrong")
            session.ctl("--reload", status=1)
            daemon.send_signal(signal.SIGTERM)
            wait_until(lambda: manager.recv(99) == b"STOPPING=1")
            assert daemon.wait(30) == 0
        lines = journal.recv(9999).decode()
    assert lines.startswith("<6>opscoped ") and "\n<4>warning: the daemon keeps its old settings" in lines
