"""What a second, ordinary user cannot do. doc/security.md has the model."""
import os
import re
import shutil
import signal
import struct

import pytest

from support import STRANGER, SUDOER, Session, build, needs_root, needs_x86, refused, run

pytestmark = needs_root
SUDO = {"SUDO_UID": str(SUDOER)}
READER = {"user": STRANGER, "extra_groups": [61003]}
ASK = ("import socket,sys; s=socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
       "s.connect(sys.argv[1]); s.send(sys.argv[2].encode()); print(s.recv(999))")


def readable_bytes(session, *tests, **user):
    return run("find", session.path, "-type", "f", *tests, "-exec", "cat", "{}", "+", status=None, **user).stdout


@pytest.mark.parametrize("mode", [None, 0o755])
def test_a_stranger_reads_and_steers_nothing(session, work, mode):
    if mode:
        session.path.mkdir(mode)
    session.start("--callgraph=16", env=SUDO)
    run(build(work / "simple", "simple.c"))
    session.ctl("--save=saved")
    assert readable_bytes(session, user=STRANGER) == b""
    for flag in ("--symbols", "--timeline", "--sessions"):
        refused(session.report(flag, user=STRANGER, status=1), "Permission denied")
    for action in ("--dump", "--verify", "--mark=x", "--stop", "--reset"):
        refused(session.ctl(action, user=STRANGER, status=1), "ermission denied")
    for request in ("flush", "shutdown"):
        assert "PermissionError" in run("/usr/bin/python3", "-c", ASK, session.path / "control", request,
                                        user=STRANGER, status=1).err
    assert "Daemon running" in session.ctl("--status").out


def test_a_reader_may_only_flush_and_changes_nothing(session):
    session.start("--read-group=61003")
    for request in ("stop", "start", "reset", "save x", "mark x", "status", "shutdown"):
        assert "only root" in run("/usr/bin/python3", "-c", ASK, session.path / "control", request, **READER).out
    session.ctl("--dump", **READER)
    assert run("find", session.path, "-writable", "!", "-type", "s", status=None, **READER).out == ""


def test_a_reader_gets_no_closed_binary_stack_or_kernel_address(session, work):
    program = build(work / "closed", "simple.c", "-DHOT=root_only_name")
    program.chmod(0o711)
    session.start("--read-group=61003", "--callgraph=64", "--verbose")
    run(program, "0.3", "on-the-stack-" * 100)
    run("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=5000")
    session.ctl("--dump")
    assert "root_only_name" in session.counts() and b"on-the-stack" not in readable_bytes(session)

    seen = readable_bytes(session, "!", "-path", "*/images/*-*", **READER)  # binaries hold all sorts of numbers
    for words in (["-l", "--details"], ["--format=callgrind"], ["--xml", "--details"], ["--timeline"]):
        seen += session.report(*words, **READER).stdout
    (work / "out").mkdir()
    shutil.chown(work / "out", STRANGER)
    session.tool("oparchive", "-o", "out/packed", **READER)
    assert b"root_only_name" not in seen + readable_bytes(Session(work), **READER)
    assert b"vfs_read" in seen
    text = int(re.search(r"^(\w+) T _s?text$", open("/proc/kallsyms").read(), re.M)[1], 16)
    assert text and f"{text >> 24:x}".encode() not in seen and struct.pack("<Q", text)[2:] not in seen
    assert "was not checked" in session.ctl("--verify", **READER).out


@needs_x86
@pytest.mark.parametrize("plant", ["ln -s {secret}", "mkfifo", "ln -s /dev/zero"])
def test_a_planted_map_is_not_followed(session, work, plant):
    jit, secret = build(work / "jit", "jit.c"), work / "secret"
    secret.write_text("0 7fffffffffff hidden_text\n")
    secret.chmod(0o600)
    session.start()
    os.utime(secret, (2e9, 2e9))
    planted = run("sh", "-c", plant.format(secret=secret) + f" /tmp/perf-$$.map && exec {jit}", user=STRANGER)
    session.ctl("--shutdown")
    os.unlink(planted.out.strip())
    assert session.counts(jit).most_common(1)[0][0] == "[unnamed: no JIT map entry]"


def test_a_binary_swapped_for_a_link_is_not_followed(session, work):
    secret = build(work / "secret", "simple.c", "-DHOT=root_only_name")
    secret.chmod(0o600)
    program = build(work / "own/program", "simple.c")
    shutil.chown(program.parent, STRANGER)
    os.kill(session.start().pid(), signal.SIGSTOP)  # so that the path is all that is left to go by
    try:
        run("sh", "-c", f"{program} && ln -sf {secret} {program}", user=STRANGER)
    finally:
        os.kill(session.pid(), signal.SIGCONT)
    session.ctl("--shutdown")
    assert b"root_only_name" not in readable_bytes(session) and "root_only_name" not in session.counts()


@pytest.mark.parametrize("name", ["log", "lock", "config", "control", "samples", "images", "samples/current",
                                  "samples/current/journal", "samples/current/.sealing", "samples/current/.merging",
                                  "samples/.removing", "samples/current/0-5", "images/unused"])
@pytest.mark.parametrize("target", ["victim", "victim/file"])
def test_links_in_the_session_lead_nowhere(session, work, name, target):
    """The user behind sudo may own the directory, and so can plant them."""
    (work / "victim").mkdir(0o700)
    (work / "victim/file").write_text("precious")
    (session.path / name).parent.mkdir(parents=True)
    (session.path / name).symlink_to(work / target)
    run("chown", "-Rh", str(SUDOER), session.path)
    before = [os.stat(work / path) for path in ("victim", "victim/file")]
    for words in (["--event=cpu-clock:u", "--retain=1s", "--start"], ["--stop"], ["--reset"], ["--shutdown"]):
        assert "precious" not in session.ctl(*words, env=SUDO, status=None).err
    after = [os.stat(work / path) for path in ("victim", "victim/file")]
    assert [info.st_ctime_ns for info in after] == [info.st_ctime_ns for info in before]


@pytest.mark.parametrize("inside, mode, owner", [("", 0o777, 0), ("", 0o1777, 0), ("", 0o775, 0), ("", 0o700, STRANGER),
                                                 ("samples", 0o777, 0), ("images", 0o700, STRANGER),
                                                 ("samples/current", 0o777, 0)])
def test_a_directory_that_others_can_write_to_is_refused(session, inside, mode, owner):
    (session.path / inside).mkdir(parents=True)
    (session.path / inside).chmod(mode)
    os.chown(session.path / inside, owner, 0)
    refused(session.tool("opscoped", status=1), "session directory")
    refused(session.ctl("--start", status=1), "session directory")
