"""Each view of the pages answers its question, with the mouse or the keyboard, whatever was recorded."""
import json
import re
from pathlib import Path

import pytest
from pytest import approx
from selenium.webdriver import Keys

from pages import IN_FIREFOX, needs_browser, number, total_share
from support import NIGHT, build, needs_root, page_data, run, sanitized
from synthetic import recording

pytestmark = [needs_browser, pytest.mark.usefixtures("work", "in_utc")]
SIDES = "{", "lib-image:libthirty.so", "}", "{", "}"


def focused(page):
    return page.browser.execute_script("return document.activeElement.closest('[id]')?.id ?? ''")


@pytest.fixture
def bank(work):
    """Five threads with one name, of which the auditor holds the lock for long."""
    Path("bank.c").write_text(r"""#include <pthread.h>
        #include <stdio.h>
        #include <unistd.h>
        pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
        #define HOLD(micros) pthread_mutex_lock(&ledger), usleep(micros), pthread_mutex_unlock(&ledger)
        void *transfer(void *unused) { for (int i = 0; i < 40; i++) HOLD(50), usleep(2000); return unused; }
        void *audit(void *unused) {
            printf("%d\n", gettid());
            for (int i = 0; i < 3; i++) usleep(10000), HOLD(100000);
            return unused;
        }
        int main(void) {
            pthread_t ids[5];
            for (int i = 0; i < 5; i++) pthread_create(ids + i, NULL, i == 2 ? audit : transfer, NULL);
            for (int i = 0; i < 5; i++) pthread_join(ids[i], NULL);
        }""")
    run("gcc", "-g", "-D_GNU_SOURCE", "-pthread", "bank.c", "-o", "bank")
    auditor = int(run("optrace", "./bank").out)
    run(sanitized("optrace"), "--report", "--format=html", "-o", "page.html")
    return auditor


@needs_root
def test_who_held_the_lock(page, bank):
    lock = next(row for row in json.loads(run("optrace", "--report", "--format=json").out)["locks"]
                if row["variable"] == "ledger")
    holder = lock["holders"][0]
    assert holder["tid"] == bank and "audit" in holder["stack"] and 0.6 < holder["total_ns"] / lock["total_ns"] <= 1
    assert re.search(rf"held by {bank} bank, released in audit", run("optrace", "--report").out)
    assert re.match(rf"{bank} bank, released in audit", page.show("view=locks").table("locks")[0]["Longest holder"])
    page.find("#locks a.go").click()
    # A quarter is added on each side, as far as the trace goes.
    assert 0.99 <= number(page.text("#shown")) / (lock["longest_ns"] / 1e6) <= 1.52
    assert re.match(rf"{lock['longest_tid']} bank: lock ledger, held by {bank} bank .* audit", page.text("#wait"))
    texts = page_data(Path("page.html").read_text())["texts"]
    assert f"wake by {bank} bank" in texts and not any("temporarily" in text for text in texts)


@needs_root
def test_the_lanes_by_keyboard_and_tooltip(page, bank):
    whole = number(page.show("from=1&until=99999999999").text("#shown"))
    assert whole == number(page.show("from=88888888888&until=99999999999").text("#shown")) < 9000
    page.press("+")
    assert number(page.text("#shown")) == approx(whole / 2, rel=0.02)
    page.press(Keys.ESCAPE, "n")
    first = page.text("#wait")
    page.find("#lanes").send_keys(Keys.DOWN, "n", "p", Keys.ENTER)
    assert first and page.text("#wait").split()[0] != first.split()[0] and "from=" in page.browser.current_url
    # Along every row, a tooltip gives a slice that is under the mouse whenever the slice before it has ended.
    data = page_data(Path("page.html").read_text())
    lane = min(data["lanes"][1:], key=lambda lane: (not lane["tid"], lane["tid"] != bank))
    page.show()
    tips = page.browser.execute_script("""
        const canvas = document.querySelector("#lanes"), box = canvas.getBoundingClientRect(), tips = [];
        const tipAt = (x, y) => {
            canvas.dispatchEvent(new MouseEvent("mousemove", { clientX: box.x + x, clientY: Math.ceil(box.y + y) }));
            return document.querySelector("#tooltip").textContent;
        };
        let top = 22;
        while (!tipAt(9, top).startsWith(arguments[0])) top++;
        for (let x = 171; x < box.width; x++) tips.push([(x + 0.5 - 170) / (box.width - 170), tipAt(x, top + 10)]);
        return tips;""", str(bank))
    states, start = [], 0
    for step, length in zip(lane["tracks"][0]["step"], lane["tracks"][0]["length"]):
        start += step
        states.append((start, start + length))
    checked = 0
    for part, tip in tips:
        time = data["from"] + part * (data["until"] - data["from"])
        for begin, end in states:
            if begin <= time < end:
                checked += 1
                assert any(abs(float(at) - begin / 1e9) < 2e-6 for at in re.findall(r"at (\d\.\d{6}) s", tip)), tip
    assert checked > 500


def test_exact_counts_by_keyboard(page, waits):
    run("ocount", "--format=html", "-f", "page.html", "-i", "20", "-e", "minor-faults,stalled-cycles-backend",
        waits, "lock")
    series, = [one for one in page_data(Path("page.html").read_text())["series"].values()
               if one["name"] == "minor-faults"]
    page.show().find(".chart").send_keys(Keys.HOME)
    start, end, count = re.match(r"([\d.]+) to ([\d.]+) s .*: ([\d,]+) \(", page.text(".reading")).groups()
    assert float(start) < float(end) and number(count) == series["values"][0]
    page.press(Keys.RIGHT)
    assert float(page.text(".reading").split()[0]) == approx(float(end), abs=0.006)
    for row in page.show("view=totals").table("totals"):
        assert (row["Mean"] == "not counted") == bool(row.get("Why it was not counted"))


def test_a_comparison_has_both_sides_in_every_view(page, recorded):
    stacks = recorded.stacks()
    before = recorded.stacks("lib-image:libthirty.so")
    caller = before.most_common(1)[0][0][-2]
    page.open(recorded, *SIDES, state="view=profile")
    row, = [row for row in page.table() if row["Function"] == caller]
    assert number(row["Total before"]) == approx(total_share(before, caller), abs=0.02)
    assert number(row["Self before"]) == 0
    page.find("#search").send_keys("sixty")
    row, = page.table()
    assert number(row["Total change"]) == approx(total_share(stacks, "sixty"), abs=0.02)
    caller, = page.table("callers")
    assert (number(caller["Before"]), number(caller["Total"])) == (0, number(row["Total"]))
    page.click("Code")
    assert "sixty" == page.text("#function") and page.text("#shares-before") == "before: self 0.00%, total 0.00%"
    page.click("Flame graph")
    colours = {one.value_of_css_property("background-color")
               for one in page.browser.find_elements("css selector", "main .legend i")}
    assert len(colours) == 2 and "rgba(0, 0, 0, 0)" not in colours
    page.show("view=profile&by=image").choose("#lines-1")
    page.click("Flame graph")
    page.click("Widths before")
    assert "on the side before" in page.text("main")


@needs_root
def test_a_comparison_shows_its_bookmark(page, session, recorded):
    session.start()
    run(recorded.program, "0.1")
    session.ctl("--mark=deploy")
    run(recorded.program, "0.1")
    session.ctl("--shutdown")
    page.open(session, recorded.program, "{", "until:mark:deploy", "}", "{", "since:mark:deploy", "}")
    assert "the bookmark deploy" in page.text("#facts")


def test_narrow_windows_keep_names_and_source(page, recorded):
    def resize(width):
        if IN_FIREFOX:
            page.browser.set_window_size(width, page.browser.get_window_size()["height"])
        else:
            page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                         {"width": width, "height": 768, "deviceScaleFactor": 1, "mobile": False})

    try:
        resize(800)
        assert page.open(recorded, *SIDES, state="view=profile").find("#lines td.text").rect["width"] > 150
        assert page.show("view=code").find("#source").rect["width"] > 700
    finally:
        resize(1366)


def test_an_image_filters_every_view(page, recorded):
    page.open(recorded, state="view=profile&by=image&search=thirty").choose("#lines-0")
    samples = recorded.total("lib-image:libthirty.so")
    assert page.find("#search").get_attribute("value") == "" and number(page.text("#selected")) == samples
    page.click("Thread")
    assert sum(number(row["Samples"]) for row in page.table()) == samples
    page.click("Flame graph")
    assert f"{samples:,} samples" in page.text("#frame") and page.text("#without-image")
    page.click("Code")
    assert page.text("#function") == "thirty"


def test_the_chosen_function_follows_the_reader(page, recorded):
    page.open(recorded, state="view=profile&by=application&search=sixty")
    assert "No application matches the search" in page.text("main")
    page.show("view=profile").choose("#lines-0")
    page.press("/", "thirty")
    assert "Callers of thirty" in page.text("aside")
    page.show("direction=up").find("#flame").send_keys(Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    page.at("#flame", 0.5, 50).perform()
    assert page.text("#frame a") == "thirty" != page.text("#tooltip :first-child")
    page.press("3")
    assert page.text("#function") == "thirty"


def test_the_keyboard_keeps_its_place(page, recorded, session):
    page.open(recorded, state="view=code").find("#source [tabindex='0']").send_keys("2")
    assert focused(page) == "lines-0"
    for _ in range(5):
        page.press(Keys.TAB)
        if focused(page) == "callers-0":
            break
    assert focused(page) == "callers-0"
    page.find("#theme").click()
    theme = page.find("html").get_attribute("data-theme")
    page.browser.back()
    assert page.text("#function") and page.find("html").get_attribute("data-theme") == theme
    session.replay(NIGHT, 100)
    page.open(session).find("#timeline").send_keys(Keys.RIGHT, Keys.SHIFT, Keys.RIGHT, Keys.RIGHT, Keys.LEFT)
    assert "span=0-1" in page.browser.current_url


def test_a_marker_is_not_taken_for_a_function(page, session, recorded):
    session.operf("--callgraph=2", recorded.program, "0.1")
    page.open(session)
    names = page_data(Path("page.html").read_text())["functions"]["name"]
    assert "no function" in page.show(f"view=code&function={names.index('[truncated]')}").text("main")


def many_cpus(session, recorded):
    session.replay(NIGHT, 20, cpus=256)
    return []


def gaps(session, recorded):
    for hour in range(3):
        session.replay(NIGHT + 3600 * hour, 30)
    return []


def folded_stacks(session, recorded):
    session.replay(NIGHT, 60)
    return ["--threshold=2"]


def several_events(session, recorded):
    session.operf("-g", "--event=cpu-clock,minor-faults:1", recorded.program, "0.1")
    return []


def cgroups(session, recorded):
    session.replay(NIGHT, 60, workers=4)
    return ["--group-by=cgroup"]


def hardware_counters_and_lost_samples(session, recorded):
    program = build(Path("simple").resolve(), "simple.c", "-no-pie")
    hot = int(re.search(r"(\w+) [tT] hot\n", run("nm", program).out)[1], 16)
    session.tool("opimport", "-", input=recording(program, [hot] * 90, periods=range(1000, 1090),
                                                  in_cycles=True, lost=10))
    return []


@pytest.mark.parametrize("record", [many_cpus, gaps, folded_stacks, several_events, cgroups,
                                    hardware_counters_and_lost_samples])
def test_every_view_of_other_recordings(page, session, recorded, record):
    flags = record(session, recorded)
    events = session.json(*[flag for flag in flags if "group" in flag])["events"]
    page.open(session, *flags)
    for position, event in enumerate(events):
        for view in ("flame", "code", "pipeline", "profile&by=application", "profile&by=image"):
            page.show(f"view={view}&event={position}")
            assert not re.search(r"NaN|undefined|Infinity", page.text("#page"))
            assert number(page.text("#selected")) == event["samples"]
        assert sum(number(row["Samples"]) for row in page.table()) == event["samples"]
        assert f"{100 * event['lost'] / (event['lost'] + event['samples']):.2f}%" in page.text("#facts")
    assert record != hardware_counters_and_lost_samples or re.search(r"(?is)cycles|clk.*10\.00%", page.text("#facts"))
