"""Debug information: finding it, and the lines and inlined functions that it gives."""
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support import WORKLOADS, build, needs, needs_root, refused, run, share

USER_ONLY = "--event=cpu-clock:250000:0:0:1"


def strip_apart(program, debug_file):
    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("strip", program)


def by_build_id(program):
    digits = re.findall(r"Build ID: (\w+)", run("readelf", "-n", program).out)[0]
    return f".build-id/{digits[:2]}/{digits[2:]}.debug"


@needs("llvm-symbolizer", "clang++", "dwz")
@pytest.mark.parametrize("compiler,flags", [
    ("g++", "-gdwarf-4"), ("g++", "-gdwarf-5"), ("clang++", "-gdwarf-4"), ("clang++", "-gdwarf-5"),
    ("g++", "-flto"), ("g++", "-gz=zlib"), ("g++", "zstd"), ("g++", "dwz"), ("g++", "-gsplit-dwarf"),
    ("g++", "-gsplit-dwarf -gdwarf-4"), ("clang++", "-gsplit-dwarf"),
    ("g++", "-ffunction-sections -Wl,--gc-sections")])
def test_lines_and_inlines_match_llvm(session, work, compiler, flags):
    program = build(work / "inlines", "inlines.cc", *(flags.split() if flags[0] == "-" else []), compiler=compiler)
    reference = shutil.copy(program, work / "reference")
    if flags == "zstd" and run("objcopy", "--compress-debug-sections=zstd", program, status=None).returncode:
        pytest.skip("this objcopy has no zstd")
    if flags == "dwz":
        run("dwz", "-m", work / "common.debug", program, shutil.copy(program, work / "twin"))
    session.operf(USER_ONLY, program)
    rows = re.findall(r"^  (\w{8}) (\d+) +\S+ +(.+)", session.report("-gdfx", program).out, re.M)
    theirs = run("llvm-symbolizer", "--no-inlines", "--output-style=GNU", "--functions=none", "-e", reference,
                 *(f"0x{row[0]}" for row in rows)).out.splitlines()
    assert len(rows) > 3
    for (_, _, ours), line in zip(rows, theirs):
        line = line.split(" (")[0]
        assert ours == ("(no location information)" if line.endswith(":0") else line)
    counts = session.counts("--inlines", program)
    assert share(counts, *(name for name in counts if "mix" in name)) > 90, counts


def test_inlined_frames_in_stacks_and_cxx_names(session, work):
    session.operf("-g", build(work / "inlines", "inlines.cc", compiler="g++"))
    stack = session.stacks("--inlines", "--demangle=smart").most_common(1)[0][0]
    assert stack[-3] == "shapes::run(vector<string> const&)" and "twice" in stack[-2] and "mix" in stack[-1]
    assert session.counts().most_common(1)[0][0].startswith("shapes::run(std::vector<std::")
    assert session.counts("-D", "none").most_common(1)[0][0].startswith("_ZN6shapes3run")


@pytest.mark.parametrize("where", ["link", "link in .debug", "link, no build ID", "build ID", "image-path", "root"])
def test_separate_debug_file(session, work, where):
    program = build(work / "bin/simple", "simple.c", *(["-Wl,--build-id=none"] if "no build" in where else []))
    place, flags = {
        "link in .debug": (work / "bin/.debug/simple.dbg", []),
        "build ID": (work / "store" / (where == "build ID" and by_build_id(program) or ""), ["-p", work / "store"]),
        "image-path": (work / "store/deep/simple.debug", [f"--image-path={work}/store"]),
        "root": (work / "r/usr/lib/debug" / (where == "root" and by_build_id(program) or ""), ["--root=r"]),
    }.get(where, (work / "bin/simple.dbg", []))
    strip_apart(program, place)
    if where.startswith("link"):
        run("objcopy", f"--add-gnu-debuglink={place}", program)
    session.operf(USER_ONLY, program)
    session.expect_hot("hot", *flags)
    assert re.search(r"simple.c:\d+ .*hot\n", session.report("-lg", *flags).out)


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=0x1122334455667788"], ["-Wl,--build-id=none"]])
def test_another_builds_debug_file_is_never_used(session, work, flags):
    program = build(work / "simple", "simple.c", *flags)
    strip_apart(program, "simple.dbg")
    run("objcopy", "--add-gnu-debuglink=simple.dbg", program)
    strip_apart(build(work / "other", "simple.c", "-DHOT=wrong", *flags), "simple.dbg")
    session.operf(USER_ONLY, program)
    done = session.report("-l")
    assert "wrong" not in done.out and "simple+0x" in done.out and "simple.dbg is not of the build" in done.err


@needs("xz")
def test_mini_debug_info(session, work):
    program = build(work / "simple", "simple.c")
    strip_apart(program, "mini")
    run("objcopy", "-S", "--keep-symbol=hot", "mini")
    run("xz", "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", program)
    session.operf(USER_ONLY, program)
    session.expect_hot("hot")


def test_the_c_librarys_debug_package(session, work):
    program = build(work / "calls", "calls.c", "-fno-builtin", "-O0")
    libc = re.findall(r"libc.so.6 => (\S+)", run("ldd", program).out)[0]
    if not Path("/usr/lib/debug", by_build_id(libc)).exists():
        pytest.skip("needs libc6-dbg")
    session.operf("-g", program, "plt")
    assert re.search(r"labs.c:\d+ +libc.so.6 +labs\n", session.report("-lg").out)
    assert "__libc_start_call_main" in session.stacks().most_common(1)[0][0]


@needs_root
@needs("debuginfod", "ip", "curl")
def test_debuginfod(session, work):
    program = build(work / "simple", "simple.c")
    digits = by_build_id(program)[10:-6].replace("/", "")
    strip_apart(program, "served/simple.debug")
    session.operf(USER_ONLY, program)
    script = f"""ip link set lo up
        debuginfod -F -d :memory: -p 8002 served >/dev/null 2>&1 & trap "kill -9 $!" EXIT
        for i in $(seq 200); do
            curl -sf -o /dev/null http://127.0.0.1:8002/buildid/{digits}/debuginfo && break; sleep 0.1
        done
        opreport --session-dir={session.path} -l | sed s/^/unasked:/
        export DEBUGINFOD_URLS=http://127.0.0.1:8002
        DEBUGINFOD_CACHE_PATH={work}/cache opreport --session-dir={session.path} -lg
        kill -STOP $!
        DEBUGINFOD_TIMEOUT=1 DEBUGINFOD_CACHE_PATH={work}/cache2 opreport --session-dir={session.path} -l >/dev/null"""
    done = run("unshare", "-n", "sh", "-c", script, env={"no_proxy": "*"})
    assert re.search(r"^unasked:.*simple\+0x", done.out, re.M) and re.search(r"simple.c:\d+ .*hot\n", done.out)
    assert "timed out" in done.err


def build_own_source(work, text):
    source = work / "src/own.c"
    source.parent.mkdir()
    source.write_bytes(text + (WORKLOADS / "simple.c").read_bytes().rstrip())
    return source, build(work / "own", source)


def test_source_moved_missing_and_newer(session, work):
    source, program = build_own_source(work, b"")
    session.operf(USER_ONLY, program)
    assert "newer" not in session.annotate("-s", program).err
    os.utime(source, (time.time() + 60,) * 2)
    assert "own.c is newer" in session.annotate("-s", program).err
    source.parent.rename(work / "moved")
    refused(session.annotate("-s", "-i", "hot", program, status=1), f"{source} was not found", "--search-dirs")
    assert "SPINNER(HOT)" in session.annotate("-s", "--search-dirs=moved", program).out
    assert "SPINNER(HOT)" in session.annotate("-s", "-d", "moved", "-b", source.parent, program).out


def test_source_bytes_are_kept(session, work):
    _, program = build_own_source(work, b"/* caf\xe9 */\r\n/* \x1b[2J\ttab */\n")
    session.operf(USER_ONLY, program)
    listing = session.annotate("-s", program).stdout
    assert b":/* caf\xe9 */\r\n" in listing and b":/* \\x1b[2J\ttab */\n" in listing and b":#endif\n" in listing


def test_corrupt_binaries_and_debug_files_crash_nothing(session, work):
    program = build(work / "inlines", "inlines.cc", compiler="g++")
    session.operf("-g", "--event=cpu-clock:1000000:0:0:1", program)
    original = program.read_bytes()
    kept = next(file for file in (session.path / "images").iterdir() if file.read_bytes() == original)
    program.unlink()
    generator = random.Random(1)
    for round_number in range(25):
        damaged = bytearray(original[:generator.randrange(len(original))] if round_number % 5 == 0 else original)
        for _ in range(60):
            reach = generator.choice([len(damaged), min(2500, len(damaged))])  # the section headers are last
            damaged[-1 - generator.randrange(reach)] ^= 0xff
        kept.write_bytes(damaged)
        assert session.report("-gd", "--inlines", "inlines", "-x").out
        assert session.annotate("-sa", "inlines", "-x", status=None).returncode in (0, 1)


def test_annotate_runs_no_other_program(recorded):
    done = subprocess.run([shutil.which("opannotate"), f"--session-dir={recorded.path}", "-sa"],
                          env={"PATH": "/nowhere"}, capture_output=True, text=True)
    assert done.returncode == 0 and "HOT LINE" in done.stdout and re.search(r"<sixty\+0x\w+>", done.stdout)
