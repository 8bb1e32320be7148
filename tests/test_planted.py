"""Links that are planted at the top of a session directory lead nowhere."""
import os
import socket

import pytest

from support import Session, build, needs_root, refused, run

pytestmark = needs_root


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_no_client_connects_through_a_link_at_control(session, work, link):
    session.operf(build(work / "simple", "simple.c"), "0.1")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as other:
        other.bind("other")
        other.listen()
        link(work / "other", session.path / "control")
        try:
            for action in ("--dump", "--mark=x", "--status"):
                refused(session.ctl(action, status=1), "is a link", "remove it")
            assert "is a link" in session.report().err
            session.tool("oparchive", "-o", "packed")
            with pytest.raises(BlockingIOError):
                other.accept()
        finally:
            (session.path / "control").unlink()


def test_links_do_not_steer_another_sessions_daemon(session, work):
    planted = Session(work / "planted")
    planted.path.mkdir()
    session.start()
    os.link(session.path / "lock", planted.path / "lock")
    os.symlink(session.path / "control", planted.path / "control")
    for action in ("--stop", "--shutdown", "--reset", "--save=x", "--start"):
        refused(planted.ctl(action, status=1), "is a link")
    (planted.path / "control").unlink()
    assert "request" not in session.log() and "Daemon running" in session.ctl("--status").out


@pytest.mark.parametrize("name", ["lock", "log", "config"])
def test_a_hard_link_is_neither_shown_nor_changed(session, work, name):
    victim = work / "victim"
    victim.write_text("precious = words\n")
    victim.chmod(0o600)
    session.path.mkdir()
    os.link(victim, session.path / name)
    before = victim.stat().st_ctime_ns
    for words in (["--event=cpu-clock", "--read-group=61003", "--start"], ["--status"], ["--shutdown"]):
        done = session.ctl(*words, status=None)
        assert "precious" not in done.out + done.err
    assert victim.stat().st_ctime_ns == before and run("cat", victim).out == "precious = words\n"
