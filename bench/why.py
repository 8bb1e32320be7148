"""opwhy on a day of a busy 64-CPU machine, beside the ten-minute tree of the release before roll-ups."""
import os
from pathlib import Path

from fortnight import DAY, END, make_history
from harness import footprint, show, tool

PERIODS: "dict[str, list[str]]" = {"the last day": [], "an old day": [f"--until=@{END - 7 * DAY}"],
                                   "ten minutes": [f"--since=@{END - 1550}", f"--until=@{END - 950}"]}


def run(work: Path) -> None:
    session = Path(os.environ["BENCH_HISTORY"]) if "BENCH_HISTORY" in os.environ else make_history(work)
    flag = f"--session-dir={session}"
    # That release cannot read today's format. With --exact, a tree reads every sample as it did.
    peer = footprint([tool("opreport"), flag, "--tree", "-t", "1", "--exact", *PERIODS["ten minutes"]], 3)
    print(f"     a ten-minute tree with --exact: {peer.wall:.2f} s, {peer.peak_kb / 1024:.0f} MB")
    for name, period in PERIODS.items():
        cost = footprint([tool("opwhy"), flag, *period], 3)
        show(f"opwhy, {name}", f"{cost.wall:.2f} s: {cost.wall / peer.wall:.2f}x; {cost.peak_kb / 1024:.0f} MB",
             "1x; 200 MB", cost.wall <= peer.wall and cost.peak_kb < 200 * 1024)
