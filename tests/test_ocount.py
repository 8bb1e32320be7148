"""ocount, on events that every machine has."""
import csv
import io
import json
import os
import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from support import STRANGER, build, counted, needs, needs_root, refused, run, values, wait_until


def test_counts_are_exact(library_user):
    few, many = (values("-e", "{page-faults,task-clock}", "sh", "-c", f"{library_user} {n}; :") for n in (1, 5001))
    assert many["page-faults"] - few["page-faults"] == pytest.approx(5000, abs=15)


@needs("perf")
def test_perf_agrees(library_user):
    theirs = run("perf", "stat", "-x,", "-e", "page-faults", library_user, "5000").err.split(",")[0]
    assert values("-e", "page-faults", library_user, "5000")["page-faults"] == pytest.approx(int(theirs), abs=15)


def test_resources(library_user):
    used = values(library_user, "25600", kind="resource")
    assert 0 <= used["peak_memory"] - 25600 * os.sysconf("SC_PAGE_SIZE") / 1024 < 8000
    assert 25600 < used["minor_faults"] < 26000
    assert used["cpu_share"] == pytest.approx(100 * (used["user_time"] + used["system_time"]) / used["real_time"], 0.01)
    assert values("sleep", "0.2", kind="resource")["real_time"] >= 0.2


def test_the_exit_status_is_passed_on(work):
    assert "task-clock" in run("ocount", "sh", "-c", "exit 3", status=3).out
    assert "task-clock" in run("ocount", "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM).out


def test_the_output_file_is_replaced_only_if_the_command_starts(work):
    (work / "out").write_text("earlier counts\n" * 10)
    refused(run("ocount", "-f", "out", "./nothing", status=127), "nothing")
    assert (work / "out").read_text() == "earlier counts\n" * 10
    assert run("ocount", "-f", "out", "-be", "faults", "echo", "hello").out == "hello\n"
    assert re.fullmatch(r"\nfaults,\d+,100.00\n", (work / "out").read_text())


def test_the_command_is_named_as_the_shell_finds_it(work):
    for folder in ("first/job", "second"):
        (work / folder).mkdir(parents=True)
    (work / "second/job").write_text("#!/bin/sh\n")
    (work / "second/job").chmod(0o755)
    for path, cwd in ((f"{work}/first:{work}/second", work), (f"{work}/first:", work / "second")):
        text = run("ocount", "job", env={"PATH": f"{path}:{os.environ['PATH']}"}, cwd=cwd).out
        assert f" for {work}/second/job:\n" in text


def test_layouts(library_user):
    text = run("ocount", "-e", "page-faults", library_user, "2000").out
    assert re.match(rf"\nEvents were actively counted for \d+ nanoseconds.\n"
                    rf"Event counts \(actual\) for {library_user}:\n"
                    r"\tEvent +Count +% time counted\n\tpage-faults +2,\d{3} +100.00\n", text)
    assert re.fullmatch(r"\npage-faults,2\d{3},100.00\n", run("ocount", "-be", "page-faults", library_user, "2000").out)


@pytest.mark.parametrize("format, parse", [
    ("csv", lambda text: list(csv.DictReader(io.StringIO(text)))),
    ("json", lambda text: json.loads(text)["rows"]),
    ("XML", lambda text: [row.attrib for row in ElementTree.fromstring(text)])])
def test_formats(library_user, work, has_cycles, format, parse):
    done = run("ocount", f"--format={format}", "-f", "out", "-e", "page-faults,cycles", library_user, "serve")
    rows = {row["name"]: row for row in parse((work / "out").read_text())}
    assert done.out == "" and 4000 < int(rows["page-faults"]["value"]) < 4800
    assert rows["ready, <at> last"]["kind"] == "mark"
    assert has_cycles or (rows["cycles"].get("value") in (None, "") and "no counter" in rows["cycles"]["problem"])


@pytest.mark.parametrize("mode, first, last", [("count", None, 0), ("Occurrence", 1, 0), ("threshold:10", 1, 0),
                                               ("threshold:100000", 0, 0)])
def test_intervals(mode, first, last):
    rows = counted("-i", "200", f"--mode={mode}", "-e", "page-faults", "sleep", "0.9")
    assert rows[0]["value"] > 20 if first is None else rows[0]["value"] == first
    assert rows[-2]["value"] == last and 3 <= len(rows) <= 7


@needs_root
def test_user_and_kernel_apart():
    rows = counted("--separate-kernel", "-e", "page-faults", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=1")
    faults = {row["mode"]: row["value"] for row in rows}
    assert faults["kernel"] >= (1 << 20) // os.sysconf("SC_PAGE_SIZE") - 2 and 20 < faults["user"] < 200


def test_a_group_is_read_while_threads_come_and_go(library_user):
    rows = counted("-i", "100", "-e", "{task-clock,page-faults,cs}", library_user, "churn")
    assert len(rows) > 15 and [row for row in rows if row["problem"]] == []


def test_running_tasks(work):
    with subprocess.Popen([build(work / "simple", "simple.c"), "30"]) as process:
        try:
            for flag in ("-p", "-r"):
                row, = counted(flag, str(process.pid), "-t", "-i", "300:1", "-e", "task-clock")
                assert str(row["id"]) == str(process.pid) and 0.02 < row["value"] / 1e9 <= row["seconds"] + 0.02
        finally:
            process.kill()


@needs_root
def test_cpus_until_interrupted(work):
    with subprocess.Popen(["ocount", "-C", "0", "-cb", "-e", "cpu-clock", "-i", "100", "-f", "out"]) as process:
        wait_until(lambda: (work / "out").exists() and (work / "out").read_text().count("t:") > 1)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert re.fullmatch(r"(\nt:\d+\.\d\n0,cpu-clock,\d+,100.00\n)+", (work / "out").read_text())


@needs_root
def test_a_busy_cpu_is_fully_used(work):
    program = build(work / "simple", "simple.c")
    rows = counted("-C", "0", "--utilization", "taskset", "-c", "0", program, "0.5", kind="utilization")
    busy = [row for row in rows if not row["mode"]]
    assert [row["scope"] for row in busy] == ["core", "cpu"]
    assert all(row["value"] > 70 and row["source"] in ("counters", "scheduler") for row in busy)


def test_own_metrics(library_user, work):
    (work / "mine").write_bytes(b"\xef\xbb\xbf# mine\r\n_k = 1024\r\n\r\n"
                                b" Touched  KB = (Page-Faults - 0) * 4096/_k # Memory\r\n")
    row, = counted("--metrics-file=mine", "--metrics=touched", library_user, "10000", kind="metric")
    assert 40000 < row["value"] < 43000 and row["unit"] == "KB"


def test_doubtful_lines_are_named_and_small_values_shown(work):
    (work / "mine").write_text("a = page-falts\na = 1 / 80000\ntogether cs nonsense\ncpu sky_lake\nb = 1\n")
    done = run("ocount", "--metrics-file=mine", "-e", "cs", "true")
    assert re.findall(r"warning: mine: line (\d)", done.err) == ["3", "4", "1"]
    assert re.search(r"\ta +0.00001[23] ", done.out)
    assert "= 1 / 80000" in run("ophelp", "--metrics", "--metrics-file=mine").out


@pytest.mark.parametrize("tool", ["ocount", "operf"])
def test_a_command_that_stays_paused_is_warned_of(work, tool):
    assert "never called opscope_resume" in run(tool, "--paused", "true").err


def test_a_group_is_opened_while_threads_come_and_go(library_user):
    with subprocess.Popen([library_user, "churn"], env={"FOR_EVER": "1"}) as process:
        try:
            for _ in range(8):
                assert not counted("-p", str(process.pid), "-i", "100:1", "-e", "{task-clock,faults,cs}")[0]["problem"]
        finally:
            process.kill()


@pytest.mark.parametrize("line",
                         ["a", "seconds = 1", "a = ", "a = (1", "a = 1 +", "a = 1 2", "= 1", "a = a", "a = nonsense",
                          "a = " + "(" * 5000 + "1"], ids=lambda line: line[:12])
def test_a_wrong_line_is_reported_by_number(work, line):
    (work / "mine").write_text(f"# first\nb = 1\n{line}\n")
    refused(run("ocount", "--metrics-file=mine", "--metrics", "touch", "ran", status=1), "mine: line 3")
    assert not (work / "ran").exists()
    refused(run("ophelp", "--metrics-file=mine", "--metrics", status=1), "mine: line 3")


@pytest.mark.parametrize("words, phrase", [
    ("", "nothing to count"), ("-e nonsense true", "nonsense"), ("-e {cs true", "{"), ("-C 9999", "9999"),
    ("-c true", "for CPUs"), ("--mode=occurrence true", "intervals"), ("-i x true", "'x'"), ("-p 1 -r 1", "more than"),
    ("--metrics=nonsense true", "nonsense"), ("-f /nowhere/out true", "/nowhere"), ("-p 2147483647", "2147483647")])
def test_bad_input(words, phrase):
    refused(run("ocount", *words.split(), status=1), phrase)


@needs_root
def test_without_root(work):
    assert values("-e", "page-faults", "true", user=STRANGER)["page-faults"] > 10
    refused(run("ocount", "-s", "-i", "100:1", user=STRANGER, status=1), "root")
