"""Headless Chromium with one tab, driven through its DevTools pipe by real key and mouse events."""

import base64
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time

from conftest import WEIR
from mocks.servers import PATIENCE
from network import assert_sanitizers_are_quiet

CHROMIUM = shutil.which("chromium-headless-shell")
# One process saves processor time, and can have no sandbox. It is shown only Weir's own page.
FLAGS = ["--remote-debugging-pipe", "--single-process", "--no-zygote", "--no-sandbox",
         "--disable-gpu", "--disable-software-rasterizer", "--disable-quic", "--no-proxy-server",
         "--disable-background-networking", "--disable-smooth-scrolling", "--disable-lcd-text",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
         "--disable-features=BackForwardCache,RenderDocument"]
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "PageUp": 33, "PageDown": 34, "End": 35,
             "Home": 36, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}

# What an expression may use. With `text`, they find only the elements that contain it.
FINDERS = """
const all = (selector, text = "") =>
  [...document.querySelectorAll(selector)].filter((node) => node.textContent.includes(text));
const one = (selector, text) => all(selector, text)[0];
"""


class Browser:
    """`complaints` has the page's exceptions and breaches of its content security policy, and
    `requests` each address that it asked for."""

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory(prefix="weir-test-", ignore_cleanup_errors=True)
        self.pipe, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", CHROMIUM, *FLAGS,
                 f"--user-data-dir={self.folder.name}", "about:blank"],
                stdin=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                env=dict(PATH=os.environ["PATH"], HOME=self.folder.name, TMPDIR=self.folder.name),
                start_new_session=True)
        self.pipe.settimeout(2 * PATIENCE)
        self.unread = b""
        self.last_id = 0
        self.session = None
        self.complaints, self.requests = [], []
        tab = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=tab, flatten=True)["sessionId"]
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.pipe.close()
        self.folder.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            data = self.pipe.recv(1 << 20)
            assert data, "Chromium has ended"
            self.unread += data
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def note(self, method, event):
        if method == "Runtime.exceptionThrown":
            self.complaints.append(event["exceptionDetails"])
        elif method == "Log.entryAdded" and event["entry"]["source"] != "network":
            if event["entry"]["level"] == "error":
                self.complaints.append(event["entry"])
        elif method == "Network.requestWillBeSent":
            self.requests.append(event["request"]["url"])

    def call(self, method, **params):
        self.last_id += 1
        message = {"id": self.last_id, "method": method, "params": params}
        if self.session:
            message["sessionId"] = self.session
        self.pipe.sendall(json.dumps(message).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.last_id:
            self.note(reply.get("method"), reply.get("params"))
        assert "error" not in reply, (method, reply["error"])
        return reply["result"]

    def show(self, width=1440, height=900, scheme="light", zone="UTC"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Emulation.setTimezoneOverride", timezoneId=zone)

    def visit(self, address):
        self.call("Page.navigate", url=address)

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=f"{{ {FINDERS} {expression} }}",
                          returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, (expression, reply["result"])
        return reply["result"].get("value")

    def wait(self, expression, wanted=True):
        """Until the expression has that value."""
        deadline = time.monotonic() + PATIENCE
        while (found := self.value(expression)) != wanted:
            assert not self.complaints
            assert time.monotonic() < deadline, f"{expression} is {found!r}, not {wanted!r}"
            time.sleep(0.02)

    def find(self, selector, text=""):
        """Waits for such an element, and returns an expression for it."""
        element = f"one({json.dumps(selector)}, {json.dumps(text)})"
        self.wait(f"Boolean({element})")
        return element

    def texts(self, selector):
        return self.value(f"all({json.dumps(selector)}).map((node) => node.textContent)")

    def settle(self):
        """Until what follows from a scroll or a change of size has been drawn."""
        self.value("new Promise((done) =>"
                   " requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))")

    def middle(self, selector, text=""):
        element = self.find(selector, text)
        return self.value(f"""{element}.scrollIntoView({{ block: "nearest" }});
            const box = {element}.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2]""")

    def drag(self, start, end):
        for kind, (x, y) in [("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)]:
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def click(self, selector, text=""):
        place = self.middle(selector, text)
        self.drag(place, place)

    def press(self, *keys):
        """Each is a character, or one of KEY_CODES."""
        for key in keys:
            text = "\r" if key == "Enter" else "" if key in KEY_CODES else key
            event = dict(key=key, windowsVirtualKeyCode=KEY_CODES.get(key, 0))
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def screenshot(self):
        """As a PNG."""
        self.settle()
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])


@contextlib.contextmanager
def served(project, *options):
    """Runs `weir log ui`. The process's `address` is what it printed."""
    with project.spawn(WEIR, "log", "ui", *options) as server:
        try:
            server.address = server.stdout.readline().strip()
            assert server.address, server.stderr.read()
            yield server
        finally:
            server.terminate()
        assert_sanitizers_are_quiet(server.stderr.read())
