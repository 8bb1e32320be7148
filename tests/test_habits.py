"""What people type out of habit works, and output fits their terminal."""
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
import time
import unicodedata
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import NIGHT, Session, build, needs, needs_root, refused, run, running, share
from synthetic import recording

pytestmark = pytest.mark.usefixtures("work")


def on_terminal(*command, columns=80):
    """Returns the lines that a command writes to a terminal, without their colours."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {**os.environ, "LC_ALL": "C.UTF-8", "TERM": "xterm"}
    environment.pop("COLUMNS", None)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        text = b""
        try:
            while chunk := os.read(ours, 65536):
                text += chunk
        except OSError:  # The last writer has gone.
            os.close(ours)
    assert process.returncode == 0, text
    return re.sub(r"\x1b\[[\d;?]*\w", "", text.decode()).replace("\r\n", "\n").replace("\r", "\n").splitlines()


def width(line):
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line.expandtabs())


@pytest.mark.parametrize("words", [
    "", "-l", "-lf", "-lg", "-ld", "--tree", "--tree=callers", "-c", "--timeline", "-l { } { lib-image:libthirty.so }"])
def test_reports_fit_a_terminal(recorded, words):
    lines = on_terminal("opreport", f"--session-dir={recorded.path}", *words.split())
    assert max(map(width, lines)) <= 80 and len(lines) > 2
    assert words in ("", "-lf") or any("thirty" in line or "sixty" in line for line in lines)


@pytest.mark.parametrize("command", ["opstat", "opstat --by=process", "opstat --by=disk", "opwhy"])
def test_the_history_fits_a_terminal(session, command):
    session.replay(NIGHT, 600, workers=4)
    lines = on_terminal(*command.split(), f"--session-dir={session.path}", "--since=2026-01-09", "--until=2026-01-11")
    assert max(width(line) for line in lines if "--session-dir" not in line) <= 80  # Commands stay whole.


def test_wide_characters_keep_the_columns(session, work):
    for name in ("計算する", "plain"):
        build(work / name, "simple.c")
    session.operf("sh", "-c", "./計算する 0.1; ./plain 0.1")
    rows = [line for line in on_terminal("opreport", f"--session-dir={session.path}", "-l") if line.endswith(" hot")]
    assert len(rows) == 2 and width(rows[0]) == width(rows[1])


def test_many_threads_are_merged_on_a_terminal(session, work):
    program = build(work / "simple", "simple.c")
    session.operf("--separate-thread", "sh", "-c", f"for i in $(seq 12); do {program} 0.02; done")
    lines = on_terminal("opreport", f"--session-dir={session.path}", "-l")
    assert max(map(width, lines)) <= 80 and "merged" in " ".join(lines)
    assert any(line.startswith(f"{session.counts()['hot']} ") for line in lines)
    assert max(map(len, session.report("-l").out.splitlines())) > 200


def test_a_comparison_has_both_sides_on_a_terminal(recorded):
    lines = on_terminal("opreport", f"--session-dir={recorded.path}", "-l", "--merge=all",
                        "{", "lib-image:libthirty.so", "}", "{", "}")
    row, = [line for line in lines if line.endswith(" thirty")]
    assert any("old %" in line and "new %" in line for line in lines)
    shares = [float(word) for word in re.findall(r"\d+\.\d+", row)]
    assert any(abs(one - share(recorded.counts(), "thirty")) < 0.01 for one in shares) and max(shares) > 99


def test_the_flags_of_sibling_tools(recorded):
    plain = recorded.report("-l", "--merge=all").out
    assert recorded.report("-l", "--merge=all", "--sort=samples").out == plain
    assert len(re.findall(r"^\d", recorded.report("-l", "--merge=all", "--top=2").out, re.M)) == 2
    recorded.report("-l", "--merge=all", "--output=file", "--session=current")
    assert Path("file").read_text() == plain
    refused(run("opreport", "-l", recorded.path, status=None), f"--session-dir={recorded.path}")
    pid = recorded.rows()[0]["tgid"]
    assert recorded.total(f"pid:{pid}") == recorded.total(f"--pid={pid}") == recorded.total(f"tgid:{pid}") > 0
    refused(recorded.report("--tree", "callers", status=None), "--tree=callers")
    refused(recorded.report("--color", "never", status=None), "--color=never")


def test_an_image_by_its_everyday_name(session):
    session.operf("/usr/bin/python3", "-c", "import os\nfor i in range(300000): os.stat('.'), bytes(9999)")
    assert all("libc.so" in image for image in session.counts("libc", by="image"))
    assert session.total("python3") == session.total(os.path.realpath("/usr/bin/python3"))
    if os.geteuid() == 0:
        assert session.total("kernel") == session.total("lib-image:*kallsyms") > 0
    done = session.report("-l", "pyhton3", status=None)
    refused(done, "python3")
    assert max(map(len, done.err.splitlines())) < 160


def test_opannotate_reads_the_session_after_d(recorded):
    done = run("opannotate", "-d", recorded.path, "-s", "--merge=all")
    assert done.out == recorded.annotate("-s", "--merge=all").out.replace("--session-dir=", "-d ")
    assert "is a session" in done.err


@pytest.fixture
def two_processes(work):
    first, second = (build(work / name, "simple.c", f"-DHOT={name}") for name in ("first", "second"))
    with running(first, "60") as one, running(second, "60") as other:
        yield one, other


@pytest.mark.parametrize("ending", [["sleep", "0.4"], ["--duration=400ms"]], ids=" ".join)
def test_running_processes_for_a_time(session, two_processes, ending):
    pids = ",".join(str(process.pid) for process in two_processes)
    started = time.monotonic()
    session.operf("-p", pids, *ending)
    counts = session.counts()
    assert counts["first"] > 20 < counts["second"] and "sleep" not in session.report().out
    text = run("ocount", "--format=csv", "-e", "task-clock", "-p", pids, *ending).out
    assert 5e7 < max(map(int, re.findall(r",(\d{8,10}),", text))) < 3e9
    assert 0.8 < time.monotonic() - started < 30 and all(process.poll() is None for process in two_processes)


@needs_root
@pytest.mark.parametrize("ending", [["sleep", "0.2"], ["--duration=0.2"]], ids=" ".join)
def test_tracing_running_processes_for_a_time(session, two_processes, ending):
    session.tool("optrace", "-p", ",".join(str(process.pid) for process in two_processes), *ending)
    text = session.tool("optrace", "--report").out
    assert "first" in text and "second" in text


def test_operf_says_what_it_took_and_what_comes_next(session, recorded):
    said = session.operf(recorded.program, "0.1").err
    count, command = re.search(r"(\d+) samples are in .*\. Next: (.*)", said).groups()
    assert int(count) == session.total() and "sixty" in run("sh", "-c", command).out
    assert session.operf("-q", recorded.program, "0.1").err == ""
    refused(session.operf("--duration=soon", "true", status=None), "1.5s")


def test_operf_warns_of_tasks_too_short_to_sample(session):
    Path("brief.c").write_text("""#include <pthread.h>
        static void *request(void *unused) { for (int i = 0; i < 200000; i++) __asm__ volatile(""); return unused; }
        int main(void) {
            for (int i = 0; i < 3000; i++) { pthread_t id; pthread_create(&id, 0, request, 0); pthread_join(id, 0); }
        }""")
    run("gcc", "-O2", "-pthread", "brief.c", "-o", "brief")
    assert "--system-wide" in session.operf("--event=cpu-clock:1000000", "./brief").err


@needs_root
def test_opctl_takes_words_and_explains_h(session):
    session.ctl("-g", "--event=cpu-clock", "start")
    assert re.search(r"Daemon running.*depth: [1-9]", session.ctl("status").out, re.S)
    done = session.ctl("-h")
    assert "--help" in done.err and "--start" in done.err
    assert "Daemon running" not in session.ctl("status", status=None).out


def test_ophelp_describes_on_a_terminal():
    assert "cycles" in " ".join(on_terminal("ophelp", "cycles")).lower() and run("ophelp", "cycles").out.strip() == "0"
    lines = on_terminal("ophelp")
    first = {name: next(i for i, line in enumerate(lines) if name in line) for name in ("cpu-clock", "cycles")}
    assert max(map(width, lines)) <= 80 and max(first.values()) < 60


@needs_root
def test_an_idle_machine_uses_no_cpus():
    def busy_seconds():
        ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
        return (sum(ticks) - ticks[3] - ticks[4]) / os.sysconf("SC_CLK_TCK")

    before = busy_seconds()
    text = run("ocount", "-s", "--metrics=cpus_used", "sleep", "1").out
    assert float(re.search(r"cpus_used\D+([\d.]+)", text)[1]) == pytest.approx(busy_seconds() - before, abs=0.35)


@needs_root
def test_notes_give_their_units(session, waits):
    session.operf("--event=off-cpu", "--callgraph=2", waits, "lock")
    note, = [line for line in session.report("--tree").err.splitlines() if "are cut" in line]
    assert re.search(r"\([\d.]+ m?s of [\d.]+ m?s\)|microseconds", note), note


@needs("callgrind_annotate", "gprof")
def test_every_format_agrees_when_periods_vary(work):
    """Light has three quarters of the samples, and a hundredth of the weight."""
    Path("two.c").write_text("void light(void) {}\nvoid heavy(void) {}\nint main(void) {}")
    run("gcc", "-g", "-no-pie", "two.c", "-o", "two")
    start = {name: int(at, 16) for at, name in re.findall(r"(\w+) T (\w+)", run("nm", "two").out)}
    session = Session("session")
    session.tool("opimport", "-", input=recording(work / "two", [start["light"]] * 3000 + [start["heavy"]] * 1000,
                                                  periods=[10] * 3000 + [2970] * 1000))

    def percent(pattern, text):
        counts = {name: sum(map(float, re.findall(pattern.format(name), text, re.M | re.S))) for name in start}
        return 100 * counts["light"] / (counts["light"] + counts["heavy"])

    assert percent(r"^\d+ +([\d.]+) [^\n]*{}$", session.report("-l").out) == pytest.approx(1, abs=0.01)
    assert share({stack[-1]: count for stack, count in session.stacks().items()}, "light") == pytest.approx(1, abs=0.05)
    session.report("--format=callgrind", "-o", "callgrind.out")
    listed = run("callgrind_annotate", "--auto=no", "--threshold=100", "callgrind.out").out.replace(",", "")
    assert percent(r"^ *(\d+) [^\n]*:{} ", listed) == pytest.approx(1, abs=0.05)
    document = ElementTree.fromstring(session.report("-l", "--xml").out)
    names = {entry.get("id"): entry.get("name") for entry in document.iter("symboldata")}
    counts = {names[symbol.get("idref")]: int(symbol.find("count").text) for symbol in document.iter("symbol")}
    assert share(counts, "light") == pytest.approx(1, abs=0.05)
    session.tool("opgprof", "two")
    assert percent(r"^ *([\d.]+) [^\n]* {}$", run("gprof", "-bp", "two").out) == pytest.approx(1, abs=0.05)
    session.tool("opfdo", "--export=llvm", "two", "-o", "profile")
    assert percent(r"^{}:(\d+):", Path("profile").read_text()) == pytest.approx(1, abs=0.05)
