"""Drives the viewer's page in headless Chromium, at 1366x768."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest

webdriver = pytest.importorskip("selenium.webdriver")

TIMEOUT = 30  # seconds

_WAIT_SCRIPT = """
const [condition, done] = arguments;
const getText = (selector) => document.querySelector(selector)?.textContent ?? "";
const check = () => { const result = (CONDITION); result ? done(result) : setTimeout(check, 50); };
check();
"""


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open_url(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)

    def evaluate_script(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def get_text(self, selector):
        return self.driver.execute_script("return document.querySelector(arguments[0]).textContent", selector)

    def list_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
        return self.driver.execute_script(script, selector)

    def wait_until(self, expression, argument=None):
        """Return the first truthy value of the JavaScript `expression`, in which `condition` is `argument`."""
        from selenium.common import WebDriverException

        for _ in range(3):
            try:
                return self.driver.execute_async_script(_WAIT_SCRIPT.replace("CONDITION", expression), argument)
            except WebDriverException as error:
                if "timeout" in error.msg and "unloaded" not in error.msg and self.get_text("#state") != "connecting":
                    break  # otherwise the page has reloaded
        pytest.fail(f"timeout of {expression} for {argument}; the page has: {self.get_text('body')}")

    def wait_for_text(self, selector, text):
        assert self.wait_until("getText(condition[0]).includes(condition[1])", [selector, text])

    def find_element(self, selector):
        return self.driver.find_element("css selector", selector)

    def click_element(self, selector, text=""):
        """Click the first element that matches `selector` and contains `text`, once there is one."""
        find = "[...document.querySelectorAll(condition[0])].find((each) => each.textContent.includes(condition[1]))"
        self.wait_until(f"((element) => element && (element.click(), true))({find})", [selector, text])

    def type_text(self, selector, text):
        element = self.find_element(selector)
        element.clear()
        element.send_keys(text)

    def select_option(self, selector, value):
        self.find_element(f"{selector} option[value='{value}']").click()

    def list_script_errors(self):
        return [entry for entry in self.driver.get_log("browser") if entry["source"] in ("javascript", "security")]


@contextmanager
def open_browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update", "disable-sync"]
    for flag in [*flags, "disable-quic", "no-first-run", *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        metrics = {"width": 1366, "height": 768, "deviceScaleFactor": 1, "mobile": False}
        chrome.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        chrome.set_script_timeout(TIMEOUT)
        yield Page(chrome)


def read_viewer_url(lines):
    return next(match[1] for line in lines if (match := re.search(r"The viewer is at (\S+)", line)))
