"""Browsers, a quick server, and steps that the tests of the labelling page share."""

import threading
from contextlib import ExitStack

import pytest
import uvicorn

from tests.support import launch_chromium
from tests.tuner.annotate.firefox import launch_firefox
from tuner._annotate.access import access_for
from tuner._annotate.server import create_app
from tuner._ports import listen

# Together, the repeats in Chromium take longer than CI can spare. Other tests use it there.
in_both_browsers = pytest.mark.parametrize(
    "browser", [pytest.param("chromium", marks=pytest.mark.slow), "firefox"], indirect=True
)


class Browsers(ExitStack):
    """Launches each browser when a test first needs it."""

    def __enter__(self):
        from playwright.sync_api import sync_playwright

        self._playwright = self.enter_context(sync_playwright())
        self._launched = {}
        return self

    def get(self, name):
        if name not in self._launched:
            browser = launch_firefox() if name == "firefox" else launch_chromium(self._playwright)
            self._launched[name] = self.enter_context(browser)
        return self._launched[name]


class ThreadServer:
    def __init__(self, tasks, port, suggestions):
        listener = listen("127.0.0.1", 0, port)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        app = create_app(tasks, access_for("127.0.0.1", [], None), suggestions=suggestions)
        config = uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


def item_of(tasks, image):
    return next(item for item in tasks.worklist.items if item.image == image)


def wait_until_ready(page):
    page.wait_for_selector("body:not([data-state=busy])")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        wait_until_ready(page)


def options(page):
    return page.evaluate("[...document.querySelectorAll('.option .name')].map(e => e.innerText)")
