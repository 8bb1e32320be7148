"""Drives the HTML pages in Chromium or, with OPSCOPE_BROWSER=firefox, in Firefox."""
import collections
import os
import re
from pathlib import Path

from selenium.webdriver import ActionChains

from browser import start_browser, start_firefox
from support import needs, sanitized, wait_until

IN_FIREFOX = os.environ.get("OPSCOPE_BROWSER") == "firefox"
needs_browser = needs("firefox-esr", "geckodriver") if IN_FIREFOX else needs("chromium", "chromedriver")
start = start_firefox if IN_FIREFOX else start_browser


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, session, *args, state=""):
        self.said = session.tool(sanitized("opreport"), "--format=html", "-o", "page.html", *args).err
        return self.show(state)

    def show(self, state=""):
        self.browser.get("about:blank")
        self.browser.get(f"{Path('page.html').resolve().as_uri()}#{state}")
        wait_until(lambda: self.browser.execute_script("return performance.getEntriesByName('drawn').length"))
        return self

    def press(self, *keys):
        """Types wherever the focus is."""
        self.browser.switch_to.active_element.send_keys(*keys)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def choose(self, row):
        """Clicks a table's row by its first cell, since Firefox's driver cannot click a whole row."""
        self.find(f"{row} td").click()

    def text(self, selector):
        return self.find(selector).text

    def rows(self, selector):
        return self.browser.execute_script("return [...document.querySelectorAll(arguments[0])]"
                                           ".map(row => [...row.children].map(cell => cell.textContent))", selector)

    def table(self, name="lines"):
        heads, *rows = self.rows(f"#{name} tr")
        return [dict(zip(heads, row)) for row in rows]

    def functions(self, column="Samples"):
        counts = collections.Counter()
        for row in self.table():
            counts[row["Function"]] += number(row[column])
        return +counts

    def click(self, text):
        self.browser.find_element("link text", text).click()

    def at(self, selector, x, y):
        box = self.find(selector).rect
        actions = ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(round(box["x"] + x * box["width"]), round(box["y"] + y))
        return actions

    def drag(self, selector, start, end):
        self.at(selector, start, 50).click_and_hold().perform()
        self.at(selector, end, 50).release().perform()

    def colour(self, selector, x, y):
        return self.browser.execute_script(
            "const [canvas, x, y] = arguments, copy = new OffscreenCanvas(1, 1).getContext('2d');"
            "copy.drawImage(canvas, -Math.round(x * canvas.width), -y); return [...copy.getImageData(0, 0, 1, 1).data]",
            self.find(selector), x, y)


def number(text):
    return float(re.search(r"[-+\d][\d.]*", text.replace(",", "").replace("−", "-"))[0])


def total_share(stacks, *names):
    return 100 * sum(count for stack, count in stacks.items() if set(names) <= set(stack)) / sum(stacks.values())
