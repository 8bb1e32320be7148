"""Fourteen days of a busy 64-CPU machine: the disk that they take, and reports on any period of them."""
import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, Footprint, footprint, measure, output, show, show_limit, tool
from history import START, replay

HOUR, DAY = 3600, 86400
SEED_HOURS = 2
WORKERS = 32  # of each of the four programs
RECORDED_HOURS = 12  # The keeper takes these through every tier itself.
END = START + 14 * DAY
VIEWS = {"symbols": ["--symbols"], "tree": ["--tree", "-t", "1"], "timeline": ["--timeline"],
         "HTML": ["--format=html"], "tree of waits": ["--tree", "-t", "1", "event:wait"]}
# None of these begins or ends at the bounds of a segment.
PERIODS = {"everything": (START, END), "a week": (END - 8 * DAY + 1234, END - DAY + 1234),
           "the last day": (END - DAY - 777, END), "an old day": (START + 4321, START + DAY + 4321),
           "five recent hours": (END - 5 * HOUR - 950, END - 950), "a recent hour": (END - HOUR - 950, END - 950),
           "ten recent minutes": (END - 1550, END - 950), "four recent minutes": (END - 1190, END - 950)}


def make_history(work: Path) -> Path:
    """Recording all 3.8 billion samples would take hours, so two hours are recorded and then repeated."""
    seed, folded, session = work / "seed", work / "folded-seed", work / "fortnight"
    if session.exists():
        return session
    replay(seed, SEED_HOURS * HOUR, "1G", WORKERS)
    shutil.copytree(seed, folded)
    session.mkdir(mode=0o700)
    shutil.copytree(seed / "images", session / "images")
    for source, start, end, grain in ((folded, START, END - RECORDED_HOURS * HOUR, "folded"),
                                      (seed, END - RECORDED_HOURS * HOUR, END, "recorded")):
        measure([BUILD / "tests/repeat", source, session, str(start), str((end - start) // (SEED_HOURS * HOUR)), "1G",
                 grain])
    return session


def report(session: Path, view: "list[str]", start: int, end: int) -> Footprint:
    return footprint([tool("opreport"), f"--session-dir={session}", *view, f"--since=@{start}", f"--until=@{end}"], 3)


def run(work: Path) -> None:
    session = Path(os.environ.get("BENCH_HISTORY", "")) if "BENCH_HISTORY" in os.environ else make_history(work)
    stored = json.loads(output([tool("opreport"), f"--session-dir={session}", "--sessions", "--format=json"]))
    days = stored["sessions"][0]["seconds"] / DAY
    show("history kept, with stacks", f"{days:.2f} days", "14 days", days >= 14)
    show_limit("disk", int(subprocess.check_output(["du", "-sB1", session]).split()[0]) / 2**20, "MB", 1024)
    for part in stored["sessions"][0]["parts"]:
        print(f"     {part['grain']}: {part['start']} to {part['end']}")
    # Reading every sample is what a tree did before there were roll-ups.
    peer = report(session, [*VIEWS["tree"], "--exact"], END - 1550, END - 950)
    print(f"     a ten-minute tree with --exact: {peer.wall:.2f} s, {peer.peak_kb / 1024:.0f} MB")
    for name, view in VIEWS.items():
        for period, (start, end) in PERIODS.items():
            cost = report(session, view, start, end)
            show(f"{name}, {period}", f"{cost.wall:.2f} s: {cost.wall / peer.wall:.2f}x; {cost.peak_kb / 1024:.0f} MB",
                 "1x; 200 MB", cost.wall <= peer.wall and cost.peak_kb < 200 * 1024)
