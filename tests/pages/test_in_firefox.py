"""The pages work in Firefox too. Playwright needs its own build of that, so these speak WebDriver BiDi themselves."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, wait_for, write_audio, write_list

ESCAPE, ENTER = "\ue00c", "\ue007"
# What a click on Save would write, in place of a download.
SAVED = """(() => {
    let file; URL.createObjectURL = (blob) => { file = blob; return '#'; };
    HTMLAnchorElement.prototype.click = () => {};
    document.getElementById('save').click();
    return file.text();
})()"""


class Tab:
    def __init__(self, socket, page):
        self.socket, self.url = socket, Path(page).absolute().as_uri()
        self.context = send(socket, "browsingContext.create", type="tab")["context"]
        self.load()

    def load(self):
        send(self.socket, "browsingContext.navigate", context=self.context, url=self.url, wait="complete")

    def value(self, expression):
        target = {"context": self.context}
        answer = send(self.socket, "script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert answer["type"] == "success", answer
        return answer["result"].get("value")

    def press(self, keys):
        send(self.socket, "browsingContext.activate", context=self.context)
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        send(self.socket, "input.performActions", context=self.context, actions=[keyboard])

    def wait_for_status(self, text):
        wait_for(lambda: self.value("document.querySelector('[role=status]').textContent").startswith(text), 10)


def send(socket, method, **params):
    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
    answer = json.loads(socket.recv(timeout=60))
    assert answer["type"] == "success", answer
    return answer["result"]


@pytest.fixture(scope="module")
def firefox():
    client = pytest.importorskip("websockets.sync.client")
    if not (program := shutil.which("firefox") or shutil.which("firefox-esr")):
        pytest.skip("Firefox is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile, open(f"{profile}/log", "w") as log:
        command = [program, "--headless", "--offline", "--profile", profile, "--remote-debugging-port", "0"]
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                wait_for(lambda: "ws://" in Path(log.name).read_text())
                address = re.search(r"ws://\S+", Path(log.name).read_text())[0]
                with client.connect(f"{address}/session", proxy=None) as socket:
                    send(socket, "session.new", capabilities={})
                    yield socket
            finally:
                process.terminate()


def test_hits_are_judged_in_two_tabs_and_across_a_reload(firefox):
    write_audio("a.wav", np.random.default_rng(0).normal(0, 0.1, 20 * 8000), 8000)
    write_list("hits.csv", "id,start,end,score,status", [("a.wav", n + 0.5, n + 0.6, -n, "ok") for n in range(12)])
    aplda("review", "hits.csv", "-o", "page.html")
    first = Tab(firefox, "page.html")
    first.press(f"aarSe{ESCAPE}")
    second = Tab(firefox, "page.html")
    second.wait_for_status("2 accepted, 0 rejected")
    second.press("ddd")
    first.wait_for_status("2 accepted, 3 rejected")
    first.load()
    first.press(f"urowl{ENTER}")
    first.wait_for_status("3 accepted, 2 rejected")
    judged = [line.split(",")[-2:] for line in first.value(SAVED).splitlines()[1:]]
    assert judged == [["event", "accepted"]] * 2 + [["event", "rejected"]] * 2 + [["owl", "accepted"]]


def test_a_survey_is_heard_and_named(firefox):
    write_audio("a.wav", np.random.default_rng(0).normal(0, 0.1, 30 * 8000), 8000)
    aplda("survey", "a.wav", "--groups", 1, "-o", "survey.html")
    tab = Tab(firefox, "survey.html")
    tab.value("document.querySelector('.name').focus()")
    tab.press("wind")
    tab.load()
    tab.wait_for_status("8 named")
    assert [line.split(",")[-2:] for line in tab.value(SAVED).splitlines()[1:]] == [["wind", "accepted"]] * 8
    tab.value("Object.assign(document.querySelector('audio'), { preload: 'auto' }).load()")
    wait_for(lambda: tab.value("Math.abs(document.querySelector('audio').duration - 2) < 0.1"), 10)
