"""Traces of programs whose waits, calls and bytes are known."""
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pytest import approx

from support import (ROOT, STRANGER, build, disk_use, needs, needs_root, refused, run, sanitized, start_deadlocked,
                     truths, wait_until)

pytestmark = [needs_root, pytest.mark.usefixtures("work")]
OPTRACE = sanitized("optrace")  # for reading


def report(*args, **options):
    return json.loads(run(OPTRACE, "--report", "--format=json", *args, **options).out)


def events(*args):
    return json.loads(run(OPTRACE, "--list", "--format=json", *args).out)["events"]


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_a_threads_time_by_state(waits):
    truth = truths(run("optrace", waits, "nap"))
    trace = report()
    thread = by_name(trace["threads"])["napper"]
    assert thread["sleeping_ns"] == approx(0.3e9, rel=0.05)
    assert thread["running_ns"] == approx(truth["cpu"] * 1e9, rel=0.05)
    assert sum(value for key, value in thread.items() if key.endswith("_ns")) == approx(truth["wall"] * 1e9, rel=0.05)
    assert (trace["ending"], trace["lost"], len(trace["threads"])) == ("whole", 0, 2)
    listed = events()
    assert [event["time_ns"] for event in listed] == sorted(event["time_ns"] for event in listed)
    assert {"start", "exit", "run", "block", "wake"} <= {event["event"] for event in events("--thread=nap*")
                                                         + events(f"--thread={thread['tid']}")}


def test_the_trace_before_the_last(waits):
    run("optrace", waits, "nap")
    refused(run(OPTRACE, "--report", "--session=previous", status=None))
    run("optrace", "true")
    assert "napper" in by_name(report("--session=previous")["threads"]).keys() - by_name(report()["threads"])


def test_a_contended_lock_has_its_name_time_and_caller(waits):
    truth = truths(run("optrace", waits, "lock"))
    locks = report()["locks"]
    assert (locks[0]["variable"], locks[0]["kind"], locks[0]["count"]) == ("big_lock", "lock", 1)
    assert locks[0]["total_ns"] == locks[0]["longest_ns"] == approx(truth["lock"] * 1e9, rel=0.05)
    assert "want_lock" in locks[0]["callers"][0]["stack"]
    assert [lock["kind"] for lock in locks if (lock["variable"] or "").startswith("ready")] == ["condition"]
    waiter = next(event["tid"] for event in events("--groups=lock") if event.get("variable") == "big_lock")
    assert locks[0]["pid"] in [event.get("by_tid") for event in events(f"--thread={waiter}")]
    assert "big_lock" in run(OPTRACE, "--report").out


def test_bytes_through_a_pipe_and_a_socket(waits):
    run("optrace", "--groups=ipc", waits, "pipe")
    files = report()["files"]
    pipe, = [row for row in files if row["writes"] == 300]
    assert pipe["name"].startswith("pipe:") and pipe["written_bytes"] == pipe["read_bytes"] == 300000
    sockets = [row for row in files if row["name"].startswith("socket:")]
    assert sorted((row["read_bytes"], row["written_bytes"]) for row in sockets) == [(0, 77), (77, 0)]
    assert {row["group"] for row in files} == {"ipc"}


def test_a_descriptor_that_is_used_again_keeps_no_old_name(waits, work):
    run("optrace", "--groups=io", waits, "files")
    trace = report()
    files = by_name(trace["files"])
    for number in range(1, 100):
        row = files[f"{work}/file {number} <&>"]
        assert (row["reads"], row["read_bytes"], row["writes"], row["written_bytes"]) == (1, number, 1, number)
    assert (files[f"{work}/copy"]["written_bytes"], files[f"{work}/copy"]["errors"]) == (60, 1)
    assert sum(bucket["count"] for bucket in by_name(trace["histograms"])["write"]["buckets"]) == 100
    xml = ElementTree.fromstring(run(OPTRACE, "--report", "--format=xml").out)
    assert {node.get("name"): int(node.get("reads")) for node in xml.iter("file")} == {
        name: row["reads"] for name, row in files.items()}
    assert len(ElementTree.fromstring(run(OPTRACE, "--list", "--format=xml").out).findall("event")) == len(events())


def test_without_bpf_files_go_by_their_descriptors(waits):
    assert "not named" in run("optrace", "--groups=io", waits, "files", env={"OPSCOPE_BPF": "off"}).err
    assert sum(row["written_bytes"] for row in report()["files"]) == 5050 + 60


def test_signals_and_faults(waits):
    run("optrace", waits, "signals")
    assert report()["signals"] == [{"name": "SIGUSR1", "sent": 7, "received": 7}]
    assert len([event for event in events("-g", "fault") if event.get("variable", "").startswith("table+")]) == 150


def test_calls_of_a_function(waits):
    truth = truths(run("optrace", "-g", "none", f"--function={waits}:recurse", "-f", "nap", "-f", "libc:usleep",
                       waits, "functions"))
    functions = by_name(report()["functions"])
    assert (functions["recurse"]["count"], functions["recurse"]["unfinished"]) == (503, 2)
    for name in ("nap", "usleep"):
        assert functions[name]["total_ns"] == approx(truth["nap"] * 1e9, rel=0.05)
    refused(run("optrace", "--function=recurs", waits, "0", status=None), "recurs")


@needs("g++")
def test_an_exception_passes_through_a_probed_function(work):
    (work / "throw.cc").write_text("""
        __attribute__((noipa)) int odd(int n) { if (n % 2) throw n; return n; }
        int main() { int caught = 0;
            for (int i = 0; i < 10; i++) try { odd(i); } catch (int) { caught++; }
            return caught != 5; }""")
    run("optrace", "-g", "none", "--function=odd", build(work / "throw", work / "throw.cc", compiler="g++"))
    assert [row["count"] for row in report()["functions"]] == [10]


@needs("go")
def test_go_survives_its_probes(work):
    run("go", "build", "-o", "hot", shutil.copy(ROOT / "tests/workloads/hot.go", work))
    run("optrace", "-g", "none", "--function=main.main", "./hot")
    assert [row["count"] for row in report()["functions"]] == [1]


@pytest.mark.parametrize("flags, written", [([], 2004), (["--paused"], 2003)])
def test_regions_marks_and_pauses(waits, flags, written):
    truth = truths(run("optrace", *flags, waits, "library"))
    trace = report()
    regions = by_name(trace["regions"])
    assert regions["inner"]["count"] == 1000 and regions["outer"]["total_ns"] == approx(truth["outer"] * 1e9, rel=0.05)
    assert [mark["name"] for mark in trace["marks"]] == ['ready, <at> "last"', "done"]
    assert by_name(trace["files"])["/dev/null"]["written_bytes"] == written
    assert by_name(report("--since=mark:done")["files"])["/dev/null"]["written_bytes"] == 3
    early = events("--until=50ms", "--groups=IO, user")
    assert all(event["time_ns"] - event.get("duration_ns", 0) <= 50e6 for event in early)
    assert {event["group"] for event in early} <= {"io", "user", "trace"}


def test_chromes_slices_nest(waits):
    run("optrace", waits, "library")
    items = json.loads(run(OPTRACE, "--report", "--format=chrome").out)["traceEvents"]
    slices = sorted((round(item["ts"] * 1000), -round(item["dur"] * 1000)) for item in items if item["ph"] == "X")
    ends = []
    for start, less in slices:
        ends = [end for end in ends if end > start]
        assert not ends or start - less <= ends[-1]
        ends.append(start - less)
    assert [item["name"] for item in items].count("inner") == 1000
    assert {"process_name", "thread_name", "sleeping", "done"} <= {item["name"] for item in items}


def test_a_running_process_that_is_stuck(waits):
    with start_deadlocked(waits) as process:
        run("timeout", "--preserve-status", "-sINT", "1.5", "optrace", f"--pid={process.pid}")
    trace = report()
    assert (trace["locks"][0]["variable"], trace["locks"][0]["unfinished"]) == ("big_lock", 1)
    assert [thread["sleeping_ns"] for thread in trace["threads"]] == approx([trace["duration_ns"]] * 2, rel=0.05)


def test_inside_a_pid_namespace(waits):
    run("unshare", "--pid", "--fork", "--mount-proc", "optrace", waits, "pipe")
    trace = report()
    assert len(trace["threads"]) == 2 and 300000 in [row["read_bytes"] for row in trace["files"]]


def test_a_loss_is_counted_where_it_falls(waits):
    assert "were lost" in run("optrace", "--groups=io", waits, "lose").err
    trace = report()
    writes = sum(row["writes"] for row in trace["files"])
    assert trace["lost"] > 0 and trace["lost"] + writes == approx(400000, rel=0.002)  # names are records too
    lines = run("optrace", "--list").out.splitlines()
    assert "/dev/null" in lines[20] and any(" lost " in line for line in lines[20:-2])
    assert any("/after" in line for line in lines[-4:])


def test_a_size_limit_ends_the_trace_and_not_the_command(waits):
    done = run("optrace", "--max-size=256k", "sh", "-c", f"{waits} 500000; exit 7", status=7)
    assert "--max-size" in done.err and report()["ending"] == "limit"
    assert f"optrace: {report()['event_count']} events" in done.err
    assert 128 << 10 < disk_use("opscope_trace/samples") <= 300 << 10  # with its tables and folders


def test_a_killed_optrace_leaves_a_trace_and_no_probe(waits):
    def probes():
        return run("unshare", "-m", "sh", "-c", "mkdir -p t; mount -t tracefs - t; cat t/[uk]probe_events",
                   status=None).out

    before, mounts = probes(), Path("/proc/self/mounts").read_text()
    with start_deadlocked(waits) as process:
        tracer = subprocess.Popen(["optrace", "--function=nap", f"--pid={process.pid}"], stderr=subprocess.DEVNULL)
        wait_until(lambda: "name=nap" in run("optrace", "--list", status=None).out)
        tracer.send_signal(signal.SIGKILL)
        tracer.wait()
        code = run("gdb", "-batch", "-ex", "x/i nap", "-p", str(process.pid)).out
    trace = report()
    assert trace["ending"] == "broken" and trace["functions"][0]["count"] > 0
    assert "<nap>" in code and "int3" not in code and "brk" not in code
    assert (probes(), Path("/proc/self/mounts").read_text()) == (before, mounts)


def test_without_privilege_it_records_switches_and_marks(waits, work):
    os.chown(work, STRANGER, STRANGER)
    said = run("optrace", waits, "library", user=STRANGER).err
    trace = report()
    assert "root" in said and "lock" in said and any("root" in note["text"] for note in trace["notes"])
    assert len(trace["marks"]) == 2 and trace["threads"][0]["sleeping_ns"] >= 0.1e9 and not trace["files"]


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_configuration_turns_groups_and_events_on_and_off(waits, encoding, newline):
    with open("trace.xml", "w", encoding=encoding, newline=newline) as file:
        file.write('<optrace>\n<!-- files only -->\n<group name="all" enabled="No"/>\n<Group name=" IO ">\n'
                   '<event name="pread" enabled="off"/>\n</Group>\n<event name="exit"/>\n</optrace>\n')
    run("optrace", "--config=trace.xml", waits, "files")
    assert {event["event"] for event in events() if event["group"] != "trace"} == {
        "read", "write", "sendfile", "fsync", "exit"}


@pytest.mark.parametrize("text, phrase", [
    ("", "line 1"), ("<trace/>", "<optrace>"), ("<optrace>\n\n<group>\n</optrace>", "line 4"),
    ('<optrace>\n<group name="disk"/></optrace>', "line 2: there is no group 'disk'"),
    ('<optrace>\n<group name="io">\n<event name="futex"/></group></optrace>', "line 3: there is no event"),
    ('<optrace>\n<event name="read" enabled="maybe"/></optrace>', "line 2: enabled cannot be"),
    ('\n<!DOCTYPE optrace [<!ENTITY e SYSTEM "other.xml">]><optrace>&e;</optrace>', "line 2: a DOCTYPE"),
    ("<optrace>" + " " * (2 << 20), "1 MB")], ids=range(8))
def test_a_wrong_configuration_is_refused_with_its_line(text, phrase):
    Path("trace.xml").write_text(text)
    refused(run(OPTRACE, "--config=trace.xml", "touch", "ran", status=None), "trace.xml", phrase)
    assert os.listdir() == ["trace.xml"]


@pytest.mark.parametrize("words", [
    [], ["--report"], ["--groups=disk", "true"], ["--max-size=1K", "true"], ["--pid=x", "true"], ["./missing"],
    ["--report", "--list"], ["--format=json", "true"], ["--list", "--since=soon"]], ids=" ".join)
def test_bad_requests(words):
    refused(run("optrace", *words, status=None))


def test_opreport_points_to_optrace():
    run("optrace", "true")
    refused(run("opreport", "--session-dir=opscope_trace", status=None), "optrace")


def test_stored_waits_of_format_1_open_whole(work):
    run("tar", "-xf", ROOT / "tests/sessions/format-1-waits.tar.gz")
    assert run("optrace", "-d", "trace", "--list").out == Path("trace.txt").read_text()
    assert run("opreport", "--session-dir=off-cpu", "--format=folded").out == Path("off-cpu.folded").read_text()


def compiled(work, name, text, *flags):
    (work / name).write_text(text)
    run("g++" if name.endswith(".cc") else "gcc", "-O2", "-pthread", name, "-o", work / Path(name).stem, *flags)
    return work / Path(name).stem


@needs("g++")
def test_an_exception_passes_through_a_probed_c_function(work):
    compiled(work, "each.c", "void each(void (*f)(int)) { f(0); f(1); f(2); }", "-shared", "-fPIC", "-fexceptions")
    program = compiled(work, "main.cc", """
        extern "C" void each(void (*)(int));
        template <class T> __attribute__((noipa)) T twice(T n) {
            return [](T m) __attribute__((noipa)) { return m + m; }(n) + 1; }
        int main() { try { each([](int n) { if (n) throw n; }); } catch (int n) { return twice(n) - 3; } return 1; }
        """, work / "each")
    refused(run("optrace", "--function=int", program, status=None), "no function")
    run("optrace", "-g", "none", "--function=./each:each", "--function=twice", program)
    assert {row["name"]: (row["count"], row["unfinished"]) for row in report()["functions"]} == {
        "each": (1, 1), "twice": (1, 0)}


def test_a_function_that_ends_in_a_jump(work):
    program = compiled(work, "tail.c", """
        #include <unistd.h>
        #define APART __attribute__((noipa))
        APART int inner(int n) { return usleep(n) + 1; }
        APART int outer(int n) { return inner(2 * n); }
        APART int computed(int (*f)(int)) { return f(1); }
        APART int choose(int n) { switch (n) { case 0: return n + 4; case 1: return inner(50000); case 2: return 7 / n;
            case 3: return getpid() + 1; case 4: return getuid() + 2; default: return 9; } }
        APART int interpret(const char *at) { static void *const steps[] = { &&end, &&spin }; goto *steps[*at++];
            spin: for (volatile int i = 0; i < 30000000; i++); goto *steps[*at++]; end: return 0; }
        int main(void) { return outer(50000) + computed(inner) + choose(1) + interpret("\\1") - 3; }""")
    said = run("optrace", "-g", "none", *(f"-f{name}" for name in "outer inner computed choose interpret".split()),
               program).err
    rows = by_name(report()["functions"])
    assert {name: (row["count"], row["unfinished"]) for name, row in rows.items()} == {
        "outer": (1, 0), "inner": (3, 0), "computed": (1, 0), "choose": (1, 0), "interpret": (1, 0)}
    assert rows["interpret"]["total_ns"] > 3e6
    assert rows["outer"]["total_ns"] >= 100e6 and rows["choose"]["total_ns"] >= 50e6
    assert "computed may end in a jump" in said and "outer may" not in said and "choose may" not in said


def test_renamed_and_closed_files_and_a_fatal_signal(work):
    run("optrace", "/usr/bin/python3", "-c", """if 1:
        import os, contextlib
        os.mkdir("a")
        fd = os.open("a/one", os.O_WRONLY | os.O_CREAT)
        os.write(fd, b"1"); os.rename("a/one", "a/two")
        os.write(fd, b"22"); os.rename("a", "b")
        os.write(fd, b"333")
        with contextlib.suppress(OSError): os.write(99, b"")
        os.kill(os.getpid(), 15)""", status=-15)
    trace = report()
    files = by_name(trace["files"])
    assert [files[f"{work}/{name}"]["written_bytes"] for name in ("a/one", "a/two", "b/two")] == [1, 2, 3]
    assert [name.split(" of ")[0] for name, row in files.items() if row["errors"] and row["writes"]] == [
        "[descriptor 99"]
    assert {(row["name"], row["sent"], row["received"]) for row in trace["signals"]} == {
        ("SIGTERM", 1, 0), ("fatal", 0, 1)}


def test_a_thread_that_runs_a_program_does_not_run_on():
    run("optrace", "/usr/bin/python3", "-c",
        "import os, threading; threading.Thread(target=os.execvp, args=('sleep', ['sleep', '0.5'])).start()")
    assert sum(thread["running_ns"] for thread in report()["threads"]) < 0.4e9


@pytest.mark.parametrize("bpf", ["on", "off"])
def test_a_read_that_began_before_the_trace(bpf):
    with subprocess.Popen(["head", "-c5"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as head:
        wait_until(lambda: "pipe" in Path(f"/proc/{head.pid}/wchan").read_text())
        tracer = subprocess.Popen(["optrace", f"--pid={head.pid}"], stderr=subprocess.DEVNULL,
                                  env={**os.environ, "OPSCOPE_BPF": bpf})
        wait_until(lambda: "found" in run("optrace", "--list", status=None).out)
        time.sleep(0.2)
        head.communicate(b"12345")
        tracer.wait()
    read, = [row for row in report()["files"] if row["name"].startswith("pipe:")]
    assert (read["read_bytes"], read["unfinished"]) == (5, 0) and read["total_ns"] > 0.1e9


def test_a_damaged_trace_is_not_called_missing():
    run("optrace", "true")
    for path in filter(Path.is_file, Path("opscope_trace/samples/current").rglob("*")):
        path.write_bytes(path.read_bytes()[:200].ljust(path.stat().st_size, b"x"))
    refused(run("optrace", "--report", status=None), "damaged")
