"""Steps that end when the page has: many requests, sockets, workers, and answers that are late."""

import json
import threading
import time

import pytest
from websockets.sync.server import serve

from forkenv import load_run
from support import eventually
from support.browser import SCRIPT, Visit, browser_env

pytestmark = pytest.mark.slow


class Answers:
    """A WebSocket server, and a page of the web server, which answer when they are let."""

    def __init__(self):
        self.allowed, self.sent = threading.Event(), threading.Event()
        self.allowed.set()
        self.server = serve(self._talk, "127.0.0.1", 0)
        self.url = f"ws://127.0.0.1:{self.server.socket.getsockname()[1]}/"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def page(self):
        self.allowed.wait()
        self.sent.set()
        return "42"

    def _talk(self, socket):
        for message in socket:
            if json.loads(message)["type"] == "question":
                time.sleep(0.3)
                socket.send(self.page())


@pytest.fixture
def answers(web):
    answers = Answers()
    web.pages["/answer"] = answers.page
    worker = b"const go = async port => port.postMessage(await (await fetch('/answer')).text());"
    web.pages["/own.js"] = 200, SCRIPT, worker + b"onmessage = () => setTimeout(go, 300, self)"
    shared = b"onconnect = ({ports: [port]}) => port.onmessage = () => setTimeout(go, 300, port)"
    by_port = b"onmessage = ({ports: [port]}) => setTimeout(go, 300, port)"
    web.pages["/port.js"] = 200, SCRIPT, worker + by_port
    to_client = b"onmessage = ({source}) => setTimeout(go, 300, source)"
    web.pages["/service.js"] = 200, SCRIPT, worker + to_client
    web.pages["/shared.js"] = 200, SCRIPT, worker + shared
    yield answers
    answers.allowed.set()
    answers.server.shutdown()


WAYS = {
    "socket": """const socket = new WebSocket(URL_); socket.onmessage = e => show(e.data);
        ask = () => socket.send(JSON.stringify({type: "question"}))""",
    "worker": """const worker = new Worker("/own.js"); worker.onmessage = e => show(e.data);
        ask = () => worker.postMessage(1)""",
    "shared worker": """const {port} = new SharedWorker("/shared.js");
        port.onmessage = e => show(e.data); ask = () => port.postMessage(1)""",
    "port": """const worker = new Worker("/port.js");
        ask = () => { const {port1, port2} = new MessageChannel();
          port1.onmessage = e => show(e.data); worker.postMessage(1, [port2]) }""",
    "service worker": """const workers = navigator.serviceWorker; workers.register("/service.js");
        workers.onmessage = e => show(e.data);
        ask = async () => (await workers.ready).active.postMessage(1)""",
    "fetch": """ask = async () => show(await (await fetch("/answer")).text())""",
    "xhr": """ask = () => { const r = new XMLHttpRequest();
        r.onreadystatechange = () => r.readyState == 4 && show(r.responseText);
        r.open("GET", "/answer"); r.send() }""",
}


def asking(way, answers):
    script = WAYS[way].replace("URL_", repr(answers.url))
    return f"""<button onclick="ask()">Ask</button><script>custom = [];
        const show = text => requestAnimationFrame(() => custom.push([text, Date.now()]));
        {script}</script>"""


@pytest.mark.parametrize("way", ["socket", "worker", "shared worker", "service worker", "port"])
def test_a_step_waits_for_the_answer(visit, answers, way):
    page = visit(asking(way, answers))
    page.click("button")
    assert ([text for text, _ in page.custom], page.settling) == (["42"], "quiet")


@pytest.fixture(scope="module")
def hasty_env(_web, tmp_path_factory):
    with browser_env(tmp_path_factory.mktemp("hasty"), url=_web.url, patience_s=1) as env:
        yield env


@pytest.mark.parametrize("way", ["socket", "port", "fetch", "xhr"])
def test_a_late_answer_comes_with_wait_however_long_the_agent_thought(hasty_env, web, answers, way):
    web.pages["/"] = asking(way, answers)

    def episode(thinks):
        answers.allowed.clear()
        answers.sent.clear()
        page = Visit(hasty_env)
        page.click("button")
        assert page.settling == "assumed"
        assert "an answer from" in load_run(hasty_env.run_dir).step().waited_for
        if thinks:
            answers.allowed.set()
            assert answers.sent.wait(30)
            time.sleep(0.2)
        page.do("move", x=1, y=1)
        before = page.custom
        later = threading.Timer(0.3, answers.allowed.set)
        later.start()
        page.do("wait", seconds=0.1)
        later.join()
        return before, page.custom, page.settling

    patient, hasty = episode(thinks=True), episode(thinks=False)
    assert patient == hasty
    assert (hasty[0], hasty[1][0][0], hasty[2]) == ([], "42", "quiet")


def test_a_verifier_gets_the_late_answer(web, answers, tmp_path):
    web.pages["/"] = """<button onclick="fetch('/answer').then(() => custom = 1)">Save</button>"""
    answers.allowed.clear()
    tables = {"task": {"verify": [{"type": "state", "path": "custom", "equals": 1}]}}
    with browser_env(tmp_path, tables, url=web.url, patience_s=1) as env:
        Visit(env).click("button")
        threading.Timer(0.5, answers.allowed.set).start()
        assert env.finish().passed


def test_a_message_that_gets_no_answer_does_not_hide_a_later_question(hasty_env, web, answers):
    web.pages["/"] = asking("socket", answers) + (
        """<input oninput="socket.send(JSON.stringify({type: 'typing', text: value}))">"""
    )
    page = Visit(hasty_env)
    page.do("fill", selector="input", text="hello")
    assert page.settling == "assumed"
    page.click("button")
    assert (len(page.custom), page.settling) == (1, "quiet")


def test_many_pages_of_a_list_are_no_poll(visit, web):
    saves = []
    web.pages["/api"] = lambda: (time.sleep(0.03), saves.append(web.asked[-1]), "rows")[2]
    page = visit("""<button id=load>Load</button><button id=save>Save</button><script>
        load.onclick = async () => {
          for (custom = 0; custom < 40; custom++) await (await fetch("/api?page=" + custom)).text();
        };
        save.onclick = () => fetch("/api?op=save")</script>""")
    page.click("#load")
    assert (page.custom, page.settling) == (40, "quiet")
    page.click("#save")
    assert saves[-1] == "/api?op=save"


def test_a_save_is_waited_for_beside_a_long_poll_of_the_same_path(hasty_env, web):
    def api():
        return web.never() if "listen" in web.asked[-1] else (time.sleep(0.3), "saved")[1]

    web.pages["/api"] = api
    web.pages["/"] = """<script>fetch("/api?op=listen&since=1")</script>
        <button onclick="fetch('/api?op=save').then(r => r.text()).then(t => custom = t)">x"""
    page = Visit(hasty_env)
    eventually(lambda: "listen" in web.asked[-1])
    page.click("button")
    assert (page.custom, page.settling) == ("saved", "assumed")


def test_a_body_that_is_read_as_a_stream_is_waited_for(visit, web):
    def words():
        for word in (b"one ", b"two ", b"three"):
            time.sleep(0.15)
            yield word

    web.pages["/stream"] = lambda: (200, {"Content-Type": "application/x-ndjson"}, words())
    page = visit("""<button onclick="read()">Ask</button><script>custom = "";
        async function read() {
          const {body} = await fetch("/stream");
          for await (const text of body.pipeThrough(new TextDecoderStream())) custom += text;
        }</script>""")
    page.click("button")
    assert (page.custom, page.settling) == ("one two three", "quiet")


def test_work_that_the_browser_does_for_a_page_is_waited_for(visit):
    page = visit("""<button onclick="work()">Go</button>
        <canvas id=c width=2000 height=2000></canvas>
        <script>async function work() {
          const picture = await new Promise(done => c.toBlob(done));
          const {width} = await createImageBitmap(picture);
          await WebAssembly.compile(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]));
          const reader = new FileReader();
          reader.onload = () => custom = [width, reader.result.byteLength];
          reader.readAsArrayBuffer(new Blob([new Uint8Array(2e7)]));
        }</script>""")
    page.click("button")
    assert (page.custom, page.settling) == ([2000, 2e7], "quiet")


def test_a_worker_that_never_stops_talking_is_named(visit, web):
    web.pages["/echo.js"] = 200, SCRIPT, b"onmessage = e => postMessage(e.data)"
    page = visit("""<script>const worker = new Worker("/echo.js");
        (worker.onmessage = () => worker.postMessage("again"))()</script>""")
    page.do("move", x=1, y=1)
    assert "the worker /echo.js" in load_run(page.env.run_dir).step().waited_for


def test_the_real_clock_waits_for_a_debounced_question(web, answers, tmp_path):
    web.pages["/"] = asking("socket", answers) + "<input onkeyup='setTimeout(ask, 300)'>"
    with browser_env(tmp_path, url=web.url, clock="real") as env:
        page = Visit(env)
        page.do("fill", selector="input", text="a")
        assert (len(page.custom), page.settling) == (1, "quiet")


def test_a_service_worker_answers(visit, web):
    web.pages["/sw.js"] = (
        200,
        SCRIPT,
        b"""onactivate = event => event.waitUntil(clients.claim());
        onfetch = e => e.request.url.endsWith("/mail") && e.respondWith(new Response("none"))""",
    )
    page = visit("""<script>navigator.serviceWorker.register("/sw.js")</script>
        <button onclick="fetch('/mail').then(r => r.text()).then(t => custom = t)">Mail""")
    page.click("button")
    assert (page.custom, page.settling) == ("none", "quiet")
    assert page.state["storage"]["service_workers"] == {f"{web.url}/": f"{web.url}/sw.js"}
