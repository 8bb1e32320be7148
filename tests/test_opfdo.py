"""The loop with the real BOLT, and each export with the tool that reads it."""
import collections
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import synthetic
from support import (BOLT, SHARED, WORKLOADS, Session, build, needs, needs_bolt, needs_x86, refused, run, sanitized,
                     wait_until)

pytestmark = pytest.mark.usefixtures("scratch")
OPFDO = sanitized("opfdo")
SOURCE = (WORKLOADS / "branchy.c").read_text().splitlines()
FOR_SAMPLING = "-fdebug-info-for-profiling", "-ffunction-sections", "-fno-unroll-loops", "-fuse-ld=lld", "-Wl,-q"


@pytest.fixture
def scratch(work, monkeypatch):
    (work / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(work / "tmp"))
    yield
    assert not os.listdir(work / "tmp")


@pytest.fixture
def program(work):
    return build(work / "branchy", "branchy.c", "-Wl,-q")


def line_of(text):
    return next(number for number, line in enumerate(SOURCE, 1) if text in line)


def counts_on_lines(*args):
    listing = run("opannotate", "--source", *args).out
    return {mark: int(count) for count, mark in re.findall(r"^ *(\d+) .*/\* (EACH \w+) \*/", listing, re.M)}


def pretend_bolt(monkeypatch, script):
    Path("llvm").mkdir()
    Path("llvm/llvm-bolt").write_text(f"#!/bin/sh\n{script}\n")
    Path("llvm/llvm-bolt").chmod(0o755)
    monkeypatch.setenv("OPSCOPE_LLVM", os.path.abspath("llvm"))


@needs_bolt
@pytest.mark.parametrize("level", ["-O1", "-O2", "-O3"])
def test_the_loop(program, level):
    before = program.read_bytes()
    done = run(OPFDO, program, level, "--train", "{} 1000", "--train", "{} 500", "--check", "{} 77; {}", "--runs=3",
               "-o", "fast")
    assert "the same" in done.out and re.search(r"Change: .*95% confidence", done.out)
    assert program.read_bytes() == before and run("./fast", "99").out == run(program, "99").out
    places = {name: int(address, 16) for address, name in re.findall(r"(\w+) [tT] (\w+)\n", run("nm", "fast").out)}
    assert not places["spin"] < places["never_called"] < places["main"] and places["spin"] > 0x100000
    assert counts_on_lines("--counts=fast.fdata") == {"EACH TURN": 1500, "EACH TENTH": 150}


@needs_bolt
@needs("valgrind")
def test_the_counts_are_those_that_callgrind_makes(work):
    program = build(work / "branchy", "branchy.c", "-Wl,-q", "-no-pie")
    run("opfdo", program, "--train=./{} 1234", "--runs=0", "-o", "fast")
    run("valgrind", "--tool=callgrind", "--dump-instr=yes", "--compress-pos=no", "--callgrind-out-file=out", program,
        "1234")
    truth = collections.Counter()
    own_costs = re.sub(r"calls=.*\n.*\n", "", Path("out").read_text())
    for address, count in re.findall(r"^0x(\w+) \d+ (\d+)$", own_costs, re.M):
        truth[address] += int(count)
    listing = run("opannotate", "--assembly", "--counts=fast.fdata", "-i", "spin,rare,drive").out
    rows = re.findall(r"^ *(\d*) [ \d.e-]*: +(\w+):\t(.*)", listing, re.M)
    assert len(rows) > 20
    assert all(int(count or 0) == truth[address] for count, address, text in rows if "nop" not in text)


@needs_bolt
@needs("g++")
def test_counts_where_a_cold_part_jumps_back():
    Path("catch.cc").write_text("""
        __attribute__((noipa)) int odd(int n) { if (n % 4 == 0) throw n; return n; }
        int main(int count, char **) {
            volatile int sum = count; /* EACH RUN */
            for (int i = 0; i < 100; i++)
                try { sum = sum + odd(i); } catch (int) { sum = sum + 1; } /* EACH TURN */
        }""")
    run("g++", "-O2", "-g", "-Wl,-q", "catch.cc", "-o", "catch")
    run(OPFDO, "catch", "--train={}", "--runs=0", "-o", "fast")
    listing = run("opannotate", "-a", "--counts=fast.fdata", "-i", "main", "catch").out
    counts = [int(count) for count in re.findall(r"^ *(\d+) .*:\t", listing, re.M)]
    assert (counts[0], max(counts)) == (1, 100) and counts_on_lines("--counts=fast.fdata")["EACH RUN"] == 1


@needs_bolt
def test_paths_stay_paths_and_neighbours_are_found(work):
    folder = work / "it's $HOME; a \"dir\""
    build(folder / "lib/libextra.so", "simple.c", "-shared", "-fPIC", "-DLIBRARY", "-DHOT=extra")
    program = build(folder / "bin/-a b`id`", "branchy.c", "-Wl,-q,--no-as-needed,-rpath,$ORIGIN/../lib",
                    f"-L{folder}/lib", "-lextra")
    run(OPFDO, program, "--train", "{} 10 && \"{}\" 20 && sh -c '{} 30'", "--runs=0", "-o", folder / "bin/* out")
    assert counts_on_lines(f"--counts={folder}/bin/* out.fdata")["EACH TURN"] == 60


@needs_bolt
@pytest.mark.parametrize("wrong, phrase", [
    ('sed -i "s/%ld/%lx/" "$3"', "standard output differs at line 1"), ('cp /bin/false "$3"', "exited with status 1")])
def test_a_wrong_optimiser_is_caught(program, monkeypatch, wrong, phrase):
    pretend_bolt(monkeypatch, f'{BOLT} "$@" || exit; case "$*" in *-data=*) {wrong};; esac')
    refused(run(OPFDO, program, "--train={} 1000", "-o", "fast", status=None), "fails the check", phrase)
    assert not os.path.exists("fast") and not os.path.exists("fast.fdata")


@needs_bolt
def test_a_slower_result_is_called_slower(program, monkeypatch):
    Path("delay.c").write_text("#include <unistd.h>\n__attribute__((constructor)) void f(void) { usleep(100000); }")
    slow = build("slow", "branchy.c", "delay.c")
    pretend_bolt(monkeypatch, f'case "$*" in *-data=*) cp {slow.resolve()} "$3";; *) exec {BOLT} "$@";; esac')
    assert "slower, so keep the original" in run(OPFDO, program, "--train={} 9", "--runs=5", "-o", "fast").out


@needs_bolt
def test_the_phases_one_at_a_time(program, work):
    run(OPFDO, program, "--instrument", "-o", "counting")
    optimize = OPFDO, "--optimize", "--counts=counting.counts", "--check={} 5", "--runs=0", "-o", "fast"
    refused(run(*optimize, program, status=None), "no counts")
    for turns in ("100", "200"):
        run(work / "counting", turns, cwd="/")
    assert counts_on_lines("--counts=counting.counts") == {"EACH TURN": 300, "EACH TENTH": 30}
    other = build(work / "other", "branchy.c", "-Wl,-q", "-O1")
    refused(run(*optimize, other, status=None), "another build")
    raw = next(Path("counting.counts").glob("counts.*"))
    refused(run("opannotate", "-s", f"--counts={raw}", other, status=None), "another build")
    run(*optimize, program)
    assert run("./fast", "5").out == run(program, "5").out


@needs_bolt
def test_a_service_that_is_killed_leaves_counts(program):
    run(OPFDO, program, "--instrument", "--dump-every=1", "-o", "counting")
    with subprocess.Popen(["./counting", "100000000000"], start_new_session=True) as service:
        try:
            wait_until(lambda: "EACH TURN" in run("opannotate", "-s", "--counts=counting.counts", status=None).out)
        finally:
            os.killpg(service.pid, signal.SIGKILL)


@needs_bolt
def test_an_interruption_leaves_nothing(program):
    with subprocess.Popen(["opfdo", program, "--train=touch began; {} 100000000000", "-o", "fast"]) as opfdo:
        wait_until(lambda: os.path.exists("began"))
        opfdo.terminate()
    assert opfdo.returncode == -signal.SIGTERM and not os.path.exists("fast")


@needs_bolt
@pytest.mark.parametrize("words, phrase", [
    (["--train=true"], "never runs"), (["--train=echo {}"], "never ran"), (["--train={}"], "status 3"),
    (["--train={} 5", "--check={} <typo"], "never ran"), (["--train={} 5", "--counts=./fast"], "same name"),
    (["--train=read x </dev/tty && {} 5"], "never ran"), (["--train={} 5; echo $$"], "two runs of the original"),
    (["--train={} 5", "--check=nowhere {}"], "not found"), (["--train={} 5", "-o", "branchy"], "never touched"),
    (["--train={} 5", "-o", "no/where"], "cannot write"), (["--train={} 5", "-O4"], "level"), ([], "--train"),
    (["--optimize", "--counts=branchy", "--no-check"], "line 1"), (["--optimize", "--counts=x"], "--check")],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "")
def test_bad_requests(program, words, phrase):
    refused(run(OPFDO, program, "-o", "fast", *words, status=None), phrase)
    assert not os.path.exists("fast")


@pytest.mark.parametrize("flags, bolt, phrase", [
    (["-Wl,-q"], None, "bolt-19"), (["-Wl,-q"], "echo LLVM version 16.0.6", "19 or later"), ([], None, "-Wl,-q"),
    (["-Wl,-q", "-static"], "echo LLVM version 19.1.7", "--dump-every"), (["-s"], None, "stripped")])
def test_what_the_loop_needs(work, monkeypatch, flags, bolt, phrase):
    monkeypatch.setenv("OPSCOPE_LLVM", str(work))
    if bolt:
        pretend_bolt(monkeypatch, bolt)
    refused(run(OPFDO, build("branchy", "branchy.c", *flags), "--train={} 1", "-o", "fast", status=None), phrase)


def timed(folder):
    session = Session(folder / "timed")
    session.program = build(folder / "branchy", "branchy.c", *FOR_SAMPLING, compiler="clang")
    session.operf("-g", "--event=cpu-clock:100000", session.program, "30000000")
    return session


def stepped(folder):
    """Branch records, as a CPU would make them, of every branch in 200 turns."""
    session = Session(folder / "stepped")
    session.program = build(folder / "branchy", "branchy.c", *FOR_SAMPLING, "-static", compiler="clang")
    path = [int(word, 16) for word in run(build(folder / "step", "step.c"), session.program, "200").out.split()]
    listing = run("objdump", "-d", "--no-show-raw-insn", session.program).out
    starts = [int(word, 16) for word in re.findall(r"^ +(\w+):\t", listing, re.M)]
    following = dict(zip(starts, starts[1:]))
    taken = [(source, to) for source, to in zip(path, path[1:]) if to not in (source, following.get(source))]
    Path("perf.data").write_bytes(synthetic.recording(session.program, [path[-1]], taken[-2000:][::-1]))
    session.tool("opimport", "perf.data")
    return session


SOURCES = pytest.mark.parametrize("record", [timed, pytest.param(stepped, marks=needs_x86)])


def export(session, kind, *args, **options):
    return session.tool(OPFDO, f"--export={kind}", session.program, *args, **options)


@SOURCES
def test_clang_applies_the_sample_profile(work, record):
    session = record(work)
    export(session, "llvm", "-o", "branchy.prof")
    text = Path("branchy.prof").read_text()
    call, inside = line_of("CALLS MIX") - line_of("void spin"), line_of("EACH TURN") - line_of("void mix")
    samples, = re.findall(rf"^spin:\d+:\d+\n(?: .*\n)*? {call}(?:\.\d+)?: mix:\d+\n  {inside}: (\d+)", text, re.M)
    assert int(samples) > 100
    if record is stepped:
        assert int(samples) == 200 and " rare:20\n" in text and re.search(r"^rare:\d+:20$", text, re.M)
    run("llvm-profdata", "merge", "--sample", "branchy.prof", "-o", "branchy.profdata")
    said = run("clang", "-O2", "-g", *FOR_SAMPLING[:3], "-c", WORKLOADS / "branchy.c",
               "-fprofile-sample-use=branchy.prof",
               "-Rpass-analysis=sample-profile").err
    assert re.search(rf"branchy.c:{line_of('EACH TURN')}:.*Applied {samples} samples", said) and "warning" not in said


@SOURCES
def test_lld_has_the_order(work, record):
    names = export(record(work), "order").out.split()
    ours = [name for name in names if name in ("main", "drive", "spin", "rare") or "never" in name]
    assert ours.index("spin") + 1 == ours.index("rare") and len(set(names)) == len(names) and len(ours) == 4
    Path("order.txt").write_text("\n".join(names))
    build("ordered", "branchy.c", *FOR_SAMPLING, "-Wl,--symbol-ordering-file=order.txt", compiler="clang")
    linked = re.findall(r" [tT] (\w+)\n", run("nm", "-n", "ordered").out)
    assert [name for name in linked if name in ours or "never" in name][:4] == ours


@needs_bolt
@SOURCES
def test_bolt_accepts_the_profile(work, record):
    session = record(work)
    text = export(session, "bolt").out
    if record is timed:
        assert re.fullmatch(r"no_lbr cpu-clock:\n(1 [\w/]+ [0-9a-f]+ \d+\n)+", text) and "\n1 rare/1 " in text
        assert sum(map(int, re.findall(r"^1 spin \w+ (\d+)", text, re.M))) == session.counts()["spin"]
    Path("branchy.fdata").write_text(text)
    said = run(BOLT, session.program, "-data=branchy.fdata", "-o", "fast", "-print-cfg", "-print-only=spin,rare.*").out
    assert "stale" not in said
    assert len([cfg for cfg in said.split("Binary Function")[1:] if re.search(r"Exec Count +: [1-9]", cfg)]) == 2
    if record is stepped:
        assert "Exec Count  : 20\n" in said
        assert counts_on_lines("--counts=branchy.fdata", session.program) == {"EACH TURN": 200, "EACH TENTH": 20}
    else:
        done = run(OPFDO, session.program, "--optimize", "--counts=branchy.fdata", "--no-check", "-o", "fast")
        assert "can make a program slower" in done.err and run("./fast", "7").out == run(session.program, "7").out


def test_an_export_is_of_one_build_and_time(work):
    session = timed(work)
    refused(export(session, "llvm", "--until=2020-01-01", status=None))
    session.program = shutil.copy(session.program, "renamed")
    assert "spin:" in export(session, "llvm").out
    assert "spin" in export(session, "order", "--since=1h", "event:cpu-clock").out
    session.program = build(work / "branchy", "branchy.c")
    refused(export(session, "bolt", status=None), "another build")
    session.program = shutil.which("opreport")
    refused(export(session, "order", status=None), "no samples in")


@needs("perf")
@pytest.mark.skipif(not (SHARED / "perf-data").exists(), reason="needs ../shared/perf-data")
def test_an_import_keeps_branch_records(session):
    data = shutil.copy(SHARED / "perf-data/perf.data.branch-4.14", "perf.data")
    session.tool("opimport", data)
    ends = re.findall(r"0x\w+\((\S+)\)/0x\w+\((\S+)\)/", run("perf", "script", "-F", "brstack,dso").out)
    truth = collections.Counter(os.path.basename(to) for source, to in ends if source != "[unknown]")
    run("oparchive", f"--session-dir={session.path}", "-o", "archive")
    for where in ([], ["archive:archive"]):
        kept = session.counts("event:branch-records", *where, by="image")
        assert sorted(kept.values()) == sorted(truth.values()) and kept["/lib64/ld-2.23.so"] == truth["ld-2.23.so"]
    assert session.total() == 13


def test_branches_are_recorded_or_refused(session, program):
    refused(session.operf("--branches", "--event=cpu-clock", program, "1", status=None), "no branch records")
    done = session.operf("--branches", program, "100000000", status=None)
    if done.returncode:
        refused(done, "LBR")
        pytest.skip("this CPU has no branch records")
    assert "rare" in session.counts("event:branch-records")
