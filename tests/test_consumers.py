"""Each output, read by the program that it is meant for."""
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import MB, ROOT, Session, build, disk_use, needs, needs_quiet, needs_root, refused, run
from synthetic import recording

MERGED = "--merge=cpu,tgid"


@needs("gprof2dot")
def test_gprof2dot(recorded):
    counts = recorded.counts()
    graph = run("gprof2dot", "-f", "oprofile", input=recorded.report("-cgf", MERGED).stdout).out
    shares = {name: float(own) for name, own in re.findall(r'label="[^"]*\\n(\w+)\\n[\d.]+%\\n\(([\d.]+)%\)', graph)}
    assert max(shares, key=shares.get) == "sixty" and re.search(r'main" -> "[^"]*sixty"', graph)
    assert shares["sixty"] == pytest.approx(100 * counts["sixty"] / sum(counts.values()), abs=0.01)


def callgrind_totals(path):
    text = run("callgrind_annotate", "--threshold=100", "--auto=no", path).out
    rows = re.findall(r"^ *([\d,]+) .*?(PROGRAM TOTALS|:\S+)", text, re.M)
    return [(name.lstrip(":"), int(count.replace(",", ""))) for count, name in rows]


@needs("op2calltree", "callgrind_annotate")
def test_op2calltree(recorded, work):
    counts = recorded.counts("-x")
    run("op2calltree", input=recorded.report("-gdf", "-x", MERGED).stdout)
    text = next(work.glob("oprof.out.*")).read_text()
    costs = re.findall(r"^0x\w+ \d+ (\d+)", text.split("fn=sixty\n")[1].split("fn=")[0], re.M)
    assert f"summary: {sum(counts.values())}" in text and sum(map(int, costs)) == counts["sixty"]


@needs("callgrind_annotate")
def test_callgrind(recorded, work):
    counts = recorded.counts()
    recorded.report("--format=callgrind", "-o", "out")
    assert callgrind_totals("out")[:2] == [("PROGRAM TOTALS", sum(counts.values())), ("sixty", counts["sixty"])]
    recorded.report("--format=callgrind", "-t", "5", "-o", "out")
    inclusive = run("callgrind_annotate", "--inclusive=yes", "--auto=no", "out").out
    in_main = sum(count for stack, count in recorded.stacks().items() if "main" in stack)
    assert re.search(rf"^ *{in_main:,} .*:main ", inclusive, re.M)


@needs("gprof")
def test_gprof(recorded, work):
    counts = recorded.counts()
    recorded.tool("opgprof", recorded.program)
    text = run("gprof", "-b", recorded.program, "gmon.out").out
    flat = re.findall(r"^ *[\d.]+ +[\d.]+ +([\d.]+) +(\d+) .* (\w+)$", text.split("Call graph")[0], re.M)
    assert [(float(own), name) for own, _, name in flat[:2]] == [(counts["sixty"], "sixty"), (counts["ten"], "ten")]
    assert int(flat[0][1]) >= counts["sixty"]
    library = recorded.program.with_name("libthirty.so")
    recorded.tool("opgprof", "-o", "library.out", library)
    assert re.search(rf" {counts['thirty']}\.00 .* thirty\n", run("gprof", "-b", library, "library.out").out)
    refused(recorded.tool("opgprof", "split", "libthirty.so", status=1), "one image")


@needs("gprof")
def test_gprof_counts_do_not_saturate(session, work):
    program = build(work / "simple", "simple.c", "-Wl,--build-id")
    address = int(re.findall(r"(\w+) T hot\n", run("nm", program).out)[0], 16)
    session.tool("opimport", "-", input=recording(program, [address] * 70000))
    session.tool("opgprof")
    assert re.search(r" 70000\.00 .* hot\n", run("gprof", "-b", program).out)
    build(program, "simple.c", "-O0")
    assert "has changed since it was recorded" in session.tool("opgprof").err


@needs("go")
def test_pprof(recorded, session, work):
    def pprof(*flags):
        return run("go", "tool", "pprof", *flags, "out.pb.gz", env={"HOME": str(work)}).out

    counts = recorded.counts()
    recorded.report("--format=pprof", "-o", "out.pb.gz")
    top = pprof("-top", "-sample_index=samples")
    assert f"of {sum(counts.values())} total" in top and re.search(rf"cum%\n +{counts['sixty']} .* sixty\n", top)
    build_id = re.findall(r"Build ID: (\w+)", run("readelf", "-n", recorded.program).out)[0]
    raw = pprof("-raw")
    assert f"{recorded.program} {build_id}" in raw and re.search(r"sixty /.*split.c:\d+", raw)
    assert "application:[split]" in raw and "tid:[" in raw and "cpu-clock/nanoseconds" in raw

    session.operf("-g", build(work / "inlines", "inlines.cc", compiler="g++"))
    session.report("--format=pprof", "-o", "out.pb.gz")
    assert re.search(r"mix.*\(inline\)\n.*twice.*\(inline\)\n.*shapes::run", pprof("-traces"))


def test_all_formats_obey_one_selection(recorded):
    terms = ("lib-image:libthirty.so", "-i", "thirty")
    wanted = recorded.counts()["thirty"]
    document = json.loads(recorded.report("--format=json", "-l", *terms).out)
    assert sum(row["samples"] for row in document["rows"]) == document["events"][0]["samples"] == wanted
    assert list(document["rows"][0]) == list(recorded.rows()[0])
    assert sum(recorded.stacks(*terms).values()) == wanted
    assert f"\nsummary: {wanted}\n" in recorded.report("--format=callgrind", *terms).out


def test_archives_report_the_same_without_the_binaries(session, work):
    program = build(work / "bin/simple", "simple.c")
    run("objcopy", "--only-keep-debug", program, "bin/simple.dbg")
    run("objcopy", "-S", "--add-gnu-debuglink=bin/simple.dbg", program)
    session.operf("-g", "sh", "-c", f"{program}; {build(work / 'bin/other', 'simple.c', '-DHOT=other')}")
    views = (["-gdf"], ["--format=folded"], ["--format=csv"])
    before = [sorted(session.report(*view).out.splitlines()) for view in views]
    assert f"{program}.dbg\n" in session.tool("oparchive", "--list-files").out
    said = session.tool("oparchive", "-o", "whole").err
    assert float(re.search(r"whole takes ([\d.]+) MB", said)[1]) == pytest.approx(disk_use("whole") / MB, abs=0.1)
    session.tool("oparchive", "-x", "--output-directory=part", program)
    refused(session.tool("oparchive", "-o", "whole", status=1), "not empty")
    refused(session.tool("oparchive", "-o", "none", "nothing", status=1), "no sample")
    assert not Path("none").exists() and Path(f"whole{program}").exists()
    hot = session.counts()["hot"]
    shutil.rmtree(session.path)
    shutil.rmtree("bin")
    run("sh", "-c", "tar -cf - whole | tar -xf - --transform=s/whole/moved/; rm -r whole")
    assert [sorted(run("opreport", *view, "archive:moved").out.splitlines()) for view in views] == before
    assert set(Session("unused").counts("archive:part", by="image")) == {str(program)}
    assert Session("unused").counts("archive:moved", "archive:part")["hot"] == 2 * hot
    assert "<hot>:" in run("opannotate", "-a", "archive:part").out
    refused(Session(work / "part").report(status=1), f"'archive:{work}/part'")
    os.rename("part", "a, b")
    assert Session("unused").counts("archive:a, b")["hot"] == hot
    inside = Session(work / "a, b/var/lib/opscope")
    inside.ctl("--verify")
    for copy in (inside.path / "images").iterdir():
        copy.unlink()
    said = inside.ctl("--verify", status=1).out
    assert f"copy of {program}, and its names index is missing too\n" in said
    assert "libc.so" in said and "bin/other" not in said


@needs_quiet
def test_an_archive_keeps_symbols_that_have_no_build_id(session, work):
    run("strip", build(work / "full/simple", "simple.c", "-Wl,--build-id=none"), "-o", "simple")
    session.operf("./simple")
    session.tool("oparchive", "-p", "full", "-o", "packed")
    shutil.rmtree("full")
    session.expect_hot("hot", "archive:packed")


def complete(line, cwd=None):
    script = ('. "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _opscope "${1%% *}"; printf "%s\\n" "${COMPREPLY[@]}"')
    return run("bash", "-c", script, ROOT / "packaging/completion.bash", line, cwd=cwd).out.split()


def test_completion(recorded):
    assert complete("opreport --sym") == ["--symbols"] and complete("opreport --format=c") == ["csv", "callgrind"]
    assert complete("opctl --event=cpu-cl") == complete("operf -e cpu-cl") == ["cpu-clock"]
    assert complete("opctl --separate=lib,c") == ["lib,cpu"]
    assert complete(f"opreport --session-dir={recorded.path} session:c") == ["current"]


def on_terminal(*command, env=None):
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm", **(env or {})}):
        os.close(theirs)
        seen = b""
        try:
            while part := os.read(ours, 65536):
                seen += part
        except OSError:  # that is how a terminal ends
            os.close(ours)
    return seen


@needs_root
@needs_quiet
def test_progress_after_a_second(session, work):
    session.start()
    run(build(work / "simple", "simple.c"))
    session.ctl("--dump")
    assert b"reading segments" not in on_terminal("opreport", f"--session-dir={session.path}")
    os.kill(session.pid(), signal.SIGSTOP)  # so that the report has to wait
    try:
        assert re.search(rb"reading segments: 1 +\r +\r", on_terminal("opreport", f"--session-dir={session.path}"))
    finally:
        os.kill(session.pid(), signal.SIGCONT)


def test_colour_only_on_a_terminal(recorded):
    command = ["opannotate", f"--session-dir={recorded.path}", "-s"]
    assert re.search(rb"\x1b\[1;31m.*HOT LINE", on_terminal(*command))
    assert b"\x1b" not in on_terminal(*command, env={"NO_COLOR": "1"}) + on_terminal(*command, "--color=never")
    assert b"\x1b" not in run(*command).stdout and b"\x1b" in run(*command, "--color").stdout
    assert re.search(rb"\x1b\[1;31m.*sixty\x1b\[0m", on_terminal("opreport", command[1], "-l"))
    assert b"is binary" in on_terminal("opreport", command[1], "--format=pprof")
