"""The settings: their files as people and earlier releases write them, and their documentation."""
import os
import re

import pytest

from support import BUILD, ROOT, Session, build, needs_root, refused, run

OLD_HEADING = b"# Written by opctl. The daemon reads this when it starts.\n"  # as release 0.1.0 wrote it
EDITS = b'frequency = 99  # busy host\nmax-size = "2G"\n'
ODD_PATHS = [b"/opt/a #1/b ;c", b'"quoted"', b"'a' # b", b"/a:b=c\xc2\xa0\xff", b"/" + b"long/" * 4000 + b"name"]


def table_rows():
    return [line.split("\t") for line in run(BUILD / "tests/test_settings", "--print-table").out.splitlines()]


def table():
    """Each key of libconfig's table, with its default or an empty string."""
    return {key: default for key, default, _ in table_rows()}


def service_preset():
    return {key: value for key, _, value in table_rows() if value}


def manual_entries():
    """The text of each entry of opctl(1), by the names of the flags or the key in its heading."""
    page = (ROOT / "doc/man/opctl.1").read_text().replace("\\-", "-")
    entries = re.findall(r"^\.TP\n(.*?)\n(.*?)(?=^\.(?:TP|SH|PP))", page, re.M | re.S)
    return {name: re.sub(r"^\.[BIR]+ ", "", text, flags=re.M).replace("\n", " ")
            for heading, text in entries for name in re.findall(r"(?:--|^\.B (?=\w))([a-z-]+)", heading)}


def shown_image(session):
    return re.search(r"^Image filter: (.*)", session.ctl("--status").out, re.M)[1]


def test_the_manual_gives_every_key_and_its_default():
    entries, defaults = manual_entries(), table()
    assert "frequency" in defaults and set(defaults) <= set(entries)
    stated = {key: "".join(re.findall(r"The default is ([^ ,]+) ?[.,](?: |$)", entries[key])) for key in defaults}
    assert stated == defaults


def test_the_packaged_file_shows_the_services_defaults():
    shown = dict(re.findall(r"^#(\S+) = (.*)", (ROOT / "packaging/opscope.conf").read_text(), re.M))
    defaults = {**table(), **service_preset(), "preset": "service"}
    assert set(service_preset()) <= set(shown)
    assert shown == {key: defaults[key] or "none" for key in shown}


@needs_root
@pytest.mark.parametrize("heading", ["none", "old", "new"])
def test_comments_and_quotes_in_a_sessions_file(session, heading):
    session.ctl("--window=5")
    config = session.path / "config"
    text = {"none": b"", "old": OLD_HEADING + b"window=5\n", "new": config.read_bytes()}[heading] + EDITS
    config.write_bytes(text)
    session.ctl("--start-daemon")
    status = session.ctl("--status").out
    assert "Frequency: 99\n" in status and "max-size 2.0 GB" in status and "settings that it started with" not in status
    assert config.read_bytes() == text  # No setting changed, so the comment is kept.


@needs_root
def test_comments_and_quotes_in_the_services_file(machine):
    machine.path("/etc/opscope.conf").write_bytes((ROOT / "packaging/opscope.conf").read_bytes() + EDITS)
    status = machine.run("opctl", "--history", "--status").out
    assert "Frequency: 99\n" in status and "max-size 2.0 GB" in status


@needs_root
@pytest.mark.parametrize("path", ODD_PATHS, ids=range(len(ODD_PATHS)))
def test_a_path_keeps_its_bytes(session, path):
    expected = path.decode(errors="backslashreplace")
    session.ctl(f"--image={os.fsdecode(path)}")
    assert shown_image(session) == expected
    (session.path / "config").write_bytes(OLD_HEADING + b"image=" + path + b"\n" + EDITS)
    assert shown_image(session) == expected
    session.ctl("--window=5")  # This rewrites the old file.
    assert shown_image(session) == expected and "Frequency: 99\n" in session.ctl("--status").out


@needs_root
def test_a_flag_repairs_a_bad_line(session):
    session.ctl("--init")
    (session.path / "config").write_text("window = 5\nfrequency = fast\n")
    refused(session.ctl("--init", status=1), "config file: line 2: --frequency does not take 'fast'")
    session.ctl("--frequency=50")
    assert "Frequency: 50\nWindow: 5\n" in session.ctl("--status").out


@needs_root
def test_default_removes_any_setting(session):
    session.ctl("--init")
    untouched = (session.path / "config").read_text()
    keys = set(table()) - {"event", "read-user"}  # "default" is the name of an event, and read-user is no flag.
    (session.path / "config").write_text("".join(f"{key} = 1\n" for key in keys))
    session.ctl(*(f"--{key}=default" for key in keys))
    assert (session.path / "config").read_text() == untouched


def shown_settings(status):
    return re.findall(r"^(?:Event|Separate|vmlinux|Image|Call-graph|Preset|Frequency|Limits).*", status, re.M)


def test_the_manual_lists_the_service_preset():
    assert "frequency" in service_preset()
    assert dict(re.findall(r"([a-z-]+)=([^ .]*[^ ,.])", manual_entries()["preset"])) == service_preset()


@needs_root
def test_the_preset_gives_a_session_the_services_settings(machine, session, work):
    program = build(work / "simple", "simple.c")
    assert " 49 times a second" in session.ctl("--preset=Service", "--event=cpu-clock", "--start").out
    run(program, "1")
    assert any(stack[-2:] == ("main", "hot") for stack in session.stacks(program))

    other = Session(work / "other")
    other.ctl("--preset=service")
    assert (other.path / "config").read_text().splitlines()[1:] == ["preset=service"]
    shown = shown_settings(other.ctl("--status").out)
    assert shown == shown_settings(machine.run("opctl", "--history", "--status").out)
    assert shown[-4:] == ["Call-graph depth: 256", "Preset: service", "Frequency: 49",
                          "Limits: max-size 1.0 GB, retain 14 d"]


@needs_root
@pytest.mark.parametrize("calls, depth, frequency", [
    (["--frequency=99", "--preset=service"], "256", ["99"]),
    (["--preset=service", "--callgraph=0"], "0", ["49"]),
    (["--callgraph=none", "--preset=service"], "0", ["49"]),
    (["--preset=service", "--callgraph=8", "--callgraph=default"], "256", ["49"]),
    (["--preset=service", "--frequency=99", "--preset=none"], "0", ["99"]),
    (["--preset=service", "--preset=none"], "0", [])])
def test_explicit_settings_win_over_the_preset(session, calls, depth, frequency):
    for flag in calls:
        session.ctl(flag)
    status = session.ctl("--status").out
    assert f"Call-graph depth: {depth}\n" in status and re.findall(r"^Frequency: (.*)", status, re.M) == frequency
    assert ("preset" in (session.path / "config").read_text()) == ("--preset=none" not in calls)


@needs_root
def test_an_unknown_preset_is_refused(session):
    refused(session.ctl("--preset=server", status=1), "--preset does not take 'server'", "service, none")


@needs_root
@pytest.mark.parametrize("line, depth", [("preset = default", 256), ("preset = none", 0), ("callgraph = 8", 8)])
def test_the_services_file_can_leave_its_preset(machine, line, depth):
    machine.path("/etc/opscope.conf").write_text(line)
    assert f"Call-graph depth: {depth}\n" in machine.run("opctl", "--history", "--status").out


@needs_root
def test_status_refuses_what_the_next_start_would(session):
    session.ctl("--max-cpu=2")
    assert "CPU limit: 2% of all CPUs\n" in session.ctl("--status").out
    (session.path / "config").write_text("callgraph=yes\n")
    refused(session.ctl("--status", status=1), "line 1", "'yes'")
