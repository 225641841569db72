"""The real command as a server on loopback, and Chromium to drive its page."""

import http.client
import json
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

_FLAGS = "gpu quic background-networking component-update sync"


class Server:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "trackline", "review", *map(str, arguments), "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().strip()
        self.port, self.root = urlsplit(self.address).port, urlsplit(self.address).path

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.communicate()

    def ask(self, path, body=None, **headers):
        """The status, headers and body of a request. A path without a leading slash gets the token."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            path, headers = (
                path if path.startswith("/") else self.root + path,
                {"content-type": "application/json"} | headers,
            )
            connection.request(
                "GET" if body is None else "POST", path, body if body is None else json.dumps(body), headers
            )
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()

    def settled(self):
        """The state and the job, once nothing is being read or run."""
        for _ in range(1200):
            status = json.loads(self.ask("state")[2])
            state, job = status["state"], status["job"] or {"state": None}
            if (
                not state["loading"]
                and job["state"] != "running"
                and (state["tracks"] or {}).get("doubts", 0) is not None
            ):
                return state | {"job": job}
            time.sleep(0.1)
        raise TimeoutError(status)

    def post(self, path, **body):
        status, _, answer = self.ask(f"{path}?revision={self.settled()['revision']}", body)
        return self.settled() if status == 200 else json.loads(answer)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    flags = ["--no-first-run", *(f"--disable-{name}" for name in _FLAGS.split())]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=flags)


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


class Screen:
    """A tab of the browser, pointed at in the video's pixels. It collects the errors that the page logs."""

    def __init__(self, browser, address, size, window=(1200, 760)):
        self.page, self.size, self.errors = browser.new_page(viewport=dict(zip(("width", "height"), window))), size, []
        self.page.set_default_timeout(90_000)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._log)
        self.page.goto(address)
        self.page.wait_for_selector("#stage[data-frame]")

    def _log(self, note):
        if note.type == "error" and "Failed to load" not in note.text:  # a refusal, or a server that was stopped
            self.errors.append(note.text)

    def place(self, x, y):
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        box = self.page.locator("#stage").bounding_box()
        scale = min(box["width"] / self.size[0], box["height"] / self.size[1])
        return box["x"] + box["width"] / 2 + (x - self.size[0] / 2) * scale, box["y"] + box["height"] / 2 + (
            y - self.size[1] / 2
        ) * scale

    def click(self, x, y):
        self.page.mouse.click(*self.place(x, y))

    def drag(self, start, end):
        self.page.mouse.move(*self.place(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.place(*end), steps=2)
        self.page.mouse.up()

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def type(self, label, text):
        self.page.get_by_label(label, exact=True).last.fill(str(text))
        self.page.keyboard.press("Enter")

    def go_to(self, frame):
        self.type("Frame", frame)
        self.page.wait_for_selector(f'#stage[data-frame="{frame}"]')

    def see(self, text):
        self.page.get_by_text(text).first.wait_for()

    def colour(self, x, y):
        """The red, green and blue that the canvas shows."""
        script = """([x, y]) => {
            const canvas = document.getElementById("stage"), { left, top } = canvas.getBoundingClientRect();
            return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data.slice(0, 3)];
        }"""
        return self.page.evaluate(script, list(self.place(x, y)))
