"""What the tests of whole tools share."""
import base64
import collections
import contextlib
import csv
import io
import json
import os
import platform
import re
import shutil
import subprocess
import time
import zlib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("OPSCOPE_BUILD", ROOT / "build/out"))
# scripts/test points this elsewhere when it has not brought the sanitized build up to date.
SANITIZED = Path(os.environ.get("OPSCOPE_SANITIZED", BUILD / "sanitized"))
SHARED = ROOT.parent / "shared"
WORKLOADS = ROOT / "tests/workloads"
SUDOER, STRANGER = 61001, 61002  # users that need no account
MB = 1 << 20
NIGHT = 1768014000  # 2026-01-10 03:00 UTC
SAMPLES_A_MINUTE = 4 * 49 * 60  # in a replayed history

BOLT = max(Path("/usr/lib").glob("llvm-*/bin/llvm-bolt"), default=None)

needs_bolt = pytest.mark.skipif(not BOLT, reason="needs the package bolt-19")
needs_quiet = pytest.mark.needs_quiet  # scripts/test then runs nothing beside it
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
needs_task_feed = pytest.mark.skipif(
    not Path("/sys/kernel/btf/vmlinux").exists() or os.stat("/proc/self/ns/pid").st_ino != 0xeffffffc,
    reason="needs BTF and the first PID namespace, to follow processes with BPF")
needs_bpf = pytest.mark.skipif(
    os.geteuid() != 0 or not os.path.exists("/sys/kernel/btf/vmlinux")
    or tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 1),
    reason="the BPF unwinder needs root, and Linux 6.1 with BTF")
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the workload is x86-64 code")


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def sanitized(tool):
    """Its build with ASan and UBSan, if there is one."""
    path = SANITIZED / "bin" / tool
    return path if path.exists() else tool


def run(*command, status=0, user=None, env=None, timeout=120, **options):
    """Runs a command, checks its exit status unless that is None, and returns the result."""
    if user is not None:
        options.update(user=user, group=user, extra_groups=options.get("extra_groups", []))
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    done = subprocess.run([os.fspath(word) for word in command], capture_output=True, timeout=timeout,
                          env={**os.environ, **(env or {})}, **options)
    done.out = done.stdout.decode(errors="surrogateescape")
    done.err = done.stderr.decode(errors="replace")
    assert "Sanitizer" not in done.err and "runtime error" not in done.err, done.err
    assert status is None or done.returncode == status, f"{command}\n{done.out}\n{done.err}"
    return done


def refused(done, *phrases):
    """Checks for a non-zero exit, and a message with a cause and a remedy."""
    assert done.returncode > 0 and "error: " in done.err and "hint: " in done.err, done.err
    for phrase in phrases:
        assert phrase in done.err, done.err


def build(output, source, *flags, compiler="gcc"):
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", f"-I{WORKLOADS}", WORKLOADS / source,
        "-o", output, *flags)
    return Path(output)


def build_library(output, hot, *flags):
    return build(output, "simple.c", "-shared", "-fPIC", "-DLIBRARY", f"-DHOT={hot}", *flags)


def build_split(folder):
    library = build_library(folder / "libthirty.so", "thirty")
    return build(folder / "split", "split.c", library)


def start_paused(*command):
    """Starts a workload that then waits for `resume`."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                               env={**os.environ, "PAUSE": "1"})
    process.is_ready = process.stdout.readline() == b"ready\n"
    return process


def resume(process):
    process.communicate(b"\n", timeout=60)
    assert process.returncode == 0


@contextlib.contextmanager
def start_deadlocked(waits):
    with subprocess.Popen([waits, "deadlock"], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def measured(*command, **options):
    """Runs a command to its end. The result has its `pid`, and as `used` what getrusage says of it."""
    process = subprocess.Popen([os.fspath(word) for word in command], **options)
    _, status, process.used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    process.cpu_seconds = process.used.ru_utime + process.used.ru_stime
    return process


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen([os.fspath(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def write_script(name, text, interpreter="/bin/sh"):
    Path(name).write_text(f"#!{interpreter}\n{text}\n")
    Path(name).chmod(0o755)
    return Path(name).resolve()


def truths(done):
    """The seconds that waits.c measured itself."""
    return {name: float(value) for name, value in map(str.split, done.out.splitlines())}


def wait_until(condition, seconds=30):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def disk_use(path):
    return int(run("du", "-sB1", path, status=None).out.split()[0])


def share(counts, *names):
    return 100 * sum(counts[name] for name in names) / sum(counts.values())


def path_totals(stacks):
    """The samples at or below each call path."""
    totals = collections.Counter()
    for stack, count in stacks.items():
        for depth in range(1, len(stack) + 1):
            totals[stack[:depth]] += count
    return totals


def assert_folded(folded, exact):
    """Checks what folding promises: the same total, no false path, and every common path whole."""
    total, kept, true = sum(exact.values()), path_totals(folded), path_totals(exact)
    assert sum(folded.values()) == total and any("[folded]" in stack for stack in folded)
    assert all(count <= true[path] for path, count in kept.items() if "[folded]" not in path)
    # An unnamed frame stands for many functions, each of which may be rare.
    common = [path for path, count in true.items() if count > total / 1000 and "[unnamed" not in "".join(path)]
    assert len(common) > 100 and all(kept[path] >= true[path] - total / 1000 for path in common)


def page_data(html):
    """The data that a page's script is given."""
    text = re.search(r'<script id="data" type="text/plain">(.*?)</script>', html, re.S)[1]
    return json.loads(text if text.startswith("{") else zlib.decompress(base64.b64decode(text)))


def counted(*args, kind="event", **options):
    """ocount's rows of one kind, or of all."""
    rows = json.loads(run("ocount", "--format=json", *args, **options).out)["rows"]
    return [row for row in rows if kind in (None, row["kind"])]


def values(*args, **options):
    return {row["name"]: row["value"] for row in counted(*args, **options)}


class Session:
    """A session directory, and the tools pointed at it."""

    def __init__(self, path, inside=()):
        self.path = Path(path)
        self.inside = inside  # a command that enters the namespace where it is

    def tool(self, name, *args, **options):
        return run(*self.inside, name, f"--session-dir={self.path}", *args, **options)

    def ctl(self, *args, **options):
        return self.tool("opctl", *args, **options)

    def report(self, *args, **options):
        return self.tool("opreport", *args, **options)

    def annotate(self, *args, **options):
        return self.tool("opannotate", *args, **options)

    def operf(self, *args, **options):
        return self.tool("operf", *args, **options)

    def start(self, *settings, **options):
        self.ctl("--event=cpu-clock", "--frequency=2000", *settings, "--start", **options)
        return self

    def pid(self):
        return int((self.path / "lock").read_text())

    def log(self):
        return (self.path / "log").read_text()

    def replay(self, start, seconds, cpus=4, max_size=0, programs=None, workers=None, resources=False):
        """Adds the history of a made-up machine whose CPUs are always busy. With `workers`, it has metrics."""
        programs = programs or [shutil.which("opctl"), shutil.which("operf")]
        return run(BUILD / "tests/replay", self.path, *map(str, (cpus, start, seconds, max_size)), *programs,
                   env={name: str(value) for name, value in dict(WORKERS=workers, RESOURCES=resources).items()
                        if value})

    def json(self, *args, **options):
        return json.loads(self.report("--format=json", *args, **options).out)

    def stats(self, *args, **options):
        """opstat's JSON."""
        return json.loads(self.tool(sanitized("opstat"), "--format=json", *args, **options).out)

    def stat_rows(self, *args, **options):
        return self.stats(*args, **options)["rows"]

    def process(self, pid, *args):
        row, = self.stat_rows(f"process:{pid}", *args)
        return row

    def total(self, *args, **options):
        return sum(int(row["samples"]) for row in self.rows(*args, **options))

    def rows(self, *args, **options):
        text = self.report("--format=csv", *args, **options).out
        return list(csv.DictReader(io.StringIO(text, newline="")))

    def counts(self, *args, by="symbol", **options):
        counts = collections.Counter()
        for row in self.rows("--symbols", *args, **options):
            counts[row[by]] += int(row["samples"])
        return counts

    def stacks(self, *args):
        lines = self.report("--format=folded", *args).out.splitlines()
        pairs = [line.rsplit(" ", 1) for line in lines]
        assert len({stack for stack, _ in pairs}) == len(pairs)
        return collections.Counter({tuple(stack.split(";")): int(n) for stack, n in pairs})

    def expect_hot(self, symbol, *args, least=85, **options):
        counts = self.counts(*args, **options)
        assert sum(counts.values()) > 100 and share(counts, symbol) >= least, counts.most_common(5)


def through(stacks, name):
    """The stacks that hold the function, without what it called."""
    found = collections.Counter()
    for stack, count in stacks.items():
        if name in stack:
            found[stack[1:stack.index(name) + 1]] += count
    assert sum(found.values()) > 20
    return found


def usual(stacks, name="leaf", share=0.99):
    """The one stack that at least this share of the function's samples have."""
    found = through(stacks, name)
    stack, count = found.most_common(1)[0]
    assert count >= share * sum(found.values()), found
    return stack
