"""Processes that map much, stop using files, or rewrite their perf maps."""
import contextlib
import glob
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import MB, build, build_library, needs_root, needs_x86, run, share, wait_until

pytestmark = [needs_root, needs_x86]


@pytest.fixture(scope="module")
def mapper(tools):
    return build(tools / "mapper", "mapper.c")


@contextlib.contextmanager
def waiting(*command):
    """Starts a command, waits for its first line, and lets it finish at the end."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process
        process.communicate()
    assert process.returncode == 0


@contextlib.contextmanager
def namespace(script):
    """Gives the words that enter a mount namespace, in which `script` has run."""
    with waiting("unshare", "-m", "sh", "-c", f"{script} && echo ready && cat") as holder:
        yield "nsenter", "-m", f"-t{holder.pid}"


def memory_of(pid):
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.parametrize("regions, flags", [("dead", []), ("live", []), ("dead", ["--data-addresses"])])
def test_children_share_their_parents_mappings(session, mapper, regions, flags):
    session.start(*(["--event=page-faults:50", "--event=cpu-clock:500000"] if flags else []), *flags)
    session.ctl("--dump")
    before = memory_of(session.pid())
    with waiting(mapper, "crowd", regions):
        session.ctl("--dump")
        assert memory_of(session.pid()) - before < 25 * MB
    assert session.counts(mapper, "event:cpu-clock")["in_child"] > 300


def devices_held_by(pid):
    """The file systems on which a process and its children have files open or mapped."""
    devices = set()
    for process in [pid, *run("pgrep", "-P", str(pid), status=None).out.split()]:
        for link in [*glob.glob(f"/proc/{process}/fd/*"), *glob.glob(f"/proc/{process}/map_files/*")]:
            with contextlib.suppress(OSError):
                devices.add(os.stat(link).st_dev)
    return devices


def test_no_file_system_stays_busy(session, work, mapper):
    """Each case has its own file system, and all of them share the wait."""
    disks = "library", "program", "dump", "root"
    library = build_library(work / "libhot.so", "hot")
    session.start("--callgraph=32")
    with contextlib.ExitStack() as stack:
        script = " && ".join(f"mkdir {name} && mount -t tmpfs none {name}" for name in disks)
        inside = stack.enter_context(namespace(f"{script} && cp {library} library && cp {mapper} program"))
        own_tmp = stack.enter_context(namespace(f"cd {mapper.parent} && mount -t tmpfs none /tmp"))
        unloader, _, dumper, _, announcer = [stack.enter_context(waiting(*command)) for command in (
            [*inside, mapper, "unload", work / "library/libhot.so"],
            [*inside, work / "program/mapper", "become", "sh", "-c", "echo ready; cat"],
            [*inside, mapper, "announce", work / "dump/jit-1.dump"],
            [*inside, mapper, "visit", work / "root"],
            [*own_tmp, "-w", "./mapper", "announce"])]
        stack.callback(Path(f"/tmp/perf-{dumper.pid}.map").unlink)
        mounts = [(inside, work / name) for name in disks] + [(own_tmp, "/tmp")]
        devices = {int(run(*words, "stat", "-c%d", path).out) for words, path in mounts}
        # Another profiler on this machine may keep them busy, so only this one's files are looked at.
        assert devices & devices_held_by(session.pid())
        wait_until(lambda: not devices & devices_held_by(session.pid()), seconds=10)
        for words, path in mounts:
            run(*words, "umount", "--lazy", path)
        shutil.copy(library, work / "library")
        unloader.communicate()
        dumper.communicate()
        announcer.communicate()
    Path(f"/tmp/perf-{announcer.pid}.map").unlink()
    stacks = {stack: count for stack, count in session.stacks(mapper).items() if stack[-1] == "hot"}
    assert sum(stacks.values()) > 500 and all("run_library" in stack and "_start" in stack for stack in stacks)
    counts = session.counts(f"lib-image:anon (tgid:{dumper.pid})")
    assert counts["first 00000000"] > 250 and counts["later 00000000"] > 400, counts


def test_a_closed_file_is_opened_again_through_its_process(session, work, mapper):
    """By its first sample the library has no name left, and the process that loaded it is gone."""
    library = build_library(work / "libhot.so", "hot")
    with open(library, "ab") as file:
        file.write(bytes(33 * MB))  # A file of this size is not copied before it is sampled.
    session.start("--callgraph=32")

    def is_held():
        return "libhot.so" in run("ls", "-l", f"/proc/{session.pid()}/fd", status=None).out

    with waiting(mapper, "bequeath", library) as process:
        session.ctl("--dump")
        wait_until(lambda: not is_held(), seconds=10)
        library.unlink()
        process.stdin.write(b"\n")
        assert process.stdout.readline() == b"ready\n"
        stacks = {stack: count for stack, count in session.stacks(mapper).items() if stack[-1] == "hot"}
    assert sum(stacks.values()) > 250 and all("run_library" in stack and "_start" in stack for stack in stacks)


def rewritten(session, mapper, how):
    """Returns the samples of the generated code by name, and the size of its log."""
    session.start()
    with subprocess.Popen([mapper, "rewrite", how]) as process:
        pass
    session.ctl("--shutdown")
    Path(f"/tmp/perf-{process.pid}.map").unlink()
    logs = [path.stat().st_size for path in session.path.glob("images/*.jit")]
    return session.counts(f"lib-image:anon (tgid:{process.pid})"), max(logs)


@pytest.mark.parametrize("how", ["place", "truncate", "rename"])
def test_a_rewritten_map_is_not_stored_again(session, mapper, how):
    """The true shares are 37.5% and 62.5%. When the name changes, only the map's middle does."""
    counts, size = rewritten(session, mapper, how)
    assert 10 < share(counts, "first 00000000") < 39.5 and 40 < share(counts, "later 00000000") < 64, counts
    assert share(counts, "first 00000000", "later 00000000", "[unnamed: address reused]") == 100, counts
    assert size < 2 * 2000 * 23


def test_code_that_changed_between_two_snapshots_gets_no_name(session, mapper):
    counts, _ = rewritten(session, mapper, "snapshot")
    assert share(counts, "[unnamed: address reused]") > 85 and share(counts, "first 00000000") < 15, counts
