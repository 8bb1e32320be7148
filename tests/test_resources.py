"""The events memory, io, sync and wait, against a program whose amounts are known."""
import gzip
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from pytest import approx

from conftest import public_folder
from support import ROOT, STRANGER, Session, needs_root, page_data, refused, run, running, truths

pytestmark = needs_root
MB, SECOND = 1 << 20, 1e6


def under(stacks, *frames):
    return sum(amount for stack, amount in stacks.items() if set(frames) <= set(stack))


def start(resources, *steps):
    """Starts the workload, and returns once it has come to the step `ready`."""
    process = subprocess.Popen([resources, *steps], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    return process


def groups(session, key, *args):
    amounts = {}
    for row in session.rows(f"--group-by={key}", *args):
        amounts[row[key]] = amounts.get(row[key], 0) + int(row["samples"])
    return amounts


@pytest.fixture(scope="module")
def everything(tools, resources):
    """One recording of every step. Do not change it."""
    folder = public_folder()
    if run("stat", "-fc%T", folder).out.strip() in ("tmpfs", "overlayfs"):
        pytest.skip("needs a temporary directory on a disk")
    session = Session(folder / "session")
    session.folder = folder
    session.truth = truths(session.operf(
        "-e", "Memory, io,wait", resources,
        *"keep=40 churn=400 leak_in_churn=40 regrow=50 hold=30 fork_and_rewrite=3 keep=10 release huge=32 share=24 "
         "attach=16 visit=48 write_log=40 read_cached=40 evict read_cold=40 evict read_mapped=40 write_direct=24 "
         "read_direct=20 read_by_ring=16 write_mapped=12 commit=100 pool=3 lock=400 on_pipe=200 on_child=250 "
         "on_file_lock=300 on_server=350 on_client=400 doze=1000".split(), cwd=folder))
    yield session
    shutil.rmtree(folder)


@pytest.mark.needs_quiet
def test_the_preset_finds_what_was_kept_written_and_blocked_among_decoys(session, resources):
    session.ctl("--start", "--preset=service")
    run(resources, "keep=400", "churn=1000", "write_log=400", "read_cached=400", "lock=12000")
    memory, io, wait = (session.stacks(f"event:{name}", "command:resources") for name in ("memory", "io", "wait"))
    assert under(memory, "main", "keep") == approx(400 * MB, rel=0.15) and under(memory, "churn") < 40 * MB
    assert under(io, "main", "write_log", "[write]") == approx(400 * MB, rel=0.15)
    assert under(io, "read_cached") < 40 * MB
    assert under(wait, "blocked_on_lock", "[waiting for a lock]") == approx(12 * SECOND, rel=0.15)
    assert [event["name"] for event in session.json()["events"]] == ["CPU_CLK_UNHALTED"]
    status = session.ctl("--status").out
    assert "Not watching" not in status and int(re.search(r"Samples taken: (\d+)", status)[1]) < 10000
    assert session.json("--sessions")["sessions"][0]["samples"] < 10000


@pytest.mark.parametrize("frames, megabytes", [
    (("keep", "[anonymous memory]"), 50), (("leak_slowly",), 40), (("huge",), 32), (("share", "[shared memory]"), 24),
    (("attach", "[shared memory]"), 16), (("churn",), 0), (("regrow",), 0), (("hold",), 0), (("visit",), 0),
    (("fork_and_rewrite",), 0)])
def test_only_memory_that_is_kept_counts(everything, frames, megabytes):
    assert under(everything.stacks("event:memory"), *frames) / MB == approx(megabytes, rel=0.15, abs=2)


def test_huge_pages_are_told_apart(everything):
    if "[never]" in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
        pytest.skip("transparent huge pages are off")
    assert under(everything.stacks("event:memory"), "huge", "[huge pages]") > 16 * MB


def test_a_report_of_memory_says_how_much_it_explains(everything):
    notes = everything.report("event:memory").err
    share, measured = re.search(r"\((\d+)%\) of a measured growth of ([\d.]+) MB", notes).groups()
    assert float(measured) == approx(163, rel=0.05) and int(share) == approx(100, abs=10)
    assert "first touched it" in notes


def test_memory_that_is_given_back_later_is_subtracted_across_segments(session, resources):
    session.start("--watch=metrics,memory", "--window=1")
    process = start(resources, "hold=80", "keep=40", "ready", "release", "ready")
    who = ("event:memory", f"tgid:{process.pid}")
    assert under(session.stacks(*who), "hold") == approx(80 * MB, rel=0.1)
    session.ctl("--mark=held")
    session.ctl("--save=first")
    process.stdin.write(b"\n")
    process.stdin.flush()
    process.stdout.readline()
    both = session.stacks(*who, "session:first,current")
    assert under(both, "hold") < 2 * MB and under(both, "keep") == approx(40 * MB, rel=0.1)
    assert under(session.stacks(*who, "session:first"), "hold") == approx(80 * MB, rel=0.1)
    refused(session.report(*who, status=1), "no memory was seen to grow")
    process.communicate()


def test_the_timeline_shows_memory_that_was_given_back_later(session, resources):
    session.operf("-e", "memory", "--window=1", resources, "hold=40", "keep=2", "doze=1500", "release", "doze=1000")
    # The growth may straddle two windows.
    timeline = session.report("--timeline=1s")
    assert sum(map(int, re.findall(r"\| +(\d+) .*touch \d+%", timeline.out))) == approx(42 * MB, rel=0.1)
    assert "measured growth" not in timeline.err
    assert re.search(r"another (39|4\d)\.\d MB was held for a while", session.report("-l").err)


def test_syncs_alone_have_their_stacks(session, resources):
    session.operf("-e", "sync", resources, "commit=1")
    assert {stack[-1] for stack in session.stacks() if "main" in stack} == {"[sync]"}
    assert all("main" in stack for stack in session.stacks())


def test_a_selection_without_waits_says_so_plainly(everything):
    for terms in (("reason:throttled",), ("event:memory", "reason:lock")):
        error = everything.report(*terms, status=1).err
        assert "no sample matches" in error and "(null)" not in error and "holds: memory" not in error


def test_short_runs_of_one_program_do_not_add_up(session, resources):
    session.operf("-e", "memory", "sh", "-c", f"for i in $(seq 20); do {resources} keep=10; done")
    assert 9 * MB < under(session.stacks(), "keep") < 50 * MB


@pytest.mark.parametrize("frames, megabytes", [
    (("write_log", "[write]"), 40), (("read_cached",), 0), (("read_cold", "[read]"), 40),
    (("read_mapped", "[read]"), 40),
    (("write_direct", "[write]"), 24), (("read_direct", "[read]"), 20), (("read_by_ring", "[read]"), 16),
    (("write_mapped", "[write]"), 12), (("evict",), 0)])
def test_only_bytes_of_storage_count(everything, frames, megabytes):
    assert under(everything.stacks("event:io"), *frames) / MB == approx(megabytes, rel=0.1, abs=1)


def test_files_are_listed_and_selected(everything):
    files = groups(everything, "file")
    for name, megabytes in dict(log=120, direct=60, mapped=12).items():
        assert files[f"{everything.folder}/{name}"] / MB == approx(megabytes, rel=0.1)
    assert everything.total("file:mapped") == files[f"{everything.folder}/mapped"]
    assert everything.total(f"file:{everything.folder}", "reason:write") / MB == approx(76, rel=0.1)
    refused(everything.report("file:nowhere", status=1), f"{everything.folder}/log")


def test_syncs_are_counted_and_timed(everything):
    count, seconds = re.search(r"(\d+) syncs blocked for ([\d.]+) s", everything.report("event:io").err).groups()
    assert 90 <= int(count) <= 102
    assert under(everything.stacks("event:sync"), "main") == approx(float(seconds) * SECOND, abs=1000)
    assert groups(everything, "file", "event:sync")[f"{everything.folder}/journal"] > 0


@pytest.mark.needs_quiet
def test_names_of_files_are_private(everything, session, resources):
    for flags, has_names in (((), False), (("--command-lines",), True)):
        everything.tool("oparchive", "--names-only", "-o", f"archive{len(flags)}", *flags)
        report = run("opreport", f"archive:archive{len(flags)}", "--group-by=file").out
        assert ("/mapped" in report) == has_names
    assert "/mapped" not in str(page_data(everything.report("--format=html", "event:io").out))
    session.start("--watch=io", "--command-lines=no")
    run(resources, "write_log=8")
    assert list(groups(session, "file", "image:resources")) == ["[other]"]


def test_files_are_bounded_and_a_large_one_is_still_named(session, resources, work):
    session.operf("-e", "io", "-F", "49", "--window=3600", resources, "scatter=150", "write_log=30")
    files = groups(session, "file")
    assert len(files) < 40 and files["[other]"] > 20 * MB and files[f"{work}/log"] > 20 * MB


@pytest.mark.parametrize("frames, seconds", [
    (("blocked_on_lock", "[waiting for a lock]"), 0.4), (("lock", "[waiting for a timer]"), 0.4),
    (("on_pipe", "[waiting for a pipe]"), 0.2), (("on_child", "[waiting for a child]"), 0.25),
    (("on_file_lock", "[waiting for a lock]"), 0.3), (("on_server", "[waiting for the network]"), 0.35),
    (("on_client", "[idle]"), 0.4)])
def test_each_wait_has_its_reason(everything, frames, seconds):
    assert under(everything.stacks("reason:all"), *frames) / SECOND == approx(seconds, rel=0.15)


def test_a_wait_for_the_disk_has_its_kernel_frames(everything):
    stacks = everything.stacks("reason:disk")
    assert under(stacks, "commit", "fsync", "do_syscall_64") > 0.9 * under(stacks, "commit", "fsync") > 0
    assert not any("bpf" in frame or "schedule" in frame for stack in stacks for frame in stack)


def test_short_waits_are_weighted_without_bias(everything):
    stacks = everything.stacks("event:wait")
    for name in ("doze_long", "doze_short"):
        assert under(stacks, name) / SECOND == approx(everything.truth[name], abs=0.08)


def test_idle_waits_are_left_out_and_summed_up(everything):
    idle = everything.stacks("reason:idle")
    assert under(idle, "idle_worker") > 3 * 2.5 * SECOND and not under(everything.stacks("event:wait"), "[idle]")
    left_out = re.search(r"([\d.]+) s of idle waits", everything.report("event:wait").err)[1]
    assert float(left_out) == approx(under(idle) / SECOND, abs=0.06)


def test_the_waker_is_kept(session, resources):
    session.operf("-e", "wait", resources, "on_pipe=200", "nap=100")
    assert groups(session, "waker", "reason:pipe") == {"answerer": approx(0.2 * SECOND, rel=0.2)}
    assert list(groups(session, "waker", "reason:timer")) == ["[other]"]


@pytest.mark.needs_quiet
def test_a_wait_that_began_before_the_recording_counts_in_every_window(session, resources):
    with running(resources, "lock=60000") as process:
        time.sleep(0.2)
        session.start("--watch=metrics,wait", "--window=1")
        time.sleep(4)
        session.ctl("--stop")
        who = ("reason:lock", f"tgid:{process.pid}")
        rows = session.json("--timeline=1s", *who)["intervals"]
    assert [row["samples"] / SECOND for row in rows[2:-1]] == approx([1] * (len(rows) - 3), abs=0.3) and len(rows) >= 4
    assert under(session.stacks(*who), "start_thread", "blocked_on_lock") > 3.9 * SECOND


def test_a_wait_for_a_cpu_is_told_from_throttling(session, resources):
    one_cpu = ("taskset", "-c", "0")
    with running(*one_cpu, "sh", "-c", "while :; do :; done"):
        ran = truths(session.operf("-e", "wait", *one_cpu, resources, "compute=1000"))["compute"]
    assert groups(session, "reason", "image:resources")["run-queue"] / SECOND == approx(1 - ran, rel=0.2)
    group = next((path / f"opscope-test-{os.getpid()}" for path in map(Path, ("/sys/fs/cgroup/cpu", "/sys/fs/cgroup"))
                  if (path / "cgroup.procs").exists() and os.access(path, os.W_OK)), None)
    if not group:
        pytest.skip("needs a cgroup of its own")
    group.mkdir()
    try:
        quota = [path for path in (group / "cpu.max", group / "cpu.cfs_quota_us") if path.exists()]
        if not quota:
            pytest.skip("needs the cgroup controller cpu")
        quota[0].write_text("20000")
        done = session.operf("-e", "wait", "sh", "-c", f"echo $$ >{group}/cgroup.procs; exec {resources} compute=1000")
    finally:
        group.rmdir()
    assert groups(session, "reason")["throttled"] / SECOND == approx(1 - truths(done)["compute"], rel=0.2)


def test_scripts_have_their_frames_even_while_they_sleep(session):
    session.operf("-e", "memory,io,wait", "--window=1", "/usr/bin/python3",
                  ROOT / "tests/workloads/scripts/resources.py")
    memory = session.counts("event:memory")
    assert memory["leak"] == approx(100 * MB, rel=0.15) and memory.get("churn", 0) < 4 * MB
    assert session.counts("event:io")["save"] == approx(50 * MB, rel=0.15)
    waits = session.stacks("reason:all")
    assert under(waits, "Thread.run", "blocked", "[waiting for a lock]") == approx(3 * SECOND, rel=0.1)
    assert under(waits, "worker", "Queue.get", "[idle]") > 2 * SECOND


def test_every_format_has_the_right_unit(everything, resources, work):
    total = everything.total("event:io")
    assert sum(everything.stacks("event:io").values()) == total
    assert everything.json("event:io")["events"][0]["unit"] == "bytes"
    assert re.search(r"^bytes +%", everything.report("-l", "event:io").out, re.M)
    assert re.search(r"^usec +%", everything.report("-l", "event:wait").out, re.M)
    assert b"bytes" in gzip.decompress(subprocess.check_output(
        ["opreport", f"--session-dir={everything.path}", "--format=pprof", "event:memory"], stderr=subprocess.DEVNULL))
    assert page_data(everything.report("--format=html", "event:memory").out)["events"][0]["unit"] == "bytes"
    Path("report.xml").write_text(everything.report("-l", "--xml", "event:io").out)
    run("xmllint", "--noout", "--schema", ROOT / "doc/opreport.xsd", "report.xml")
    assert re.search(r"\d{8} .*CHECK\(call\(fd, block, MB\)",
                     everything.annotate("--source", "event:io", resources).out)
    everything.tool("opgprof", "event:io", resources)
    kilobytes = re.search(r"([\d.]+) .*write_direct", run("gprof", "-b", "-p", resources).out.split("name")[1])
    assert kilobytes and "kB" in run("gprof", "-b", "-p", resources).out


def test_the_rest_goes_on_without_bpf_and_the_status_says_so(session, resources):
    session.start("--preset=service", env={"OPSCOPE_BPF": "off"})
    run(resources, "compute=300")
    assert session.total("image:resources") > 5
    status = session.ctl("--status").out
    assert all(f"Not watching {name}: it needs the BPF unwinder" in status for name in ("memory", "io", "wait"))
    refused(session.report("event:memory", status=1), "opctl --status")


def test_what_cannot_be_recorded_is_refused(session, work):
    work.chmod(0o777)
    refused(session.operf("-e", "memory", "true", user=STRANGER, status=None), "cannot record memory", "root")
    refused(session.operf("-e", "io:4096", "true", status=None), "io takes no count")
    refused(run("ocount", "-e", "wait", "true", status=None), "is a profile")


def test_hooks_that_would_exceed_the_budget_watch_part_of_the_time(session, resources):
    session.start("--watch=metrics,memory", "--max-cpu=0.2%", "--window=1", "--callgraph=32", "--frequency=49")
    with running(resources, "churn=10000000") as process:
        deadline = time.time() + 60
        while "Watching memory for 1/" not in session.ctl("--status").out:
            assert time.time() < deadline
            time.sleep(0.5)
        time.sleep(3)
        report = session.report("-l", "event:memory", f"tgid:{process.pid}", status=None)
    assert "part of the time" in session.report("event:memory").err
    assert report.returncode or session.total("event:memory", f"tgid:{process.pid}") < 20 * MB


def test_roll_ups_keep_the_totals_the_common_files_and_the_netting(session):
    session.replay(1700000000 // 3600 * 3600, 2 * 3600, cpus=8, workers=2, resources=True)
    long = ("--tree", "-t", "50")
    for event, share in (("io", 0), ("sync", 0), ("wait", 0), ("memory", 0.3)):
        rolled_up, exact = (session.total(f"event:{event}", *flags) for flags in ((), ("--exact",)))
        assert rolled_up == approx(exact, rel=share) and exact
    assert session.total("event:memory", "--exact") / MB == approx(800, rel=0.3)
    assert groups(session, "file")[".../table-0"] == groups(session, "file", "--exact")[".../table-0"]
    assert "idle waits" in session.report(*long, "event:wait").err
