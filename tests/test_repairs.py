"""Parts of a session are deleted under its daemon, and sets are saved and rotated on a full disk."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import STRANGER, Session, build, needs_root, refused, run, wait_until

pytestmark = needs_root
READER = {"user": STRANGER, "extra_groups": [61003]}


@pytest.fixture(scope="module")
def programs(tools):
    return {name: build(tools / f"run-{name}", "simple.c", f"-DHOT={name}") for name in ("early", "middle", "late")}


def start_with_history(session, programs):
    """Leaves "early" in a sealed segment, and "middle" in the journal."""
    session.start("--read-group=61003", "--callgraph=16", "--image=" + ",".join(map(str, programs.values())))
    run(programs["early"], "0.1")
    session.ctl("--stop")
    session.ctl("--start")
    run(programs["middle"], "0.1")
    counts = session.counts()
    assert counts["early"] > 150 and counts["middle"] > 150
    return counts


@pytest.mark.parametrize("command, told, kept", [
    ("rm -r samples", ["folder 'samples'", "restored with all", "1 segment was removed"], ["middle"]),
    ("rm -r samples/current", ["restored with all", "1 segment was removed"], ["middle"]),
    ("rm samples/current/journal", ["restored with all"], ["early", "middle"]),
    ("rm -r samples/current/0*", ["1 segment was removed"], ["middle"]),
    ("mv samples elsewhere", ["folder 'samples'", "started again", "1 segment was removed"], []),
    (": > samples/current/journal", ["started again"], ["early"])])
def test_recording_goes_on_when_samples_are_deleted(session, programs, command, told, kept):
    before = start_with_history(session, programs)
    sealed = session.total(programs["early"])
    run("sh", "-c", command, cwd=session.path)
    run(programs["late"], "0.1")
    counts = session.counts(**READER)
    assert {name: counts[name] for name in ("early", "middle") if counts[name]} == {name: before[name] for name in kept}
    # This program's entries in the tables date from before the damage.
    run(programs["middle"], "0.1")
    stacks = session.stacks(programs["middle"])
    assert counts["late"] > 150 and all("main" in stack for stack in stacks if stack[-1] == "middle")
    assert session.counts()["middle"] > counts["middle"] + 150
    for text in (session.log(), session.ctl("--status").out):
        assert all(phrase in text for phrase in told), text
        assert re.findall(r"so (\d+) samples", text) == ([] if "early" in kept else [str(sealed)])
    refused(session.report(user=STRANGER, status=1), "Permission denied")
    session.ctl("--shutdown")
    assert "Nothing is damaged" in session.ctl("--verify").out


def test_the_folder_of_images_is_made_again(session, programs):
    start_with_history(session, programs)
    mode = (session.path / "images").stat().st_mode
    program = Path(shutil.copy(programs["late"], "run-late"))
    session.ctl("--shutdown")
    session.ctl(f"--image={program.resolve()}", "--start")
    # rm fails if the daemon adds a file to the folder meanwhile.
    wait_until(lambda: not run("rm", "-r", session.path / "images", status=None).returncode)
    run(program.resolve())
    session.ctl("--dump")
    program.unlink()
    assert session.counts(**READER)["late"] > 400 and (session.path / "images").stat().st_mode == mode
    assert "folder 'images'" in session.log() and "folder 'images'" in session.ctl("--status").out


def test_the_log_and_the_socket_are_made_again(session, programs):
    start_with_history(session, programs)
    before = session.log()
    (session.path / "log").unlink()
    (session.path / "control").unlink()
    status = session.ctl("--status").out
    assert "Daemon running" in status and "the log was removed" in status and "'control' was removed" in status
    log = run("cat", session.path / "log", **READER).out
    assert log.startswith(before) and "the log was removed" in log and "'control' was removed" in log
    session.ctl("--dump", **READER)
    (session.path / "log").rename("rotated")
    session.ctl("--mark=after")
    assert "mark after" in session.log() and "started" not in session.log()


def test_the_daemons_own_removals_are_no_damage(session, programs):
    start_with_history(session, programs)
    for words in (["--save=saved"], ["--stop"], ["--start"], ["--reset"], ["--shutdown"], ["--retain=1s", "--start"],
                  ["--stop"], ["--start"]):
        session.ctl(*words)
    wait_until(lambda: "older than retain" in session.log())
    assert "Damage" not in session.ctl("--status").out and "are lost" not in session.log()


def test_a_daemon_without_its_directory_ends(session):
    pid = session.start().pid()
    shutil.rmtree(session.path)
    wait_until(lambda: not os.path.exists(f"/proc/{pid}/exe"))
    assert not session.path.exists()


@pytest.fixture
def small_disk(work):
    (work / "disk").mkdir()
    script = "mount -t tmpfs -o size=24m,mode=755 none disk; echo; cat"
    with subprocess.Popen(["unshare", "-m", "sh", "-c", script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        session = Session(work / "disk/session", inside=["nsenter", "-m", f"-t{holder.pid}"])
        session.fill = lambda: run(*session.inside, "sh", "-c", f"cat /dev/zero >>{work}/disk/filler", status=1)
        session.sets = lambda: run(*session.inside, "ls", "-A", session.path / "samples").out.split()
        yield session
        session.ctl("--shutdown", status=None)


@pytest.mark.parametrize("has_daemon", [True, False])
def test_save_and_reset_succeed_on_a_full_disk(small_disk, programs, has_daemon):
    before = start_with_history(small_disk, programs)
    if not has_daemon:
        small_disk.ctl("--shutdown")
    small_disk.fill()
    assert ("No space left" in small_disk.ctl("--save=kept").err) == has_daemon
    assert small_disk.counts("session:kept") == before
    small_disk.fill()
    again = small_disk.ctl("--save=empty", status=None)
    assert ("No space left" in again.err if has_daemon else "no samples" in again.out)
    small_disk.ctl("--reset")
    assert set(small_disk.sets()) - {"current"} == {"kept"} and small_disk.counts("session:kept") == before
    assert "Nothing is damaged" in small_disk.ctl("--verify").out


@pytest.mark.parametrize("tool", [["operf"], ["operf", "--system-wide"], ["optrace"]])
def test_a_recording_that_stores_nothing_rotates_nothing(small_disk, programs, tool):
    small_disk.operf(programs["early"], "0.1")
    small_disk.operf(programs["middle"], "0.1")
    small_disk.fill()
    refused(small_disk.tool(*tool, programs["late"], "0.05", status=None), "No space left")
    assert small_disk.sets() == ["current", "previous"]
    assert small_disk.counts()["middle"] > 50 and small_disk.counts("session:previous")["early"] > 50


@pytest.mark.parametrize("call, number", [("renameat", 1), ("renameat", 2), ("fsync", 1)])
def test_a_save_or_rotation_that_fails_changes_nothing(session, programs, call, number):
    """A folder that must grow fails in these calls, on file systems other than tmpfs."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    session.operf(programs["early"], "0.1")
    session.operf(programs["middle"], "0.1")
    calls = "renameat,renameat2" if call == "renameat" else call
    failing = Session(session.path, ["strace", "-o", "calls", "-P", session.path / "samples",
                                     "-e", f"inject={calls}:error=ENOSPC:when={number}{'+2' * (call == 'fsync')}"])
    if number == 1:
        refused(failing.ctl("--save=kept", status=1), "No space left", "nothing was changed")
        assert "No space left" in failing.ctl("--reset", status=1).err
    for extra in range(2 if number == 2 else 0):
        failing.inside[-1] = f"inject={calls}:error=ENOSPC:when={number + extra}"
        refused(failing.operf("true", status=None), "No space left")
    assert sorted(os.listdir(session.path / "samples")) == ["current", "previous"]
    assert session.counts()["middle"] > 50 and session.counts("session:previous")["early"] > 50
