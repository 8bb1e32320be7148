"""The daemon as a guest: its whole cost, its budget, a failing helper, and requests that must not harm it."""
import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import MB, STRANGER, SUDOER, build, needs_root, refused, run, wait_until

pytestmark = needs_root
FLOOD = """
import socket, sys
while True:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect(sys.argv[1])
        client.send(b"flush")
        client.recv(99)
"""
FAULTS = """
#include <sys/mman.h>
int main(void)
{
    for (char *page = mmap(0, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);; madvise(page, 1, MADV_DONTNEED))
        *page = 1;
}
"""


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def status(session):
    return session.ctl("--status").out


def taken(session):
    return int(re.search(r"Samples taken: (\d+)", status(session))[1])


def children(session):
    return [int(pid) for pid in run("pgrep", "-P", str(session.pid()), status=None).out.split()]


def helper_of(session):
    return int(run("pgrep", "-x", "-r", "R,S,D,T", "-P", str(session.pid()), "opscope-cfi").out)


def kernel_seconds(session):
    """The CPU time of the daemon and of its children, living or ended."""
    ticks = 0
    for pid in (session.pid(), *children(session)):
        with contextlib.suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def ring_bytes(session):
    maps = re.findall(r"^(\w+)-(\w+) .*\[perf_event\]", Path(f"/proc/{session.pid()}/maps").read_text(), re.M)
    return sum(int(end, 16) - int(start, 16) for start, end in maps)


def size_after(label, text):
    number, unit = re.search(label + r".*?([\d.]+) ([KM])B of memory", text).groups()
    return float(number) * (MB if unit == "M" else 1024)


def whole_percent(session, program, *args):
    stacks = {stack: n for stack, n in session.stacks(program, *args).items() if "leaf" in stack}
    assert sum(stacks.values()) > 100
    print(session.report("--tree", program, *args).err)  # A failure then shows why stacks were cut.
    return 100 * sum(n for stack, n in stacks.items() if stack[1] == "_start") / sum(stacks.values())


def new_program(work, name, level="-O2"):
    return build(work / name, "stacks.c", "-fomit-frame-pointer", level)


def window_count(session):
    return int(re.search(r"windows: (\d+)", session.ctl("--verify").out)[1])


def bpf_seconds(text):
    """The kernel charges this time to the threads that are sampled."""
    return sum(map(float, re.findall(r"the BPF programs: ([\d.]+) s of CPU", text)))


def test_status_gives_the_whole_cost(session, work):
    session.start("--callgraph=256", "--frequency=4000")
    compile_ = ("g++", "-O2", "-c", Path(__file__).parent.parent / "bench/job.cc", "-o", "/dev/null")
    for _ in range(2):
        run("timeout", "1.5", *compile_, status=None)
        session.ctl("--dump")
        os.kill(helper_of(session), signal.SIGKILL)
    run(new_program(work, "last"), "plain")
    session.ctl("--stop")
    before, text, after = kernel_seconds(session), status(session), kernel_seconds(session)
    said, own, helpers = (float(re.search(label + r": ([\d.]+) s of CPU", text)[1])
                          for label in ("Daemon cost", "the daemon", "the helpers"))
    # The kernel rounds each of its figures down to a tick.
    assert before - 0.02 <= said - bpf_seconds(text) <= after + 0.08
    assert helpers >= 0.02 and own + helpers + bpf_seconds(text) == pytest.approx(said, abs=0.021)
    assert size_after("the rings", text) == pytest.approx(ring_bytes(session), rel=0.01)
    assert size_after("Daemon cost", text) == pytest.approx(
        sum(size_after(f"the {part}:", text) for part in re.findall("of which the (.*?):", text)), rel=0.01)
    assert "Budget" not in text


def test_helpers_have_ordinary_priority_and_stacks_stay_whole_on_a_saturated_machine(session, work):
    hog, program = build(work / "hog", "simple.c"), new_program(work, "stacks")
    session.start("--callgraph=256")
    os.kill(helper_of(session), signal.SIGKILL)  # The next one is started by a thread of raised priority.
    with contextlib.ExitStack() as hogs:
        for _ in range(4 * os.cpu_count()):
            hogs.enter_context(running(hog, "60"))
        run(program, "plain")
        assert whole_percent(session, program) >= 99
    assert os.getpriority(os.PRIO_PROCESS, helper_of(session)) >= 0
    assert "Samples lost: 0\n" in status(session)


def test_a_stopped_helper_is_shown_and_replaced(session, work):
    program = new_program(work, "stacks")
    session.start("--callgraph=256", "--frequency=500", f"--image={program}")
    stopped = helper_of(session)
    os.kill(stopped, signal.SIGSTOP)
    wait_until(lambda: "Problem: opscope-cfi is stopped" in status(session))
    run(program, "plain")  # It ends before any of its rules are known.
    wait_until(lambda: "Failures of opscope-cfi: 1; the last time it was stopped" in status(session))
    assert whole_percent(session, program) >= 99
    wait_until(lambda: stopped not in children(session))
    assert "Problem" not in status(session) and "Samples lost: 0\n" in status(session)
    assert "opscope-cfi was stopped" in session.log() and "opscope-cfi runs again" in session.log()


@pytest.mark.parametrize("request_", ["--dump", "--stop"], ids=["sampling", "paused"])
def test_a_helper_that_is_stopped_while_idle_is_replaced(session, work, request_):
    session.start("--callgraph=256", f"--image={new_program(work, 'stacks')}")
    session.ctl(request_)
    stopped = helper_of(session)
    os.kill(stopped, signal.SIGSTOP)
    wait_until(lambda: "opscope-cfi runs again" in session.log())
    assert helper_of(session) != stopped


def test_a_recorder_that_is_behind_keeps_stacks_whole(session, work):
    program = new_program(work, "stacks")
    session.start("--callgraph=256", "--frequency=500", "--cpu-buffer-size=8000", f"--image={program}")
    os.kill(session.pid(), signal.SIGSTOP)
    try:
        run(program, "plain")
        time.sleep(5.5)  # The samples are then older than the longest wait for a rule.
    finally:
        os.kill(session.pid(), signal.SIGCONT)
    assert whole_percent(session, program) >= 99


def test_a_lower_rate_keeps_the_totals_of_counted_events(session, work):
    program = work / "faults"
    run("gcc", "-xc", "-", "-o", program, input=FAULTS.encode())
    session.start("--event=page-faults:1000", "--max-cpu=0.001%", f"--image={program}")
    with running(program) as faulter:
        wait_until(lambda: session.log().count("a lower rate") >= 7, seconds=60)
        faulter.send_signal(signal.SIGSTOP)
        faults = int(Path(f"/proc/{faulter.pid}/stat").read_text().rsplit(")", 1)[1].split()[7])
    # All processes on a CPU share its counter, so the share of one is an estimate.
    assert session.total(program, "event:page-faults") == pytest.approx(faults / 1000, rel=0.05)


def test_a_reset_succeeds_although_the_trash_cannot_be_emptied(session, work):
    session.start()
    run(build(work / "simple", "simple.c"), "0.1")
    session.ctl("--stop")
    (session.path / "samples/current/fixed").touch()
    if run("chattr", "+i", session.path / "samples/current/fixed", status=None).returncode:
        pytest.skip("files cannot be made immutable here")
    try:
        session.ctl("--reset")
        assert taken(session) == 0 and "their space is not free yet" in session.log()
    finally:
        run("chattr", "-i", *session.path.glob("samples/*/fixed"))


@pytest.mark.parametrize("stand_in", [None, "/bin/false"], ids=["missing", "failing"])
def test_a_helper_that_cannot_start_is_tried_again(session, work, tools, stand_in):
    folder = work / "bin"
    folder.mkdir()
    for name in ("opctl", "opscoped", *(path.name for path in tools.glob("opscope-*"))):
        shutil.copy(tools / name, folder)
    program = new_program(work, "stacks")
    session.tool(folder / "opctl", "--event=cpu-clock", "--frequency=2000", "--callgraph=256", "--start")
    (folder / "opscope-cfi").rename(folder / "aside")
    if stand_in:
        shutil.copy(stand_in, folder / "opscope-cfi")
    os.kill(helper_of(session), signal.SIGKILL)
    run(program, "plain")
    assert whole_percent(session, program) == 0
    assert "opscope-cfi, which reads unwind information, had failed" in session.report("--tree", program).err
    assert "Problem: opscope-cfi could not be started" in status(session)

    (folder / "aside").rename(folder / "opscope-cfi")
    wait_until(lambda: run(program, "plain") and "Problem" not in status(session))
    session.ctl("--mark=healed")
    run(program, "plain")
    assert whole_percent(session, program, "--since=mark:healed") >= 99


def test_status_counts_the_open_window_and_leaves_it_open(session, work):
    program = build(work / "simple", "simple.c")
    session.start("--window=3600")
    run(program, "0.3")
    counts = [taken(session) for _ in range(10)]
    assert counts == sorted(counts) and counts[0] >= 540
    session.ctl("--stop")
    assert window_count(session) <= 2  # An hour may have ended.
    assert taken(session) == session.total() >= counts[-1]
    session.ctl("--reset")
    assert taken(session) == 0


def test_status_answers_while_the_disk_is_stuck(session, work):
    program, stuck = build(work / "simple", "simple.c"), work / "stuck"
    library = build(work / "stuck.so", "stuck_disk.c", "-shared", "-fPIC")
    session.start("--window=1", env={"LD_PRELOAD": str(library), "STUCK_WHILE": str(stuck)})
    stuck.touch()
    try:
        dump = subprocess.Popen(["opctl", f"--session-dir={session.path}", "--dump"])
        before = taken(session)
        run(program, "0.3")
        wait_until(lambda: "Problem: samples have been waiting for the disk" in status(session))
        assert taken(session) >= before + 540 and dump.poll() is None
    finally:
        stuck.unlink()
    assert dump.wait() == 0
    assert session.counts(program)["hot"] >= 540 and "Problem" not in status(session)


def test_a_flood_of_flushes_does_not_fragment_the_history(session, work):
    program = build(work / "simple", "simple.c")
    session.start("--window=3600", f"--read-group={SUDOER}")
    began = time.monotonic()
    flood = ("/usr/bin/python3", "-c", FLOOD, session.path / "control")
    with running(*flood, user=STRANGER, group=SUDOER) as flooder:
        wait_until(lambda: window_count(session) >= 10)
        run(program, "0.3")
        assert session.counts(program, user=SUDOER)["hot"] >= 540
        assert "Daemon running" in status(session) and flooder.poll() is None
    assert window_count(session) <= 10 + (time.monotonic() - began) / 5 + 1


@pytest.mark.needs_quiet
def test_a_tiny_cap_lowers_the_cost_and_keeps_the_totals(session, work):
    program = build(work / "simple", "simple.c")
    session.start("--callgraph=256", "--frequency=10000", f"--image={program}", "--unwind=dwarf")
    run(program, "0.5")
    spent = kernel_seconds(session)
    run(program, "3")
    cap = (kernel_seconds(session) - spent) / 3 / 6  # a sixth of the full cost of copies, in CPUs
    session.ctl("--shutdown")
    session.ctl(f"--max-cpu={100 * cap / os.cpu_count():.4f}%", "--unwind=auto", "--start")
    with running(program, "600") as hog:
        def hog_seconds():
            return int(Path(f"/proc/{hog.pid}/schedstat").read_text().split()[0]) / 1e9

        wait_until(lambda: "a lower rate" in session.log(), seconds=60)
        time.sleep(4)  # The rate falls by one step a second.
        session.ctl("--mark=from")
        began, spent, burnt = time.monotonic(), kernel_seconds(session), hog_seconds()
        time.sleep(8)
        spent, burnt = kernel_seconds(session) - spent, hog_seconds() - burnt
        elapsed = time.monotonic() - began
        session.ctl("--mark=until")
        assert "giving up detail to stay within max-cpu: copies of binaries postponed" in status(session)
    assert spent <= 1.5 * cap * elapsed + 0.03  # Three figures are rounded to ticks.
    period = (program, "--since=mark:from", "--until=mark:until")
    assert session.total(*period) == pytest.approx(10000 * burnt, rel=0.1)
    notes = session.report("--tree", *period).err
    assert re.search(r"for [\d.]+ s the daemon gave up detail.*a lower rate", notes)
    assert "gave them up to stay within its budget" in notes and "Samples lost: 0\n" in status(session)

    session.ctl("--stop")
    # The log is watched, because asking for the status this often would cost more than the cap.
    wait_until(lambda: "a lower rate" not in re.findall("budget: .*", session.log())[-1], seconds=60)


def test_the_rings_fit_in_max_memory(session):
    limit = max(16, os.cpu_count()) * MB
    session.start("--callgraph=256", "--frequency=10000", f"--max-memory={limit}")
    assert 0 < ring_bytes(session) <= limit / 3 and "to fit in max-memory" in session.log()
    assert f"Budget: {limit / MB:.1f} MB of memory" in status(session)


def test_a_shortage_of_memory_costs_caches_and_then_detail(session, work):
    library = build(work / "ballast.so", "ballast.c", "-shared", "-fPIC")
    program = new_program(work, "stacks")
    session.start("--callgraph=256", "--frequency=500", "--max-memory=64M",
                  env={"LD_PRELOAD": str(library), "FREE_AT": str(work / "free")})
    wait_until(lambda: "within max-memory: copies of binaries postponed" in session.log())
    assert "Times caches were dropped: 1" in status(session)
    (work / "free").touch()
    wait_until(lambda: "at full detail" in session.log())
    run(program, "plain")
    assert whole_percent(session, program) >= 99 and "the daemon gave up detail" in session.report().err


def test_the_preset_has_a_budget(session):
    session.ctl("--preset=service", "--start")
    cpus = os.cpu_count()
    assert f"Budget: {cpus}% of one CPU, {128 + 2 * cpus}.0 MB of memory" in status(session)


@pytest.mark.parametrize("flag", ["--max-cpu=101", "--max-cpu=-1%", "--max-cpu=nan", "--max-cpu=1%%", "--max-cpu=half",
                                  "--max-memory=1M", "--max-memory=plenty"])
def test_bad_budgets(session, flag):
    refused(session.ctl(flag, status=1), flag.split("=")[0])
