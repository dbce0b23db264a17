"""Drives an installed Firefox over WebDriver BiDi, with the few calls of Playwright that we use.

Playwright's own BiDi client sends commands that Firefox ESR does not have.
"""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect

# Without DNS, Firefox can reach only the addresses that a test gives it.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "dom.push.connection.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    # Each process that Firefox starts costs about a second.
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
}
KEYS = {
    "Enter": "\ue006",
    "\n": "\ue006",
    "Escape": "\ue00c",
    "Space": " ",
    "ArrowLeft": "\ue012",
    "ArrowRight": "\ue014",
}
FIND = """([css, text]) => [...document.querySelectorAll(css)].find(
    each => each.checkVisibility() && each.textContent.includes(text))"""
TIMEOUT = 60


@contextmanager
def launch_firefox():
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("no firefox-esr or firefox on PATH")
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in PREFERENCES.items())
        Path(profile, "user.js").write_text("".join(lines))
        log = Path(profile, "log")
        words = program, "--headless", "--no-remote", "--remote-debugging-port=0", "--profile"
        environment = {**os.environ, "HOME": profile, "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
        with log.open("w") as file:
            process = subprocess.Popen([*words, profile], env=environment, stdout=file, stderr=file)
        try:
            address = _wait_for(lambda: re.search(r"on (ws://\S+)\n", log.read_text()), "Firefox")
            with connect(f"{address[1]}/session", proxy=None, ping_interval=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
            process.wait()


def _wait_for(check, what):
    deadline = time.monotonic() + TIMEOUT
    while not (found := check()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        self.on_error = {}
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])

    def call(self, method, **params):
        id = next(self._ids)
        self._socket.send(json.dumps({"id": id, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(TIMEOUT))).get("id") != id:
            entry = message["params"]
            if entry["type"] == "javascript" and entry["level"] == "error":
                self.on_error[entry["source"]["context"]](entry["text"])
        assert message["type"] == "success", message
        return message["result"]

    def new_page(self, viewport=None):
        return Page(self, viewport or {"width": 1280, "height": 720})


class Page:
    """A window with storage of its own. A selector is CSS, which `>> text=…` may follow."""

    def __init__(self, browser, viewport):
        self._browser = browser
        self._user = browser.call("browser.createUserContext")["userContext"]
        created = browser.call("browsingContext.create", type="tab", userContext=self._user)
        self._context = created["context"]
        self._call("browsingContext.setViewport", viewport=viewport)
        self.keyboard = SimpleNamespace(press=lambda key: self._type([key]), type=self._type)

    def on(self, event, listener):
        assert event == "pageerror"
        self._browser.on_error[self._context] = listener

    def add_init_script(self, script):
        declaration, contexts = f"() => {{ {script} }}", [self._context]
        self._browser.call(
            "script.addPreloadScript", functionDeclaration=declaration, contexts=contexts
        )

    def goto(self, url):
        self._call("browsingContext.navigate", url=url, wait="complete")

    def reload(self):
        self._call("browsingContext.reload", wait="complete")

    def close(self):
        self._browser.call("browser.removeUserContext", userContext=self._user)

    def evaluate(self, expression):
        reply = self._browser.call(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._context},
            awaitPromise=False,
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def is_hidden(self, selector):
        return self.evaluate(f"!{_element(selector)}")

    def wait_for_selector(self, selector):
        _wait_for(lambda: not self.is_hidden(selector), selector)

    def eval_on_selector(self, selector, function):
        self.wait_for_selector(selector)
        return self.evaluate(f"({function})({_element(selector)})")

    def inner_text(self, selector):
        return self.eval_on_selector(selector, "element => element.innerText")

    def input_value(self, selector):
        return self.eval_on_selector(selector, "element => element.value")

    def fill(self, selector, text):
        self.eval_on_selector(selector, "element => element.select()")
        self._type(text)

    def click(self, selector, click_count=1, delay=0):
        self.eval_on_selector(selector, "element => element.scrollIntoView({block: 'nearest'})")
        box = self.eval_on_selector(selector, "element => element.getBoundingClientRect()")
        x, y = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        clicks = [down, {"type": "pause", "duration": delay}, up] * click_count
        self._perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *clicks])

    def _type(self, keys):
        values = [KEYS.get(key, key) for key in keys]
        self._perform(
            "key", [{"type": k, "value": v} for v in values for k in ("keyDown", "keyUp")]
        )

    def _perform(self, kind, actions):
        self._call("input.performActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def _call(self, method, **params):
        return self._browser.call(method, context=self._context, **params)


def _element(selector):
    css, _, text = selector.partition(" >> text=")
    return f"({FIND})({json.dumps([css, text])})"
