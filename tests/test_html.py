"""The pages, driven in a browser, against the numbers that the text reports give."""
import collections
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pytest import approx
from selenium.webdriver import Keys

from pages import needs_browser, number, total_share
from runtimes import own
from support import (NIGHT, Session, build, needs, needs_bolt, needs_bpf, needs_quiet, needs_root, needs_x86, refused,
                     run, sanitized, share, values, wait_until)

pytestmark = [needs_browser, pytest.mark.usefixtures("work", "in_utc")]
MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;<!--"
SVG = "{http://www.w3.org/2000/svg}"


def test_the_tables_agree_with_the_text_reports(page, recorded):
    page.open(recorded, state="view=profile&lines-rows=9999")
    stacks = recorded.stacks()
    assert page.functions() == recorded.counts() and number(page.text("#selected")) == recorded.total()
    for name in ("sixty", "thirty", "main"):
        assert page.functions("Total")[name] == approx(total_share(stacks, name), abs=0.01)
    assert "main" in [row["Function"] for row in page.table("callers")] and page.table()[0]["Function"] == "sixty"
    event, = recorded.json()["events"]
    lost, = re.findall(r"cpu-clock.*Span.*Lost\s*([\d.]+)%.*Cut.*Unnamed", page.text("#facts"), re.S)
    assert float(lost) == approx(100 * event["lost"] / (event["lost"] + event["samples"]), abs=0.01)
    page.find("#lines-by-3").click()
    assert [row["Function"] for row in page.table()] == sorted(row["Function"] for row in page.table())


def test_drilling_down_and_back(page, recorded):
    page.open(recorded, state="view=profile")
    page.click("Application")
    page.choose("#lines-0")
    assert "Application split" in page.text("#without-application")
    page.click("Image")
    assert page.table()[1]["Image"].endswith("libthirty.so")
    page.find("#lines-0").send_keys(Keys.DOWN, Keys.ENTER)
    assert page.functions() == recorded.counts("lib-image:libthirty.so")
    page.browser.back()
    wait_until(lambda: "Function" not in page.table()[0])


def test_zoom_search_and_code(page, recorded):
    stacks, counts = recorded.stacks(), recorded.counts()
    depth = stacks.most_common(1)[0][0].index("sixty") + 1
    page.open(recorded).find("#flame").send_keys("/", "THIRT")
    assert number(page.text("#matched")) == approx(total_share(stacks, "thirty"), abs=0.01)
    page.at("#flame", 0.2, depth * 20 + 10).click().perform()
    link = page.browser.current_url.split("#")[1]
    assert page.show(link).text("#frame a") == "sixty" and page.find("#search").get_attribute("value") == "THIRT"
    assert number(page.text("#frame span")) == approx(total_share(stacks, "sixty"), abs=0.01)
    page.at("#flame", 0.99, depth * 20 + 10).click().perform()
    assert page.text("#function") == "sixty"
    for pane in ("#source", "#assembly"):
        shares = [number(row[0]) for row in page.rows(f"{pane} .row:not(.head)") if row[0]]
        assert sum(shares) == approx(share(counts, "sixty"), abs=0.1)
    listing = recorded.annotate("--assembly", "-i", "sixty", "--merge=all").out
    listed = {address: int(samples) for samples, address in re.findall(r"^ *(\d+) +[\d.e-]+ *: *(\w+):", listing, re.M)}
    shown = {row[2]: number(row[0]) for row in page.rows("#assembly .row:not(.head)") if row[0]}
    assert shown == approx({address: 100 * samples / recorded.total() for address, samples in listed.items()}, abs=0.01)
    page.find("#assembly [tabindex='0']").send_keys(Keys.ENTER)
    assert "HOT LINE" in page.text("#source .linked")


def test_the_flame_graph_by_keyboard_and_bottom_up(page, recorded):
    page.open(recorded, state="direction=up&theme=dark").find("#flame").send_keys(Keys.DOWN, Keys.RIGHT)
    assert page.text("#frame a") == "thirty" and f"{recorded.counts()['thirty']:,} samples" in page.text("#frame")
    assert page.colour("#flame", 0.5, 22) != page.colour("#flame", 0.75, 22)  # a program, and a library
    page.find("#flame").send_keys(Keys.ENTER, Keys.DOWN)
    assert page.text("#unzoom") and page.text("#frame a") != "thirty"
    page.find("#flame").send_keys(Keys.ESCAPE, "2")
    assert page.table() and "(21, 24, 28" in page.find("body").value_of_css_property("background-color")


def test_a_span_filters_the_other_views(page, session):
    session.replay(NIGHT, 200)
    session.replay(NIGHT + 3600, 100)
    page.open(session, state="view=profile&lines-rows=99999")
    assert "Nothing was recorded for 56.7 min" in page.find("#timeline .gap").get_attribute("textContent")
    page.drag("#timeline", 0.2, 0.5)
    since, until = re.findall(r"\d\d:\d\d:\d\d", page.text("#without-span"))
    period = f"--since=2026-01-10 {since}", f"--until=2026-01-10 {until}"
    assert page.functions() == session.counts(*period) != session.counts()
    page.click("Flame graph")
    assert f"{session.total(*period):,} samples" in page.text("#frame")
    page.find("#timeline").send_keys(Keys.ESCAPE, Keys.RIGHT, Keys.SHIFT, Keys.RIGHT)
    assert number(page.text("#selected")) == session.total("--until=2026-01-10 03:00:20")


def test_folding_keeps_the_totals_and_says_so(page, session):
    session.replay(NIGHT, 60)
    page.open(session, "--threshold=0.5", state="view=profile&lines-rows=99999")
    assert "[folded]" in page.said and "totals are exact" in page.text("#facts")
    counts = session.counts()
    shown = page.functions()
    assert sum(shown.values()) == session.total() and shown["[folded]"] > 0
    assert all(count <= counts[name] for name, count in shown.items() if name != "[folded]")


def test_recursion_counts_once_and_a_frame_that_stays_keeps_its_total(page, session, work):
    (work / "fib.c").write_text("""
        long fib(long n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        int main(void) { return !fib(38); }""")
    run("gcc", "-g", "fib.c", "-o", "fib")
    session.operf("-g", "--event=cpu-clock:200000:0:0:1", "./fib")
    stacks = session.stacks()
    outside = sum(count for stack, count in stacks.items() if "main" not in stack)  # the loader's begin alike
    page.open(session, "--threshold=30", state="view=code")
    assert sum(number(row[1]) for row in page.rows("#source .row:not(.head)") if row[1]) == approx(100, abs=2)
    page.click("Flame graph")
    for depth in range(1, 70):
        page.find("#flame").send_keys(Keys.DOWN)
        name, samples = page.text("#frame :first-child"), number(page.text("#frame span").split(", ")[1])
        if name == "[folded]":
            break
        deeper = sum(count for stack, count in stacks.items() if len(stack) >= depth and stack[depth - 1] == name)
        assert samples == approx(deeper, abs=outside)
    assert name == "[folded]" and depth > 20


def test_a_comparison_is_red_and_blue(page, recorded):
    sides = "{", "lib-image:libthirty.so", "}", "{", "}"
    page.open(recorded, *sides, state="direction=up")
    (red, _, less_blue, _), (less_red, _, blue, _) = page.colour("#flame", 0.5, 22), page.colour("#flame", 0.75, 22)
    assert red > less_blue + 50 and blue > less_red + 50
    assert f"from {recorded.total('lib-image:libthirty.so')} to {recorded.total()} samples" in page.text("header")
    page.click("Profile")
    row, = [row for row in page.table() if row["Function"] == "thirty"]
    assert number(row["Self before"]) == approx(100, abs=0.3)
    assert number(row["Self change"]) == approx(share(recorded.counts(), "thirty") - 100, abs=0.3)


@needs_x86
def test_names_and_source_stay_text(page, session, work):
    name = MARKUP.replace('"', "")
    source = work / '<b>"hot".c'
    source.write_text(f"""void hot(void) __asm__("\\"{name}\\"");
        void hot(void) {{ for (volatile long i = 0; i < 100000000; i++); /* {MARKUP} */ }}
        int main(void) {{ hot(); }}""")
    run("clang", "-g", source, "-o", "<b>")
    session.operf("-g", "./<b>")
    page.open(session, state="view=code")
    assert name in page.text("#function") and MARKUP in page.text("#source") and source.name in page.text("#source")
    for view in ("Flame graph", "Profile", "Pipeline"):
        page.click(view)
        assert not page.browser.find_elements("css selector", "img")
    titles = [node.text for node in ElementTree.fromstring(session.report("--format=svg").out).iter(f"{SVG}title")]
    assert any(name in title for title in titles)
    page.open(session, "--no-source", state="view=code")
    assert "volatile" not in Path("page.html").read_text().split('id="data"')[1] and "left out" in page.text("#source")


@needs_bpf
def test_a_script_function_shows_its_source_alone(page, session, work):
    session.operf("-g", *own("python3").command(work, "worker", 1))
    page.open(session, state="view=code")
    assert page.text("#function") == "leaf" and not page.browser.find_elements("css selector", "#assembly")
    hot = [number(row[0]) for row in page.rows("#source .row:not(.head)") if row[0] and "in leaf" in row[3]]
    assert sum(hot) == approx(share(session.counts(), "leaf"), abs=1)


def test_a_flat_and_an_empty_profile(page, session, work, recorded):
    session.operf(recorded.program, "0.2")
    assert "no call stacks" in page.open(session).text("main")
    page.click("Profile")
    assert page.functions() == session.counts() and "Total" not in page.table()[0]
    empty = Session(work / "empty")
    empty.operf("--event=major-faults:1000", "true")
    for view in ("flame", "profile", "code", "pipeline"):
        assert re.search("No samples|None|No hot", page.open(empty, state=f"view={view}&span=7-9&zoom=x").text("main"))


def test_the_svg_has_the_stacks(recorded):
    picture = ElementTree.fromstring(recorded.report("--format=svg").out)
    widths = collections.Counter()
    for group in picture.iter(f"{SVG}g"):
        widths[group.find(f"{SVG}title").text.split(" (")[0]] += float(group.find(f"{SVG}rect").get("width"))
    assert 100 * widths["sixty"] / widths["all"] == approx(total_share(recorded.stacks(), "sixty"), abs=0.2)
    assert not list(picture.iter(f"{SVG}script"))


@needs_x86
@needs("llvm-mca")
def test_the_pipeline_of_a_known_loop(page, session, work, monkeypatch):
    (work / "chain.c").write_text("""int main(void) { long n = 100000000, x = 3;
        __asm__ volatile("1: imul %1, %1; imul %1, %1; dec %0; jnz 1b" : "+r"(n), "+r"(x)); }""")
    run("gcc", "-O2", "chain.c", "-o", "chain")
    session.operf("./chain")
    text = session.annotate("--pipeline=skylake").out
    assert "not a measurement" in text and text.count("imul ") == 2 and re.search(r"2\.0\d +#+ +SKLPort1\n", text)
    assert number(text.split("Predicted:")[1]) == approx(6, abs=0.05)  # two multiplications of 3 cycles
    page.open(session, "--pipeline=skylake", state="view=pipeline")
    assert number(page.text("#predicted")) == number(text.split("Predicted:")[1]) and "SKLPort1" in page.text("main")
    refused(session.annotate("--pipeline=abacus", status=None), "abacus")
    monkeypatch.setenv("OPSCOPE_LLVM", str(work))
    refused(session.annotate("--pipeline", status=None), "install")
    assert "install the package llvm" in page.open(session, state="view=pipeline").text("main")


@needs_bolt
def test_trained_counts_are_in_the_code_view(page):
    run("opfdo", build("branchy", "branchy.c", "-Wl,-q"), "--train={} 12340", "--runs=0", "-o", "fast")
    run("opreport", "--counts=fast.fdata", "--format=html", "-o", "page.html")
    assert [row[0] for row in page.show("view=code").rows("#source .row") if "EACH TURN" in row[3]] == ["12,340"]


def test_counters(page, waits):
    Path("stalls.txt").write_text("cpi.frontend = minor-faults / minor-faults\n"
                                  "cpi.backend = 3 * task-clock / task-clock\n")
    run("ocount", "--format=html", "-f", "page.html", "-e", "minor-faults,task-clock,task-clock",
        "--metrics-file=stalls.txt",
        "--metrics=cpi.frontend,cpi.backend", waits, "signals")
    page.show("view=totals")
    total, = [number(row["Total"]) for row in page.table("totals") if row["Name"] == "minor-faults"]
    assert total == approx(values("-e", "minor-faults", waits, "signals")["minor-faults"], abs=20)
    page.click("CPI")
    assert page.text(".legend").split() == ["frontend", "1", "backend", "3"]
    page.click("Over time")
    assert len(page.browser.find_elements("css selector", ".chart")) == 4


@needs_root
def test_the_heat_map_shows_the_busy_cpu(page, recorded):
    run("sh", "-c", f"taskset -c 0 {recorded.program} 1 & ocount -C 0 --format=html -f page.html -i 100:5; wait")
    page.show("view=cpus")
    busy = {}
    for x in (0.2, 0.4, 0.6, 0.8):  # the host of a virtual machine may take some of an interval's ten ticks
        page.at("#heat", x, 10).perform()
        busy[x] = number(page.text("#tooltip").split("cpu 0: ")[1])
    assert 90 <= max(busy.values()) <= 100 and page.colour("#heat", max(busy, key=busy.get), 10)[3] > 220


@needs_root
@needs_quiet
def test_a_trace_has_lanes_that_zoom(page, waits):
    run("optrace", waits, "lock")
    run(sanitized("optrace"), "--report", "--format=html", "-o", "page.html")
    lock = json.loads(run("optrace", "--report", "--format=json").out)["locks"][0]
    page.show().at("#lanes", 0.5, 115).perform()
    assert "lock big_lock" in page.text("#tooltip") and f"{lock['total_ns'] / 1e6:.3g} ms" in page.text("#tooltip")
    whole = number(page.text("#shown"))
    page.drag("#lanes", 0.3, 0.7)
    page.find("#lanes").send_keys("+")
    assert number(page.text("#shown")) == approx(whole * 0.23, rel=0.05)
    page.browser.back()
    wait_until(lambda: number(page.text("#shown")) == whole)
    page.click("Locks")
    assert page.table("locks")[0]["Lock"] == "big_lock"


@pytest.mark.parametrize("words", [
    ["--no-source"], ["--format=svg", "--timeline"], ["--format=html", "--tree"], ["--format=html", "--timeline=soon"],
    ["--format=svg", "--group-by=cgroup"], ["--format=html", "-o", "missing/page.html"]], ids=" ".join)
def test_bad_requests(recorded, words):
    refused(recorded.report(*words, status=None))


def test_a_spike_in_a_lane_leads_to_the_process_that_caused_it(page, session):
    session.replay(NIGHT, 600, workers=4)
    page.open(session, "--timeline=10s", "--group-by=process")
    assert "worker0[5000000]" in page.text("section")
    assert "up to 4" in page.text("#lane-memory") and "GB" in page.text("#lane-memory")
    for lane, column in (("memory", "Growth"), ("disk", "Written")):
        page.show()
        page.at(f"#lane-{lane}", 0.45, 25).click_and_hold().perform()
        page.at(f"#lane-{lane}", 0.6, 25).release().perform()
        first, second, *_ = page.table("processes")
        assert first["Process"] == "worker0[5000000]" and re.match(r"4(\.0+)? GB", first[column])
        assert "GB" not in second[column]
    page.show("view=processes&group=command")
    expected = session.stat_rows("--by=command", "--top=2")
    assert [row["Command"] for row in page.table("processes")[:2]] == [row["command"] for row in expected]
    page.show("view=processes").choose("#processes tbody tr")
    busiest, = session.stat_rows("--by=process", "--top=1")
    assert number(page.text("#selected")) == session.total(f"tgid:{busiest['pid']}")


def test_a_comparison_by_rate(page, work):
    for name, cpus in (("before", 2), ("after", 4)):
        Session(name).replay(NIGHT, 60 * cpus, cpus=cpus)
        Session(name).tool("oparchive", "--names-only", "-o", f"{name}.archive")
    sides = "{", "archive:before.archive", "}", "{", "archive:after.archive", "}"
    for flags, before in (([], 100), (["--absolute"], 50)):
        said = run("opreport", "--format=html", "-o", "page.html", *flags, *sides).err
        page.show("view=profile&lines-rows=9999")
        assert sum(page.functions("Self before").values()) == approx(before, abs=5)
        assert ("--absolute" in said) == ("--absolute" in page.text("#facts")) == (not flags)
