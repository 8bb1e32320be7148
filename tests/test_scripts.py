"""What the tools do with script frames. test_runtimes.py tests the frames themselves."""
import os
import re
import shutil
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from runtimes import FETCHED, SCRIPTS, own, versions
from support import (STRANGER, Session, build_library, needs, needs_bpf, needs_x86, page_data, refused, run, running,
                     share, wait_until, write_script)

pytestmark = [needs_bpf, needs_x86]
PYTHON = "/usr/bin/python3"
EVENT = "--event=cpu-clock:1000000"
PROGRAM = """import sys, time, zlib
DATA = bytes(range(256)) * 4000


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(50000))  # line 8


def squeeze(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        zlib.compress(DATA)


def main():
    spin(float(sys.argv[1]))
    squeeze(float(sys.argv[2]))


main()
"""


def record(folder, *flags, times=("0.6", "0.3")):
    (folder / "shop.py").write_text(PROGRAM)
    session = Session(folder / "session")
    session.operf(EVENT, *flags, PYTHON, folder / "shop.py", *times)
    return session


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return record(tmp_path_factory.mktemp("scripts"), "-g")


def hottest(stacks, name):
    return max((stack for stack in stacks if name in stack), key=stacks.get)


def test_each_view_has_its_frames_in_their_true_order(recorded):
    views = {frames: recorded.stacks(f"--frames={frames}") for frames in ("mixed", "all", "script", "native")}
    assert recorded.stacks() == views["mixed"] and len({sum(stacks.values()) for stacks in views.values()}) == 1
    assert hottest(views["script"], "squeeze")[1:] == ("<module>", "main", "squeeze")
    assert hottest(views["mixed"], "spin")[-3:] == ("<module>", "main", "spin")
    assert ";<module>;main;squeeze;deflate" in ";".join(hottest(views["mixed"], "squeeze"))
    assert re.search(r";_PyEval_EvalFrameDefault;<module>;main;squeeze;.+;deflate",
                     ";".join(hottest(views["all"], "squeeze")))
    assert hottest(views["all"], "spin")[-1] != "spin"
    scripts = {name for stack in views["script"] for name in stack[1:]}
    without_scripts = {tuple(name for name in stack if name not in scripts) for stack in views["all"]}
    assert without_scripts == {tuple(name for name in stack if name not in scripts) for stack in views["native"]}
    assert not any("spin" in stack for stack in views["native"])
    refused(recorded.report("--frames=some", status=None), "script")


def test_without_stacks_the_symbol_report_names_the_script_function(work):
    session = record(work)
    assert 55 < share(session.counts(), "spin") < 72
    assert 25 < share(session.counts("--frames=script"), "squeeze") < 38
    assert "spin" not in session.counts("--frames=native") and all(len(stack) == 2 for stack in session.stacks())
    assert {row["application"] for row in session.rows("--symbols")} == {os.path.realpath(PYTHON)}


@pytest.mark.parametrize("runtime", versions("java", "node", "php", "ruby", "perl"))
def test_so_it_does_for_every_runtime(session, runtime, work):
    session.operf(EVENT, *runtime.command(work, "chains", 1.5))
    session.expect_hot(runtime.language.leaf, least=60)


def test_source_is_annotated_and_assembly_stays_native(recorded):
    source = recorded.annotate("--source", "-i", "spin").out
    assert float(re.search(r"([\d.]+) +: +sum\(range\(50000\)\)  # line 8", source)[1]) > 90
    assert re.search(r"^ *\d+ +[\d.]+ *: +\w+:\s+mov", recorded.annotate("--assembly", "-t", "5", PYTHON).out, re.M)


def test_relative_paths_keep_two_scripts_apart_and_lines_stay_in_their_subs(session, work):
    for name in ("one", "two"):
        (work / name).mkdir()
        text = f"sub tiny {{ $_[0] + 1 }}\nsub {name} {{\n tiny(1) for 1 .. 6e6;\n}}\n{name}();"
        (work / name / "run.pl").write_text(text)
    session.operf(EVENT, "-g", "sh", "-c", "cd one; perl run.pl; cd ../two; perl run.pl")
    rows = session.rows("--symbols", str(work / "two/run.pl"))
    assert {row["symbol"] for row in rows} - {"(top level)"} == {"main::two", "main::tiny"}
    done = session.annotate("--source", str(work / "two/run.pl"))
    assert re.search(r"^ *\d+ +[\d.]+ +: tiny\(1\) for .*main::two total", done.out, re.M) and "warning" not in done.err


@pytest.mark.skipif(not FETCHED, reason="needs Java 21; make check-runtimes has it")
def test_a_virtual_thread_whose_callers_are_on_the_heap_is_marked_as_cut(session):
    Path("V.java").write_text("""class V {
        static long sum;
        static void spin() { for (int i = 0; i < 2000000; i++) sum += i * i ^ sum; }
        static void inner() { for (int i = 0; i < 400; i++) { spin(); Thread.yield(); } }
        static void outer() { inner(); }
        public static void main(String[] arguments) throws Exception { Thread.startVirtualThread(V::outer).join(); }
    }""")
    session.operf(EVENT, "-g", Path(FETCHED) / "openjdk-21/bin/java", "V.java")
    callers = {stack[stack.index("void V.inner()") - 1] for stack in session.stacks("--frames=script")
               if "void V.inner()" in stack}
    assert "[truncated]" in callers and callers <= {"[truncated]", "void V.outer()"}


@pytest.mark.skipif(not FETCHED, reason="needs Ruby with YJIT; make check-runtimes has it")
def test_code_that_ruby_has_compiled_gets_no_stale_line(session):
    Path("y.rb").write_text("def work\n 'x'.upcase\n i = 0\n i += 1 while i < 200000\nend\n3000.times { work }")
    session.operf(EVENT, "-g", Path(FETCHED) / "ruby-3.4/bin/ruby", "--yjit", "y.rb")
    session.expect_hot("Object#work", least=60)
    stale = re.search(r"(\d+) +[\d.]+ +: 'x'", session.annotate("--source", "y.rb").out)
    assert not stale or int(stale[1]) < 20


def test_every_export_has_the_frames(recorded, work):
    for flags in (["--tree"], ["--callgraph"], ["--format=svg"], ["--format=callgrind"], ["--xml", "--callgraph"],
                  ["--format=json", "--symbols"], ["--timeline"]):
        assert "spin" in recorded.report(*flags).out, flags
    assert "# line 8" in str(page_data(recorded.report("--format=html").out))
    run("oparchive", f"--session-dir={recorded.path}", "-o", "archive")
    for frames in ("mixed", "all", "native"):
        assert (run("opreport", "archive:archive", "--format=folded", f"--frames={frames}").out
                == recorded.report("--format=folded", f"--frames={frames}").out)


@needs("go")
def test_pprof_reads_the_function_file_and_line(recorded, work):
    recorded.report("--format=pprof", "-o", "profile.pb.gz")
    assert re.search(r"spin \S+/shop.py:8\b", run("go", "tool", "pprof", "-top", "-lines", "profile.pb.gz").out)


def test_two_runs_add_up_and_compare_by_function_after_the_source_is_gone(work):
    record(work, "-g")
    session = record(work, "-g", times=("0.2", "0.7"))
    (work / "shop.py").unlink()
    row, = [row for row in session.rows("--symbols", "session:current,previous") if row["symbol"] == "spin"]
    assert 700 < int(row["samples"]) < 900 and row["image"] == str(work / "shop.py")
    compared = session.report("--symbols", "{", "session:previous", "}", "{", "session:current", "}").out
    assert len(re.findall(r" shop.py +spin$", compared, re.M)) == 1


def test_optop_shows_them(work):
    with own("python3").started(work, "chains") as process:
        assert re.search(r"known.py +leaf$", run("optop", "--count=2", "--delay=1", f"--pid={process.pid}").out, re.M)


def test_forked_workers_and_short_processes_have_their_frames(session, work):
    session.operf(EVENT, "-g", *own("python3").command(work, "forked", 1.5))
    stacks = session.stacks("--frames=script")
    assert share(stacks, *(stack for stack in stacks if stack[-3:] == ("forked", "worker", "leaf"))) > 75
    assert not any("[unnamed: script function]" in stack for stack in stacks)


def test_a_container_is_profiled_like_the_host(session, work):
    (work / "private").mkdir()
    (work / "shop.py").write_text(PROGRAM)
    session.start("--callgraph=64", "--frequency=1000")
    run("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c",
        f"mount -t tmpfs none private && cp {PYTHON} shop.py private && private/python3 private/shop.py 1.5 0")
    session.ctl("--shutdown")
    session.expect_hot("spin", str(work / "private/python3"), least=75)


def test_deep_recursion_keeps_the_leaf_and_the_root_of_the_frames_that_are_shown(session):
    script = write_script("deep.py", """import time
def down(levels):
    return next(map(down, [levels - 1])) if levels else sum(range(3000000))
end = time.process_time() + 1.5
while time.process_time() < end:
    down(150)""", PYTHON)
    session.operf("--event=cpu-clock:4000000", "--callgraph=64", script)
    stack = hottest(session.stacks(), "down")
    assert len(stack) == 65 and stack[1] == "_start" and stack.count("[skipped]") == 1
    assert stack[stack.index("<module>") + 1:].count("down") > 55


@pytest.mark.parametrize("runtime", [version for version in versions("python3")
                                     if re.search(r"3\.1[2-4]", str(version.values[0].program))] or [
    pytest.param(None, marks=pytest.mark.skip(reason="needs Python 3.12; make check-runtimes has it"))])
def test_with_a_perf_map_python_has_whole_stacks_and_no_frame_twice(session, runtime, work):
    session.operf(EVENT, "-g", *runtime.command(work, "chains", 2, "-X", "perf"))
    for frames in ("mixed", "all"):
        stacks = session.stacks(f"--frames={frames}")
        in_leaf = {stack: count for stack, count in stacks.items() if "leaf" in stack}
        assert not any(name.startswith("py::") for stack in in_leaf for name in stack)
        whole = sum(count for stack, count in in_leaf.items() if "[truncated]" not in stack)
        assert whole > 0.75 * sum(stacks.values())


def test_with_a_perf_map_node_shows_no_frame_twice(session, work):
    session.operf(EVENT, "-g", *own("node").command(work, "chains", 1.5, "--perf-basic-prof"))
    for frames in ("mixed", "all", "native"):
        stacks = session.stacks(f"--frames={frames}")
        stack = max((stack for stack in stacks if "leaf" in stack[-1]), key=stacks.get)
        assert sum("leaf" in name for name in stack) == 1 and ("leaf" in stack) == (frames != "native")


def test_a_java_method_is_chosen_without_its_types(session, work):
    session.operf(EVENT, *own("java").command(work, "chains", 1))
    assert list(session.counts("-i", "Known.leaf")) == ["long Known.leaf(long)"]


def ask_fpm(path, script):
    """Makes one FastCGI request, and returns the answer."""
    def packet(kind, body):
        return struct.pack(">BBHHBB", 1, kind, 1, len(body), 0, 0) + body

    pairs = [(b"SCRIPT_FILENAME", bytes(script)), (b"REQUEST_METHOD", b"GET")]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(packet(1, struct.pack(">HB5x", 1, 0)) + packet(4, b"".join(
            bytes([len(name), len(value)]) + name + value for name, value in pairs)) + packet(4, b"") + packet(5, b""))
        return b"".join(iter(lambda: connection.recv(4096), b""))


def test_a_worker_of_fpm_with_opcache(session, work):
    fpm = next(Path("/usr/sbin").glob("php-fpm*"), None) or pytest.skip("needs php-fpm")
    script = Path(shutil.copy(SCRIPTS / "known.php", work))
    script.write_text(script.read_text() + "echo opcache_is_script_cached(__FILE__) ? 'cached' : '';")
    os.utime(script, (0, time.time() - 60))  # opcache leaves a new file alone.
    Path("fpm.conf").write_text(f"error_log={work}/fpm.log\n[www]\nlisten={work}/fpm.socket\nuser=nobody\n"
                                "group=nogroup\npm=static\npm.max_children=1\n")
    with subprocess.Popen([fpm, "--nodaemonize", "--fpm-config", work / "fpm.conf"]) as server:
        try:
            wait_until((work / "fpm.socket").exists)
            session.start("--callgraph=128", "--frequency=1000")
            assert b"cached" in ask_fpm(work / "fpm.socket", script)
            session.ctl("--reset")
            ask_fpm(work / "fpm.socket", script)
            session.ctl("--shutdown")
        finally:
            server.terminate()
    session.expect_hot("leaf", str(fpm), least=95)
    assert hottest(session.stacks(str(fpm)), "usort")[-5:] == ("{main}", "chains", "usort", "compare", "leaf")


def test_an_unknown_build_gets_native_frames_and_one_line(session, work):
    library = build_library(work / "libpython9.so", "PyEval_EvalFrameEx")
    shutil.copy(shutil.which("sha256sum"), "digest")
    twice = f"for i in 1 2; do head -c 200M /dev/zero | LD_PRELOAD={library} ./digest; done"
    done = session.operf(EVENT, "-g", "sh", "-c", twice)
    assert re.findall(r"note: (.*) gets only native frames, because (.*)", done.err) == [
        (f"Python ({library})", "opscope does not know the layout of this version or build")]


@pytest.mark.skipif(not FETCHED, reason="needs Python 3.15; make check-runtimes has it")
def test_so_does_a_later_version(session, work):
    (work / "shop.py").write_text(PROGRAM)
    done = session.operf(EVENT, "-g", Path(FETCHED) / "python-3.15/bin/python3", "shop.py", "0.5", "0")
    assert done.err.count("note: Python 3.15 (") == 1 and "spin" not in session.counts()


def test_without_bpf_one_line_says_why_and_the_setting_turns_them_off(work):
    (work / "shop.py").write_text(PROGRAM)
    session = Session(work / "session")
    done = session.operf(EVENT, PYTHON, "shop.py", "0.3", "0", env={"OPSCOPE_BPF": "off"})
    assert done.err.count("gets only native frames") == 1 and "spin" not in session.counts()
    done = session.operf(EVENT, "-g", "--scripts=no", PYTHON, "shop.py", "0.3", "0")
    assert "native frames" not in done.err and "spin" not in session.counts()


def test_a_script_cannot_make_a_report_show_a_file_that_its_user_cannot_read(session, work):
    secret = work / "secret"
    secret.write_text("the password\n" * 5)
    secret.chmod(0o600)
    text = f"exec(compile('def f():\\n while True: pass\\nf()', '{secret}', 'exec'))"
    with running(PYTHON, "-c", text, user=STRANGER, group=STRANGER) as process:
        session.start("--separate=thread")
        wait_until(lambda: "Scripts named: Python" in session.ctl("--status").out)
        time.sleep(1)
        session.ctl("--shutdown")
    assert session.counts(f"tgid:{process.pid}")["f"] > 100
    done = session.annotate("--source", f"tgid:{process.pid}", status=None)
    assert "password" not in done.out and "cannot read the file" in done.err
    assert "password" not in str(page_data(session.report("--format=html", f"tgid:{process.pid}").out))
