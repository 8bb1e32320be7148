"""The names index, the cache of copies, fairness between users, keep-free, and the healing of images/."""
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import (BUILD, MB, SAMPLES_A_MINUTE, STRANGER, SUDOER, WORKLOADS, Session, build, disk_use, needs,
                     needs_root, needs_x86, refused, run, wait_until)

PRESET = "--preset=service", "--max-cpu=none"
BOTH_WAYS = pytest.mark.parametrize("preset", [(), PRESET], ids=["one-off", "service"])


def start(session, work, *settings):
    """Records only the user code of this test's own programs."""
    (work / "run").mkdir(exist_ok=True)
    session.ctl(*settings, "--event=cpu-clock:u", "--frequency=2000", f"--image={work}/run/*", "--start")


def kept(session, pattern="*"):
    return sorted((session.path / "images").glob(f"[0-9a-f]{pattern}"))


def copies(session):
    return [path for path in kept(session) if path.suffix in ("", ".zst")]


def copies_of_clones(session):
    """Leaves out the copies of the C library, the loader and the vDSO."""
    return [path for path in copies(session) if not path.suffix and b"hot_0" in path.read_bytes()]


def age(program):
    """Makes a program look installed rather than just built."""
    os.utime(program, (time.time() - 86400,) * 2)
    return program


def clones(work, padding=0, *flags):
    """Returns a function that writes a new build of one program, with a hot function of its own."""
    build_id = os.urandom(20)
    template = build(work / "template", "simple.c", "-DHOT=hot_XXXX", f"-Wl,--build-id=0x{build_id.hex()}",
                     *flags).read_bytes()

    def make(number, owner=0):
        program = work / f"run/{number}"
        program.write_bytes(template.replace(build_id, os.urandom(20)).replace(b"hot_XXXX", b"hot_%04d" % number)
                            + os.urandom(padding))
        program.chmod(0o755)
        os.chown(program, owner, owner)
        return program
    return make


def many_symbols(work):
    """Writes assembly whose names take 400 KB in an index."""
    (work / "many.s").write_text("".join(f"f{os.urandom(100).hex()}: ret\n" for _ in range(4000))
                                 + '.section .note.GNU-stack,""\n')
    return work / "many.s"


def strip_apart(program, debug_file):
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("strip", program)


def test_the_index_answers_as_the_file_does(work):
    files = [build(work / name, "simple.c", *flags) for name, flags in (
        ("static", ["-static"]), ("no-pie", ["-no-pie", "-Wl,-z,noseparate-code"]), ("stripped", ["-s"]))]
    linked, mini, bare = (build(work / name, "simple.c", "-static") for name in ("linked", "mini", "bare"))
    strip_apart(linked, "linked.debug")
    run("objcopy", "--add-gnu-debuglink=linked.debug", linked)
    strip_apart(mini, "inner")
    run("objcopy", "-S", "--keep-symbol=hot", "--keep-symbol=main", "inner")
    run("xz", "inner")
    run("objcopy", "--add-section", ".gnu_debugdata=inner.xz", mini)
    (work / "nested.s").write_text(".type outer,@function; .type inner,@function\n"
                                   "outer: nop; nop\ninner: nop; nop; .size inner,.-inner\n"
                                   'label: nop; .size outer,.-outer\nloose: nop\n.section .note.GNU-stack,""\n')
    files += [linked, mini, bare, build(work / "nested", "simple.c", work / "nested.s")]
    if os.uname().machine == "x86_64":
        files += [build(work / "unsized", "unsized.s"), build(work / "narrow", "simple.c", "-m32")]
    out = run(BUILD / "tests/test_index", *files).out
    named = {Path(path).name: int(count) for path, count in re.findall(r"(\S+): (\d+) named ranges", out)}
    assert len(named) == len(files) and named["linked"] == named["bare"] > 500 and 2 <= named["mini"] < 50


@needs("go")
def test_the_index_has_gos_own_table(work):
    run("go", "build", "-ldflags=-s -w", "-o", "hot", shutil.copy(WORKLOADS / "hot.go", work))
    assert int(re.findall(r"(\d+) named ranges", run(BUILD / "tests/test_index", "hot").out)[0]) > 500


@needs_root
@BOTH_WAYS
def test_thirty_programs_keep_their_samples_and_names(session, work, preset):
    start(session, work, *preset, "--max-size=48M", "--window=1")
    make = clones(work, 5 * MB)
    for number in range(30):
        program = make(number)
        run(program, "0.02")
        program.unlink()
        assert disk_use(session.path) <= 48 * MB
    counts = session.counts()
    assert not [number for number in range(30) if counts[f"hot_{number:04}"] <= 20], session.log()
    assert [part["grain"] for part in session.json("--sessions")["sessions"][0]["parts"]] == ["recorded"]
    assert "note:" not in session.ctl("--verify").out
    assert preset or 5 <= len(copies_of_clones(session)) <= 8


@needs_root
def test_a_copy_is_earned_and_compressed_and_not_needed_for_names(session, work):
    start(session, work, *PRESET)
    brief, busy = age(clones(work, 4 * MB)(1, SUDOER)), age(clones(work, 0, "-static")(2, SUDOER))
    run(brief, "0.01")
    run(busy, "0.1")
    wait_until(lambda: session.ctl("--dump") and kept(session, f"*-{SUDOER}.zst"))
    (packed,), size = kept(session, f"*-{SUDOER}.zst"), busy.stat().st_size
    assert packed.stat().st_size < size * 0.6 and len(kept(session, f"*-{SUDOER}.names")) == 2
    assert all(path.stat().st_size < size / 20 for path in kept(session, "*.names"))
    assert "simple.c" in session.annotate("--source", brief).out  # from the original
    brief.unlink()
    busy.unlink()
    assert session.counts(brief)["hot_0001"] and "simple.c" in session.annotate("--source", busy).out
    assert all("main" in stack for stack in session.stacks(busy) if stack[-1] == "hot_0002")
    for flag in ("--source", "--assembly"):
        said = session.annotate(flag, brief, status=None)
        assert re.search("neither a copy nor the original exists; set DEBUGINFOD_URLS", said.err + said.out)
    session.tool("oparchive", "-o", "whole")
    assert (work / "whole" / busy.relative_to("/")).stat().st_size == size
    assert "<hot_0002>" in run("opannotate", "--assembly", "archive:whole", busy).out


@needs_root
def test_a_program_that_is_overwritten_keeps_its_names_and_stacks(session, work):
    start(session, work, *PRESET)
    make = clones(work)
    program, other = make(1), make(2)
    run("sh", "-c", f"{program} 0.1; cat {other} >{program}")
    stacks = {stack: count for stack, count in session.stacks(program).items() if stack[-1].startswith("hot")}
    assert sum(stacks.values()) > 100 and all(stack[-1] == "hot_0001" and "main" in stack for stack in stacks)


@needs_root
def test_debug_files_with_the_index_alone(session, work):
    start(session, work, *PRESET)
    rich, program = build(work / "run/rich", "simple.c", "-DHOT=twin"), build(work / "run/simple", "simple.c")
    run("strip", rich, "-o", "run/poor")
    (work / "debug").mkdir()
    strip_apart(program, "debug/simple.debug")
    for each in (rich, work / "run/poor", program):
        run(age(each), "0.06")
    session.ctl("--shutdown")
    for path in [*copies(session), *(work / "run").iterdir()]:
        path.unlink()
    assert not session.counts(program)["hot"] and session.counts("poor")["twin"] > 60
    assert session.counts(program, "--image-path=debug")["hot"] > 60
    assert re.search(r"simple.c:\d+ .*hot\n", session.report("-lg", program, "--image-path=debug").out)


@needs_root
def test_a_large_binary_is_not_read_again_after_a_restart(session, work):
    (work / "run").mkdir()
    program = age(clones(work, 40 * MB)(1))
    wait_until(lambda: time.time() > program.stat().st_ctime + 2.1)

    def bytes_read():
        start(session, work, *PRESET, "--watch=metrics")  # Waits would bring in every binary of the machine.
        run(program, "0.02")
        session.ctl("--dump")
        read = int(Path(f"/proc/{session.pid()}/io").read_text().split()[1])
        session.ctl("--shutdown")
        return read

    first, second = bytes_read(), bytes_read()
    assert 39 * MB < first - second < 45 * MB
    before = program.stat()
    program.write_bytes(program.read_bytes().replace(b"hot_0001", b"hot_0002"))
    os.utime(program, ns=(before.st_atime_ns, before.st_mtime_ns))
    bytes_read()
    assert session.counts()["hot_0002"] > 20 and session.counts()["hot_0001"] > 40


@needs_root
def test_the_least_useful_copy_goes_first_and_is_indexed_before(session, work):
    start(session, work)
    make = clones(work, 3 * MB)
    for number, seconds in enumerate(["0.02", "0.2", "0.02"]):
        run(make(number), seconds)
    session.ctl("--dump")
    session.ctl("--shutdown")
    shutil.rmtree(work / "run")
    assert len(copies_of_clones(session)) == 3 and not kept(session, "*.names")
    start(session, work, "--max-size=6500K")
    wait_until(lambda: "evicted copies of binaries, whose names stay" in session.log())
    (left,) = copies_of_clones(session)
    assert b"hot_0001" in left.read_bytes()
    assert all(session.counts()[f"hot_000{number}"] > 20 for number in range(3))
    assert "note:" not in session.ctl("--verify").out


@needs_root
def test_without_its_helper_the_daemon_keeps_copies(session, work, tools):
    shutil.copytree(tools, "bin", symlinks=True)
    os.rename("bin/opscope-index", "away")
    (work / "run").mkdir()
    session.tool("bin/opctl", *PRESET, "--event=cpu-clock:u", "--frequency=2000", f"--image={work}/run/*", "--start")
    program = age(clones(work)(1))
    run(program, "0.1")
    program.unlink()
    session.expect_hot("hot_0001")
    assert "cannot run" in session.log() and len(copies_of_clones(session)) == 1


@needs_root
def test_a_copy_that_cannot_be_indexed_yet_is_not_evicted(session, work, tools):
    start(session, work)
    run(clones(work, 8 * MB)(1, SUDOER), "0.1")
    session.ctl("--shutdown")
    shutil.rmtree(work / "run")
    shutil.copytree(tools, "bin", symlinks=True)
    os.rename("bin/opscope-index", "away")
    session.tool("bin/opctl", "--max-size=4M", "--start-daemon")
    wait_until(lambda: re.search("Problem: .*cannot be evicted yet", session.ctl("--status", status=None).out))
    assert session.counts()["hot_0001"] > 100 and not kept(session, "*.dropped")
    os.rename("away", "bin/opscope-index")
    saves = iter(range(10000))
    wait_until(lambda: session.ctl(f"--save=s{next(saves)}", status=None) and not copies_of_clones(session))
    assert session.counts("session:s0")["hot_0001"] > 100


@needs_root
@BOTH_WAYS
def test_names_are_not_made_again_from_another_build(session, work, preset):
    start(session, work, *preset)
    make = clones(work)
    program, other = age(make(1, SUDOER)), make(2, SUDOER)
    shutil.copystat(program, other)
    run(program, "0.1")
    session.expect_hot("hot_0001")
    run("cp", "-p", other, program)
    for path in kept(session, f"*-{SUDOER}*"):
        path.unlink()
    for _ in range(3):
        session.ctl("--dump")
    assert not kept(session, f"*-{SUDOER}*") and not session.counts()["hot_0002"]


@needs_root
def test_a_snapshot_evicts_no_copy_and_goes_when_sampling_stops(session, work):
    start(session, work, *PRESET, "--max-size=64M", "--window=60")
    run(age(clones(work)(1, SUDOER)), "0.1")
    wait_until(lambda: session.ctl("--dump") and kept(session, f"*-{SUDOER}.zst"))
    run(clones(work, 17 * MB)(2), "0.02")
    wait_until(lambda: any(path.stat().st_size > 17 * MB for path in session.path.glob("images/.snapshot.*")))
    for name in ("one", "two"):  # Each makes the keeper run a pass.
        session.ctl(f"--save={name}", status=None)
    session.ctl("--stop")
    assert kept(session, f"*-{SUDOER}.zst") and "evicted" not in session.log()
    assert not list(session.path.glob("images/.snapshot.*"))


@needs_root
def test_a_slow_index_holds_up_no_window(session, work, tools):
    shutil.copytree(tools, "bin", symlinks=True)
    os.rename("bin/opscope-index", "index")
    os.mkfifo("gate")
    Path("bin/opscope-index").write_text(f"#!/bin/sh\n[ ! -p {work}/gate ] || : <{work}/gate\nexec {work}/index\n")
    os.chmod("bin/opscope-index", 0o755)
    (work / "run").mkdir()
    session.tool("bin/opctl", *PRESET, "--window=1", "--event=cpu-clock:u", "--frequency=2000",
                 f"--image={work}/run/*", "--start")
    try:
        run(age(clones(work)(1)), "0.1")
        wait_until(lambda: sum(path.stat().st_size for path in session.path.glob("samples/current/**/journal*")))
        assert not kept(session, "*.names")
    finally:
        gate = os.open("gate", os.O_RDWR)
        os.unlink("gate")
    shutil.rmtree(work / "run")
    session.expect_hot("hot_0001")
    os.close(gate)


@needs_root
@pytest.mark.parametrize("fate", ["STOP", "KILL"])
def test_a_helper_that_is_stopped_or_killed_is_run_again(session, work, tools, fate):
    shutil.copytree(tools, "bin", symlinks=True)
    Path("bin/opscope-index").write_text(
        f"#!/bin/sh\n[ -e {work}/once ] || {{ : >{work}/once; kill -{fate} $$; }}\nexec {tools}/opscope-index\n")
    (work / "run").mkdir()
    session.tool("bin/opctl", *PRESET, "--event=cpu-clock:u", "--frequency=2000", f"--image={work}/run/*", "--start")
    program = age(clones(work, 8 * MB)(1))
    run(program, "0.1")
    program.unlink()
    session.expect_hot("hot_0001")
    assert (work / "once").exists() and not copies_of_clones(session) and "warning" not in session.log()


@needs_root
def test_the_helper_has_no_privileges_and_is_bounded(work):
    program = build(work / "many", "simple.c", many_symbols(work))
    with open(program) as file, subprocess.Popen(["nice", "-n-5", "opscope-index"], stdin=file,
                                                 stdout=subprocess.PIPE) as helper:
        helper.stdout.peek(1)  # It now waits for the rest of the index to be read.
        status, limits = (Path(f"/proc/{helper.pid}/{name}").read_text() for name in ("status", "limits"))
        assert os.getpriority(os.PRIO_PROCESS, helper.pid) >= 0 and len(helper.stdout.read()) > 400000
    assert re.search(r"Uid:\s+65534\s+65534\s+65534", status) and re.search(r"CapPrm:\s+0+\n", status)
    assert re.search(r"cpu time +20 ", limits) and re.search(r"open files +0 +0 ", limits)
    assert re.search(r"address space +\d", limits) and "bfd" not in run("ldd", shutil.which("opscope-index")).out


@needs_root
def test_a_large_copy_is_made_in_steps(session, work):
    start(session, work, *PRESET, "--window=1")
    program = age(clones(work, 4 * MB + 300000)(1, SUDOER))
    contents = program.read_bytes()
    run(program, "0.15")
    wait_until(lambda: session.ctl("--dump") and kept(session, f"*-{SUDOER}.zst"))
    program.unlink()
    session.tool("oparchive", "-o", "whole")
    assert (work / "whole" / program.relative_to("/")).read_bytes() == contents


@needs_root
def test_a_more_useful_copy_takes_the_place_of_another(session, work):
    # In a short window, a binary's worth would be judged before all of its samples were counted.
    start(session, work, *PRESET, "--max-size=4M", "--window=3600")
    make = clones(work, 700000)
    run(age(make(1, SUDOER)), "0.03")
    wait_until(lambda: session.ctl("--dump") and kept(session, f"*-{SUDOER}.zst"))
    run(age(make(2, STRANGER)), "0.3")
    wait_until(lambda: session.ctl("--dump") and kept(session, f"*-{STRANGER}.zst"))
    wait_until(lambda: session.ctl("--dump") and not kept(session, f"*-{SUDOER}.zst"))
    assert "to make room for a more useful one" in session.log()
    assert "note:" not in session.ctl("--verify").out


@needs_root
@pytest.mark.parametrize("owner, padding", [(STRANGER, 700000), (0, 700000), (STRANGER, 400000)],
                         ids=["as-large", "root", "modest"])
def test_two_copies_do_not_evict_each_other_in_turn(session, work, owner, padding):
    """The cache holds one of them. The first is the more useful, but takes its user past half of the cache."""
    start(session, work, *PRESET, "--max-size=4M", "--window=3600")
    run(age(clones(work, 700000)(1, SUDOER)), "0.5")
    wait_until(lambda: session.ctl("--dump") and kept(session, f"*-{SUDOER}.zst"))
    run(age(clones(work, padding)(2, owner)), "0.05")
    wait_until(lambda: session.ctl("--dump") and any(path.stat().st_size > padding
                                                     for path in kept(session, f"*-{owner}.zst")))
    for _ in range(30):
        session.ctl("--dump")
        time.sleep(0.1)
    assert not kept(session, f"*-{SUDOER}.zst") and session.log().count("evicted copies") == 1


@needs_root
def test_a_user_replaces_its_own_copy_before_it_takes_anothers_half(session, work):
    """The cache holds two of the three, and root's is the least useful."""
    start(session, work, *PRESET, "--max-size=4M", "--window=3600")
    make = clones(work, 400000)
    run(age(make(1)), "0.03")
    run(age(make(2, SUDOER)), "0.1")
    wait_until(lambda: session.ctl("--dump") and kept(session, f"*-{SUDOER}.zst"))
    first = kept(session, f"*-{SUDOER}.zst")
    run(age(make(3, SUDOER)), "0.6")
    wait_until(lambda: session.ctl("--dump") and set(kept(session, f"*-{SUDOER}.zst")) - set(first))
    assert not first[0].exists() and any(path.stat().st_size > 400000 for path in kept(session, "*-0.zst"))


def fill_with_history(session, work):
    """Stores half an hour in a program that is then deleted, and returns a check that all of it is left."""
    program = build(work / "old", "simple.c", "-DHOT=old")
    session.replay(int(time.time()) - 7200, 1800, max_size=8 * MB, programs=[program])
    program.unlink()
    before = session.stacks("--until=30m")
    assert sum(before.values()) == 30 * SAMPLES_A_MINUTE
    return lambda: session.stacks("--until=30m") == before


@needs_root
@BOTH_WAYS
def test_one_users_flood_of_binaries_costs_only_that_user(session, work, preset):
    is_history_whole = fill_with_history(session, work)
    limit = disk_use(session.path) * 8 // 7 + 4 * MB
    start(session, work, *preset, f"--max-size={limit}", "--window=1")
    make_large, make_small = clones(work, 0, many_symbols(work)), clones(work)

    def run_once(number, owner):
        program = age((make_small if owner == SUDOER else make_large)(number, owner))
        run(program, "0.02", user=owner)
        session.ctl("--dump")
        program.unlink()

    run_once(100, SUDOER)
    for number in range(20):
        run_once(number, STRANGER + 7 * (number % 2))
    run_once(101, SUDOER)
    counts = session.counts("--since=30m")
    assert counts["hot_0100"] > 20 and counts["hot_0101"] > 20 and is_history_whole()
    assert sum(counts.values()) > 22 * 20 and not counts["hot_0019"] and disk_use(session.path) <= limit
    assert "its owner's binaries and JIT maps took the most" in session.report("-l", work / "run/19").err
    assert all(f"the names of user {uid} take the most" in session.log() for uid in (STRANGER, STRANGER + 7))
    session.ctl("--verify")


FLOOD = """
import ctypes, mmap, os, time
code = mmap.mmap(-1, 4096, prot=7, flags=mmap.MAP_PRIVATE)
code.write(bytes.fromhex("b900000001ffc975fcc3"))
address = ctypes.addressof(ctypes.c_char.from_buffer(code))
with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
    for step in range(30):
        file.writelines(f"{(step * 2000 + i + 1) * 16:x} 8 {os.urandom(200).hex()}\\n" for i in range(2000))
        file.flush()
        ctypes.CFUNCTYPE(None)(address)()
        time.sleep(0.02)
    os.unlink(file.name)
"""


@needs_root
@needs_x86
def test_one_users_flood_of_jit_code_costs_only_that_user(session, work):
    is_history_whole = fill_with_history(session, work)
    limit = disk_use(session.path) * 8 // 7 + 4 * MB
    jit = build(work / "run/jit", "jit.c")
    python = shutil.copy(os.path.realpath("/usr/bin/python3"), work / "run/python3")
    start(session, work, *PRESET, "--watch=metrics", "--callgraph=0", f"--max-size={limit}", "--window=1")
    run(python, "-c", FLOOD, user=STRANGER, env={"PYTHONHOME": "/usr"})
    run(jit, "map", "remove", user=SUDOER)
    assert is_history_whole() and disk_use(session.path) <= limit
    assert f"the names of user {STRANGER} take the most" in session.log()
    assert not session.counts(jit).most_common(1)[0][0].startswith("[")
    assert re.search("took the most|fair share", session.report("-l", python).err)
    session.ctl("--verify")


@needs_root
def test_a_names_only_archive(session, work):
    program = build(work / "simple", "simple.c", "-static")
    (work / "debug").mkdir()
    strip_apart(program, "debug/simple.debug")
    session.operf("-g", program)
    stacks = session.stacks("--image-path=debug")
    session.tool("oparchive", "--names-only", "--image-path=debug", "-o", "names")
    assert "the names of " + str(program) in session.tool("oparchive", "--names-only", "--list-files").out
    size = program.stat().st_size
    shutil.rmtree("debug")
    program.unlink()
    archive = Session(work / "names/var/lib/opscope")
    assert archive.stacks() == stacks and "main" in stacks.most_common(1)[0][0]
    assert not copies(archive) and os.listdir("names") == ["var"]
    assert sum(path.stat().st_size for path in kept(archive, "*.names")) < size / 20
    assert " hot\n" in run("opreport", "-l", "archive:names").out
    archive.ctl("--verify")


@needs_root
def test_a_names_only_archive_has_only_the_kernel_functions_that_it_needs(session, work):
    session.operf("-g", "dd", "if=/dev/urandom", "of=/dev/null", "bs=4k", "count=40000")
    session.tool("oparchive", "--names-only", "-o", "names")
    archive = Session(work / "names/var/lib/opscope")
    assert archive.stacks() == session.stacks() and any("vfs_read" in str(stack) for stack in archive.stacks())
    whole, part = (sum(path.stat().st_size for path in kept(one, "*.symbols")) for one in (session, archive))
    assert 0 < part < whole / 50
    archive.ctl("--verify")
    session.operf("-g", "sh", "-c", "for i in $(seq 200); do /bin/true; done")
    session.tool("oparchive", "--names-only", "-o", "other")
    run("oparchive", "archive:names,other", "-o", "both")
    for term in ("archive:names,other", "archive:both"):
        assert session.stacks(term) == archive.stacks() + session.stacks()
        assert [row["symbol"] for row in session.rows("-l", "--merge=all", term)].count("do_syscall_64") <= 1


@needs_root
@BOTH_WAYS
def test_deleted_files_are_reported_and_made_again(session, work, preset):
    program = age(build(work / "run/simple", "simple.c"))
    session.start(*preset, f"--image={work}/run/*")
    run(program)
    run(shutil.copy("/bin/dd", work / "run"), "if=/dev/zero", "of=/dev/null", "bs=1M", "count=2000")
    wait_until(lambda: session.ctl("--dump") and copies(session))
    session.ctl("--dump")
    before, counts = kept(session), session.counts()
    assert kept(session, "*.symbols")
    os.kill(session.pid(), signal.SIGSTOP)
    try:
        for path in before:
            path.unlink()
        from_afar = Session(shutil.copytree(session.path, work / "afar", ignore=shutil.ignore_patterns("control")))
    finally:
        os.kill(session.pid(), signal.SIGCONT)
    said = from_afar.ctl("--verify", status=1).out
    assert f"it was the copy of {program}, and its names index is missing too" in said and ".symbols is missing" in said
    wait_until(lambda: session.ctl("--dump") and set(kept(session)) >= set(before))
    shutil.rmtree(work / "run")
    assert session.counts() == counts and "note:" not in session.ctl("--verify").out


@needs_root
def test_verify_tells_a_deleted_copy_from_a_missing_index(session, work):
    start(session, work, *PRESET)
    run(age(clones(work)(1, SUDOER)), "0.1")
    wait_until(lambda: session.ctl("--dump") and kept(session, f"*-{SUDOER}.zst"))
    session.ctl("--shutdown")
    (copy,), (index,) = kept(session, f"*-{SUDOER}.zst"), kept(session, f"*-{SUDOER}.names")
    index.rename("index")
    assert "it was the names index of" in session.ctl("--verify", status=1).out
    os.rename("index", index)
    copy.unlink()
    assert re.search("note: .* is missing, and was not evicted", session.ctl("--verify").out)
    index.write_bytes(index.read_bytes()[:-9])
    assert ".names is damaged" in session.ctl("--verify", status=1).out


@needs_root
@needs_x86
def test_a_deleted_jit_log_is_restored_whole(session, work):
    jit = build(work / "run/jit", "jit.c")
    start(session, work, "--window=1")
    with subprocess.Popen([jit, "map", "reuse", "remove"]):
        wait_until(lambda: kept(session, "*.jit"))
        for path in kept(session, "*.jit"):
            path.unlink()
    counts = session.counts(jit)
    assert all(count > 400 and not name.startswith("[") for name, count in counts.most_common(2)), counts


@needs_root
def test_keep_free_takes_a_size_a_share_or_none(session):
    session.ctl("--init")
    disk = shutil.disk_usage(session.path)
    for flag, wanted in [("auto", min(disk.total / 20, 4096 * MB)), ("300M", 300 * MB), ("1.5%", disk.total * .015)]:
        session.ctl(f"--keep-free={flag}")
        number, unit = re.findall(r"Keep free: ([\d.]+) (.)B; the disk has", session.ctl("--status").out)[0]
        assert float(number) * MB * 1024 ** "MGT".index(unit) == pytest.approx(wanted, rel=0.06)
    session.ctl("--keep-free=none")
    assert "Keep free: none" in session.ctl("--status").out
    for value in ("5", "100%", "-1%", "lots", "5% or so", "nan%"):
        refused(session.ctl(f"--keep-free={value}", status=1), "--keep-free")


@needs_root
def test_keep_free_evicts_copies_and_then_holds_the_history(work):
    (work / "disk").mkdir()
    with subprocess.Popen(["unshare", "-m", "sh", "-c", "mount -t tmpfs -o size=40m,mode=755 none disk; echo; cat"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        session = Session(work / "disk/session", inside=["nsenter", "-m", f"-t{holder.pid}"])
        seen = Session(f"/proc/{holder.pid}/root{session.path}")
        history = Session(work / "history")
        fill_with_history(history, work)
        shutil.copytree(history.path, seen.path)
        before = session.stacks("--until=30m")
        try:
            start(session, work, "--keep-free=20M", "--max-size=none", "--window=1")
            make = clones(work, 4 * MB)
            for number in range(8):
                run(make(number), "0.02")
                session.ctl("--dump")
                assert shutil.disk_usage(seen.path).free >= 20 * MB
            assert len(copies_of_clones(seen)) >= 3
            (seen.path.parent / "others").write_bytes(bytes(shutil.disk_usage(seen.path).free - MB))
            wait_until(lambda: not copies(seen))
            wait_until(lambda: "the history stops growing" in seen.log())
            run(make(8), "0.02")
            session.ctl("--dump")
            shutil.rmtree(work / "run")
            assert all(session.counts()[f"hot_000{number}"] > 20 for number in range(9)) and not copies(seen)
            assert session.total("--until=30m") == sum(before.values())
            assert "so binaries are not copied and the history does not grow" in session.ctl("--status").out
        finally:
            session.ctl("--shutdown", status=None)
