"""The daemon is killed, stalled and starved, and its files are damaged."""
import collections
import contextlib
import itertools
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from datetime import datetime

import pytest

from support import MB, SAMPLES_A_MINUTE, Session, build, disk_use, needs_root, needs_x86, refused, run, wait_until

pytestmark = needs_root


def await_death(session):
    wait_until(lambda: "not running" in session.ctl("--status", status=None).out)


def kill(session, pid):
    os.kill(pid, signal.SIGKILL)
    await_death(session)


def stop_and_start_until_killed(session):
    with contextlib.suppress(OSError):
        for request in itertools.cycle([b"stop", b"start"]):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
                client.connect(str(session.path / "control"))
                client.send(request)
                client.recv(999)


@pytest.mark.parametrize("seed", range(2))
def test_fifty_kills(session, work, seed):
    """Each start finds a history to merge, and is then made to seal over and over."""
    dice = random.Random(seed)
    program = build(work / "simple", "simple.c", "-static")
    noise = build(work / "noise", "simple.c", "-DHOT=noise", "-static", "-s")
    template = Session(work / "template")
    template.replay(int(time.time()) - 7200, 1800, max_size=8 * MB, programs=[program, noise])
    template.ctl("--event=cpu-clock:250000:0:0:1", f"--image={program},{noise}", "--window=1")
    whole, samples = disk_use(template.path), disk_use(template.path / "samples")
    whole -= disk_use(template.path / "images")  # Copies are evicted before anything is merged.
    leftovers, has_merged = collections.Counter(), False
    for number in range(150):
        if number >= 50 and leftovers and has_merged:  # where a kill lands is partly chance
            break
        if number % 5 == 0:
            shutil.rmtree(session.path, ignore_errors=True)
            shutil.copytree(template.path, session.path)
            acknowledged = heard = 0
        session.ctl(f"--max-size={(whole - number % 5 * samples // 20) * 8 // 7}", "--start")
        pid = session.pid()
        if dice.random() < 0.5:
            run(program, "0.01")
            session.ctl("--dump")
            before, acknowledged = acknowledged, session.total("--since=30m", program)
            assert acknowledged > before
        steering = threading.Thread(target=stop_and_start_until_killed, args=[session])
        steering.start()
        began = time.monotonic()
        unacknowledged = subprocess.Popen([noise, "0.05"])
        time.sleep(dice.uniform(0, 0.05))
        os.kill(pid, signal.SIGKILL)
        lasted = time.monotonic() - began
        await_death(session)
        steering.join()
        unacknowledged.wait()
        leftovers.update(path.name for path in session.path.glob("samples/current/.*"))
        assert session.total("--until=30m") == 30 * SAMPLES_A_MINUTE
        assert session.total("--since=30m", program, status=None) == acknowledged
        before, heard = heard, session.total("--since=30m", noise, status=None)
        assert 0 <= heard - before <= (lasted + 0.005) * 4000
        session.ctl("--verify")
        has_merged |= "merged" in session.log()
    print("kills that left:", leftovers)
    assert leftovers and has_merged


def test_a_kill_costs_one_window_at_most(session, work):
    session.start("--window=1", f"--image={work}/simple")
    run(build(work / "simple", "simple.c"), "2.5")
    time.sleep((0.5 - time.time()) % 1)
    killed = time.time()
    kill(session, session.pid())
    assert datetime.fromisoformat(session.json()["span"]["end"]).timestamp() == int(killed)
    assert session.counts(work / "simple")["hot"] > 1.4 * 2000


@pytest.fixture
def small_disk(work):
    """A session on a file system of its own, in a mount namespace that a sleeping process holds."""
    (work / "disk").mkdir()
    holder = subprocess.Popen(["unshare", "-m", "sh", "-c", "mount -t tmpfs -o size=24m,mode=755 none disk; echo; cat"],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdout.readline()
    session = Session(work / "disk/session", inside=["nsenter", "-m", f"-t{holder.pid}"])
    yield session
    session.ctl("--shutdown", status=None)
    holder.communicate()


def expect_drops_and_recovery(session, program, spoil, mend, cause):
    run(program)
    good = session.counts(program)["hot"]
    spoil()
    for _ in range(3):
        run(program, "0.1")
        failed = session.ctl("--dump", status=None)
    refused(failed, cause)
    refused(session.ctl("--stop", status=1), cause)
    session.ctl("--start", status=None)
    run(program)
    status = session.ctl("--status").out
    lost = int(re.findall(r"Samples lost: (\d+)", status)[0])
    assert "Daemon running" in status and re.search(f"Problem: .*{cause}", status) and lost > 400
    assert session.counts(program)["hot"] >= good

    mend()
    session.ctl("--mark=mended")
    run(program)
    status = session.ctl("--status").out
    assert "Problem" not in status
    event = session.json()["events"][0]
    assert event["lost"] == int(re.findall(r"Samples lost: (\d+)", status)[0]) >= lost
    assert event["samples"] + event["lost"] == pytest.approx(1.05 * 2000, rel=0.1)
    session.expect_hot("hot", "--since=mark:mended")
    assert "more than one build" not in session.report("-l").err
    session.ctl("--verify")


def test_a_full_disk(small_disk, work):
    program = build(work / "simple", "simple.c")
    small_disk.start(f"--image={program}")

    def is_full_for_good():
        """The daemon answers each filling by evicting copies, which frees some room for as long as it has any."""
        has_no_copies = "Cache of copies: 0 bytes" in small_disk.ctl("--status").out
        run(*small_disk.inside, "sh", "-c", f"head -c 30M /dev/zero >>{work}/disk/filler", status=1)
        return has_no_copies

    def fill():
        small_disk.ctl("--stop")
        wait_until(is_full_for_good, seconds=60)
        small_disk.ctl("--start")

    expect_drops_and_recovery(small_disk, program, fill, lambda: run(*small_disk.inside, "rm", work / "disk/filler"),
                              "No space left")


def test_a_read_only_disk(session, work):
    """The kernel does this to a failing disk. By hand, it cannot be done under open files."""
    program = build(work / "simple", "simple.c")
    shim = build(work / "read_only.so", "read_only.c", "-shared", "-fPIC")
    flag = work / "flag"
    session.start(f"--image={program}", env={"LD_PRELOAD": str(shim), "READ_ONLY_FLAG": str(flag)})
    expect_drops_and_recovery(session, program, flag.touch, flag.unlink, "Read-only")


def test_low_limits_are_raised_or_explained(session, work):
    program = build(work / "simple", "simple.c")
    start = ["opctl", f"--session-dir={session.path}", "--event=cpu-clock", "--callgraph=16", "--start"]
    run("prlimit", "--nofile=16:4096", "--memlock=0:65536", *start)
    run(program, "0.4")
    session.expect_hot("hot", program)
    session.ctl("--shutdown")
    without = ["setpriv", "--bounding-set=-sys_resource,-ipc_lock"]
    refused(run(*without, "prlimit", "--nofile=24:24", *start, status=1), "open files is 24", "ulimit -n")
    starved = run(*without, "prlimit", "--memlock=0:0", *start, status=None)
    if starved.returncode:
        refused(starved, "locked memory")
    else:
        assert re.search(r"rings are \d+ times smaller.*locked memory", session.log())


def test_garbled_clients_block_nobody(session):
    dice = random.Random(6)
    session.start()
    for _ in range(300):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
            client.connect(str(session.path / "control"))
            client.send(dice.choice([b"", b"save ", b"mark ", b"save ../"]) + dice.randbytes(dice.choice([0, 3, 9000])))
    assert "Daemon running" in session.ctl("--status").out
    session.ctl("--verify")


@needs_x86
def test_verify_finds_a_flipped_byte_in_any_file(session, work):
    program, jit = build(work / "simple", "simple.c"), build(work / "jit", "jit.c")
    # Under a smaller limit, a large copy could have the journal sealed.
    session.start("--callgraph=16", f"--image={program},{jit}", "--max-size=100G")
    run(jit, "map", "remove")
    session.ctl("--save=saved")
    run(program)
    session.ctl("--dump")
    kill(session, session.pid())
    program.unlink()
    assert "Nothing is damaged." in session.ctl("--verify").out
    true_names = set(session.counts("session:*"))
    files = [path for top in ("samples", "images") for path in (session.path / top).rglob("[!.]*") if path.is_file()]
    assert {".jit", ".symbols"} <= {path.suffix for path in files} and {"journal", "outline", "tables"} <= {
        path.name for path in files}
    dice = random.Random(7)
    for path in files:
        whole = path.read_bytes()
        for at in (0, dice.randrange(len(whole)), len(whole) - 1):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << dice.randrange(8)]) + whole[at + 1:])
            assert f"{path} is damaged" in session.ctl("--verify", status=1).out
        names = set(session.counts("session:*", status=None))
        assert all(name.startswith("[") for name in names - true_names), path
        path.write_bytes(whole)
    copy = next(path for path in files if re.search(rb"(?s)workloads/simple\.c.*\0hot\0", path.read_bytes()))
    copy.write_bytes(copy.read_bytes().replace(b"\0hot\0", b"\0hit\0"))
    assert "hit" not in session.counts() and "is damaged" in session.report("-l").err
    session.start()
    run(build(program, "simple.c"))
    session.ctl("--shutdown")
    session.ctl("--verify")
    copy.unlink()
    assert f"is missing: it was the copy of {program}" in session.ctl("--verify", status=1).out
    refused(Session(work).ctl("--verify", status=1), "no session directory")
