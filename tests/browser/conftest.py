"""A real JupyterLab, started by `workbench lab`, and a real Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

OFFLINE_LAB = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
OFFLINE_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "extensionmanager-extension/plugin": {"enabled": False},
}


@dataclass
class Lab:
    url: str
    token: str
    folder: Path
    home: Path


@pytest.fixture
def lab_folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def lab(tmp_path, lab_folder):
    for name, values in SETTINGS.items():
        file = tmp_path / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex()
    folders = {
        "WORKBENCH_HOME": "home",
        "IPYTHONDIR": "ipython",
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
    }
    environment = {name: str(tmp_path / folder) for name, folder in folders.items()}
    command = Path(sys.executable).with_name("workbench")
    server = subprocess.Popen(
        [command, "lab", "--no-browser", "--ip=127.0.0.1", "--port=0", *OFFLINE_LAB],
        cwd=lab_folder,
        env={**os.environ, **environment, "JUPYTER_TOKEN": token},
        stdin=subprocess.DEVNULL,
    )
    try:
        # The page that redirects a browser is written after the file that holds the address.
        while not list((tmp_path / "runtime").glob("jpserver-*-open.html")):
            assert server.poll() is None, "workbench lab stopped before it served anything"
            time.sleep(0.1)
        [address] = (tmp_path / "runtime").glob("jpserver-*.json")
        yield Lab(json.loads(address.read_text())["url"], token, lab_folder, tmp_path / "home")
    finally:
        server.terminate()
        try:
            server.wait(15)
        except subprocess.TimeoutExpired:  # Jupyter hangs if it is stopped while a kernel restarts.
            server.kill()
            server.wait()


@pytest.fixture
def page(lab):
    """JupyterLab as `workbench lab` opens it. Reaching for any other host fails the test."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    # Playwright keeps an event loop running on this thread, so it must not outlive the test.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE_CHROMIUM)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(60_000)
        strays = []

        def refuse(route):
            strays.append(route.request.url)
            route.abort()

        page.route(lambda url: url.startswith("http") and not url.startswith(lab.url), refuse)
        page.goto(f"{lab.url}?token={lab.token}")
        expect(page.get_by_role("heading", name="Triage support tickets")).to_be_visible()
        expect(page.get_by_text("| Idle")).to_be_visible()
        yield page
        browser.close()
    assert strays == []


@pytest.fixture
def menu(page):
    def choose(*path):
        for label in path:
            labels = page.locator(".lm-MenuBar-itemLabel, .lm-Menu-itemLabel")
            labels.get_by_text(label, exact=True).click()

    return choose
