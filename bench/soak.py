"""An hour of builds, package installs, containers and a browser, under the service's preset."""
import itertools
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

from guest import compiler_and_browser, kernel_seconds
from harness import HERE, SECONDS, Daemon, output, show, show_limit, show_whole, tool, whole_share

PACKAGES = ["libc6", "dash", "coreutils", "sed", "libselinux1", "libpcre2-8-0", "libacl1", "libattr1", "libgmp10",
            "libcrypt1", "perl-base", "gzip"]
IN_CONTAINER = """for i in $(seq 300); do date | sed s/a/b/ | cksum; done
perl -e '$x += sqrt for 1..3e7'; seq 5000000 | sort -r | gzip | sha256sum"""


def quietly(*command: object, cwd: Path) -> None:
    subprocess.run([str(word) for word in command], cwd=cwd, check=True, capture_output=True)


def build(work: Path, number: int) -> None:
    """Each round makes binaries that never existed before, runs them, and deletes them."""
    folder = work / "build"
    folder.mkdir()
    quietly(HERE.parent / "configure", f"CFLAGS=-O1 -g -falign-functions={number + 2}", cwd=folder)
    quietly("make", "out/bin/ophelp", "out/examples/fft", cwd=folder)
    quietly("sh", "-c", "for i in $(seq 100); do out/bin/ophelp; done; out/examples/fft 2", cwd=folder)
    shutil.rmtree(folder)


def install_and_run_container(work: Path) -> None:
    root = work / "root"
    (root / "proc").mkdir(parents=True)
    for package in (work / "packages").glob("*.deb"):
        quietly("dpkg-deb", "--extract", package, root, cwd=work)
    for name in ("bin", "lib", "lib64"):
        if not (root / name).exists():
            (root / name).symlink_to(f"usr/{name}")
    quietly("unshare", "--mount", "--pid", "--fork", "--net", "--uts", f"--root={root}", "--mount-proc",
            "/bin/dash", "-c", IN_CONTAINER, cwd=work)
    shutil.rmtree(root)


def megabytes(paths: "list[Path]") -> float:
    return sum(path.stat().st_blocks for path in paths) * 512 / 2**20


def run(work: Path) -> None:
    session = work / "soak"
    (work / "packages").mkdir()
    quietly("apt-get", "download", *PACKAGES, cwd=work / "packages")
    daemon = Daemon(session, "--preset=service")
    began = time.monotonic()
    try:
        for number in itertools.count():
            if time.monotonic() > began + 60 * SECONDS:
                break
            build(work, number)
            install_and_run_container(work)
            with compiler_and_browser(work):
                time.sleep(SECONDS / 4)
            time.sleep(2 * SECONDS)
        seconds, cpu = time.monotonic() - began, kernel_seconds(daemon)
        status = output([tool("opctl"), daemon.flag, "--status"])
    finally:
        daemon.shut_down()
    report = json.loads(output([tool("opreport"), daemon.flag, "--format=json"]))
    span, taken = report["span"], int(re.findall(r"Samples taken: (\d+)", status)[0])
    stored = sum(event["samples"] for event in report["events"])
    files = list(session.rglob("*"))
    copies = [path for path in files if re.fullmatch(r"\w{32}-\w{32}-\d+(\.zst)?", path.name)]

    show("history kept", f"{span['seconds']:.0f} of {seconds:.0f} s, {len(span['gaps'])} gaps", "all",
         span["seconds"] >= seconds - 1 and not span["gaps"])
    show("samples kept", f"{stored} of {taken}", "all", stored >= taken)
    show_limit("disk, without the cache of copies", megabytes(files) - megabytes(copies), "MB", 100)
    show_whole(whole_share(daemon))
    tree = subprocess.run([tool("opreport"), daemon.flag, "--tree", "--exact"], stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True)
    print(*(f"     {line}" for line in tree.stderr.splitlines() if "stacks" in line), sep="\n")
    print(f"     the cache of copies: {megabytes(copies):.0f} MB")
    print(f"     whole cost: {100 * cpu / seconds / 2:.3f}% of two CPUs")
    print(status, (session / "log").read_text(), sep="\n")
