"""What it costs to count."""
import statistics
from pathlib import Path

from harness import BUILD, HERE, measure, output, show, show_ratio, tool


def run(work: Path) -> None:
    pairs = [(measure([tool("ocount"), "true"]).wall, measure(["perf", "stat", "true"]).wall) for _ in range(201)]
    ours, peer = (1000 * statistics.median(times) for times in zip(*pairs))
    show_ratio("ocount true", ours, peer, "ms", 2)

    with_papi = ["-DWITH_PAPI", "-lpapi"] if Path("/usr/include/papi.h").exists() else []
    output(["gcc", "-O2", f"-I{HERE.parent}", HERE / "read.c", BUILD / "lib/libopscope.so.1",
            f"-Wl,-rpath,{BUILD}/lib", *with_papi, "-o", work / "read"])
    rounds = [[float(ns) for ns in line.split()] for line in output([work / "read"]).splitlines()]
    bare, ours, *papi = (statistics.median(costs) for costs in zip(*rounds))
    show("a read of two events", f"{ours:.0f} ns against {bare:.0f} ns bare: {ours / bare:.2f}", "1.1",
         ours <= 1.1 * bare)
    print(f"     PAPI: {papi[0]:.0f} ns: {papi[0] / bare:.2f}" if papi else "     PAPI cannot count those events here")
