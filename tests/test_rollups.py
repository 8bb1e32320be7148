"""Old history keeps functions and common call paths, and long periods are read from roll-ups."""
import collections
import gzip
import re
import shutil

import pytest

from conftest import public_folder
from support import NIGHT, Session, assert_folded, disk_use, page_data, refused, run

pytestmark = pytest.mark.usefixtures("in_utc")
HOUR, CPUS = 3600, 8
FIRST_HOUR = (f"--since=@{NIGHT}", f"--until=@{NIGHT + HOUR}")
UNEVEN = (f"--since=@{NIGHT + 130}", f"--until=@{NIGHT + HOUR + 410}")


@pytest.fixture(scope="module")
def histories(tools):
    """The same two hours: all as recorded, with roll-ups; and with the first hour folded. Do not change them."""
    folder = public_folder()
    whole, short = Session(folder / "whole"), Session(folder / "short")
    whole.replay(NIGHT, 2 * HOUR, cpus=CPUS)
    shutil.copytree(whole.path, short.path)
    short.replay(NIGHT + 2 * HOUR, 0, cpus=CPUS, max_size=disk_use(whole.path / "samples") * 2 // 5)
    yield whole, short
    shutil.rmtree(folder)


def functions(session, *args):
    return {(row["application"], row["image"], row["symbol"]): (row["samples"], row["weight"])
            for row in session.rows("--symbols", *args)}


def common_paths(session):
    """The totals of the first hour's named paths above 0.1%. Both programs share names, so images count."""
    paths, open_frames = {}, []
    tree = session.report("--exact", "--tree", "-t", "0.1", *FIRST_HOUR).out
    for row in re.finditer(r"^(\d+) +\S+ +\d+ +\S+ +(\S+) +(.+)$", tree, re.M):
        column = row.start(3) - row.start()
        open_frames = [frame for frame in open_frames if frame[0] < column] + [(column, row[2], row[3])]
        if not any(name.startswith(("[folded]", "[unnamed")) for _, _, name in open_frames):
            paths[tuple(frame[1:] for frame in open_frames)] = int(row[1])
    return paths


def rollups(session):
    return sorted(session.path.glob("samples/current/*/rollup-*"))


def test_every_path_above_a_thousandth_of_its_hour_stays_whole(histories):
    whole, short = histories
    oldest = short.json("--sessions")["sessions"][0]["parts"][0]
    assert oldest["grain"] == "folded" and oldest["end"] >= "2026-01-10T04:00"
    assert_folded(short.stacks("--exact", *FIRST_HOUR), whole.stacks("--exact", *FIRST_HOUR))
    common = common_paths(whole)
    assert len(common) > 100 and common_paths(short) == common
    assert functions(short, f"--until=@{NIGHT + 2 * HOUR}") == functions(whole)
    short.ctl("--verify")


def test_folded_history_keeps_the_total_of_each_image(histories):
    whole, short = histories
    selected = ("--exact", "lib-image:operf", *FIRST_HOUR)
    assert sum(short.stacks(*selected).values()) == whole.total(*selected) > 0


def test_folded_history_gives_no_address_or_line(histories):
    _, short = histories
    refused(short.report("--details", *FIRST_HOUR, status=1), "keeps functions and no addresses", "--symbols")
    refused(short.annotate("--assembly", *FIRST_HOUR, status=1), "keeps functions and no addresses")
    refused(short.tool("opgprof", shutil.which("operf"), *FIRST_HOUR, status=1), "keeps functions and no addresses")
    left_out = int(re.search(r"(\d+) samples are left out", short.report("--details", "-t", "1").err)[1])
    assert CPUS * 49 * HOUR * 0.99 <= left_out < short.total()
    assert functions(short, "--inlines", *FIRST_HOUR) == functions(short, *FIRST_HOUR)
    lines = short.report("--format=callgrind", *FIRST_HOUR)
    assert "known only by function" in lines.err
    pprof = gzip.decompress(short.report("--format=pprof", "-o", "-", *FIRST_HOUR).stdout)
    assert pprof.count(b"\x08[folded]") == 1  # The length in front tells the frame's name from a note on it.


def test_a_long_period_is_read_from_rollups_with_exact_totals(histories):
    whole, _ = histories
    assert rollups(whole)
    quick = whole.report("--tree", *UNEVEN)
    assert "shown as [folded]" in quick.err and "--exact" in quick.err and "Merged:" not in quick.out
    assert "Span: 2026-01-10 03:02:10 +0000 to 2026-01-10 04:06:50 +0000" in quick.out
    assert_folded(whole.stacks(*UNEVEN), whole.stacks("--exact", *UNEVEN))
    assert "[folded]" not in whole.report("--tree", "--exact", *UNEVEN).out


def test_a_short_period_is_read_as_it_is_stored(histories):
    whole, _ = histories
    minutes = (f"--since=@{NIGHT + 130}", "--until=+5m")
    assert whole.stacks(*minutes) == whole.stacks("--exact", *minutes)


def test_a_small_selection_is_read_exactly(histories):
    whole, _ = histories
    part = ("opctl", "lib-image:operf", f"--since=@{NIGHT}", "--until=+60m")
    assert "[folded]" in whole.report("--tree", *part[2:]).out
    assert whole.stacks(*part) == whole.stacks("--exact", *part)


def test_both_sides_of_a_comparison_are_folded(histories):
    whole, _ = histories
    sides = ("{", f"since:@{NIGHT}", "until:+5m", "}", "{", f"since:@{NIGHT + 300}", "}")
    assert whole.report("--format=svg", *sides).err.count("shown as [folded]") == 2


def test_a_damaged_or_missing_rollup_costs_only_time(histories, work):
    copy = Session(shutil.copytree(histories[0].path, work / "copy"))
    expected = copy.stacks("--exact")
    for number, path in enumerate(rollups(copy)):
        data = path.read_bytes()
        path.write_bytes([data[:len(data) // 2], data[:500] + b"x" + data[501:], data[:-90], b""][number % 4])
    assert copy.stacks() == expected
    assert copy.ctl("--verify", status=1).out.count("the daemon makes it again") == len(rollups(copy))
    for path in rollups(copy):
        path.unlink()
    copy.replay(NIGHT + 2 * HOUR, 10)
    assert len(rollups(copy)) == len(rollups(histories[0]))


def test_an_archive_of_folded_history_gives_the_same_reports(histories, work):
    _, short = histories
    short.tool("oparchive", "-o", work / "archive", *FIRST_HOUR)
    archive = Session(work / "archive/var/lib/opscope")
    assert archive.stacks("--exact") == short.stacks("--exact", *FIRST_HOUR)
    assert functions(archive) == functions(short, *FIRST_HOUR)
    run("opctl", f"--session-dir={archive.path}", "--verify")


@pytest.fixture(scope="module")
def day(tools):
    """Twenty-three hours of one busy CPU, which get roll-ups of 3 and 12 hours. Do not change them."""
    folder = public_folder()
    session = Session(folder / "days")
    session.replay(NIGHT, 23 * HOUR, cpus=1)
    yield session
    shutil.rmtree(folder)


@pytest.mark.parametrize("zone, start, end", [("UTC", 0, 23 * HOUR), ("Asia/Kolkata", 7 * HOUR + 70, 21 * HOUR + 1230)])
def test_rollups_of_many_hours_keep_the_totals_of_the_period_and_of_each_row(day, monkeypatch, zone, start, end):
    assert {"rollup-3h", "rollup-12h"} <= {path.name for path in rollups(day)}
    monkeypatch.setenv("TZ", zone)
    period = (f"--since=@{NIGHT + start}", f"--until=@{NIGHT + end}")
    assert_folded(day.stacks(*period), day.stacks("--exact", *period))
    assert functions(day, *period) == functions(day, "--exact", *period)
    assert day.rows("--timeline=12h", *period) == day.rows("--timeline=12h", "--exact", *period)


def test_a_rollup_of_many_hours_is_not_used_once_one_of_its_segments_is_gone(day, work):
    copy = Session(shutil.copytree(day.path, work / "copy"))
    segments = sorted(copy.path.glob("samples/current/*/"))
    first = next(path for path in segments if (path / "rollup-12h").exists())
    shutil.rmtree(segments[segments.index(first) + 1])
    assert sum(copy.stacks().values()) == copy.total("--exact") < day.total()


def test_a_page_of_many_bars_is_thinned_and_keeps_each_bars_total(day):
    done = day.report("--format=html", "--timeline=10m")
    data, bars = page_data(done.out), collections.Counter()
    for context, samples in zip(data["rows"]["context"], data["rows"]["samples"]):
        bars[data["contexts"]["interval"][context]] += samples
    assert list(bars.values()) == [10 * 60 * 49] * 23 * 6
    assert len(data["rows"]["samples"]) <= 250000 and not data["folded"]
    assert float(re.search(r"had under ([\d.]+)% of the machine", done.err)[1]) > 0.1


def test_metrics_keep_their_totals_and_peaks_through_every_tier(work):
    whole, short = Session("whole"), Session("short")
    whole.replay(NIGHT, 2 * HOUR, workers=40)
    shutil.copytree(whole.path, short.path)
    short.replay(NIGHT + 2 * HOUR, 0, max_size=disk_use(whole.path / "samples") // 4)
    assert short.json("--sessions")["sessions"][0]["parts"][0]["grain"].startswith("folded")
    short.ctl("--verify")
    for table in ("machine", "cpu", "disk", "net", "cgroup", "user"):
        exact = whole.stat_rows(f"--by={table}", "--interval=1d", "--exact")
        for found in (short.stat_rows(f"--by={table}", "--interval=1d"),
                      whole.stat_rows(f"--by={table}", "--interval=1d")):
            for row, true in zip(found, exact, strict=True):
                # Only single subjects have exact peaks. A group's are lower bounds.
                names = [name for name in true if "start" != name != "end" and (table != "user" or "peak" not in name)]
                assert not {name: (row[name], true[name]) for name in names
                            if row[name] != pytest.approx(true[name], rel=0.001)}
    spiked = short.stat_rows("--by=process", "--sort=peak")[0]
    assert spiked["pid"] == 5000000 and spiked["peak_rss_bytes"] > 4 << 30
    assert spiked["peak_written_bytes_per_second"] == pytest.approx((4 << 30) / 10, rel=0.001)
    assert short.total("command:worker1") == whole.total("--exact", "command:worker1")
