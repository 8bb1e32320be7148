"""Off-CPU profiles, against what the workload's own clocks saw."""
import collections
import os
import re
import time

import pytest
from pytest import approx

from support import ROOT, STRANGER, disk_use, needs_root, refused, run, start_deadlocked, truths

pytestmark = needs_root
ASLEEP, READY = "[sleeping]", "[waiting for a CPU]"


def seconds(stacks, *frames):
    return sum(count for stack, count in stacks.items() if set(frames) <= set(stack)) / 1e6


def test_a_sleep_and_a_computation_add_up_to_the_wall_clock(session, waits):
    truth = truths(session.operf("--event=off-cpu,cpu-clock:250000", waits, "nap"))
    off, on = session.stacks("event:off-cpu"), session.stacks("event:cpu-clock")
    assert seconds(off, "nap") == approx(truth["nap"], rel=0.05)
    assert seconds(off, "nap", ASLEEP) == approx(0.3, rel=0.05)
    assert seconds(off, "nap_and_compute") + 250 * seconds(on, "nap_and_compute") == approx(truth["wall"], rel=0.05)
    assert all(stack[-1] in (ASLEEP, READY) for stack in off)


def test_stacks_too_short_to_find_the_sleeper_are_pointed_out(session):
    session.operf("--event=off-cpu", "--callgraph=4", "sleep", "0.1")
    assert "stacks of 4 frames" in session.report("--symbols").err


def test_a_comparison_gives_the_totals_and_claims_no_test(session):
    totals = []
    for command in (["sleep", "0.5"], ["sleep", "0.1"]):
        session.operf("--event=off-cpu", *command)
        totals.append(session.total())
    notes = session.report("-l", "{", "session:previous", "}", "{", "}").err
    assert "from {} to {} microseconds".format(*totals) in notes and "no change" not in notes


def test_notes_keep_microseconds_and_samples_apart(session, waits):
    totals = []
    for _ in range(2):
        session.operf("--event=off-cpu,cpu-clock", "--callgraph=2", waits, "nap")
        totals.append({event: session.total(f"event:{event}") for event in ("off-cpu", "cpu-clock")})
    compared = session.report("-l", "{", "session:previous", "}", "{", "}").err
    cuts = session.report("--callgraph").err
    for event, unit in (("off-cpu", "microseconds"), ("cpu-clock", "samples")):
        assert f"from {totals[0][event]} to {totals[1][event]} {unit} of {event}" in compared
        assert re.search(rf"of the stacks of {event} \(\d+ of {totals[1][event]}( {unit})?\) are cut", cuts)
    notes = session.tool("opannotate", "--source", waits).err
    assert f"[off-cpu] ({totals[1]['off-cpu']} microseconds): a wait is on no line" in notes


def test_waiting_for_a_cpu_is_not_sleep(session, waits):
    session.operf("--event=off-cpu", waits, "compete")
    stacks = session.stacks()
    assert seconds(stacks, "compete", READY) > 0.35 and seconds(stacks, "compete", ASLEEP) < 0.02


@pytest.mark.parametrize("bpf", ["on", "off"])
def test_many_short_sleeps_keep_their_time(session, waits, bpf):
    done = session.operf("--event=off-cpu", "--stack-size=4K", waits, "blink", env={"OPSCOPE_BPF": bpf})
    truth, stacks = truths(done), session.stacks()
    assert seconds(stacks, "nap") == approx(truth["nap"], rel=0.05)
    # The switch itself is partly the thread's CPU time, and partly off its CPU.
    assert seconds(stacks, "blink") == approx(truth["blink"], rel=0.35)
    assert ("every switch" in done.err) == (bpf == "off")
    assert disk_use(session.path / "samples") < 100000


def test_every_format_is_in_microseconds(session, waits, work):
    session.operf("--event=off-cpu:u", waits, "nap")
    total = sum(session.stacks().values())
    assert total > 600000 and session.total() == session.total("-l") == total
    assert session.counts()["nap"] == approx(300000, rel=0.05)
    for view in ([], ["-l"], ["--tree"], ["--callgraph"], ["--timeline"], ["-l", "{", "}", "{", "}"]):
        assert "Microseconds" in session.report(*view).out
    session.report("--xml", "-o", "report.xml")
    run("xmllint", "--noout", "--schema", ROOT / "doc/opreport.xsd", "report.xml")
    assert str(total) in session.report("--format=callgrind").out
    session.report("--format=pprof", "-o", "profile.pb.gz")
    assert "nanoseconds" in run("go", "tool", "pprof", "-raw", "profile.pb.gz").out
    assert "usleep(300000)" in session.annotate("--source").out


def test_a_wait_that_began_before_and_never_ends(session, waits):
    with start_deadlocked(waits) as process:
        run("timeout", "--preserve-status", "-sINT", "1.5", "operf", "-d", session.path, "-t", "--event=off-cpu",
            f"--pid={process.pid}")
    by_thread = collections.Counter()
    for row in session.rows():
        by_thread[row["tid"]] += int(row["samples"])
    assert len(by_thread) == 2 and min(by_thread.values()) == approx(max(by_thread.values()), rel=0.05)
    assert seconds(session.stacks(), "want_lock", ASLEEP) == approx(max(by_thread.values()) / 1e6, rel=0.05)


def test_the_daemon_counts_no_time_while_it_is_stopped(session, waits):
    with start_deadlocked(waits):
        session.ctl("--event=off-cpu", "--window=1", "--start")
        time.sleep(0.5)
        session.ctl("--stop")
        time.sleep(1)
        session.ctl("--start")
        time.sleep(0.5)
        session.ctl("--shutdown")
    recorded = session.json("--timeline")["span"]["seconds"]
    assert seconds(session.stacks(waits), "want_lock") == approx(recorded, rel=0.05)
    assert not [stack for stack in session.stacks() if "kthread" in stack and stack[-1] == ASLEEP]


def test_it_needs_privilege_and_says_so(session, work):
    os.chown(work, STRANGER, STRANGER)
    refused(session.operf("--event=off-cpu", "true", user=STRANGER, status=None), "off-cpu", "root")
