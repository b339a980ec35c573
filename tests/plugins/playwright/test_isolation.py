"""What pages can reach and know under the default options. Every server here is the test's own."""

import select
import socket
from pathlib import Path

import pytest

from forkenv import DriverError, from_config
from support import descendants, need, write
from support.browser import Visit, Web, need_chromium

need_chromium()
pytestmark = [pytest.mark.slow, pytest.mark.loopback_only]
EVERY_WAY = """
    <a href="http://127.0.0.1:PORT/">Out</a>
    <link rel=preconnect href="http://127.0.0.1:PORT"><link rel=prefetch href="//localhost:PORT/">
    <script>
      const ask = (host) => Promise.allSettled([
        fetch(`http://${host}/`),
        new Promise((end) => (new WebSocket(`ws://${host}`).onerror = end)),
        new Promise((end) => (new EventSource(`http://${host}`).onerror = end)),
        new WebTransport(`https://${host}`).ready,
      ]);
      async function tryAll() {
        for (const name of ["127.0.0.1", "localhost", "a.localhost", "2130706433", "0.0.0.0"]) {
          const host = `${name}:PORT`;
          const code = `(${ask})("${host}").then(() => postMessage(0))`;
          const worker = new Worker(URL.createObjectURL(new Blob([code])));
          await Promise.all([ask(host), new Promise((end) => (worker.onmessage = end))]);
          navigator.sendBeacon(`http://${host}`);
          for (const tag of ["iframe", "img", "script"]) {
            document.body.append(Object.assign(document.createElement(tag), { src: `//${host}` }));
          }
        }
        const urls = ["stun:127.0.0.1:PORT", "turn:127.0.0.1:PORT?transport=tcp"];
        const iceServers = [{ urls, username: "a", credential: "b" }];
        const peer = new RTCPeerConnection({ iceServers });
        peer.createDataChannel("");
        await peer.setLocalDescription();
        window.tried = true;
      }
    </script>
    <button onclick="tryAll()">Try</button>
"""


def with_defaults(folder, **options):
    manifest = write(folder / "task.toml", 'environment.driver = "playwright"')
    overrides = {"environment": {"options": options, "observe": ["text"]}}
    return from_config(manifest, overrides=overrides, record=False)


@pytest.mark.parametrize("browser", ["chromium-headless-shell", "chromium"])
def test_a_served_page_reaches_no_other_port(tmp_path, browser):
    need(browser)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(tcp.getsockname())
        port = str(tcp.getsockname()[1])
        write(tmp_path / "site/index.html", EVERY_WAY.replace("PORT", port))
        with with_defaults(tmp_path, serve=str(tmp_path / "site"), browser=browser) as env:
            page = Visit(env)
            page.click("button")
            for _ in range(100):
                page.do("wait", seconds=0.3)
                if tried := env.world.driver.read("window.tried"):
                    break
            assert tried
            assert select.select([tcp, udp], [], [], 0.5)[0] == []
            assert "not an allowed host" in page.refused("goto", url=f"http://localhost:{port}")
            assert "not an allowed host" in page.refused("click_element", selector="a")
        assert select.select([tcp, udp], [], [], 0)[0] == []


def test_a_site_reaches_the_port_of_its_url_and_no_redirect_leads_beyond(tmp_path):
    with Web() as second, Web() as other:
        second.pages = {"/": "Second", "/hop": (302, {"Location": other.url}, b"")}
        with with_defaults(tmp_path, serve=str(tmp_path), url=second.url) as env:
            page = Visit(env)
            assert page.text == "Second"
            assert "not an allowed host" in page.refused("goto", url="/hop")
        assert other.asked == []


def test_crypto_is_seeded_only_on_the_environments_own_site(web, tmp_path):
    web.pages["/"] = keys = """<body><script>
        document.write(crypto.randomUUID(), " ", crypto.getRandomValues(new BigUint64Array(1)))
    </script>"""
    write(tmp_path / "site/index.html", keys)
    with with_defaults(tmp_path, serve=str(tmp_path / "site"), allow_hosts=[web.host]) as env:
        own, live = [], []
        for _ in range(2):
            page = Visit(env)
            own += page.text.split()
            page.do("goto", url=web.url)
            live += page.text.split()
    assert (len(set(own)), len(set(live))) == (2, 4)


@pytest.mark.parametrize("browser", ["chromium-headless-shell", "chromium"])
def test_a_browser_that_may_reach_other_computers_uses_its_sandbox(web, tmp_path, browser):
    need(browser)
    web.pages["/"] = "Live"
    with with_defaults(tmp_path, url=web.url, browser=browser) as env:
        assert Visit(env).text == "Live"
        renderers = [one for one in descendants() if "--type=renderer" in " ".join(one.cmdline())]
        ours = Path("/proc/self/ns/pid").readlink()
        assert renderers
        assert ours not in {Path(f"/proc/{one.pid}/ns/pid").readlink() for one in renderers}


def test_a_browser_without_a_usable_sandbox_is_refused_with_the_mend(tmp_path):
    browser = write(tmp_path / "browser", "#!/bin/sh\necho 'No usable sandbox!' >&2; exit 1")
    browser.chmod(0o755)
    with (
        with_defaults(tmp_path, browser=str(browser)) as env,
        pytest.raises(DriverError, match="chromium_sandbox = false"),
    ):
        env.reset(0)
