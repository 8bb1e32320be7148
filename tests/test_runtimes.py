"""Each runtime's script frames, against workloads whose chains and lines are known."""
import collections
import itertools
import os
import re
import time
from xml.etree import ElementTree

import pytest

from runtimes import DEEP, versions
from support import build, needs_bpf, needs_x86, run, sanitized, wait_until

pytestmark = [needs_bpf, needs_x86]


def record_running(session, runtime, scene, *flags, seconds=1.5):
    """Records a process that started before the recorder. Returns the terms that select it."""
    with runtime.started(".", scene, *flags) as process:
        session.start("--frequency=1000", "--callgraph=256", "--separate=thread")
        wait_until(lambda: "Scripts named: " in session.ctl("--status").out)
        time.sleep(1)
        session.ctl("--reset")
        time.sleep(seconds)
        session.ctl("--shutdown")
    return f"tgid:{process.pid}"


def script_stacks(session, term):
    """The stacks of the threads that run scripts, which leaves out compilers and collectors."""
    threads = {row["tid"] for row in session.rows("--symbols", "--frames=script", term) if row["symbol"] != "[native]"}
    return session.stacks("--frames=script", "tid:" + ",".join(threads))


def assert_known_chains(session, runtime, term, least=0.99):
    language = runtime.language
    # Before 3.11, Python's code objects do not know their class.
    is_old = runtime.name == "python3" and re.search(r"3\.(8|9|10)\b", str(runtime.program))
    chains = [tuple(name.replace("Shop.", "") if is_old else name for name in chain) + (language.leaf,)
              for chain in language.chains]
    names = {name for chain in chains for name in chain}
    whole, wrong = collections.Counter(), collections.Counter()
    stacks = script_stacks(session, term)
    for stack, count in stacks.items():
        own = tuple(name for name in stack if name in names)
        # HotSpot tells what is inlined only at safepoints, so a sample may count toward the next such place.
        if runtime.name == "java" and own.count(DEEP) in (100, 102) and own[-1] == language.leaf:
            own = (DEEP,) * 101 + own[-1:]
        is_marked = any(name.startswith(("[native]", "[truncated]", "[unnamed", "[skipped]")) for name in stack)
        if is_marked or not any(chain[:len(own)] == own for chain in chains):
            wrong[stack] += count
        whole[own] += count
    total = sum(stacks.values())
    print(f"{100 - 100 * sum(wrong.values()) / total:.2f}% of {total} samples have a known chain")
    is_met = total > 300 and sum(wrong.values()) <= (1 - least) * total
    assert is_met, "\n".join(f"{count} {';'.join(name for name, _ in itertools.groupby(stack))}"
                             for stack, count in wrong.most_common(4))
    assert all(whole[chain] > total / 50 for chain in chains), whole.most_common()
    assert sum(whole[chain] for chain in chains) > 0.8 * total


def lines_of(session, *terms):
    """The samples at each function, file and line, in the innermost script frame."""
    found = collections.Counter()
    report = session.report("--symbols", "--details", "--long-filenames", "--frames=script", "--merge=all", "--xml",
                            "--debug-info", *terms).out
    root = ElementTree.fromstring(report)
    symbols = {symbol.get("id"): symbol for symbol in root.iter("symboldata")}
    details = {detail.get("id"): detail for detail in root.iter("symboldetails")}
    for number, symbol in symbols.items():
        for detail in details.get(number, ()):
            found[symbol.get("name"), symbol.get("file"), int(detail.get("line", 0))] += int(detail.findtext("count"))
    return found


@pytest.mark.parametrize("runtime", versions())
def test_a_running_program_has_its_known_chains_and_lines(session, runtime):
    term = record_running(session, runtime, "chains")
    assert_known_chains(session, runtime, term)
    lines = lines_of(session, term)
    in_leaf = {key: count for key, count in lines.items() if key[0] == runtime.language.leaf}
    assert all(file.endswith(runtime.language.source) for _, file, _ in in_leaf)
    assert sum(count for (_, _, line), count in in_leaf.items()
               if line in runtime.line_of("in leaf")) > 0.9 * sum(in_leaf.values()), in_leaf


@pytest.mark.parametrize("runtime", versions())
def test_code_that_is_freed_and_made_again_never_gets_a_wrong_frame(session, runtime):
    term = record_running(session, runtime, "churn", seconds=3)
    named = 0
    for stack, count in script_stacks(session, term).items():
        for caller, callee in zip(stack, stack[1:]):
            call, made = re.search(r"call(\d)", caller), re.search(r"made(\d+)", callee)
            assert not (call and made) or int(made[1]) % 3 == int(call[1]), stack
            named += count if call and (made or "closure" in callee) else 0
    assert named > 300
    for (name, file, line), count in lines_of(session, term).items():
        made = re.search(r"made(\d+)", name)
        if made:
            assert re.search(rf"made{made[1]}\.", file), (name, file)
            assert runtime.name == "java" or line in (0, int(made[1]) % 50 + 1), (name, line)


@pytest.mark.parametrize("runtime", versions())
def test_damaged_structures_harm_neither_the_recorder_nor_a_report(session, runtime, work):
    command = runtime.command(work, "chains", 2)
    if command[0] == "chroot":
        pytest.skip("the library that does the damage is built for this machine's root")
    library = build(work / "scribble.so", "scripts/scribble.c", "-shared", "-fPIC", "-Wl,-z,now")
    run(sanitized("operf"), "-d", session.path, "-g", "--event=cpu-clock:250000", "env", f"LD_PRELOAD={library}",
        *command)
    damaged = [stack for stack in session.stacks() if "damage_and_mend" in stack]
    assert any(runtime.language.leaf in stack for stack in damaged) and len(damaged) > 5
    for frames in ("mixed", "all", "script", "native"):
        done = session.tool(sanitized("opreport"), "--callgraph", "--xml", f"--frames={frames}")
        assert ElementTree.fromstring(done.stdout) and "lost" not in done.err


MODES = [("java", flags) for flags in (
    "-Xint", "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-XX:+UseSerialGC", "-XX:+UseParallelGC", "-XX:+UseG1GC",
    "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC -Xms128m -Xmx128m",
    "-XX:+UnlockExperimentalVMOptions -XX:+UseShenandoahGC", "-XX:+PreserveFramePointer")] + [
    ("node", "--jitless"), ("node", "--no-opt --always-sparkplug"), ("node", "--no-turbo-inlining"),
    ("php", "-dopcache.enable_cli=1")]


@pytest.mark.parametrize("runtime, flags", [
    pytest.param(*version.values, flags, id=f"{version.id} {flags}", marks=version.marks)
    for name, flags in MODES for version in versions(name)])
@pytest.mark.skipif("OPSCOPE_RUNTIMES" not in os.environ, reason="this long matrix is for make check-runtimes")
def test_every_tier_and_collector_gives_the_same_chains(session, runtime, flags):
    if "Shenandoah" in flags and run(runtime.program, *flags.split(), "-version", status=None).returncode:
        pytest.skip("this JVM is built without Shenandoah")
    assert_known_chains(session, runtime, record_running(session, runtime, "chains", *flags.split(), seconds=1))
