"""The BPF unwinder beside the one that copies stacks, on stacks that are hard for either."""
import os
import re
import shutil

import pytest

from support import (WORKLOADS, build, needs, needs_bpf, needs_quiet, needs_root, needs_x86, refused, run, through,
                     usual)

EVENT = "--event=cpu-clock:500000"
each_unwinder = pytest.mark.parametrize("unwind", ["--unwind=dwarf", pytest.param("--unwind=bpf", marks=needs_bpf)])


@pytest.fixture
def program(work):
    return build(work / "stacks", "stacks.c", "-fomit-frame-pointer")


@needs_bpf
def test_both_unwinders_give_the_same_stacks(session, program):
    modes = ["plain", "callback", "thread", "alloca", "realigned", "signal", "deep", "coroutine"]
    script = "; ".join(f"{program} {mode}" for mode in modes)
    found = []
    for unwind in ("dwarf", "bpf"):
        session.operf(EVENT, f"--unwind={unwind}", "sh", "-c", script)
        stacks = through(session.stacks(), "leaf")
        found.append({stack for stack, count in stacks.items() if count > 2})
        assert not any("[truncated]" in stack for stack in stacks)
    assert found[0] == found[1] and len(found[0]) == len(modes)


@needs_bpf
@pytest.mark.parametrize("mode,ending", [
    ("250", ("recurse",) * 250), ("2000", ("recurse",) * 2000), ("buffer", ("with_buffer",)),
    ("sigaltstack", ("handler",))], ids=["50 KB", "400 KB", "buffer", "sigaltstack"])
def test_stacks_that_no_copy_holds(session, program, mode, ending):
    """The first samples teach the rules, and are whole or marked as cut."""
    session.operf(EVENT, "--unwind=bpf", "--callgraph=4096", "sh", "-c", f"{program} {mode}; {program} {mode}")
    stacks = through(session.stacks(), "leaf")
    stack = usual(session.stacks(), share=0.8)
    assert stack[0] == "_start" and stack[3:5] == ("main", "outer")
    assert stack[-len(ending) - 2:] == (*ending, "work", "leaf") and stack.count("recurse") == ending.count("recurse")
    assert all(other[0] == "[truncated]" and stack[1 - len(other):] == other[1:] for other in stacks if other != stack)


@each_unwinder
def test_a_deep_stack_keeps_its_leaf_and_its_root(session, program, unwind):
    session.operf(EVENT, unwind, "--callgraph=32", program, "deep")
    stack = usual({stack: count for stack, count in session.stacks().items() if stack[-1] == "leaf"})
    assert len(stack) == 32 and stack[0] == "_start" and stack[3:5] == ("main", "outer")
    assert stack[5:] == ("recurse",) * 3 + ("[skipped]",) + ("recurse",) * 21 + ("work", "leaf")
    assert "are cut" not in session.report("--tree", "--include-symbols=leaf").err


@needs_x86
@each_unwinder
def test_a_coroutines_entry_is_a_root(session, program, unwind):
    session.operf(EVENT, unwind, program, "coroutine")
    stack = usual(session.stacks())
    assert stack[1:] == ("coroutine", "work", "leaf") and re.match(r"__start_context|libc.*\+0x", stack[0])


@needs_x86
@each_unwinder
@pytest.mark.parametrize("strip", [[], ["-Wl,--discard-all"]], ids=["named", "stripped"])
def test_assembly(session, work, unwind, strip):
    session.operf(EVENT, unwind, build(work / "asm", "by_hand.s", *strip))
    stacks = {stack[4:]: count for stack, count in session.stacks().items() if stack[1] == "_start"}
    assert sum(stacks.values()) > 0.99 * sum(session.stacks().values())
    callers = [("pushes",), ("realigns",), ("keeps_in_rbx",)]
    expected = callers + [(*chain, "spin") for chain in callers + [("frame_in_rax", "saves_rax"), ("frame_in_memory",)]]
    if strip:
        assert {len(stack) for stack, count in stacks.items() if count > 20} == {1 + len(chain) for chain in expected}
    else:
        assert {stack for stack, count in stacks.items() if count > 20} == {("main", *chain) for chain in expected}


@needs("go")
@needs_x86
@each_unwinder
def test_go_callers_of_c(session, work, tmp_path_factory, unwind):
    run("go", "build", "-o", work / "cgo", WORKLOADS / "cgo.go",
        env={"GOCACHE": str(tmp_path_factory.getbasetemp() / "go"), "GOPATH": str(work), "GOPROXY": "off"})
    session.operf(EVENT, unwind, work / "cgo")
    assert re.fullmatch(r"runtime.goexit\S* runtime.main main.main main.caller main._Cfunc_in_c\S* "
                        r"(runtime.cgocall|\[skipped\]) runtime.asmcgocall\S* in_c",
                        " ".join(usual(session.stacks(), "in_c")))


def build_library(path, hot, frame):
    return build(path, "reuse.c", "-shared", "-fPIC", "-fomit-frame-pointer", f"-DHOT={hot}", f"-DFRAME={frame}")


@each_unwinder
def test_a_rule_stays_with_its_file_at_a_reused_address(session, work, unwind):
    libraries = [build_library(work / f"{hot}.so", hot, frame) for hot, frame in (("one", 200), ("two", 600))]
    session.operf(EVENT, unwind, build(work / "reuse", "reuse.c", "-ldl"), *libraries)
    for hot in ("one", "two"):
        assert usual(session.stacks(), hot, 1)[3:] == ("main", "enter", "framed", hot)


@needs_bpf
def test_a_rule_stays_with_its_contents_in_a_reused_inode(session, work):
    program, library = build(work / "reuse", "reuse.c", "-ldl"), work / "library.so"
    session.start("--callgraph=64", "--unwind=bpf")
    for hot, frame in (("one", 200), ("two", 600)):
        shutil.copyfile(build_library(work / f"{hot}.so", hot, frame), library)
        os.truncate(library, 1 << 16)
        os.utime(library, (1e9, 1e9))
        run(program, library)
        assert usual(session.stacks(program), hot, 1)[3:] == ("main", "enter", "framed", hot)


@needs_bpf
def test_processes_of_five_milliseconds_are_whole(session, work):
    """Every program is new to the recorder, so its samples fall back on a copy."""
    first = build(work / "brief", "simple.c", "-DHOT=leaf", "-fomit-frame-pointer")
    copies = [shutil.copy(first, work / f"brief{i}") for i in range(40)]
    session.operf(EVENT, "--unwind=bpf", "sh", "-c", "; ".join(f"{copy} 0.005" for copy in copies))
    assert usual(session.stacks(), share=1)[0] == "_start"
    assert session.counts()["leaf"] > 0.8 * 40 * 10


@needs_bpf
def test_the_kernel_does_the_work_once_it_has_the_rules(session, program):
    session.start("--callgraph=64", EVENT)
    run(program, "deep")
    session.ctl("--dump")
    status = session.ctl("--status").out
    copied = re.findall(r"Unwinder: bpf, in the kernel; (\d+) of (\d+) stacks needed a copy", status)
    assert 0 < int(copied[0][0]) < int(copied[0][1]) - 400


@needs_bpf
def test_the_highest_of_many_mappings_is_found(session, program):
    """The vDSO lies in the last branch of the kernel's tree of mappings, and no copy holds this stack."""
    session.operf(EVENT, "--unwind=bpf", "--callgraph=4096", "sh", "-c", f"{program} clock; {program} clock")
    in_vdso = {stack: count for stack, count in session.stacks().items() if "read_clock" in stack[:-2]}
    assert sum(count for stack, count in in_vdso.items() if stack[1] == "_start") > 0.7 * sum(in_vdso.values()) > 300


@needs_root
def test_without_bpf_the_copying_unwinder_takes_over(session, program):
    off = {"OPSCOPE_BPF": "off"}
    session.ctl("--callgraph=64", EVENT, "--start", env=off)
    assert "Unwinder: dwarf, from copies of stacks; bpf is not in use because OPSCOPE_BPF is off" in (
        session.ctl("--status").out)
    run(program, "plain")
    assert usual(session.stacks(program))[0] == "_start"
    session.ctl("--shutdown")
    refused(session.operf("--unwind=bpf", program, "plain", env=off, status=None), "cannot unwind in the kernel")


@needs_x86
@each_unwinder
def test_an_exception_that_lands_makes_no_false_caller(session, work, unwind):
    session.operf("--event=cpu-clock:100000", unwind, build(work / "throws", "throws.cc", "-O0", compiler="g++"))
    whole = {stack: count for stack, count in session.stacks().items() if "[truncated]" not in stack}
    assert sum(whole.values()) > 0.8 * sum(session.stacks().values())
    for stack in session.stacks():
        if "_Unwind_Resume" in stack:
            assert stack[stack.index("_Unwind_Resume") - 1] in ("[truncated]", "thrower(int)"), stack
    assert all((stack[1], *stack[4:6]) == ("_start", "main", "catcher()") for stack in whole if "thrower(int)" in stack)


@needs_bpf
@needs_quiet  # Another recorder would walk the same deep stack, in the program's time.
def test_a_slow_walk_skips_no_sample(session, program):
    """Each run takes 0.4 s of CPU time, and a whole walk would take longer than the period."""
    totals = []
    for mode in ("plain", "20000"):
        session.operf("--event=cpu-clock:100000", "--unwind=bpf", program, mode)
        totals.append(sum(session.stacks().values()))
    assert totals[1] > 0.6 * totals[0]
    assert "record with a lower --frequency" in session.report("--tree").err


@needs_bpf
def test_a_fault_on_a_new_page_of_the_stack_has_its_callers(session, program):
    session.operf("--event=page-faults:1", "--unwind=bpf", program, "deep")
    stacks = [stack for stack in session.stacks() if stack[-1] == "recurse"]
    assert stacks and all(stack[1] == "_start" for stack in stacks)
