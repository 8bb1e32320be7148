"""The whole cost of the service's preset beside a compiler and a browser, by the kernel's account."""
import contextlib
import os
import re
import shutil
import sys
import time
from pathlib import Path

from browser import FLAGS
from harness import SECONDS, Daemon, compiling_beside, output, show, show_limit, tool, whole_share

# The page keeps the renderer busy with script and layout for about a third of the time.
PAGE = """<!doctype html><title>Busy</title><table></table><script>
setInterval(() => {
  const rows = Array.from({length: 400}, Math.random).sort();
  document.querySelector("table").innerHTML = rows.map(n => `<tr><td>${n}<td>${n.toString(36)}`).join("");
  document.title = document.body.offsetHeight;
}, 100);
</script>"""


def compiler_and_browser(work: Path) -> "contextlib.AbstractContextManager[None]":
    """Runs a C++ compile over and over, beside a headless Chromium that shows a local page."""
    page = work / "busy.html"
    page.write_text(PAGE)
    return compiling_beside(["chromium", *FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else []),
                             "--remote-debugging-port=0", f"--user-data-dir={work / 'browser'}", page.as_uri()])


def kernel_seconds(daemon: Daemon) -> float:
    """The CPU time of the daemon, its living helpers, the helpers that it has reaped, and its BPF programs."""
    fields = Path("/proc", str(daemon.process.pid), "stat").read_text().rsplit(")", 1)[1].split()
    return daemon.cpu_so_far() + daemon.bpf_seconds() + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def run(work: Path) -> None:
    if not shutil.which("chromium"):
        sys.exit("bench: the group guest needs chromium")
    daemon = Daemon(work / "guest", "--preset=service")
    try:
        with compiler_and_browser(work):
            time.sleep(SECONDS)
            cold = kernel_seconds(daemon)
            time.sleep(2 * SECONDS)
            before = kernel_seconds(daemon)
            time.sleep(SECONDS)
            after = kernel_seconds(daemon)
            status = output([tool("opctl"), daemon.flag, "--status"])
    finally:
        daemon.shut_down()
    said = float(re.findall(r"Daemon cost: ([\d.]+) s", status)[0])

    show_limit(f"first {SECONDS:g} s from cold, of two CPUs", 100 * cold / SECONDS / 2, "%", 1)
    show_limit("once warm, of two CPUs", 100 * (after - before) / SECONDS / 2, "%", 0.1)
    show("--status against the kernel's account", f"{said:.2f} s against {after:.2f} s", "within 10%",
         abs(said - after) <= after / 10)
    show_limit("samples lost", int(re.findall(r"Samples lost: (\d+)", status)[0]), "samples", 0)
    print(f"     whole stacks: {whole_share(daemon, (b'cc1plus', b'chromium')):.2f}%")
    for line in re.findall(r"^(?:  of which|Unwinder|Budget).*", status, re.MULTILINE):
        print("    ", line)
