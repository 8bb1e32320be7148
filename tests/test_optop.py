"""optop under tmux, and with no terminal."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import STRANGER, measured, needs, needs_root, refused, run, sanitized, wait_until, write_script


@pytest.fixture
def busy(recorded, work, monkeypatch):
    """A workload whose three functions take turns. Temporary sessions go to ./tmp."""
    (work / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(work / "tmp"))
    with subprocess.Popen([recorded.program, "100"]) as process:
        yield process
        process.kill()


class Terminal:
    def __init__(self, socket):
        self.tmux = "tmux", "-f", "/dev/null", "-S", socket
        run(*self.tmux, "new-session", "-d", "-x", "110", "-y", "30", "sh")

    def press(self, *keys):
        run(*self.tmux, "send-keys", *keys)

    def screen(self):
        return run(*self.tmux, "capture-pane", "-p").out

    def expect(self, pattern):
        try:
            wait_until(lambda: re.search(pattern, self.screen(), re.S), 20)
        except AssertionError:
            pytest.fail(f"no {pattern} in\n{self.screen()}")
        return self.screen()

    def state(self, name):
        return run(*self.tmux, "display-message", "-p", f"#{{{name}}}").out.strip()


@pytest.fixture
def terminal(work, busy):
    opened = Terminal(work / "tmux")
    yield opened
    run(*opened.tmux, "kill-server")


@needs("tmux")
@needs_root
def test_the_keys(terminal, session):
    session.start("--callgraph=64", "--window=1")
    terminal.press(f"{sanitized('optop')} --session-dir={session.path} -d 0.5 --span=60 split"
                   "; echo status $?", "Enter")
    terminal.expect(r"application.*split.*symbol.*sixty")
    terminal.press("p")
    paused = terminal.expect("PAUSED")
    terminal.press("s")
    terminal.expect(r"by total.* main\n")
    terminal.press("s", "s", "s", "/", "SIXT", "Enter")
    assert " main\n" not in terminal.expect("by self  filter: SIXT\n")
    terminal.press("c")
    terminal.expect(r"Callers of sixty.*100.00% +sixty.* main\n")
    terminal.press("a")
    terminal.expect(r"Code of sixty.*\d+ +\d+\.\d+ *: +[0-9a-f]+:")
    terminal.press("q")
    for width, height in ((9, 2), (60, 14)):
        run(*terminal.tmux, "resize-window", "-x", str(width), "-y", str(height))
    assert terminal.expect(r"PAUSED.*\nq quit[^\n]*\n$")[:25] == paused[:25]
    terminal.press("p")
    wait_until(lambda: terminal.screen()[:25] != paused[:25])
    terminal.press("q")
    terminal.expect("status 0")


@needs("tmux")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGSEGV, signal.SIGKILL], ids=lambda number: number.name)
def test_the_terminal_is_restored_and_nothing_is_left(terminal, busy, ending):
    mode = run("stty", "-g", "-F", terminal.state("pane_tty")).out
    terminal.press(f"ulimit -c 0; optop --pid={busy.pid} -d 0.5", "Enter")
    terminal.expect("sixty")
    assert terminal.state("alternate_on") == "1" and os.listdir("tmp")
    shell = terminal.state("pane_pid")
    os.kill(int(Path(f"/proc/{shell}/task/{shell}/children").read_text()), ending)
    wait_until(lambda: not os.listdir("tmp"))
    wait_until(lambda: (terminal.state("alternate_on"), terminal.state("cursor_flag")) == ("0", "1"))
    assert run("stty", "-g", "-F", terminal.state("pane_tty")).out == mode


@needs_root
def test_snapshots_from_its_own_sampling(busy):
    text = run("optop", "--count=2", "--delay=1", "split").out
    assert len(re.findall(r"^optop .* samples of", text, re.M)) == 2 and "\033" not in text
    assert re.search(r"^100.00% +\d+  split ", text, re.M) and re.search(r"split +split +sixty$", text, re.M)
    assert not os.listdir("tmp")


def test_a_term_that_selects_nothing_is_explained(busy):
    assert "event:abacus" in run("optop", f"--pid={busy.pid}", "-n1", "-d", "2.5", "event:abacus").out


def test_it_ends_with_its_process(recorded, work):
    with subprocess.Popen([recorded.program, "1.5"]) as process:
        assert "sixty" in run("optop", f"--pid={process.pid}", "--delay=1").out


@pytest.mark.parametrize("words", [["--session-dir=."], ["--delay=0"], ["--sort=size"], ["session:old"],
                                   ["--group-by=colour"], ["--since=1h", "--pid=1"], ["--pid=0"]], ids=" ".join)
def test_bad_requests(work, words):
    refused(run("optop", *words, status=None))


@needs_root
@pytest.mark.skipif(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 1, reason="anyone may sample here")
def test_without_privilege_it_points_to_pid(work):
    refused(run("optop", user=STRANGER, status=None), "--pid")


@needs("tmux")
@needs_root
def test_a_replay_goes_from_a_process_to_its_functions_and_their_callers(terminal, watched, usage):
    done = measured(usage, "hold", "200", "cpu", "3.5")
    watched.ctl("--shutdown")
    terminal.press(f"{sanitized('optop')} --session-dir={watched.path} --since=1h command:usage,split", "Enter")
    terminal.expect(r"CPU%  user .*Memory  used .*REPLAY 1 of \d+")
    terminal.press("Right", "t", "t", "T", "m")
    terminal.expect(rf"REPLAY 3 of \d+  by memory.*process *\n[ \d.]+20\dM[^\n]*usage\[{done.pid}\].*sixty")
    terminal.press("Enter")
    assert "sixty" not in terminal.expect(r"in: usage.*steady")
    terminal.press("Enter")
    terminal.expect(r"Callers of steady.* main\n")
    terminal.press("q", "g")
    terminal.expect(r"samples  command *\n[^\n]* usage *\n")


@needs_root
def test_a_printed_replay_has_every_window(watched, usage):
    measured(write_script("job.sh", f"{usage} cpu 2; true"))
    watched.ctl("--shutdown")
    text = watched.tool("optop", "--since=1h", "--group-by=job", "job:job.sh").out
    assert sum(map(int, re.findall(r"^optop .*  (\d+) samples of", text, re.M))) == watched.total("job:job.sh")
    assert max(map(float, re.findall(r"^ +([\d.]+) .*  job.sh$", text, re.M))) > 50
