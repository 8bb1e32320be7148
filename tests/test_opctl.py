"""opctl and the daemon: the main job, every action and setting, and bad input."""
import os
import re
import signal
import socket
import subprocess
import time

import pytest

from support import (STRANGER, SUDOER, Session, build, build_split, needs_quiet, needs_root, refused, resume,
                     run, share, start_paused)

pytestmark = needs_root
SUDO = {"SUDO_UID": str(SUDOER)}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_main_job(session, work, has_cycles):
    program = build_split(work)
    for words in (["--init"], ["--no-vmlinux"], ["--event=SPU_CYCLES:100000"]):
        session.ctl(*words, env=SUDO)
    started = session.ctl("--start", env=SUDO)
    lines = started.out.splitlines()
    assert lines[:2] == [f"Forcing required option --separate={what} with SPU_CYCLES"
                         for what in ("lib", "cpu")]
    assert lines[-3:] == [f"Using log file {session.path}/log", "Daemon started.",
                          "Profiler running."]
    assert ("cpu-clock stands in" in started.out) != has_cycles and "may slow" in started.err
    session.ctl("--reset")
    run(program, "1")
    assert "Samples lost: 0\n" in session.ctl("--status").out
    assert session.ctl("--stop").out == "Stopping profiling.\n"
    session.ctl("--dump")
    session.ctl("--deinit")

    report = session.report("--symbols", "cpu:all", user=SUDOER).out
    assert re.search(rf"^(samples  %        ){{{os.cpu_count()}}}image", report, re.M)
    assert ("cpu-clock stands in" in report) != has_cycles
    assert f" {program}\n" in session.report("--long-filenames", user=SUDOER).out
    assert "sixty total:" in session.annotate("--source", "./split", user=SUDOER).out
    assert list(session.path.glob("samples/current/*/*-split.0-SPU_CYCLES.cpu*"))
    assert "separate" not in (session.path / "config").read_text()


@needs_quiet  # On a shared CPU, the number of samples can stray from the CPU time by more than 3%.
def test_shares_line_and_number_of_samples(session, work):
    program = build_split(work)
    session.ctl("--event=cpu-clock:500000", "--start")
    seconds = float(run(program).out)
    counts = session.counts(program)  # the daemon still runs, and is asked to flush
    for name, percent in (("sixty", 60), ("thirty", 30), ("ten", 10)):
        assert share(counts, name) == pytest.approx(percent, abs=2)
    assert sum(counts.values()) == pytest.approx(seconds / 0.0005, rel=0.03)
    lines = re.findall(r"^ *(\d+) +[\d.]+ :(.*)", session.annotate("-s", "-i", "sixty", program).out, re.M)
    assert "HOT LINE" in max(lines, key=lambda line: int(line[0]))[1]


def test_states(session):
    assert session.ctl("--status").out.startswith("Daemon not running\nSession-dir: ")
    assert "does not exist" in run("opctl", f"--session-dir={session.path}/typo", "--status").out
    refused(session.ctl("--dump", status=1), "no daemon")
    assert session.ctl("--start-daemon").out.endswith("Daemon started.\n")
    assert session.ctl("--status").out.startswith(f"Daemon paused: pid {session.pid()}\n")
    assert session.ctl("-s").out == "Profiler running.\n"
    status = session.ctl("--status").out
    assert status.startswith(f"Daemon running: pid {session.pid()}\n")
    for label in ("Event 0", "Separate options", "vmlinux file", "Image filter", "Call-graph depth",
                  "Samples taken", "Samples lost", "Times throttled", "Disk used", "Daemon cost"):
        assert f"\n{label}: " in status
    assert "take effect" in session.ctl("-e", "cpu-clock:2000000").out
    session.ctl("-d")
    session.ctl("-t")
    assert "Killing daemon." in session.tool("opcontrol", "-h").out
    assert "Event 0: cpu-clock:2000000:0:1:1\n" in session.ctl("--status").out
    assert session.ctl("--shutdown").out == "Daemon not running\n"


def test_nothing_is_sampled_while_stopped(session, work):
    before, during, after = (build(work / name, "simple.c") for name in ("a", "b", "c"))
    session.start()
    run(before)
    session.ctl("--stop")
    run(during)
    waiting = start_paused(build(work / "lives", "lives.c"), "wait")
    session.ctl("--start")
    run(after)
    resume(waiting)
    for program in (before, after, work / "lives"):
        session.expect_hot("hot", program)
    refused(session.report(during, status=1), "no sample matches")


@pytest.mark.parametrize("running", [True, False])
def test_save_and_reset(session, work, running):
    program = build(work / "simple", "simple.c")
    assert "no samples" in session.ctl("--save=empty").out
    session.start()
    run(program)
    if not running:
        session.ctl("--shutdown")
    session.ctl("--save", "first run")
    refused(session.ctl("--save=first run", status=1), "already exists")
    refused(session.ctl("--save=../out", status=1), "cannot name")
    session.report(program, status=1)
    session.ctl("--reset")
    session.expect_hot("hot", "session:first run", program)
    refused(session.report("session:other", status=1), "first run")


@pytest.mark.parametrize("separate,library,kernel,cpu,thread", [
    (None, True, True, False, False), ("none", False, False, False, False),
    ("lib", True, False, False, False), ("Kernel", True, True, False, False),
    ("thread", True, True, False, True), ("none, cpu", False, False, True, False),
    ("all", True, True, True, True)])
def test_separate(session, work, separate, library, kernel, cpu, thread):
    program, in_kernel = build_split(work), build(work / "calls", "calls.c")
    session.start(*([f"--separate={separate}"] if separate else []))
    run(program, "0.2")
    run(in_kernel, "kernel")
    rows = session.rows("--symbols")
    row = next(row for row in rows if row["symbol"] == "thirty")
    assert (row["application"] == str(program), bool(row["cpu"]), bool(row["tid"])) == (library, cpu, thread)
    assert any(row["application"] == str(in_kernel) and "kallsyms" in row["image"] for row in rows) == kernel


def test_several_events_and_a_tracepoint(session, work):
    program = build(work / "calls", "calls.c")
    if "sched:sched_process_exec" not in run("opctl", "-l").out:
        pytest.skip("this kernel has no tracepoints")
    session.ctl("--events=CPU-Clock:1000000:0:0:1, page-faults:1", "-e", "Sched:sched_process_exec:1",
                "-p", "cpu", "--start")
    for _ in range(3):
        run(program, "kernel")
    counts = session.counts(program, by="event")
    assert counts["sched:sched_process_exec"] == 3 and counts["page-faults"] > 100
    assert counts["cpu-clock"] < 100  # its time is in the kernel, which that event leaves out
    merged = session.report()
    assert "CPUs are merged" in merged.err and "Samples on CPU" not in merged.out
    assert "Samples on CPU 0" in session.report("event:PAGE-FAULTS", "cpu:0").out


def test_image_filter_and_buffer_settings(session, work):
    wanted, other = build(work / "wanted", "simple.c"), build(work / "other", "simple.c")
    session.start("--image=./wanted", "--buffer-size=65536", "--cpu-buffer-size=4096",
                  "--buffer-watershed=1024", "--kernel-range=1000,0x2000", "--verbose")
    run(wanted)
    run(other)
    assert set(session.counts(by="application")) == {str(wanted)}
    status = session.ctl("--status").out
    assert f"Image filter: {wanted}\n" in status and "CPU buffer size: 4096\n" in status
    assert "window: " in (session.path / "log").read_text()


def test_two_daemons_are_independent(work):
    first, second = Session(work / "a/b" / ("c" * 120)).start(), Session(work / "two").start()
    first.ctl("--reset")
    run(build(work / "simple", "simple.c"))
    first.ctl("--reset")
    first.ctl("--shutdown")
    second.expect_hot("hot", work / "simple")
    first.report(work / "simple", status=1)


@pytest.mark.parametrize("words,phrase", [
    (["--event=cpu-clok"], "nearest names are cpu-clock"), (["--event=cycles:0"], "above zero"),
    (["--event=cycles:-5"], "above zero"), (["--event=cycles:9223372036854775808"], "2^63"),
    (["--event=cpu-clock:100"], "kernel's limit"), (["--event=SPU_CYCLES:10"], "kernel's limit"),
    (["--event=cycles:100,000"], "without commas"), (["--event=cycles::0:0:0"], "neither"),
    (["--event=cpu-clock::7"], "unit mask"), (["--event=nopmu/x=1,y=2/"], "no PMU 'nopmu'"),
    (["--event="], "name is missing"), (["--frequency=99999999"], "kernel's limit"),
    (["--frequency=0"], "--frequency"), (["--separate=core"], "none, lib"),
    (["--callgraph=deep"], "--callgraph"), (["--stack-size=1M"], "64K"), (["--unwind=lbr"], "dwarf"),
    (["--vmlinux=/bin/sh"], "build ID"), (["--kernel-range=5,4"], "START,END"),
    (["--read-group=no such"], "no group"), (["--xen=x"], "Xen"), (["--s390hwsampbufsize=1"], "s390"),
    (["--setup"], "needs a setting"), (["--start", "--stop"], "one action"), (["begin"], "unexpected"),
    (["--stop", "--frequency=9"], "cannot be combined"), (["--strat"], "nearest is --start")])
def test_bad_input_leaves_the_session_alone(session, words, phrase):
    refused(session.ctl(*words, status=1), phrase)
    assert not session.path.exists()
    session.ctl("--frequency=50")
    before = snapshot(session.path)
    session.ctl(*words, status=1)
    assert snapshot(session.path) == before


def test_no_other_event_is_substituted(session, has_cycles):
    if has_cycles:
        pytest.skip("this machine has hardware counters")
    refused(session.ctl("--event=instructions", "--start", status=1), "cannot sample the event instructions")
    assert not re.search(r"^  instructions ", run("opctl", "-l").out, re.M)


def test_every_listed_software_event_can_be_set(session):
    listed = run("opctl", "--list-events").out.split("Software events:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listed.splitlines()]
    session.ctl(f"--event={','.join(names)}", "--start")
    assert "cpu-clock" in names and f"Event {len(names) - 1}:" in session.ctl("--status").out


def test_second_start_and_bad_directories(session, work):
    session.start()
    config = (session.path / "config").read_bytes()
    refused(session.ctl("--frequency=7", "--start", status=1), "already running")
    assert (session.path / "config").read_bytes() == config
    refused(Session("/proc/nowhere").ctl("--start", status=1), "/proc/nowhere")
    (work / "open").mkdir()
    (work / "open").chmod(0o777)
    refused(Session(work / "open").ctl("--start", status=1), "other users can write")


def test_the_daemons_failure_is_opctls(session, work):
    session.ctl("--init")
    (work / "victim").write_text("safe")
    (session.path / "control").mkdir()
    done = session.ctl("--start", status=1)
    assert "Profiler running" not in done.out
    (session.path / "control").rmdir()
    (session.path / "log").symlink_to(work / "victim")
    refused(session.ctl("--start", status=1), "log")
    assert (work / "victim").read_text() == "safe"


def test_config_as_an_editor_saves_it(session):
    session.ctl("--init")
    (session.path / "config").write_bytes(b"\xef\xbb\xbf# mine\r\n\r\n  Event = CPU-CLOCK:500000 \r\n")
    assert "Event 0: CPU-CLOCK:500000:0:1:1" in session.ctl("--status").out
    (session.path / "config").write_text("event=cycles\nfrequncy=5\n")
    refused(session.ctl("--start", status=1), "line 2", "frequncy")


def test_killed_daemon_keeps_what_was_dumped(session, work):
    program = build(work / "simple", "simple.c")
    session.start()
    run(program)
    session.ctl("--dump")
    before = session.counts(program)
    os.kill(session.pid(), signal.SIGKILL)
    while "not running" not in session.ctl("--status", status=None).out:
        time.sleep(0.01)
    assert session.counts(program) == before
    session.start()
    assert session.counts(program) == before


def test_stalled_daemon_counts_its_losses_and_recovers(session, work):
    program = build(work / "simple", "simple.c")
    session.ctl("--event=cpu-clock:250000", "--cpu-buffer-size=256", "--start")
    os.kill(session.pid(), signal.SIGSTOP)
    try:
        run("sh", "-c", "for i in $(seq 4000); do /bin/true; done")
        waiting = start_paused(build(work / "lives", "lives.c"), "wait")
        assert "did not answer" in session.report(status=None).err
    finally:
        os.kill(session.pid(), signal.SIGCONT)
    session.ctl("--dump")
    resume(waiting)
    run(program)
    assert re.search(r"warning: \d{4,} of \d+ cpu-clock samples .* were lost", session.report().err)
    session.expect_hot("hot", work / "lives")
    session.expect_hot("hot", program)


def test_who_may_read_and_steer(session, work):
    public, private = build(work / "public", "simple.c"), build(work / "private", "simple.c", "-DHOT=secret")
    hidden = build(work / "closed/hidden", "simple.c", "-DHOT=hidden_away")
    private.chmod(0o700)
    hidden.parent.chmod(0o700)
    session.start("--read-group=61003", env=SUDO)
    for program in (public, private, hidden):
        run(program)
    for reader in ({"user": SUDOER}, {"user": STRANGER, "extra_groups": [61003]}):
        session.ctl("--dump", **reader)
        counts = session.counts(**reader)
        assert counts["hot"] > 100 and not counts["secret"] and not counts["hidden_away"]
        refused(session.ctl("--stop", status=1, **reader), "only root")
    assert session.counts()["secret"] > 100
    refused(session.report(user=STRANGER, status=1), "Permission denied")
    refused(session.ctl("--dump", user=STRANGER, status=1), "Permission denied")
    assert not any(file.stat().st_mode & 0o111 for file in (session.path / "images").iterdir())

    ask = ("import socket,sys; s=socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
           "s.connect(sys.argv[1]); s.send(b'shutdown'); print(s.recv(999))")
    assert "only root" in run("/usr/bin/python3", "-c", ask, session.path / "control", user=SUDOER).out
    assert "Daemon running" in session.ctl("--status").out


def test_a_chroots_binary_is_as_private_as_its_folder(session, work):
    build(work / "closed/jail/app", "simple.c", "-static", "-DHOT=secret")
    (work / "closed").chmod(0o700)
    session.start(env=SUDO)
    run("chroot", "closed/jail", "/app")
    assert session.counts()["secret"] > 100 and not session.counts(user=SUDOER)["secret"]


def test_the_daemon_ends_when_its_directory_is_removed(session):
    pid = session.start().pid()
    session.ctl("--stop")
    run("rm", "-r", session.path)
    run("timeout", "20", "sh", "-c", f"while grep -qs '^State:.[^Z]' /proc/{pid}/status; do sleep 0.1; done")


def test_silent_clients_block_nobody(session):
    session.start()
    clients = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(40)]
    for client in clients:
        client.connect(str(session.path / "control"))
    clients[-1].send(b"\xff" * 5000)
    assert "Daemon running" in session.ctl("--status").out
    for client in clients:
        client.close()


def test_the_daemon_links_no_parser_of_binaries(tools):
    libraries = subprocess.check_output(["ldd", tools / "opscoped"], text=True)
    assert not re.search(r"libbfd|libdw|libopcodes", libraries)
    assert "libelf" not in run("readelf", "--dynamic", tools / "opscoped").out  # libbpf has it, for our own programs
