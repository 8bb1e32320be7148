"""Going back in time: --since and --until, bookmarks, the timeline, and clocks that jump."""
import csv
import io
import json
import os
import re
import time

import pytest

from support import NIGHT, SAMPLES_A_MINUTE, Session, build, needs_root, refused, run

BERLIN = {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
pytestmark = pytest.mark.usefixtures("in_utc")


@pytest.fixture
def night(session):
    """03:00 to 03:20 and 03:30 to 03:40, with the first program alone from 03:10 for a minute."""
    session.replay(NIGHT, 1200)
    session.replay(NIGHT + 1800, 600)
    return session


def timeline(session, *args, **options):
    return session.json(*args, **options)["intervals"]


@pytest.mark.parametrize("words, minutes", [
    (["--since=2026-01-10 03:05", "--until=2026-01-10 03:08"], 3),
    (["since:2026-01-10T04:05+01:00", "until:Jan 10, 2026 3:08 AM"], 3),
    ([f"--since=@{NIGHT + 300}", "--until=+3m"], 3),
    (["--since", "10.01.2026 03:05", "--until", "03:08"], 3),
    (["--since=2026-01-10 03:15"], 15),
    (["--until=2026-01-10 03:35"], 25),
    (["--since=2026-01-10 03:00", "since:2026-01-10 03:39"], 1),
    (["--since=2026-01-10 03:05:05", "--until=2026-01-10 03:05:55"], 1),
])
def test_a_period_has_exactly_its_windows(night, words, minutes):
    assert night.total(*words) == minutes * SAMPLES_A_MINUTE


def test_the_span_and_its_gaps_are_stated(night):
    words = ["--since=2026-01-10 03:15:05", "--until=2026-01-10 05:00"]
    told = ("Span: 2026-01-10 03:15:00 +0000 to 2026-01-10 03:40:00 +0000 (15 min recorded)\n"
            "Gap: 2026-01-10 03:20:00 +0000 to 2026-01-10 03:30:00 +0000 (10 min)\n")
    for view in ([], ["--symbols"], ["--tree"], ["--callgraph"]):
        assert told in night.report(*view, *words).out
    for form in ("csv", "folded", "xml", "callgrind"):
        done = night.report(f"--format={form}", *words)
        assert told.splitlines()[1] in done.err + done.out
    assert night.json(*words)["span"]["gaps"] == [
        {"start": "2026-01-10T03:20:00.000+00:00", "end": "2026-01-10T03:30:00.000+00:00"}]
    plain = night.report()
    assert "Span" not in plain.out and "has gaps" in plain.err


def test_every_report_tool_takes_a_period(night, work):
    words = ["--since=2026-01-10 03:05", "--until=03:06"]
    assert "(1 min recorded)" in night.annotate("--assembly", "-t", "5", *words).out
    assert "(1 min recorded)" in night.tool("opgprof", "image:opctl", *words).err
    night.tool("oparchive", "-o", "packed", *words)
    packed = Session(work / "packed/var/lib/opscope")
    assert packed.total() == SAMPLES_A_MINUTE and packed.json()["span"] == night.json(*words)["span"]


def test_two_periods_are_compared(night):
    out = night.report("-l", "since:2026-01-10", "{", "until:03:10", "}",
                       "{", "since:2026-01-10 03:10", "until:03:11", "}").out
    assert "Span: 2026-01-10 03:10:00" in out and "First group: Span: 2026-01-10 03:00:00" in out
    assert re.search(r"^\d+ +[\d.]+ +\+\d{2,3}\.\d+\*", out, re.M)


@pytest.mark.parametrize("words, phrases", [
    (["--since=01/02/2026"], ["ambiguous", "YEAR-MONTH-DAY"]),
    (["--until=teatime"], ["until 'teatime'", "not a time", "yesterday 03:00"]),
    (["--since=1h", "--until=2h"], ["the period is empty"]),
    (["--since=2026-01-10 03:22", "--until=03:28"], ["nothing was recorded", "holds 2026-01-10 03:00:00"]),
    (["--since=03:10", "--until=03:00"], ["ambiguous", "swap"]),
    (["--since", "yesterday", "03:00"], ["quote"]),
    (["--since=10m"], ["nothing was recorded"]),
    (["--since=mark:nothing"], ["no such bookmark"]),
    (["--timeline=often"], ["10s, 5m"]),
    (["--timeline", "10m"], ["--timeline=10m"]),
    (["--timeline", "--tree"], ["cannot be combined"]),
    (["--sessions", "--since=1h"], ["cannot be combined"]),
    (["--history"], ["cannot be combined"]),
])
def test_bad_periods(night, words, phrases):
    refused(night.report(*words, status=1), *phrases)


def test_the_timeline_shows_the_spike(night):
    rows = timeline(night, "--timeline=1m")
    assert [row["samples"] for row in rows] == [SAMPLES_A_MINUTE] * 30
    assert {round(row["load"]) for row in rows} == {100}
    assert [row["start"][11:16] for row in rows if row["applications"][0]["percent"] == 100] == ["03:10", "03:35"]
    spike = night.rows("-l", "--since=2026-01-10 03:10", "--until=03:11")[0]
    assert rows[10]["symbols"][0] == {"name": spike["symbol"], "percent": pytest.approx(float(spike["percent"]))}

    text = night.report("--timeline", "image:opctl", "--exclude-dependent").out
    bars = dict(re.findall(r"^2026-01-10 (\S+) +[\d.]+ +\|(#*) *\| \d+ +opctl 100% ", text, re.M))
    assert len(bars) == 60 and len(bars["03:10:00"]) >= 19 and 5 < len(bars["03:09:30"]) < 15
    assert "\n-- gap of 10 min\n2026-01-10 03:30:00" in text
    table = list(csv.DictReader(io.StringIO(night.report("--timeline=10m", "--format=csv").out)))
    assert [int(row["samples"]) for row in table] == [10 * SAMPLES_A_MINUTE] * 3
    for row, interval in zip(table, timeline(night, "--timeline=10m")):
        for kind in ("application", "symbol"):
            assert interval[f"{kind}s"][0] == {"name": row[f"top_{kind}"],
                                               "percent": pytest.approx(float(row[f"top_{kind}_percent"]))}


def test_rows_cannot_be_shorter_than_windows(night):
    assert "as long as 10 s" in night.report("--timeline=2s").err
    assert "as long as" not in night.report("--timeline=10s").err


def test_a_timeline_by_cgroup_or_host(night):
    cgroup = night.rows()[0]["cgroup"] or "[unknown]"
    for group, name in (("cgroup", cgroup), ("host", night.json()["machine"]["host"])):
        words = "--timeline=10m", f"--group-by={group}"
        text = night.report(*words).out
        assert f" top {group}s " in text and text.count(f" {name.rsplit('/')[-1] or name} 100% ") == 3
        assert [(row[f"top_{group}"], float(row[f"top_{group}_percent"]))
                for row in night.rows(*words) if row["samples"] != "0"] == [(name, 100)] * 3
        assert [row[f"{group}s"] for row in timeline(night, *words) if row["samples"]] == \
            [[{"name": name, "percent": 100}]] * 3
        assert f"top_{group}" not in night.rows("--timeline")[0]
        assert f"{group}s" not in timeline(night, "--timeline")[0]


def test_daylight_saving(session):
    session.replay(1792886400, 7200, cpus=1)  # 02:00 in summer time, to 03:00 in winter time
    text = session.report("--timeline=30m", env=BERLIN).out
    assert re.findall(r"^(?:2026-10-25 |-- )(\d\d:\d\d|local.*)", text, re.M) == [
        "02:00", "02:30", "local time is now +0100", "02:00", "02:30"]
    refused(session.report("--since=2026-10-25 02:30", env=BERLIN, status=1), "came twice", "02:30:00 +0200")
    assert session.total("--since=2026-10-25 02:30 +0200", env=BERLIN) == 90 * 60 * 49


def test_sessions_are_listed(night):
    os.rename(night.path / "samples/current", night.path / "samples/\x1b[2Jlast night")
    night.replay(NIGHT + 86400, 60)
    text = night.report("--sessions").out
    assert re.search(r"^\\x1b\[2Jlast night 2026-01-10 03:00:00 \+0000 +2026-01-10 03:40:00 \+0000 +30 min +"
                     rf"{30 * SAMPLES_A_MINUTE} .* cpu-clock$", text, re.M)
    listed = json.loads(night.report("--sessions", "--format=json", "session:current").out)["sessions"]
    assert [(entry["session"], entry["seconds"]) for entry in listed] == [("current", 60)]
    assert len(night.rows("--sessions")) == 2


@needs_root
def test_bookmarks(session, work):
    first, second = (build(work / name, "simple.c", f"-DHOT={name}") for name in ("first", "second"))
    session.start("--window=3600", f"--image={work}/*")
    for _ in range(2):
        session.ctl("--mark=Deploy <1>, \"x\"")
        run(first)
        session.ctl("--mark", " done ")
        run(second)
    session.ctl("--stop")
    session.ctl("--mark=paused")
    between = session.counts("--since=mark:deploy <1>, \"x\"", "--until=mark:done")
    assert 400 < between["first"] < 600 and not between["second"]
    assert not session.counts("since:mark:done")["first"]
    assert session.total("until:mark:done") + session.total("since:mark:done") == session.total()
    assert session.report("--timeline").out.count("\n-- mark:") == 5
    assert " mark:paused\n" in session.report("--sessions").out
    refused(session.report("--since=mark:dome", status=1), "'paused', 'done'")
    refused(session.ctl("--mark= ", status=1), "empty")
    refused(session.ctl("--mark=" + "x" * 201, status=1), "too long")
    session.ctl("--shutdown")
    refused(session.ctl("--mark=late", status=1), "no daemon")


@needs_root
def test_the_window_sets_the_resolution(session, work):
    session.start("--window=1")
    run(build(work / "simple", "simple.c"), "2.2")
    session.ctl("--shutdown")
    rows = timeline(session, "--timeline", "--since=1m", "image:simple")
    assert len(rows) >= 3 and all(row["start"][19:23] == ".000" for row in rows[1:])
    assert all(row["start"] == before["end"] for before, row in zip(rows, rows[1:]))
    for value in ("0", "3601", "soon"):
        refused(session.ctl(f"--window={value}", status=1), "1 to 3600")


@needs_root
def test_restarts_and_changed_events_keep_the_order(session, work):
    program = build(work / "simple", "simple.c")
    for event in ("cpu-clock", "page-faults:1", "cpu-clock"):
        session.ctl(f"--event={event}", "--start")
        run(program)
        session.ctl("--shutdown")
    rows = timeline(session, "--timeline=1d", "image:simple")
    assert [row["event"] for row in rows if row["samples"]] == ["cpu-clock", "page-faults", "cpu-clock"]
    assert len(session.json("--since=1h")["span"]["gaps"]) == 2
    assert "-- the event is now page-faults:1\n" in session.report("--timeline").out


@needs_root
def test_steps_of_the_clock_and_a_suspend(session, work):
    """To a process, a suspend looks like a step forward. Neither makes history old."""
    names = ["before", "back", "forward"]
    programs = [build(work / name, "simple.c", f"-DHOT={name}") for name in names]
    shim = build(work / "clock.so", "clock.c", "-shared", "-fPIC")
    session.start(f"--image={work}/*", "--window=3600",
                  env={"LD_PRELOAD": str(shim), "CLOCK_FILE": str(work / "step")})
    for name, program, seconds in zip(names, programs, (0, -7200, 100 * 86400)):
        (work / "next").write_text(str(seconds))
        (work / "next").rename(work / "step")
        session.ctl("--dump")
        session.ctl(f"--mark={name}")
        run(program)
        session.ctl("--dump")
    for action in ("--stop", "--start", "--dump", "--shutdown"):
        session.ctl(action)

    rows = [row for row in timeline(session, "--timeline=1d") if row["samples"] > 100]
    assert [row["symbols"][0]["name"] for row in rows] == names
    assert rows[1]["start"] < rows[0]["start"] < rows[2]["start"]
    assert "-- the clock goes back by 2 h\n" in session.report("--timeline").out
    assert session.counts("--until=1h").most_common(1)[0][0] == "back"
    assert session.counts(f"--since=@{int(time.time()) + 86400}").most_common(1)[0][0] == "forward"
    since_mark = session.counts("--since=mark:before", "--until=mark:forward")
    assert since_mark["before"] > 100 and since_mark["back"] > 100 and not since_mark["forward"]
