"""Run by "make check-incidents": incidents.py DIRECTORY [stage] [NAME]...

With "stage", it stages the named incidents or else all, over a steady background. Then it judges every
recording in the directory. The names "steady" and "idle" record such a time, of $QUIET_SECONDS.
"""
import contextlib
import datetime
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from scenes import HELD_OUT, SCENES
from stage import Stage, ask, culprit_of, names
from support import BUILD

LOAD_GENERATORS = "curl", "pgbench"  # They do use the CPU time that a finding says they do.
QUIET_SECONDS = int(os.environ.get("QUIET_SECONDS", 3600))


def stage_all(results, chosen):
    folder = Path(tempfile.mkdtemp(prefix="opscope-incidents-", dir="/var/tmp"))
    folder.chmod(0o755)
    stage, staged = Stage(folder), []
    try:
        with contextlib.ExitStack() as stage.scene:
            if chosen != ["idle"]:
                stage.native("website", "well")
                stage.python("api.py", "well")
            stage.record(10 if chosen in (["idle"], ["steady"]) else 2)
            time.sleep(10)
            background = stage.scene
            for name in chosen:
                with contextlib.ExitStack() as stage.scene:
                    began = time.time()
                    truths = SCENES[name](stage) if name in SCENES else time.sleep(QUIET_SECONDS)
                    staged.append({"name": name, "span": stage.span if truths else (began, time.time()),
                                   "truths": truths, "ended": time.time()})
                print("staged", name, flush=True)
            stage.scene = background
            time.sleep(4)
    finally:
        stage.session.ctl("--shutdown")
        kept = Path(tempfile.mkdtemp(prefix="run-", dir=results))
        shutil.move(stage.session.path, kept / "session")
        (kept / "staged.json").write_text(json.dumps(staged))
        shutil.rmtree(folder)


def overlaps(finding, span):
    start, end = (datetime.datetime.fromisoformat(finding[key]).timestamp() for key in ("start", "end"))
    return min(end, span[1]) - max(start, span[0]) > 4


def is_true(finding, scene):
    """A finding may stop at the culprit. One that began earlier may be of the start of a busy service."""
    if culprit_of(finding) in LOAD_GENERATORS:
        return True
    began = datetime.datetime.fromisoformat(finding["start"]).timestamp()
    return any(names(finding, culprit, function) or names(finding, culprit, None)
               or (began < scene["span"][0] - 6 and names(finding, culprit, "*"))
               for culprit, function in scene["truths"])


def judge(session, scene):
    """Returns whether the first findings are right, whether they are found unasked, and the wrong ones."""
    span, truths = scene["span"], scene["truths"]
    pointed = ask(session, f"--since=@{span[0]:.0f}", f"--until=@{span[1]:.0f}")
    unasked = [finding for finding in ask(session, "--top=0", f"--until=@{scene['ended'] + 4:.0f}")
               if overlaps(finding, span)]
    is_right, is_found = (all(any(names(finding, *truth) for finding in findings) for truth in truths)
                          for findings in (pointed[:len(truths)], unasked))
    wrong = [finding for finding in pointed + unasked if finding["confident"] and not is_true(finding, scene)]
    print(f"{'ok  ' if is_right and is_found and not wrong else 'MISS'} {scene['name']}:",
          "; ".join(f"{finding['kind']} of {culprit_of(finding)} in {finding['function']}" for finding in pointed),
          *["(not found unasked)"] * (not is_found), *(f"(wrong: {finding['cause']})" for finding in wrong))
    return is_right, is_found, bool(wrong)


def judge_all(results):
    verdicts, false_alarms = {False: [], True: []}, 0
    for staged in sorted(results.glob("run-*/staged.json"), key=os.path.getmtime):
        for scene in json.loads(staged.read_text()):
            if scene["truths"]:
                verdicts[scene["name"] in HELD_OUT].append(judge(staged.parent / "session", scene))
            else:
                count = len(ask(staged.parent / "session", "--top=0"))
                print(f"{'MISS' if count else 'ok  '} {scene['name']}: {count} findings in "
                      f"{scene['span'][1] - scene['span'][0]:.0f} s")
                false_alarms += count
    passes = not false_alarms
    for is_held_out, rows in verdicts.items():
        right, found, wrong = (sum(row[column] for row in rows) for column in range(3))
        print(f"{'held out' if is_held_out else 'used to settle the method'}: of {len(rows)}, {right} right, "
              f"{found} found with no period, {wrong} with a wrong cause")
        passes &= right >= 0.95 * len(rows) and found >= 0.9 * len(rows) and not wrong
    return passes


def main(results, *words):
    os.environ["PATH"] = f"{BUILD.resolve()}/bin:{os.environ['PATH']}"
    if words:
        for chosen in [list(words[1:])] if words[1:] else [list(SCENES), ["steady"], ["idle"]]:
            stage_all(Path(results), chosen)
    sys.exit(not judge_all(Path(results)))


if __name__ == "__main__":
    main(*sys.argv[1:])
