"""Generated code, and real runtimes."""
import collections
import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import STRANGER, WORKLOADS, build, needs, needs_root, needs_x86, run, share, wait_until

pytestmark = needs_root
PRIVATE_TMP = ("unshare", "-m", "sh", "-c", 'exec 9<"$0"; mount -t tmpfs none /tmp && exec /proc/self/fd/9 "$@"')


@pytest.fixture
def jit(work):
    return build(work / "jit", "jit.c")


def run_jit(session, *command):
    path = Path(run(*command).out.strip())
    session.ctl("--dump")
    path.unlink(missing_ok=True)


@needs_x86
@pytest.mark.parametrize("words", ["map", "map late", "map buffered", "map remove", "map memfd", "dump",
                                   "dump buffered", "dump memfd remove"])
def test_named(session, jit, words):
    session.start()
    run_jit(session, jit, *words.split())
    session.expect_hot("jit first", jit)


@needs_x86
@pytest.mark.parametrize("words", ["map", "map late", "dump"])
def test_own_pid_namespace_and_tmp(session, jit, words):
    session.start()
    run("unshare", "-pf", *PRIVATE_TMP, jit, *words.split())
    session.expect_hot("jit first", jit)


@needs_x86
@pytest.mark.parametrize("words", ["map", "dump", "dump buffered"])
def test_one_address_used_twice(session, jit, words):
    session.start()
    run_jit(session, jit, "reuse", *words.split())
    counts = session.counts(jit)
    assert 44 < share(counts, "jit first") < 52 and 44 < share(counts, "jit second") < 52, counts


@needs_x86
@needs("strace")
def test_an_address_reused_while_a_report_is_made(session, jit, work):
    """The report is held between a saved session and the current one, which share the JIT's log."""
    hold = ["strace", "-D", "-o", "calls", "-P", "journal", "-e", "inject=newfstatat:signal=STOP:when=2"]
    report = ["opreport", f"--session-dir={session.path}", "-l", "--format=csv", "session:a,current", jit]
    (work / "calls").touch()
    session.start()
    with subprocess.Popen([jit, "map", "stop", "reuse", "remove"], stdout=subprocess.DEVNULL) as program:
        os.waitpid(program.pid, os.WUNTRACED)
        session.ctl("--save=a")
        with subprocess.Popen(hold + report, stdout=subprocess.PIPE, text=True) as reporter:
            try:
                wait_until(lambda: "stopped by" in (work / "calls").read_text())
            finally:
                program.send_signal(signal.SIGCONT)
                program.wait()
                session.ctl("--dump", status=None)
                reporter.send_signal(signal.SIGCONT)
            rows = list(csv.DictReader(reporter.stdout))
    counts = collections.Counter({row["symbol"]: int(row["samples"]) for row in rows})
    assert 44 < share(counts, "jit first") < 52 and 44 < share(counts, "jit second") < 52, counts


@needs_x86
def test_no_name_where_the_map_cannot_tell(session, jit):
    session.start()
    run_jit(session, jit, "reuse", "map", "buffered")
    session.expect_hot("[unnamed: address reused]", jit)


@needs_x86
def test_jitdump_has_lines_and_code(session, jit):
    session.start()
    run_jit(session, jit, "dump")
    assert re.search(r"script.js:42 .* jit first", session.report("-lg", jit).out)
    assert re.search(r"\d+ +[\d.]+ :.*\t(dec +%ecx|jne +\w+ <jit first\+0x9>)", session.annotate("-a", jit).out)


@needs_x86
@pytest.mark.parametrize("plant", [
    "mkfifo $map", "ln -s $real $map", "ln -s /dev/zero $map", "truncate -s 100G $map",
    "head -c 99999 /dev/urandom >$map", f"cp $real $map; chown {STRANGER} $map",
    "cp $real $map; touch -d yesterday $map"])
def test_planted_maps_name_nothing_and_stall_nothing(session, jit, plant):
    session.start()
    script = ('exec 9<"$0"; mount -t tmpfs none /tmp; map=/tmp/perf-$$.map real=/tmp/real; '
              f'echo 0 ffffffffffff planted >$real; {plant}; exec /proc/self/fd/9')
    run("unshare", "-m", "sh", "-c", script, jit)
    session.ctl("--dump")
    session.expect_hot("[unnamed: no JIT map entry]", jit)
    assert "--perf-basic-prof" in session.report("-l", jit).err


@needs_x86
def test_each_body_of_a_recompiled_function_is_listed(session, jit):
    session.operf(jit, "dump", "again")
    listing = session.annotate("-a", "-i", "jit first").out
    listed = sum(int(count) for count in re.findall(r"^ *(\d+) +[\d.]+ :", listing, re.M))
    assert listing.count(" <jit first>: ") == 2 and listed == session.counts()["jit first"]


@needs("node")
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(session, flag):
    script = ("function hot(x){for(let i=0;i<1e6;i++)x=(x*31+i)|0;return x}"
              "for(let t=Date.now(),x=0;Date.now()-t<1000;)x=hot(x);console.log(process.pid)")
    pid = session.operf("-g", "node", flag, "--no-turbo-inlining", "-e", script).out.strip()
    Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    stacks = session.stacks()
    hot = {stack: count for stack, count in stacks.items() if re.search(r"hot\b", stack[-1])}
    assert sum(hot.values()) > 0.6 * sum(stacks.values())
    assert sum(count for stack, count in hot.items() if "node::Start" in ";".join(stack)) >= 0.99 * sum(hot.values())


@needs("java", "javac")
def test_java(session):
    run("javac", "-d", ".", WORKLOADS / "Hot.java")
    session.start()
    with subprocess.Popen(["java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:-Inline", "Hot"],
                          stdout=subprocess.DEVNULL) as java:
        pass
    session.ctl("--dump")
    Path(f"/tmp/perf-{java.pid}.map").unlink()
    session.expect_hot("long Hot.hot(long)", f"lib-image:anon (tgid:{java.pid})", least=80)


def test_python(session):
    session.operf("-g", sys.executable, "-c", "sum(i * i for i in range(8000000))")
    assert "_PyEval_EvalFrameDefault" in dict(session.counts("--frames=native").most_common(3))
    stacks = session.stacks()
    assert sum(count for stack, count in stacks.items() if "[truncated]" in stack) < 0.02 * sum(stacks.values())


@needs("go")
@pytest.mark.parametrize("flags", [
    [], ["-ldflags=-s -w"], ["-ldflags=-s -w", "-buildmode=pie"], ["-ldflags=-s -w -linkmode=external"],
    ["-ldflags=-s -w -linkmode=external", "-buildmode=pie"]])
def test_go(session, work, flags, tmp_path_factory):
    source = (WORKLOADS / "hot.go").read_text()
    if "external" in "".join(flags):
        source = source.replace('import ', '// int one(void) { return 1; }\nimport "C"\nimport ')
    (work / "hot.go").write_text(source)
    cache = tmp_path_factory.getbasetemp() / "go"
    run("go", "build", *flags, "hot.go", env={"GOCACHE": str(cache), "GOPATH": str(work)})
    session.operf("-g", "./hot")
    stacks = {stack: count for stack, count in session.stacks().items() if stack[-1] == "main.hot"}
    (stack, count), = stacks.items()
    assert count > 200 and stack[1].startswith("runtime.goexit") and stack[-2:] == ("main.middle", "main.hot")


@needs("rustc")
@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust(session, flags):
    run("rustc", "-O", *flags, WORKLOADS / "hot.rs")
    session.operf("./hot")
    session.expect_hot("hot::shapes::hot")


def test_postgresql(session, work):
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not servers or not shutil.which("runuser"):
        pytest.skip("needs a PostgreSQL server")
    programs, data = servers[-1].parent, work / "data"
    data.mkdir()
    shutil.chown(data, "postgres")
    run(programs / "initdb", "-N", data, user="postgres")
    server = subprocess.Popen([servers[-1], "-D", data, "-k", data, "-h", "", "-F"], user="postgres",
                              stderr=subprocess.DEVNULL)
    try:
        while run(programs / "pg_isready", "-h", data, status=None).returncode and server.poll() is None:
            time.sleep(0.05)
        run(programs / "pgbench", "-h", data, "-i", "postgres", user="postgres")
        session.start("--callgraph=256")
        run(programs / "pgbench", "-h", data, "-S", "-T", "2", "postgres", user="postgres")
    finally:
        server.terminate()
        server.wait()
    stacks = session.stacks(os.fspath(servers[-1]))
    total = sum(stacks.values())
    assert sum(count for stack, count in stacks.items() if "PostgresMain" in stack) > 0.8 * total
    assert sum(count for stack, count in stacks.items() if "[truncated]" in stack) < 0.02 * total
