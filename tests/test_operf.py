"""operf: what it follows, and how it ends."""
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import (STRANGER, Session, build, build_split, needs_root, refused, run, share)


def start_operf(session, *args, **options):
    process = subprocess.Popen(["operf", f"--session-dir={session.path}", *args], stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, text=True, **options)
    while (line := process.stderr.readline()) and "Profiler started" not in line:
        pass
    return process


def test_default_directory_children_and_threads(work):
    program = build_split(work)
    done = run("operf", "--lazy-conversion", "sh", "-c", f"{program} 0.5; echo done")
    assert done.out.endswith("done\n") and "operf: Profiler started\n\nProfiling done.\n" in done.err
    report = run("opreport", "--symbols")
    assert f"Using {work}/opscope_data/samples/ for samples directory." in report.err
    counts = Session(work / "opscope_data").counts(program)
    assert share(counts, "sixty") == pytest.approx(60, abs=4) and share(counts, "thirty") == pytest.approx(30, abs=4)


def test_a_binary_that_is_deleted_at_once(session, work):
    build(work / "simple", "simple.c")
    session.operf("-F", "5000", "sh", "-c", "cp simple brief; ./brief 0.05; rm brief")
    session.expect_hot("hot", "brief")


def test_previous_and_append(session, work):
    programs = [build(work / name, "simple.c", f"-DHOT={name}") for name in ("one", "two", "three")]
    session.operf(programs[0])
    session.operf(programs[1])
    session.operf("--append", programs[2])
    session.expect_hot("one", "session:previous")
    counts = session.counts()
    assert counts["two"] > 100 and counts["three"] > 100 and not counts["one"]


def test_status_input_and_arguments_pass_through(session):
    session.operf("sh", "-c", "exit 7", status=7)
    session.operf("sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    assert session.operf("cat", input=b"text").out == "text"
    assert session.operf("echo", "-g", "--help", "!#:+").out == "-g --help !#:+\n"
    assert session.operf("sh", "-c", "ls /proc/$$/fd").out.split() == ["0", "1", "2"]


@pytest.mark.parametrize("command,status", [("./missing", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_run_changes_nothing(session, work, command, status):
    session.operf(build(work / "simple", "simple.c"))
    before = sorted(session.path.glob("samples/**/*"))
    refused(session.operf(command, status=status), f"cannot run {command}")
    refused(session.operf("--event=nonsense", "true", status=1), "unknown event")
    assert sorted(session.path.glob("samples/**/*")) == before


def test_a_binary_for_another_machine_is_not_run_as_a_script(session, work):
    program = build(work / "simple", "simple.c")
    session.operf(program)
    before = sorted(session.path.glob("samples/**/*"))
    whole = program.read_bytes()
    for damaged in (whole[:18] + b"\xfe\xfe" + whole[20:], whole[:10]):
        program.write_bytes(damaged)
        refused(session.operf(program, status=126), "cannot run", "another kind of machine")
        refused(run("ocount", program, status=126), "cannot run")
    assert sorted(session.path.glob("samples/**/*")) == before
    program.write_text("echo with no first line\n")
    assert "with no first line" in session.operf(program).out


def test_the_search_for_a_command_passes_one_whose_loader_is_missing(work):
    build(work / "echo", "simple.c", "-Wl,--dynamic-linker=/nowhere")
    assert "hello" in run("env", f"PATH={work}:{os.environ['PATH']}", "ocount", "echo", "hello").out


def test_a_crash_is_said_to_be_the_command_s(session):
    done = session.operf("sh", "-c", "ulimit -c 0; kill -SEGV $$", status=-signal.SIGSEGV)
    assert "the command was ended by signal 11" in done.err


def test_output_never_replaces_a_program(session, work):
    program, script = build(work / "simple", "simple.c"), work / "run.sh"
    script.write_text("#!/bin/sh\n")
    session.operf(program)
    for path in (build(work / "other", "simple.c"), script):
        whole = path.read_bytes()
        refused(session.report("-o", path, status=1), "is a program")
        refused(run("ocount", "--output-file", path, "true", status=1), "is a program")
        refused(session.tool("opfdo", "--export=order", "-o", path, program, status=1), "is a program")
        assert path.read_bytes() == whole


def test_hints_for_habits_from_elsewhere(session, work):
    refused(session.operf("record", "true", status=127), "operf COMMAND records")
    session.operf(build(work / "simple", "simple.c"))
    session.operf("sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done")
    refused(session.report("image:simple", status=1), "no sample matches", "session:previous")
    for term in ("session:current", "session-exclude:previous"):
        assert "session:" not in session.report(term, "image:simple", status=1).err
    assert "is a directory" in run("oparchive", f"--session-dir={session.path}", "-o", work / "a.tar.gz").err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_reach_the_command_and_data_is_kept(session, work, number):
    process = start_operf(session, build(work / "simple", "simple.c"), "60")
    time.sleep(0.5)
    process.send_signal(number)
    process.communicate(timeout=20)
    assert process.returncode == -number
    session.expect_hot("hot")


def test_ctrl_c_and_progress_on_a_terminal(session, work):
    program = build(work / "simple", "simple.c")
    pid, terminal = pty.fork()
    if not pid:
        os.execvp("operf", ["operf", f"--session-dir={session.path}", str(program), "60"])
    seen = b""
    while b" samples" not in seen:
        seen += os.read(terminal, 1000)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGINT
    os.close(terminal)
    session.expect_hot("hot")


@pytest.mark.parametrize("interrupted", [True, False])
def test_attaches_to_every_thread(session, work, interrupted):
    with subprocess.Popen([build_split(work), "60" if interrupted else "2"], stdout=subprocess.DEVNULL) as target:
        while len(os.listdir(f"/proc/{target.pid}/task")) < 2:
            time.sleep(0.01)
        process = start_operf(session, "-g", f"--pid={target.pid}")
        if interrupted:
            time.sleep(0.6)
            process.send_signal(signal.SIGINT)
        assert "kill -SIGINT" in process.communicate(timeout=20)[0] and process.returncode == 0
        target.kill()
    counts = session.counts()
    assert counts["sixty"] > 50 and counts["thirty"] > 50


@needs_root
def test_system_wide(session, work):
    program = build(work / "simple", "simple.c")
    process = start_operf(session, "--system-wide")
    run(program)
    refused(session.operf("true", status=1), "already recording")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=20)
    session.expect_hot("hot", program)


@needs_root
def test_system_wide_for_as_long_as_a_command_runs(session, work):
    program = build(work / "simple", "simple.c")
    with subprocess.Popen([program, "30"]) as other:
        try:
            session.operf("--system-wide", "sh", "-c", "sleep 1; exit 3", status=3)
        finally:
            other.kill()
    session.expect_hot("hot", program)
    session.operf(program, "0.1")
    (work / "script").write_text("#!/missing/interpreter\n")
    (work / "script").chmod(0o755)
    before = sorted(session.path.glob("samples/**/*"))
    for name in ("./missing", "simple", "./script"):
        refused(session.operf("--system-wide", name, status=127), "cannot run")
        assert sorted(session.path.glob("samples/**/*")) == before
    session.operf("--system-wide", "true")
    assert sorted(os.listdir(session.path / "samples")) == ["current", "previous"]


def test_a_depth_is_given_as_to_opctl(session, work):
    program = build(work / "stacks", "stacks.c")
    session.operf("--callgraph=2", "-F", "999", program, "callback")
    assert {len([name for name in stack[1:] if name != "[truncated]"]) for stack in session.stacks()} <= {1, 2}
    assert "too many frames" in session.report("--tree").err
    assert session.operf("--callgraph", "echo", "--callgraph=2").out == "--callgraph=2\n"
    refused(session.operf("--callgraph=deep", "true", status=1), "callgraph")
    refused(session.operf("--callgraph", "8", "true", status=1), "--callgraph=8")
    refused(session.operf("--append=1", "true", status=1), "--append")


@needs_root
def test_ordinary_user(work):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text() != "2\n":
        pytest.skip("needs kernel.perf_event_paranoid=2")
    program = build(work / "stacks", "stacks.c")
    os.chown(work, STRANGER, STRANGER)
    done = run("operf", "-g", program, "callback", user=STRANGER)
    assert done.err.count("kernel is left out") == 1
    assert "_start;" in run("opreport", "--format=folded", "-t", "90", user=STRANGER).out
    refused(run("operf", "--system-wide", user=STRANGER, status=1), "root")
    refused(run("operf", f"--pid={os.getpid()}", user=STRANGER, status=1), "own processes")


@pytest.mark.parametrize("args,phrase", [([], "nothing to profile"), (["-p", "1", "-s"], "more than one"),
                                         (["--pid=x"], "--pid"), (["--pid=4194303"], "no process")])
def test_bad_targets(session, args, phrase):
    refused(session.operf(*args, status=1), phrase)
