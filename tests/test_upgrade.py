"""Today's tools beside those of the last release, which wrote format 1. Run by "make check-upgrade"."""
import os
import shutil
import time
from pathlib import Path

import pytest

from support import NIGHT, Session, build, needs_root, refused, run

RELEASE = Path(os.environ.get("OPSCOPE_RELEASE", "/nonexistent"))
pytestmark = pytest.mark.skipif(not RELEASE.exists(), reason="needs the last release's tools: make check-upgrade")
TOO_OLD = "the samples are in format 2, and this release reads up to format 1"


class OldSession(Session):
    def tool(self, name, *args, **options):
        return super().tool(RELEASE / name, *args, **options)


def contents(session):
    return {path: path.read_bytes() for folder in ("samples", "images")
            for path in (session.path / folder).rglob("*") if path.is_file()}


@needs_root
def test_a_daemon_carries_on_where_the_last_release_was_killed(session, work):
    before, after = (build(work / name, "simple.c", f"-DHOT={name}") for name in ("before", "after"))
    old = OldSession(session.path).start("--callgraph=3", f"--image={work}/*")
    run(before)
    old.ctl("--dump")
    expected, total = old.stacks(before), old.total(before)
    os.kill(old.pid(), 9)
    time.sleep(0.2)
    session.ctl("--start")
    run(after)
    session.ctl("--shutdown")
    # The two releases may choose other aliases for the functions of the kernel, the vDSO and the C library.
    found, expected = ({stack: count for stack, count in stacks.items() if stack[-1] == "before"}
                       for stacks in (session.stacks(before), expected))
    assert found == expected and any("[truncated]" in stack for stack in expected)
    assert session.total(before) == total
    session.expect_hot("after", after)
    session.ctl("--verify")
    refused(old.report(status=1), TOO_OLD)


@needs_root
@pytest.mark.parametrize("state", ["sealed", "journal", "saved", "after format 1"])
def test_the_last_release_says_that_it_is_too_old_and_changes_nothing(session, work, state):
    old, program = OldSession(session.path), build(work / "simple", "simple.c")
    if state == "after format 1":
        old.operf(program, "0.1")
    if state == "journal":
        session.start(f"--image={program}")
        run(program, "0.1")
        session.ctl("--dump")
        os.kill(session.pid(), 9)
        time.sleep(0.2)
    else:
        session.replay(NIGHT, 60)
    terms = ["session:kept"] if state == "saved" else []
    if terms:
        session.ctl("--save=kept")
    stored = contents(session)
    for tool, *args in (["opreport"], ["opreport", "--since=@1"], ["opreport", "--sessions"], ["opannotate", "-a"],
                        ["oparchive", "-o", work / "archive"], ["opgprof", program]):
        refused(old.tool(tool, *args, *terms, status=1), TOO_OLD, "use a newer opscope")
    refused(old.ctl("--verify", status=1), TOO_OLD)
    started = old.ctl("--start", "--retain=1s", "--max-size=1M", "--image=/nothing", status=None)
    if terms:
        old.ctl("--dump")
        assert TOO_OLD in old.ctl("--status", status=None).out + old.log()
        old.ctl("--shutdown")
    else:
        refused(started, TOO_OLD)
        refused(old.operf("--append", program, "0.1", status=None), TOO_OLD)
    assert stored.items() <= contents(session).items()


@needs_root
def test_the_last_release_refuses_a_trace(work):
    run("optrace", "-d", work / "trace", shutil.which("true"))
    refused(run(RELEASE / "optrace", "--report", "-d", work / "trace", status=1), TOO_OLD)
