"""opimport, against perf itself and against recordings from real hardware counters."""
import collections
import csv
import random
import re
import signal
import subprocess
import time

import pytest

from support import SHARED, Session, build, build_split, needs, refused, run

EXPECTED = SHARED / "perf-data/expected.tsv"
needs_perf = needs("perf")


def perf_record(*args, **options):
    return run("perf", "record", "-q", "--no-buildid-cache", "-o", "perf.data", *args, **options)


def recordings():
    if not EXPECTED.exists():
        return [pytest.param(None, None, marks=pytest.mark.skip(reason="needs ../shared/perf-data"))]
    by_file = collections.defaultdict(dict)
    for row in csv.DictReader(EXPECTED.read_text().splitlines(), delimiter="\t"):
        by_file[row["file"]][row["event"], row["image"]] = int(row["samples"])
    return [pytest.param(name, counts, id=name) for name, counts in by_file.items()]


@pytest.mark.parametrize("name,expected", recordings())
def test_foreign_recordings(session, name, expected):
    session.tool("opimport", EXPECTED.parent / name)
    found = collections.Counter()
    for row in session.rows("--symbols"):
        found[row["event"], row["image"]] += int(row["samples"])
        assert re.match(r"\[un|bpf_", row["symbol"])  # nothing is named from this machine's files
    assert found == expected


@needs_perf
@pytest.mark.parametrize("flags", ["-e cpu-clock", "-e cpu-clock,page-faults/period=1/", "-e {cpu-clock,task-clock}",
                                   "-e {cpu-clock,task-clock}:S", "-e cpu-clock -g", "-e cpu-clock -z",
                                   "-e cpu-clock --buildid-mmap", "-e cpu-clock --no-buildid",
                                   "-e cpu-clock -d --switch-events --sample-cpu -k mono"])
def test_symbols_equal_perfs(session, work, flags):
    program = build_split(work)
    time.sleep(0.05)
    if perf_record(*flags.split(), program, "0.4", status=None).returncode:
        pytest.skip(f"this perf cannot record with {flags}")
    session.tool("opimport", "perf.data")
    theirs = collections.Counter(re.findall(r"^ *(\S+): +\w+ (sixty|thirty|ten)$",
                                            run("perf", "script", "-G", "-F", "event,ip,sym").out, re.M))
    ours = collections.Counter()
    for row in session.rows("-l", "-i", "sixty,thirty,ten"):
        ours[row["event"], row["symbol"]] += int(row["samples"])
    assert ours == theirs and len(ours) >= 3


@needs_perf
def test_pipes_and_stacks(session, work):
    program = build(work / "stacks", "stacks.c")
    run("sh", "-c", f"perf record -q -e cpu-clock --call-graph dwarf -o - {program} callback | "
                    f"opimport --session-dir={session.path} -")
    stack = session.stacks().most_common(1)[0][0]
    assert stack[1] == "_start" and stack[-3:] == ("compare", "work", "leaf")
    perf_record("-e", "cpu-clock", "--call-graph", "dwarf", program, "deep")
    session.tool("opimport", "-", input=(work / "perf.data").read_bytes())
    assert session.stacks().most_common(1)[0][0][1:3] == ("[truncated]", "recurse")


@needs_perf
def test_killed_perf(session, work):
    program = build(work / "simple", "simple.c")
    with subprocess.Popen([program, "60"]) as target:
        with subprocess.Popen(["perf", "record", "-q", "-o", "perf.data", "-m", "2", "-e", "cpu-clock",
                               "-p", str(target.pid)]) as perf:
            while not (work / "perf.data").exists() or (work / "perf.data").stat().st_size < 60000:
                time.sleep(0.05)
            perf.send_signal(signal.SIGKILL)
        target.kill()
    assert "did not finish" in session.tool("opimport", "perf.data").err
    session.expect_hot("hot")


@needs_perf
@pytest.mark.parametrize("flags", [[], ["--no-buildid"]])
def test_a_rebuilt_binary_gives_no_name(session, work, flags):
    program, other = build(work / "simple", "simple.c"), build(work / "other", "simple.c", "-DHOT=wrong")
    (work / "old").mkdir()
    (work / "old/simple").write_bytes(program.read_bytes())
    perf_record("-e", "cpu-clock", *flags, program)
    time.sleep(0.3)
    program.write_bytes(other.read_bytes())
    session.tool("opimport", "perf.data")
    session.expect_hot("[unnamed: no file]")
    if not flags:
        session.expect_hot("hot", "--image-path=old")


@needs_perf
def test_a_binary_replaced_during_the_recording_gives_no_wrong_name(session, work):
    build(work / "simple", "simple.c")
    build(work / "other", "simple.c", "-DHOT=wrong")
    perf_record("-e", "cpu-clock", "sh", "-c", "./simple; cp other simple")
    session.tool("opimport", "perf.data")
    assert not session.counts()["wrong"]


@needs_perf
def test_a_binary_that_perf_links_into_its_cache_keeps_its_names(session, work):
    program = build(work / "simple", "simple.c", "-DHOT=right")
    subprocess.run(["perf", "--buildid-dir", work / "cache", "record", "-q", "-e", "cpu-clock", program], check=True)
    assert (work / "simple").stat().st_nlink == 2
    session.tool("opimport", "perf.data")
    assert session.counts()["right"] > 0


@needs_perf
def test_damaged_files(session, work):
    perf_record("-e", "cpu-clock", "-g", build(work / "simple", "simple.c"))
    whole = (work / "perf.data").read_bytes()
    session.tool("opimport", "perf.data")
    before = session.counts()
    for text, phrase in ((b"", "empty"), (b"x" * 500, "not a perf recording"), (whole[:50], "cut short")):
        refused(session.tool("opimport", "-", input=text, status=1), phrase)
    assert session.counts() == before

    # What follows the samples describes every loaded BPF program, and may be most of the file.
    start, size = (int.from_bytes(whole[at:at + 8], "little") for at in (40, 48))
    (work / "cut").write_bytes(whole[:start + size * 3 // 4])
    refused(session.tool("opimport", "cut", status=1), "cut short")
    assert 0 < sum(session.counts().values()) < sum(before.values())
    generator, other = random.Random(2), Session(work / "other")
    for round_number in range(60):
        damaged = bytearray(whole)
        for _ in range(10):
            damaged[generator.randrange(len(whole) if round_number % 2 else 1500)] = generator.randrange(256)
        (work / "damaged").write_bytes(damaged)
        assert other.tool("opimport", "damaged", status=None).returncode in (0, 1)
        assert other.report("--tree", status=None).returncode in (0, 1)
