"""The status page in a browser, as a person uses it."""

import base64
import json
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.waiting import wait_until

# One worker runs all such tests, in one browser.
IN_THE_BROWSER = pytest.mark.xdist_group("browser")
SCREENSHOTS = os.environ.get("TIDEMARK_TEST_SCREENSHOTS")
TOKEN = "a-token-that-is-long-enough"
PHONE_WIDTH = 390


class Page:
    """Reads in one script what it needs, since a poll may replace an element between two calls."""

    def __init__(self, driver):
        self.driver = driver
        self.open = driver.get
        self.run = driver.execute_script

    def sign_in(self, api):
        api.headers = {"Authorization": f"Bearer {TOKEN}"}
        self.open(api.url)
        self.wait_for("#verdict", "Token needed")
        self.type("#token", TOKEN + "\n")

    def each(self, selector, expression="node.innerText"):
        """For the elements that are visible."""
        nodes = "[...document.querySelectorAll(arguments[0])].filter(n => n.checkVisibility())"
        return self.run(f"return {nodes}.map(node => {expression})", selector)

    def text(self, selector):
        return "\n".join(self.each(selector))

    def facts(self, selector):
        pairs = self.each(f"{selector} dt", "[node.innerText, node.nextSibling.innerText]")
        return dict(pairs)

    def wait_for(self, selector, text):
        wait_until(lambda: text in self.text(selector), f"{text!r} in {selector}")

    def type(self, selector, keys):
        self.driver.find_element("css selector", selector).send_keys(keys)

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def press(self, within, action):
        """By the keyboard, once that button is of use."""
        button = f"{within} [data-action={action}]:not([aria-disabled])"
        wait_until(lambda: self.each(button), button)
        self.type(button, "\n")

    def agree(self, warning):
        self.wait_for("dialog", warning)
        self.click("#question-yes")

    def chart_heights(self, chart):
        lines = self.each(f"#{chart} .curve", "[...node.points].map(point => point.y)")
        return [height for line in lines for height in line]

    def console(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        log = (json.loads(e["message"])["message"] for e in self.driver.get_log("performance"))
        sent = (event["params"] for event in log if event["method"] == "Network.requestWillBeSent")
        return {url for each in sent if not (url := each["request"]["url"]).startswith("data:")}

    @contextmanager
    def on_a_phone(self):
        phone = {"width": PHONE_WIDTH, "height": 844, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def check_layout(self, name):
        """The page must fit a phone. The name is for its screenshots, if those are asked for."""
        self._photograph(name)
        with self.on_a_phone():
            width = "return document.documentElement.scrollWidth"
            wait_until(lambda: self.run(width) <= PHONE_WIDTH, "the page to fit")
            self._photograph(f"{name}-phone")

    def _photograph(self, name):
        command = self.driver.execute_cdp_cmd
        for scheme in ["dark", "light"] if SCREENSHOTS else []:
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            command("Emulation.setEmulatedMedia", {"features": features})
            clip = command("Page.getLayoutMetrics", {})["cssContentSize"] | {"scale": 1}
            shot = command("Page.captureScreenshot", {"clip": clip, "captureBeyondViewport": True})
            Path(SCREENSHOTS, f"{name}-{scheme}.png").write_bytes(base64.b64decode(shot["data"]))
