"""opreport's layouts, selections and formats, on one recording."""
import itertools
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest

from support import ROOT, SHARED, WORKLOADS, Session, build, build_split, needs, refused, run

MERGED = "--merge=cpu,tgid"
PERCENT = r"( {6}0|100\.000|[ \d]\d\.\d{4}|\d\.\de-\d\d)"


def test_summary_layout(recorded):
    lines = recorded.report(MERGED).out.splitlines()
    assert re.fullmatch(r"CPU: .+, speed [\d.]+ MHz \(estimated\)", lines[0])
    assert re.fullmatch(r"Counted cpu-clock events \(.+\) with a unit mask of 0x00 \(No unit mask\) count 500000",
                        lines[1])
    heading = [" cpu-clock:500000|", "  samples|      %|", "-" * 18]
    assert lines[2:5] == heading and lines[6:9] == ["\t" + line for line in heading]
    assert re.fullmatch(r"[ \d]{9} 100\.000 split", lines[5])
    assert re.fullmatch(rf"\t[ \d]{{9}} {PERCENT} split", lines[9]) and lines[10].endswith(" libthirty.so")
    assert recorded.report(MERGED, "-nfx").out.endswith(f" 100.000 {recorded.program}\n")


def test_symbol_layout(recorded):
    lines = recorded.report(MERGED, "--symbols").out.splitlines()
    assert lines[2] == "samples  %        image name               symbol name"
    assert re.fullmatch(rf"[\d ]{{9}}{PERCENT}  split {{20}}sixty", lines[3])
    assert [line.split()[-1] for line in lines[3:6]] == ["sixty", "thirty", "ten"]
    assert recorded.report(MERGED, "-lx").out.splitlines()[2] == "samples  %        symbol name"
    assert len(recorded.report(MERGED, "-ln", "--threshold=20%").out.splitlines()) == 2


def test_details_sorting_and_totals(recorded):
    lines = recorded.report(MERGED, "-gdf", "-i", "sixty,ten").out.splitlines()
    assert lines[2] == "vma      samples  %        linenr info                 symbol name"
    details = list(itertools.takewhile(lambda line: line.startswith("  "), lines[4:]))
    assert sum(int(line.split()[1]) for line in details) == int(lines[3].split()[1]) == recorded.counts()["sixty"]
    assert all(re.fullmatch(rf"  [0-9a-f]{{8}} [\d ]{{9}}{PERCENT}  /.*split.c:\d+", line) for line in details)
    last = recorded.report(MERGED, "-la").out.splitlines()[-1].split()
    assert (int(last[1]), last[3]) == (sum(recorded.counts().values()), "100.000")
    chosen = (MERGED, "-ln", "-i", "sixty,thirty,ten")
    for flags, order in ((["-s", "symbol"], "sixty ten thirty"), (["-r"], "ten thirty sixty"),
                         (["--sort=image,debug"], "thirty ten sixty")):
        assert [line.split()[-1] for line in recorded.report(*chosen, *flags).out.splitlines()] == order.split()
    assert len(recorded.report("-n", "--merge=all", "-t", "5").out.splitlines()) == 2


def test_comparison_of_two_builds(session, work):
    session.operf(build_split(work / "old"), "1")
    changed = work / "changed.c"
    changed.write_text((WORKLOADS / "split.c").read_text().replace("ten", "added").replace("0.6 *", "0.2 *"))
    session.operf(build(work / "new", changed, work / "old/libthirty.so", "-O1"), "1")
    done = session.report("-l", "{", "session:previous", "}", "{}")
    rows = {line.split()[-1]: line.split() for line in done.out.splitlines()[3:]}
    assert done.out.splitlines()[2] == "samples  %        diff %    image name               symbol name"
    assert float(rows["sixty"][2].rstrip("*")) == pytest.approx(-44, abs=8) and rows["sixty"][2].endswith("*")
    assert rows["added"][2] == "+++*" and rows["ten"][1:3] == ["---", "---*"]
    session.operf(work / "new", "1")
    again = session.report("-l", "-t", "5", "{", "session:previous", "}", "{", "}")
    assert "*" not in again.out and "no change" in again.err
    refused(session.report("{", "}", "{", "}", status=1), "--symbols")
    refused(session.report("-l", "{", "}", status=1), "two groups")
    refused(session.report("-X", "{}", "{}", status=1), "comparison")


def test_columns_add_up(recorded):
    counts = recorded.counts()
    for merge, label in (("tgid", "Samples on CPU "), ("cpu", "Processes with a thread ID of ")):
        text = recorded.report("-l", f"--merge={merge}", "cpu:all").out
        cells = re.findall(r"^(\d.*) split +sixty$", text, re.M)[0].split()
        assert len(cells) == 2 * text.count(label) and sum(map(int, cells[::2])) == counts["sixty"]


def test_selection(recorded):
    rows, counts = recorded.rows("-l"), recorded.counts()
    row = next(row for row in rows if row["symbol"] == "thirty")
    assert recorded.counts("libthirty.so") == recorded.counts("lib-image:*thirty*")
    assert recorded.counts("image:libthirty.so")["thirty"] == counts["thirty"]
    assert not recorded.counts("lib-image-exclude:libthirty.so")["thirty"]
    assert not recorded.counts(f"tid:{row['tid']}")["sixty"]
    assert set(recorded.counts(f"CPU:{row['cpu']}", by="cpu")) == {row["cpu"]}
    assert recorded.counts("event:CPU-CLOCK", "count:500000", "unit-mask:0", "session:current") == counts
    assert recorded.counts("split", cwd="/") == recorded.counts("./split", cwd=recorded.program.parent) == counts


@pytest.mark.parametrize("args,phrases", [
    (["nothing"], ["'nothing'", "split"]), (["event:cycles"], ["event:cycles", "cpu-clock"]),
    (["cpu:999"], ["cpu:999", "holds"]), (["cpu:x"], ["not a number"]), (["imag:x"], ["'image:'"]),
    (["split", "split"], ["twice"]), (["-t", "101"], ["0 to 100"]), (["--merge=all,x"], ["unitmask"]),
    (["-cd"], ["--details", "--callgraph"]), (["-g"], ["--symbols"]), (["-Xa"], ["--accumulated"]),
    (["-x", "libthirty.so"], ["--exclude-dependent"]), (["--format=pdf"], ["csv"]),
    (["-l", "-i", "absent"], ["--include-symbols"]),
    (["-o", "/nowhere/x"], ["/nowhere/x"])])
def test_bad_requests(recorded, args, phrases):
    refused(recorded.report(*args, status=1), *phrases)


def test_filters_and_thresholds_mean_the_same_in_each_view(recorded, session, work):
    assert re.search(r"^\d+ +100\.000 .* ten$", recorded.report("-c", MERGED, "-i", "ten").out, re.M)
    assert 'name="thirty"' in recorded.report("-X", "-m", "cpu", "-t", "50").out  # all of its thread
    program = build(work / "simple", "simple.c", "-DHOT=_ZrsR1AR1B")
    session.operf(program)
    assert list(session.counts("-i", "operator>>(A&, B&),other")) == ["operator>>(A&, B&)"]


def test_no_samples(session):
    refused(session.report(status=1), "no sample files found")
    session.path.mkdir()
    refused(session.annotate("-s", status=1), "no sample files found")


def test_a_damaged_file_costs_only_itself(recorded, session):
    shutil.copytree(recorded.path, session.path)
    for file in session.path.glob("samples/current/*/*libthirty*"):
        damaged = bytearray(file.read_bytes())
        damaged[len(damaged) // 2] ^= 1
        file.write_bytes(damaged)
    done = session.report("-l", MERGED, status=1)
    refused(done, "libthirty.so.0-cpu-clock", "samples are left out")
    assert re.search(rf"^{recorded.counts()['sixty']} .* sixty$", done.out, re.M) and "thirty" not in done.out


def test_csv(recorded, session, work):
    text = recorded.report("-l", "--format=csv").out
    assert text.startswith("event,host,cgroup,cpu,tgid,tid,application,image,symbol,samples,weight,unit,percent\r\n")
    rows = recorded.rows("-l")
    assert all(int(row["weight"]) == 500000 * int(row["samples"]) and row["unit"] == "ns" for row in rows)
    assert sum(float(row["percent"]) for row in rows) == pytest.approx(100, abs=0.01)
    program = build(work / 'a,"b"', "simple.c")
    run("objcopy", "--redefine-sym", "hot=@SUM(1,2)", program)
    session.operf(program)
    top = session.rows("-l")[0]
    assert (top["image"], top["symbol"], top["cpu"]) == (str(program), "'@SUM(1,2)", "")


def schemas():
    theirs = SHARED / "oprofile/opreport.xsd"
    missing = pytest.mark.skipif(not theirs.exists(), reason="needs ../shared/oprofile")
    return [pytest.param(ROOT / "doc/opreport.xsd", id="ours"), pytest.param(theirs, id="OProfile's", marks=missing)]


@needs("xmllint")
@pytest.mark.parametrize("schema", schemas())
@pytest.mark.parametrize("flags", ["", "-m tgid", "-m all", "-dg", "-dg -m all", "-c", "-cg -m cpu,tgid", "-t 20",
                                   "-c -i sixty -m tgid", "--inlines -x"])
def test_xml_is_valid(recorded, schema, flags):
    text = recorded.report("--xml", *flags.split()).stdout
    run("xmllint", "--noout", "--schema", schema, "-", input=text)
    root = ElementTree.fromstring(text)
    number = root.find("symboltable/symboldata[@name='sixty']").get("id")
    places = [f"{top}symbol[@idref='{number}']/count" for top in ("binary/", "process/thread/module/")]
    assert sum(int(count.text) for place in places for count in root.findall(place)) == recorded.counts()["sixty"]


@needs("xmllint")
@pytest.mark.parametrize("schema", schemas())
def test_hostile_names_stay_text(session, work, schema):
    program = build(work / os.fsdecode(b"<a>--&\xff\x01"), "simple.c")
    run("objcopy", "--redefine-sym", os.fsdecode(b"hot=]]>\x1b[2J\xc3;\xc2\x9b\"\xc3\xa9"), program)
    session.operf("-g", "--event=cpu-clock,software/config=1/", program)
    text = session.report("-Xdg").stdout
    run("xmllint", "--noout", "--schema", schema, "-", input=text)
    names = [node.get("name") for node in ElementTree.fromstring(text).iter("symboldata")]
    assert "]]>\\x1b[2J\\xc3;\\xc2\\x9b\"é" in names
    for flags in ("-lf", "-c", "--tree", "--format=folded"):
        assert not re.search("[\x00-\x08\x1b\x9b]", session.report(flags).stdout.decode())


def test_closed_pipe_and_failed_write(recorded):
    command = ["opreport", f"--session-dir={recorded.path}", "--details"]
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(command, stdout=writer, stderr=subprocess.PIPE).stderr == b""
    os.close(writer)
    refused(run(*command, "-o", "/dev/full", status=1), "No space left")
    refused(run(*command, "-X", "-o", "/dev/full", status=1), "No space left")


def test_a_session_of_format_1_opens_whole(work):
    run("tar", "-xf", ROOT / "tests/sessions/format-1.tar.gz")
    session = Session(work / "format-1")
    assert session.report("--format=csv", "-l").out == (work / "expected.csv").read_bytes().decode()
    assert session.report("--format=folded", "event:cpu-clock").out == (work / "expected.folded").read_text()


@pytest.mark.parametrize("name, words", [("merged", ["-l"]), ("marked", ["-l", "--since=mark:second"]),
                                         ("data", ["--data"])])
def test_the_optional_parts_of_format_1_open_whole(work, name, words):
    run("tar", "-xf", ROOT / "tests/sessions/format-1-optional.tar.gz")
    assert Session(work / name).report("--format=csv", *words).out == (work / f"{name}.csv").read_bytes().decode()


def test_stored_branch_records_open_whole(work):
    run("tar", "-xf", ROOT / "tests/sessions/format-1-branches.tar.gz")
    assert Session(work / "branches").stacks("event:branch-records") == {
        ("tiny", "_start", "leaf"): 1, ("tiny", "leaf", "leaf", "_start"): 3,
        ("tiny", "_start", "_start", "leaf"): 2}
