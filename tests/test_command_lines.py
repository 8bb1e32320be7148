"""Command lines hold secrets, so they leave the session only on request."""
import gzip
import json
from pathlib import Path

from support import STRANGER, Session, needs_root, page_data, run, running, wait_until

pytestmark = needs_root
SECRET = "--password=hunter2"


def record(session, usage):
    with running(usage, "cpu", "0.5", "sleep", "60", SECRET) as process:
        wait_until(lambda: "sleep" in Path(f"/proc/{process.pid}/wchan").read_text())
        session.ctl("--shutdown")
    return process.pid


def test_pages_exports_and_archives_leave_them_out_unless_asked(watched, usage):
    pid = record(watched, usage)
    assert SECRET in watched.process(pid)["command"]
    assert watched.process(pid, "--no-command-lines")["command"] == "usage"
    assert watched.tool("opstat", "--by=process", user=STRANGER, status=1).out == ""
    for name in ("text", "xml", "csv", "json", "folded", "callgrind", "svg", "pprof"):
        out = watched.report(f"--format={name}", f"process:{pid}").stdout
        assert b"hunter2" not in (gzip.decompress(out) if name == "pprof" else out)
    for flags in ([], ["--command-lines"]):
        page = json.dumps(page_data(watched.report("--format=html", f"process:{pid}", *flags).out))
        folder = f"archive{len(flags)}"
        watched.tool("oparchive", "--names-only", "-o", folder, f"process:{pid}", *flags)
        archived = Session(f"{folder}/var/lib/opscope").process(pid)
        assert (SECRET in page) == (SECRET in archived["command"]) == bool(flags)
        assert archived["cpu_seconds"] == watched.process(pid)["cpu_seconds"]
    rows = json.loads(run("opstat", "archive:archive1", "--by=process", "--format=json").out)["rows"]
    assert {row["name"] for row in rows} == {"usage", "[others]"}


def test_a_setting_stops_them_from_being_stored(session, usage):
    session.start("--watch=metrics", "--command-lines=no")
    pid = record(session, usage)
    assert session.process(pid)["command"] == "usage" and "hunter2" not in session.log()
