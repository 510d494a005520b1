"""Drives headless Chromium over its DevTools pipe, with real mouse and key events."""

import json
import os
import select
import shutil
from typing import Any

from support.paths import Unavailable
from support.processes import TIMEOUT_S, Processes

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]
SHIFT = 8
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Browser:
    """One tab. `problems` gathers exceptions and console messages, and `requests` every URL that was asked for."""

    def __init__(self, processes: Processes, width: int = 1440, height: int = 900) -> None:
        program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        if not program:
            raise Unavailable("needs chromium on the PATH, or CHROMIUM")
        its_input, self._to_browser = os.pipe()
        self._from_browser, its_output = os.pipe()
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        # Chromium wants the pipes as descriptors 3 and 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        profile = f"--user-data-dir={processes.folder / 'chromium'}"
        processes.start(*shell, program, *FLAGS, *as_root, profile, "about:blank", stdin=its_input, stdout=its_output)
        os.close(its_input)
        os.close(its_output)
        self.problems: list[Any] = []
        self.requests: list[str] = []
        self._pending = b""
        self._last_id = 0
        self._has_loaded = False
        self._session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._to_browser)
        os.close(self._from_browser)

    def _receive(self) -> dict[str, Any]:
        while b"\0" not in self._pending:
            assert select.select([self._from_browser], [], [], TIMEOUT_S)[0], "Chromium does not answer"
            chunk = os.read(self._from_browser, 1 << 20)
            assert chunk, "Chromium has ended"
            self._pending += chunk
        text, _, self._pending = self._pending.partition(b"\0")
        message = json.loads(text)
        method = message.get("method")
        if method in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
            self.problems.append(message["params"])
        elif method == "Network.requestWillBeSent":
            self.requests.append(message["params"]["request"]["url"])
        self._has_loaded |= method == "Page.loadEventFired"
        return message

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": params, **self._session}
        os.write(self._to_browser, json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._last_id:
            pass
        assert "error" not in message, message
        return message["result"]

    def resize(self, width: int, height: int, scale: float = 1) -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale, mobile=False
        )

    def open(self, url: str) -> None:
        # A URL that differs only in its fragment would not load afresh.
        for step in ("about:blank", url):
            self.requests.clear()
            self._has_loaded = False
            self.call("Page.navigate", url=step)
            while not self._has_loaded:
                self._receive()
        self.evaluate(TWO_FRAMES)

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, (expression, answer["exceptionDetails"], self.problems)
        return answer["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        """What each matching element shows, with its white space collapsed."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})].filter(e => e.checkVisibility())"
        return [" ".join(text.split()) for text in self.evaluate(f"{found}.map(e => e.innerText)")]

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def point_in(self, selector: str, text: str = "", x: float = 0.5) -> tuple[float, float]:
        """A point halfway down the first matching element that holds `text`, at this part of its width."""
        left, top, width, height = self.evaluate(f"""(() => {{
            const element = [...document.querySelectorAll({json.dumps(selector)})]
                .find(e => e.checkVisibility() && e.textContent.includes({json.dumps(text)}));
            element.scrollIntoView({{block: "nearest"}});
            const box = element.getBoundingClientRect();
            return [box.left, box.top, box.width, box.height];
        }})()""")
        return left + x * width, top + height / 2

    def flame_point(self, row: int, x: float) -> tuple[float, float]:
        box = self.evaluate("document.getElementById('flame').getBoundingClientRect().toJSON()")
        return box["left"] + x * box["width"], box["top"] + 19 * row + 9

    def _mouse(self, kind: str, point: tuple[float, float], **more: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=kind, x=point[0], y=point[1], **more)

    def hover(self, point: tuple[float, float]) -> None:
        self._mouse("mouseMoved", point)

    def drag(self, start: tuple[float, float], end: tuple[float, float], modifiers: int = 0) -> None:
        self._mouse("mousePressed", start, button="left", clickCount=1, modifiers=modifiers)
        if end != start:
            self._mouse("mouseMoved", end, button="left", modifiers=modifiers)
        self._mouse("mouseReleased", end, button="left", clickCount=1, modifiers=modifiers)

    def click_at(self, point: tuple[float, float]) -> None:
        self.drag(point, point)

    def click(self, selector: str, text: str = "", x: float = 0.5) -> None:
        self.click_at(self.point_in(selector, text, x))

    def press(self, *keys: str) -> None:
        for key in keys:
            typed = {"text": key} if len(key) == 1 else {"text": "\r"} if key == "Enter" else {}
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **typed)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
