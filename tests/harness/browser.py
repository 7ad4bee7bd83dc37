"""A headless Chromium that can reach only loopback."""

import os
import shutil

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

MISSING = "chromium and chromedriver are not both on PATH; ./dev setup installs them"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
    "--window-size=1280,1000",
]


def installed() -> bool:
    return all(map(shutil.which, ["chromium", "chromedriver"]))


def chromium() -> Chrome:
    """Its console is in the log "browser", and its requests are in the log "performance"."""
    options = ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in FLAGS:
        options.add_argument(flag)
    # Its sandbox does not start for root.
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given a driver's path, Selenium downloads nothing.
    return Chrome(options, ChromeService(shutil.which("chromedriver")))
