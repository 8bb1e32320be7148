"""Starts a headless Chromium or Firefox, for the benchmark and the tests of the HTML pages."""
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver
from selenium.webdriver.firefox.service import Service as FirefoxService

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage",
         "--host-resolver-rules=MAP * ~NOTFOUND"]
TOOLBARS = 90  # Firefox counts their height as part of the window's.


def start_browser(width: int = 1366, height: int = 768) -> WebDriver:
    options = Options()
    options.binary_location = shutil.which("chromium") or "chromium"
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.arguments.append(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    browser = WebDriver(service=Service(shutil.which("chromedriver") or "chromedriver"), options=options)
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                            {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
    return browser


def start_firefox(width: int = 1366, height: int = 768) -> webdriver.Firefox:
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or "firefox"
    options.arguments.extend(["--headless", f"--width={width}", f"--height={height + TOOLBARS}"])
    options.set_preference("network.dns.disabled", True)
    service = FirefoxService(shutil.which("geckodriver") or "geckodriver", log_path=os.devnull)
    return webdriver.Firefox(service=service, options=options)
