"""The HTML page of 100,000 distinct stacks, beside speedscope on the same stacks."""
import base64
import shutil
import statistics
import subprocess
from pathlib import Path

from selenium.webdriver.chrome.webdriver import WebDriver

from browser import start_browser
from harness import BUILD, HERE, measure, output, show, show_limit, tool

STACKS = 100000
# Each gives the milliseconds up to the frame after the change.
DRAWN = """const [done] = arguments, poll = () => (%s) ? requestAnimationFrame(() => setTimeout(
    () => done(performance.now()))) : setTimeout(poll, 2); poll();"""
STEP = """const [address, done] = arguments, start = performance.now();
    history.pushState(null, "", address); dispatchEvent(new PopStateEvent("popstate"));
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));"""
CLICK = """const [x, y, done] = arguments, flame = document.getElementById("flame");
    const box = flame.getBoundingClientRect(), start = performance.now();
    flame.dispatchEvent(new MouseEvent("click", { clientX: box.left + x, clientY: box.top + y }));
    requestAnimationFrame(() => setTimeout(() => done(location.hash ? performance.now() - start : null)));"""


def run_script(browser: WebDriver, script: str, *args: object) -> float:
    return float(browser.execute_async_script(script, *args))


def first_draw(browser: WebDriver, address: str, condition: str) -> float:
    times = []
    for _ in range(5):
        browser.get("about:blank")
        browser.get(address)
        times.append(run_script(browser, DRAWN % condition))
    return statistics.median(times)


def record(session: Path) -> str:
    """Makes history until it has that many stacks, and returns them folded."""
    programs = [tool(name) for name in ("opreport", "opannotate", "optrace", "ocount")]
    for step in range(1000):
        measure([BUILD / "tests/replay", session, "8", str(1768014000 + 30 * step), "30", "0", *programs])
        folded = output([tool("opreport"), f"--session-dir={session}", "--format=folded"])
        if folded.count("\n") >= STACKS:
            break
    return folded


def speedscope_address(work: Path, folded: str) -> str:
    viewer = HERE.parent / "node_modules/speedscope/dist/release/index.html"
    if not viewer.exists():
        subprocess.run(["npm", "ci", "--silent", "--ignore-scripts"], cwd=HERE.parent, check=True)
    loader = work / "stacks.js"
    loader.write_text(f'speedscope.loadFileFromBase64("stacks", "{base64.b64encode(folded.encode()).decode()}")')
    return f"{viewer.as_uri()}#localProfilePath={loader}"


def run(work: Path) -> None:
    session, page = work / "pages", work / "page.html"
    folded = record(session)
    cost = measure([tool("opreport"), f"--session-dir={session}", "--format=html", "-o", page])
    print(f"     {len(folded.splitlines())} stacks, {len(folded) / 1e6:.3g} MB folded; made in {cost.wall:.2g} s")
    show_limit("the page", page.stat().st_size / 1e6, "MB", 5)
    with start_browser() as browser:
        peer = first_draw(browser, speedscope_address(work, folded), 'document.title.startsWith("stacks")')
        ours = first_draw(browser, page.as_uri(), 'performance.getEntriesByName("drawn").length')
        show("first draw, beside speedscope's", f"{ours:.0f} ms against {peer:.0f} ms: 1/{peer / ours:.1f}",
             "at most 1000 ms", ours <= 1000)
        print("     " + browser.find_element("id", "facts").text.replace("\n", "; "))
        zooms = []
        for i in range(9):
            run_script(browser, STEP, "#")
            zooms.append(run_script(browser, CLICK, 20 + 100 * i, 30))
        show_limit("a zoom", statistics.median(zooms), "ms", 100)
        for name, view in (("top-down", "down"), ("bottom-up", "up"), ("in the table", "down&view=profile")):
            times = [run_script(browser, STEP, f"#direction={view}&span={i}-{i + 12}") for i in range(9)]
            show_limit(f"a selection, {name}", statistics.median(times), "ms", 100)
    shutil.rmtree(session)
