"""Script frames: their cost beside py-spy's, the budget with six runtimes, and other profilers' top ten."""
import collections
import contextlib
import csv
import io
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

from guest import kernel_seconds
from harness import HERE, SECONDS, Command, Daemon, measure, output, show, show_limit, start, tool, whole_share

WORKLOADS = HERE.parent / "tests/workloads/scripts"
RATE = 500
Counts = collections.Counter[str]
PIP = """import contextlib, io, sys, time
from pip._internal.cli.main import main
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    with contextlib.redirect_stdout(io.StringIO()):
        main(["list", "--disable-pip-version-check"])
"""
JAVA_CLASS = """import java.util.*; import java.util.stream.*;
class CNUMBER {
    Map<String, List<Integer>> group(List<String> words) {
        return words.stream().filter(word -> !word.isEmpty()).collect(Collectors.groupingBy(String::trim,
            Collectors.mapping(word -> word.length() + NUMBER, Collectors.toList())));
    }
}"""


@contextlib.contextmanager
def running(*commands: Command) -> Iterator["list[subprocess.Popen[bytes]]"]:
    processes = [start(command) for command in commands]
    try:
        yield processes
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def py_spy(seconds: float, raw: Path, *flags: str) -> "list[str]":
    return ["py-spy", "record", "--function", f"--duration={seconds:.0f}", "--format=raw", f"--output={raw}", *flags]


def spied(raw: Path) -> Counts:
    counts: Counts = collections.Counter()
    for line in raw.read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        counts[re.sub(r" \((?:.*/)?(.*?)(:\d+)?\)$", r" \1", stack.split(";")[-1])] += int(count)
    return counts


def cost_of_a_python_sample(work: Path) -> None:
    with running([sys.executable, "-c", PIP, "1000"]) as (python,):
        time.sleep(1)
        # This is its cheapest mode: it does not stop the program, and takes no native frames.
        spy = py_spy(SECONDS / 3, work / "raw", "--nonblocking", "--idle", f"--rate={RATE}", f"--pid={python.pid}")
        peer = measure(spy).cpu / (RATE * SECONDS / 3)
        daemon = Daemon(work / "python", "--event=cpu-clock", f"--frequency={RATE}", "--callgraph=256")
        try:
            time.sleep(SECONDS / 3)
            samples, cpu = daemon.count("Samples taken"), kernel_seconds(daemon)
            time.sleep(SECONDS / 3)
            ours = (kernel_seconds(daemon) - cpu) / (daemon.count("Samples taken") - samples)
        finally:
            daemon.shut_down()
    show("CPU for a Python sample, with BPF", f"{1e6 * ours:.1f} us against {1e6 * peer:.1f}: 1/{peer / ours:.1f}",
         "1/5 of py-spy", peer >= 5 * ours)


def six_runtimes(work: Path) -> None:
    output(["javac", "-d", work, WORKLOADS / "Known.java"])
    output(["cc", "-O2", "-shared", "-fPIC", WORKLOADS / "known_jni.c", "-o", work / "libknown.so"])
    commands: "list[Command]" = [[program, WORKLOADS / f"known.{suffix}", "chains", "9999"] for program, suffix in (
        (sys.executable, "py"), ("node", "js"), ("php", "php"), ("ruby", "rb"), ("perl", "pl"))]
    with running(*commands, ["java", f"-Djava.library.path={work}", "-cp", work, "Known", "chains", "9999"]):
        daemon = Daemon(work / "six", "--preset=service")
        try:
            time.sleep(SECONDS)
            cold = kernel_seconds(daemon)
            time.sleep(SECONDS)
            warm = kernel_seconds(daemon) - cold
            status = output([tool("opctl"), daemon.flag, "--status"])
        finally:
            daemon.shut_down()
    show_limit(f"six runtimes, first {SECONDS:g} s, of two CPUs", 100 * cold / SECONDS / 2, "%", 1)
    show_limit("six runtimes, once warm, of two CPUs", 100 * warm / SECONDS / 2, "%", 0.1)
    print(f"     whole stacks: {whole_share(daemon):.2f}%")
    for line in re.findall(r"^(?:Daemon cost|  of which|Samples lost|Scripts|Budget).*", status, re.MULTILINE):
        print("    ", line)


def our_counts(work: Path, command: Command, frames: str = "script") -> "list[tuple[str, str, int]]":
    """Each script function's name, file and samples."""
    output([tool("operf"), "-d", work / "top", "-g", *command])
    report = output([tool("opreport"), f"--session-dir={work / 'top'}", "--symbols", f"--frames={frames}",
                     "--format=csv"])
    return [(row["symbol"], Path(row["image"]).name, int(row["samples"]))
            for row in csv.DictReader(io.StringIO(report)) if row["symbol"] != "[native]"]


def compare(title: str, ours: Counts, theirs: Counts) -> None:
    """Shares are of the peer's top ten together, as peers drop samples. They agree within three standard errors."""
    top = theirs.most_common(10)
    totals, rows = (sum(ours[name] for name, _ in top), sum(count for _, count in top)), []
    for name, count in top:
        a, b = ours[name] / totals[0], count / totals[1]
        error = math.sqrt(a * (1 - a) / totals[0] + b * (1 - b) / totals[1])
        rows.append((abs(a - b) <= 3 * error, f"{100 * a:5.1f}% against {100 * b:5.1f}%  {name}"))
    agreed = sum(agrees for agrees, _ in rows)
    show(f"top ten of {title}", f"{agreed} agree; {totals[0]} and {totals[1]} samples", "10", agreed == 10)
    for agrees, text in rows:
        print("    ", " " if agrees else "!", text)


def top_of_python(work: Path) -> None:
    ours: Counts = collections.Counter()
    spy = " ".join(py_spy(SECONDS / 2, work / "raw", "--rate=200"))  # Here it stops the program, to be accurate.
    command = ["sh", "-c", f'"$0" -c "$1" {SECONDS / 2 + 1} & {spy} --pid=$!; wait', sys.executable, PIP]
    for name, file, samples in our_counts(work, command):
        ours[f"{name.split('.')[-1]} {file}"] += samples
    compare("pip, and py-spy's", ours, spied(work / "raw"))


def top_of_java(work: Path) -> None:
    ours: Counts = collections.Counter()
    sources = [work / f"C{number}.java" for number in range(4000)]
    for number, source in enumerate(sources):
        source.write_text(JAVA_CLASS.replace("NUMBER", str(number)))
    recording = f"-J-XX:StartFlightRecording=filename={work}/java.jfr,jdk.ExecutionSample#period=10ms"
    # JFR leaves out the time in the JVM's own code and in the kernel, and so does this view.
    for name, _, samples in our_counts(work, ["javac", recording, "-d", work / "classes", *sources], "mixed"):
        ours[name.split("(")[0].split(" ")[-1]] += samples
    events = output(["jfr", "print", "--events", "jdk.ExecutionSample", "--stack-depth", "1", work / "java.jfr"])
    compare("javac, and JFR's", ours, collections.Counter(re.findall(r"stackTrace = \[\s+(\S+?)\(", events)))


def top_of_node(work: Path) -> None:
    ours: Counts = collections.Counter()
    theirs: Counts = collections.Counter()
    modules = HERE.parent / "node_modules/typescript"
    command = (f"node --cpu-prof --cpu-prof-dir={work} --cpu-prof-name=node.json {modules}/bin/tsc --noEmit "
               f"--lib es2022 --allowJs --checkJs {modules}/lib/_tsc.js; true")  # It finds errors in its own code.
    for name, _, samples in our_counts(work, ["sh", "-c", command]):
        ours[name] += samples
    profile = json.loads((work / "node.json").read_text())
    frames = {node["id"]: node["callFrame"] for node in profile["nodes"]}
    for frame in map(frames.__getitem__, profile["samples"]):
        if frame["url"]:
            theirs[frame["functionName"] or f"(anonymous:{frame['lineNumber'] + 1})"] += 1
    compare("tsc, and --cpu-prof's", ours, theirs)


def check_programs() -> None:
    missing = [name for name in ("py-spy", "javac", "jfr", "node", "php", "ruby", "perl") if not shutil.which(name)]
    if missing:
        sys.exit(f"bench: the groups of scripts need {', '.join(missing)}; conda-forge has py-spy")


def run(work: Path) -> None:
    check_programs()
    cost_of_a_python_sample(work)
    six_runtimes(work)


def run_top_ten(work: Path) -> None:
    check_programs()
    top_of_python(work)
    top_of_java(work)
    top_of_node(work)
