"""--max-size and --retain: history gets coarser, then shorter, and the daemon stays flat."""
import concurrent.futures
import itertools
import os
import re
import time
from pathlib import Path

import pytest

from support import (MB, NIGHT, ROOT, SAMPLES_A_MINUTE, Session, assert_folded, build, disk_use, needs_root, needs_x86,
                     refused, run, wait_until)

pytestmark = pytest.mark.usefixtures("in_utc")
HOUR, DAY = 3600, 86400
needs_settled_clock = pytest.mark.skipif(time.monotonic() < 600, reason="age is not trusted so soon after a boot")


def stored(session):
    return session.json("--sessions", "session:current")["sessions"][0]


def leaves(session, *args):
    return {(row["application"], row["image"], row["symbol"]): (row["samples"], row["weight"])
            for row in session.rows("--symbols", *args)}


def test_coarser_with_exact_totals(session, work):
    whole = Session(work / "whole")
    whole.replay(NIGHT, 2 * HOUR)
    limit = disk_use(whole.path / "samples") // 2
    log = session.replay(NIGHT, 2 * HOUR, max_size=limit).err
    parts = stored(session)["parts"]
    assert [part["grain"] for part in parts][-3:] == ["folded", "merged", "recorded"]
    assert disk_use(session.path) <= limit and "removed" not in log and "rare call paths folded" in log
    assert leaves(session) == leaves(whole)

    merged = [f"--since={parts[-2]['start']}", f"--until={parts[-2]['end']}"]
    assert session.stacks(*merged) == whole.stacks(*merged)
    assert "Merged: until" in session.report(*merged).out
    cut = ["--since=2026-01-10 03:00", "--until=" + parts[-3]["end"]]
    assert leaves(session, *cut) == leaves(whole, *cut)
    assert_folded(session.stacks(*cut), whole.stacks(*cut))
    assert "shown as [folded]" in session.report("--tree", *cut).err
    assert "rare paths folded" in session.report("--sessions").out
    session.ctl("--verify")


def test_only_then_shorter(session):
    limit = MB  # too little for a copy of either program, so their sizes do not matter
    log = session.replay(NIGHT, 10 * HOUR, cpus=1, max_size=limit).err
    entry = stored(session)
    assert disk_use(session.path) <= limit
    assert entry["parts"][0]["grain"] in ("folded-hours", "folded") and entry["parts"][-1]["grain"] == "recorded"
    assert entry["end"] == "2026-01-10T13:00:00.000+00:00" and not session.json()["span"]["gaps"]
    removed = re.findall(r"removed .* to (.{25}), (\d+) samples: no room under max-size", log)
    assert removed and sum(int(count) for _, count in removed) + session.total() == 10 * HOUR * 49
    for end, _ in removed:
        assert f"to {end}: merged into windows of an hour" in log
    if os.geteuid() == 0:
        session.ctl(f"--max-size={limit}")
        room = re.search(r"Room for: about (.*) at this rate", session.ctl("--status").out)[1]
        units = {"h": HOUR, "min": 60, "s": 1}
        seconds = sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+) (\w+)", room))
        assert seconds == pytest.approx(entry["seconds"], rel=0.4)


@needs_root
@needs_settled_clock
def test_old_history_goes_with_its_images_and_saved_sessions_stay(session, work):
    old, kept = (build(work / name, "simple.c", f"-DHOT={name}") for name in ("old", "kept"))
    now = int(time.time())
    session.replay(now - 400 * DAY, 60, programs=[kept])
    session.ctl("--save=ancient")
    session.replay(now - 15 * DAY, 60, programs=[old])
    session.replay(now - 13 * DAY, 60)
    before = set(os.listdir(session.path / "images"))
    session.start("--image=/nothing").ctl("--dump")
    wait_until(lambda: "kept images that nothing refers to: 1," in session.log())
    assert re.search(rf"removed .*, {SAMPLES_A_MINUTE} samples: older than retain", session.log())
    assert session.total() == session.total("session:ancient") == SAMPLES_A_MINUTE
    gone = before - set(os.listdir(session.path / "images"))
    assert len(gone) == 1
    kept.unlink()
    assert session.counts("session:ancient")["kept"]
    session.ctl("--verify")


@needs_root
def test_retain_in_a_running_daemon(session, work):
    session.start("--window=1", "--retain=2s", f"--image={work}/*")
    run(build(work / "simple", "simple.c"))
    assert session.total() > 100
    wait_until(lambda: session.report(status=None).returncode)
    wait_until(lambda: "older than retain" in session.log())


@needs_root
@needs_settled_clock
def test_what_was_stored_under_no_limit_stays_until_both_are_set(work):
    run("tar", "-xf", ROOT / "tests/sessions/format-1.tar.gz", "--no-same-owner")
    session = Session(work / "format-1")
    before = session.counts()
    session.start("--image=/nothing", "--retain=1s", "--window=1")
    wait_until(lambda: session.log().count("older than retain") > 1)
    session.ctl("--shutdown")
    assert session.counts() == before
    session.start("--max-size=1G")
    wait_until(lambda: session.report(status=None).returncode)


@needs_root
def test_endless_new_binaries_stay_within_the_limit(session, work):
    build_id = os.urandom(20)
    template = build(work / "template", "simple.c", f"-Wl,--build-id=0x{build_id.hex()}").read_bytes()
    session.ctl("--event=cpu-clock:u", "--window=1", "--max-size=16M", f"--image={work}/run/*", "--start")
    (work / "run").mkdir()
    numbers = itertools.count()

    def run_another():
        program = work / f"run/{next(numbers)}"
        program.write_bytes(template.replace(build_id, os.urandom(20)) + os.urandom(MB // 2))
        program.chmod(0o755)
        run(program, "0.15")
        assert disk_use(session.path) <= 16 * MB
        return program

    def is_another_named():
        program = run_another()
        session.ctl("--dump")
        program.unlink()
        return re.search(r" hot$", session.report("-l", program, status=None).out, re.M)

    for _ in range(50):
        run_another()
    assert is_another_named()
    wait_until(lambda: is_another_named() and "evicted copies of binaries" in session.log())  # It is tried every 10 s.
    assert "no room under max-size" not in session.log()
    session.ctl("--verify")


@needs_root
def test_a_binary_too_large_to_keep_costs_no_history(session, work):
    session.replay(int(time.time()) - HOUR, 600)
    program = build(work / "huge", "simple.c")
    program.write_bytes(program.read_bytes() + os.urandom(20 * MB))
    session.ctl("--event=cpu-clock:u", "--max-size=16M", f"--image={program}", "--start")
    run(program)
    session.expect_hot("hot", program)
    program.unlink()
    session.expect_hot("hot", program)
    assert session.total("--until=30m") == 10 * SAMPLES_A_MINUTE


@needs_root
def test_status_says_how_much_fits(session):
    assert "Limits: max-size 1.0 GB, retain 14 d\nRoom for: not known" in session.ctl("--status").out
    session.replay(NIGHT, 600)
    session.ctl("--max-size=50 MB", "--retain=2 Weeks")
    assert "Room for: at least " in session.ctl("--status").out
    session.ctl("--max-size=15.5g")
    assert "Room for: all 14 d" in session.ctl("--status").out
    session.ctl("--max-size=none", "--retain=NONE")
    assert "Limits: max-size none, retain none" in session.ctl("--status").out
    for flag in ("--max-size=500", "--max-size=lots", "--retain=-1", "--retain=3 moons", "--retain=6M"):
        refused(session.ctl(flag, status=1), flag.split("=")[0])


@needs_root
def test_reports_and_requests_during_sealing_and_merging(session, work):
    start = int(time.time()) // HOUR * HOUR - 5 * HOUR
    session.replay(start, 2 * HOUR, max_size=48 * MB)
    limit = disk_use(session.path / "samples") // 2
    session.ctl("--event=cpu-clock:u", f"--max-size={limit}", "--image=/nothing", "--window=1")

    def read(_):
        return session.total("--until=2h")

    def steer(number):
        return session.ctl(("--stop", "--start", f"--mark={number}", "--status", "--dump", "--verify")[number % 6],
                           status=None).err

    with concurrent.futures.ThreadPoolExecutor(2) as readers, concurrent.futures.ThreadPoolExecutor(3) as users:
        totals = readers.map(read, range(16))
        session.ctl("--start")
        assert [err for err in users.map(steer, range(60)) if err and "already running" not in err] == []
        assert set(totals) == {120 * SAMPLES_A_MINUTE}
    wait_until(lambda: "rare call paths folded" in session.log())  # the keeper works at its own pace
    assert read(None) == 120 * SAMPLES_A_MINUTE


@needs_root
def test_a_report_during_a_reset_sees_all_or_nothing(session):
    session.replay(int(time.time()) - 2 * HOUR, HOUR, max_size=48 * MB)
    session.start("--image=/nothing")
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        reports = pool.map(lambda _: session.report("--format=csv", "-n", status=None), range(12))
        time.sleep(0.1)
        session.ctl("--reset")
        for done in reports:
            total = sum(int(line.split(",")[-4]) for line in done.out.splitlines())
            assert total == 60 * SAMPLES_A_MINUTE or (not total and "no samples" in done.err), done.err
    wait_until(lambda: "kept images that nothing refers to" in session.log())


@needs_root
@needs_x86
def test_flat_under_process_and_jit_churn(session, work):
    jit = build(work / "jit", "jit.c")
    session.start("--callgraph=64", "--window=1", "--retain=4s", "--frequency=499", "--event=cpu-clock:u")
    process = Path("/proc", str(session.pid()))

    def anonymous_kib():
        return int(re.findall(r"RssAnon:\s*(\d+)", (process / "status").read_text())[0])

    def churn(rounds):
        for _ in range(rounds):
            run("sh", "-c", f"for i in $(seq 150); do {jit} map remove brief; {jit} dump remove brief; done")
        session.ctl("--stop")  # so that it lets go of what it holds for processes that have just ended
        files = len(os.listdir(process / "fd"))  # A start opens the binaries of whatever else is running.
        session.ctl("--start")
        return anonymous_kib(), files

    peak_files, (memory, files) = 0, churn(2)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        later = pool.submit(churn, 8)
        while not later.done():
            peak_files = max(peak_files, len(os.listdir(process / "fd")))
            time.sleep(0.05)
    # A start reads the kernel's symbols again if they have aged out, which takes several megabytes for a moment.
    wait_until(lambda: anonymous_kib() < memory + 4096, seconds=10)
    assert later.result()[1] < files + 20
    assert peak_files < files + 1500 and len(os.listdir(session.path / "images")) < 2000


@needs_root
def test_the_log_keeps_its_newer_half(session):
    session.ctl("--init")
    (session.path / "log").write_text("".join(f"line {number}\n" for number in range(120000)))
    session.start()
    assert len(session.log()) < MB * 0.6 and session.log().startswith("line ") and "line 119999\n" in session.log()
