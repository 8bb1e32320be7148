"""Call stacks of programs that have no frame pointers, and the reports made from them."""
import os
import re
import signal
from pathlib import Path

import pytest

from support import build, needs, needs_root, needs_x86, run, usual

STACKS = ("-g", "--event=cpu-clock:500000")
COPYING = (*STACKS, "--unwind=dwarf")


@pytest.fixture
def program(work):
    return build(work / "stacks", "stacks.c", "-fomit-frame-pointer")


def expect_as_gdb(stack, program, mode):
    settings = ["debug-file-directory /nowhere", "backtrace past-main on", "backtrace past-entry on"]
    commands = [*(f"set {line}" for line in settings), "handle SIGUSR1 nostop", "break leaf", "run", "bt"]
    text = run("gdb", "-batch", "-nx", *(f"-iex={line}" for line in commands[:3]),
               *(f"-ex={line}" for line in commands[3:]), "--args", program, mode).out
    frames = re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", text, re.M)[::-1]
    frames = [name for name in frames if name != "burn"]  # gdb shows inlined functions too
    own = set(re.findall(r" [tT] (\w+)", run("nm", program).out))
    assert [name if name in own else "" for name in stack] == [name if name in own else "" for name in frames]


@needs("gdb")
@pytest.mark.parametrize("mode", ["plain", "callback", "thread", "alloca", "realigned", "signal", "deep"])
def test_whole(session, program, mode):
    session.operf(*STACKS, program, mode)
    expect_as_gdb(usual(session.stacks()), program, mode)


@needs_x86
def test_a_tiny_function_between_two_gaps(session, work):
    session.operf(*STACKS, build(work / "packed", "packed.s"))
    assert usual(session.stacks(), "tiny")[-2:] == ("main", "tiny")


@needs("gdb", "clang")
@pytest.mark.parametrize("compiler,flags", [
    ("gcc", "-fno-asynchronous-unwind-tables -fno-unwind-tables"), ("clang", "-pie"), ("gcc", "-no-pie"),
    pytest.param("gcc", "-m32", marks=needs_x86)])
def test_other_builds(session, work, compiler, flags):
    source = "simple.c" if flags == "-m32" else "stacks.c"
    program = build(work / "stacks", source, "-DHOT=leaf", "-fomit-frame-pointer", *flags.split(), compiler=compiler)
    mode = "0.3" if flags == "-m32" else "callback"
    session.operf(*STACKS, program, mode)
    stack = usual(session.stacks())
    assert stack[0] == "_start" and "main" in stack
    if flags != "-m32":
        expect_as_gdb(stack, program, mode)


def test_prologue_and_epilogue(session, program):
    session.operf(*STACKS, program, "prologue")
    stack = usual(session.stacks(), "brief")
    assert stack[0] == "_start" and stack[-4:] == ("main", "outer", "call_briefly", "brief")


@needs_x86
def test_in_a_plt_stub(session, work):
    """The stub's slot is made to lead back to the stub, so that every sample falls there."""
    program = build(work / "calls", "calls.c", "-fno-builtin", "-O1", "-no-pie", "-Wl,-z,lazy,-z,norelro")
    stub = re.findall(r"(\w+) <labs@plt>:", run("objdump", "-d", program).out)[0]
    slot = re.findall(r"^(\w+) .* labs@", run("readelf", "-rW", program).out, re.M)[0]
    session.operf(*STACKS, program, "plt", slot, stub, status=-signal.SIGVTALRM)
    stack = usual(session.stacks(), "labs@plt")
    assert stack[0] == "_start" and stack[-3:] == ("main", "call_through_stub", "labs@plt")


@pytest.mark.parametrize("mode,caller", [("vdso", "read_clock"),
                                         pytest.param("kernel", "read_random", marks=needs_root)])
def test_outside_the_program(session, work, mode, caller):
    session.operf(*STACKS, build(work / "calls", "calls.c", "-fno-builtin", "-O1"), mode)
    stacks = session.stacks()
    whole = sum(count for stack, count in stacks.items() if stack[1] == "_start" and caller in stack[:-1])
    assert whole > 20 and sum(n for stack, n in stacks.items() if "[truncated]" in stack) <= 0.01 * sum(stacks.values())
    if mode == "kernel":
        assert "vfs_read" in stacks.most_common(1)[0][0]


def test_deeper_than_the_copy(session, program):
    session.operf(*COPYING, program, "220")
    stack = usual(session.stacks())
    assert stack[0] == "[truncated]" and set(stack[1:-2]) == {"recurse"} and len(stack) > 140
    assert re.search(r"(9\d|100)\.\d+% of the stacks.*\n(.*\n)*.*--stack-size", session.report("--tree").err)
    session.operf(*COPYING, "--stack-size=64k", program, "220")
    assert usual(session.stacks()).count("recurse") == 220


def test_on_another_stack(session, program):
    session.operf(*COPYING, program, "sigaltstack")
    stack = usual(session.stacks())
    assert stack[0] == "[truncated]" and stack[-3:] == ("handler", "work", "leaf") and len(stack) <= 6


@needs_x86
@pytest.mark.parametrize("flags", [[], ["-O0"], ["-s"]])
def test_rules_are_proved_from_instructions(session, work, flags):
    """Stripped, the program's functions have no names, but there are as many frames."""
    program = build(work / "bare", "stacks.c", "-g0", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", *flags)
    session.operf(*STACKS, program, "alloca")
    stack, count = session.stacks().most_common(1)[0]
    assert count > 100 and stack[2].startswith("__libc_start_main")
    if "-s" in flags:
        assert len(stack) == 9
    else:
        assert stack[4:] == ("main", "outer", "with_alloca", "work", "leaf")


@needs_x86
def test_an_older_frames_pointer_is_not_followed(session, program):
    session.operf(*STACKS, program, "bare")
    assert usual(session.stacks(), "bare") == ("[truncated]", "bare")


@needs_x86
@pytest.mark.parametrize("flags", [["--unwind=fp"], ["--unwind=dwarf"]])
def test_frame_pointers(session, work, flags):
    program = build(work / "framed", "stacks.c", "-g0", "-O0", "-Dnoipa=noinline", "-fno-omit-frame-pointer",
                    "-fno-asynchronous-unwind-tables", "-Doptimize(x)=")
    session.operf(*STACKS, *flags, program, "alloca")
    assert usual(session.stacks())[-5:] == ("main", "outer", "with_alloca", "work", "leaf")


@needs_x86
def test_jit_frames(session, work):
    session.operf(*STACKS, build(work / "jit", "jit.c"), "map", "remove")
    stack = usual(session.stacks(), "jit first")
    assert stack[0] == "_start" and stack[-3:] == ("main", "run_code", "jit first")


@needs_root
def test_daemon_depth_privileges_and_a_crashed_helper(session, work, program):
    session.start("--callgraph=3")
    run(program, "plain")
    assert usual(session.stacks(program)) == ("[truncated]", "outer", "work", "leaf")
    assert "--callgraph=DEPTH" in session.report("--tree", program).err
    helper, = run("pgrep", "-P", str(session.pid())).out.split()
    status = Path("/proc", helper, "status").read_text()
    assert "Uid:\t65534\t65534\t65534\t65534" in status and "CapPrm:\t0000000000000000" in status
    os.kill(int(helper), signal.SIGKILL)
    other = build(work / "other", "stacks.c", "-O1")
    run(other, "alloca")
    assert usual(session.stacks(other)) == ("[truncated]", "with_alloca", "work", "leaf")


@needs_root
def test_overload_shortens_stacks_before_it_drops_samples(session, work, program):
    session.start("--callgraph=256", "--unwind=dwarf", "--buffer-size=128", "--cpu-buffer-size=2000")
    run(build(work / "warm", "simple.c"), "0.05")
    session.ctl("--dump")
    os.kill(session.pid(), signal.SIGSTOP)
    try:
        run(program, "deep")
    finally:
        os.kill(session.pid(), signal.SIGCONT)
    assert "shortened them to keep up" in session.report("--tree", program).err
    assert "Samples lost: 0\n" in session.ctl("--status").out
    assert session.counts(program)["leaf"] > 700


def test_no_stack_bytes_reach_the_disk(session, program):
    secret = "correct-horse-battery-staple"
    session.operf(*STACKS, program, "plain", env={"SECRET": secret})
    assert not any(secret.encode() in file.read_bytes() for file in session.path.rglob("*") if file.is_file())


def test_call_graph_and_trees(session, program):
    session.operf("-g", "--event=cpu-clock:500000:0:0:1", program, "deep")
    stacks = session.stacks()
    inside = sum(count for stack, count in stacks.items() if "recurse" in stack)
    blocks = session.report("--callgraph").out.split("-" * 79 + "\n")
    block = next(block for block in blocks if re.search(r"^\d.* recurse$", block, re.M))
    rows = [(line.startswith(" "), int(line.split()[0]), line[45:].strip()) for line in block.splitlines()]
    below = sum(count for stack, count in stacks.items() if "work" in stack)
    nested = sum(count for stack, count in stacks.items() if stack.count("recurse") > 1)
    assert sorted((name, count) for is_other, count, name in rows if is_other and count > inside / 2) == [
        ("outer", inside), ("recurse", nested), ("recurse", nested), ("work", below)]
    assert any(row[2] == "recurse [self]" for row in rows)

    leaf = session.counts()["leaf"]
    assert re.search(rf"^{leaf} +[\d.]+ +{leaf} +[\d.]+ +stacks +leaf$", session.report("--tree").out, re.M)
    callers = [line.split()[-1] for line in session.report("--tree=callers", "-n", "-t", "50").out.splitlines()]
    assert callers[:3] == ["leaf", "work", "recurse"] and callers[-2:] == ["_start", "stacks"]
