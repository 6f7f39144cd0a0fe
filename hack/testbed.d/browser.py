#!/usr/bin/python3
"""usage: browser FILE|URL <STEPS

Opens a page in Chromium, and takes a step from each line. Each prints one line of JSON.

  eval EXPRESSION      its value, once a promise has settled
  click SELECTOR       with the mouse, in the middle of the first element that matches
  hover X Y SELECTOR   at fractions of the element's width and height
  drag X TO SELECTOR   from one fraction of its width to another
  type TEXT            into what has the focus
  size WIDTH HEIGHT    of the window
  dark                 prefer dark colours
  cpu                  the seconds of CPU that the page's process has used
  shot FILE            a PNG of the window

It fails if the page writes to the console, throws, opens a dialog or asks for any URL that does not start with its own.
"""

import base64
import json
import os
import pathlib
import subprocess
import sys
import tempfile

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--hide-scrollbars", "--remote-debugging-pipe"]
COMPLAINTS = {"Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening",
              "Network.webSocketCreated", "Inspector.targetCrashed"}


class Page:
    def __init__(self, chromium, url):
        self.chromium, self.url, self.unread, self.session, self.loaded = chromium, url, b"", {}, False
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ["Runtime", "Log", "Network", "Page", "Inspector", "Performance"]:
            self.call(f"{domain}.enable")
        self.size("1200 900")
        self.loaded = False
        self.call("Page.navigate", url=url)
        while not self.loaded:
            self.receive()

    def receive(self):
        while b"\0" not in self.unread:
            self.unread += self.chromium.stdout.read1(1 << 20) or sys.exit("Chromium has ended")
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        event = message.get("method")
        asked = event == "Network.requestWillBeSent" and message["params"]["request"]["url"]
        if event in COMPLAINTS or "error" in message or (asked and not asked.startswith(self.url)):
            sys.exit(text.decode())
        self.loaded |= event == "Page.loadEventFired"
        return message

    def call(self, method, **params):
        self.chromium.stdin.write(json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0")
        self.chromium.stdin.flush()
        while "id" not in (message := self.receive()):
            pass
        return message["result"]

    def eval(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in answer:
            sys.exit(f"{expression}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def mouse(self, selector, *moves):
        box = self.eval(f"""(it => (it.scrollIntoView({{block: 'nearest', inline: 'nearest'}}),
            it.getBoundingClientRect().toJSON()))(document.querySelector({json.dumps(selector)}))""")
        for kind, x, y in moves:
            self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", button="none" if kind == "Moved" else "left",
                      clickCount=1, x=box["x"] + box["width"] * float(x), y=box["y"] + box["height"] * float(y))

    def click(self, selector):
        self.mouse(selector, ("Pressed", 0.5, 0.5), ("Released", 0.5, 0.5))

    def hover(self, words):
        x, y, selector = words.split(" ", 2)
        self.mouse(selector, ("Moved", x, y))

    def drag(self, words):
        start, end, selector = words.split(" ", 2)
        self.mouse(selector, ("Pressed", start, 0.3), ("Moved", end, 0.3), ("Released", end, 0.3))

    def type(self, text):
        self.call("Input.insertText", text=text)

    def size(self, words):
        width, height = map(int, words.split())
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def dark(self, _):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])

    def cpu(self, _):
        return next(it["value"] for it in self.call("Performance.getMetrics")["metrics"] if it["name"] == "ProcessTime")

    def shot(self, path):
        pathlib.Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


def main(path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as profile:
        flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium takes calls on descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec chromium-headless-shell "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags]
        # It ends when its pipe is closed.
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as chromium:
            page = Page(chromium, path if "://" in path else pathlib.Path(path).as_uri())
            for line in sys.stdin:
                verb, _, rest = line.rstrip("\n").partition(" ")
                answer = getattr(page, verb)(rest)
                # What the step has set off is then drawn, and its complaints have come.
                page.eval("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
                print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
