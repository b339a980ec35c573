import http.client
import re
import shutil
from pathlib import Path

import pytest

from forkenv import DriverError, InputError, RequirementError
from forkenv_playwright.chromium import launching
from forkenv_playwright.driver import Playwright
from forkenv_playwright.network.folder_server import FolderServer
from forkenv_playwright.network.hosts import Hosts
from support import command, need, write
from support.browser import Visit, Web, browser_env, need_chromium

need_chromium()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "index.html"}, "name their folder with serve"),
        ({"url": "file:///tmp/page.html"}, "not an http or https URL"),
        ({"serve": "missing"}, "is not a folder"),
        ({"serve": ".", "url": "indx.html"}, 'Did you mean "index.html"'),
        ({"serve": ".", "server": {"run": "true", "folder": "."}}, "either serve or server"),
        ({"uploads": ["missing.txt"]}, "is not a file"),
        ({"allow_hosts": ["http://shop.test"]}, "is not a host"),
        ({"url": "http://shop.test/"}, "shop.test is not an allowed host"),
        ({"browser": "no-such-browser"}, "is not a program here"),
        ({"start_time": "noon"}, "start_time"),
    ],
)
def test_wrong_options_are_refused_before_anything_starts(tmp_path, options, message):
    write(tmp_path / "index.html", "")
    with pytest.raises(InputError, match=message):
        browser_env(tmp_path, **options)


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://shop.test/a", True),
        ("http://SHOP.test:81", True),
        ("http://shop.test.evil.test", False),
        ("http://shop.test@evil.test", False),
        ("https://img.cdn.test", True),
        ("https://cdn.test", False),
        ("http://localhost:8000", True),
        ("http://localhost:8001", False),
        ("http://127.0.0.1/", True),
    ],
)
def test_host_patterns(url, allowed):
    hosts = Hosts(("shop.test", "*.cdn.test", "localhost:8000"), has_site=True)
    assert hosts.allows(url) is allowed


def test_the_served_folder_is_all_that_is_served(tmp_path):
    write(tmp_path / "site/inner/page.html", "page")
    (tmp_path / "site/link.txt").symlink_to(write(tmp_path / "secret.txt", "secret"))
    server = FolderServer(tmp_path / "site")

    def status(path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            return response.status

    try:
        assert status("/inner/page.html") == 200
        outside = ["/../secret.txt", "/%2e%2e/secret.txt", "/link.txt", "/inner/", "/a%00"]
        assert {status(path) for path in outside} == {404}
        assert status("/inner/page.html", Host="other.test") == 404
    finally:
        server.close()


@pytest.mark.slow
def test_the_allow_list_holds_for_links_redirects_and_scripts(web, tmp_path):
    with Web() as other:
        web.pages["/hop"] = 302, {"Location": other.url}, b""
        write(
            tmp_path / "site/index.html",
            f"""<a href={other.url}>Out</a><img src={other.url}/i><iframe src={other.url}></iframe>
            <script>fetch("{other.url}").catch(() => custom = "blocked");
            new WebSocket("ws://{other.host}")</script>""",
        )
        with browser_env(tmp_path, serve=str(tmp_path / "site"), allow_hosts=[web.host]) as env:
            page = Visit(env)
            assert (page.facts["url"], page.custom) == ("http://127.0.0.1/", "blocked")
            blocked = f"{other.host} is not an allowed host"
            assert blocked in page.refused("goto", url=other.url)
            assert blocked in page.refused("click_element", selector="a")
            assert blocked in page.refused("goto", url=f"{web.url}/hop")
            page.do("goto", url="/")
        assert (web.asked, other.asked) == (["/hop"], [])


@pytest.mark.slow
def test_a_first_page_or_a_script_that_is_broken_is_an_error(tmp_path):
    with Web() as gone:
        pass
    with browser_env(tmp_path, url=gone.url) as env, pytest.raises(DriverError, match="REFUSED"):
        env.reset(0)
    env = browser_env(tmp_path, record=False, state_script="cart.(")
    with env, pytest.raises(DriverError, match="state_script is not a JavaScript"):
        env.reset(0)


@pytest.mark.slow
@pytest.mark.parametrize("clock", ["controlled", "real"])
def test_the_episode_begins_when_the_first_page_shows_the_named_element(web, tmp_path, clock):
    web.pages["/"] = "<p hidden id=p>Ready</p><script>setTimeout(() => p.hidden = 0, 1600)</script>"
    with browser_env(tmp_path, url=web.url, wait_for="#p", clock=clock, action_timeout_s=3) as env:
        assert Visit(env).text == "Ready"
        env.restore(env.checkpoint())
        assert env.proof.level == "verified"
        web.pages["/"] = "<p hidden id=p>Never</p>"
        with pytest.raises(DriverError, match="did not show '#p' within 3 s"):
            env.reset(0)


@pytest.mark.slow
def test_the_full_chromium_with_a_locale_and_a_start_time(tmp_path):
    need("chromium")
    write(
        tmp_path / "site/index.html", "<input><script>custom = new Date().toLocaleString()</script>"
    )
    options = {"locale": "de-DE", "timezone": "Europe/Berlin", "start_time": "2030-07-01T10:00Z"}
    site = {"serve": str(tmp_path / "site"), "allow_hosts": []}
    with browser_env(tmp_path, browser=shutil.which("chromium"), **site, **options) as env:
        page = Visit(env)
        page.do("fill", selector="input", text="a")
        assert (page.custom, page.image.size) == ("1.7.2030, 12:00:00", (400, 300))
        env.restore(env.checkpoint())
        assert env.proof.level == "verified"


@pytest.mark.parametrize(
    ("options", "reaches_outside"),
    [
        ({}, False),
        ({"url": "http://localhost:8000", "allow_hosts": ("localhost:8000",)}, False),
        ({"url": "https://shop.test"}, True),
        ({"allow_hosts": ("*",)}, True),
    ],
)
def test_in_a_sandbox_only_a_named_outside_host_is_a_side_effect(options, reaches_outside):
    driver = Playwright(**options)
    assert bool(driver.traits("gvisor").side_effects) == reaches_outside
    assert driver.traits("local").side_effects


def test_playwrights_headless_shell_is_found_without_its_full_browser(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(
        launching, "_playwrights_chromium", launching._playwrights_chromium.__wrapped__
    )
    listing = command("playwright", "install", "--dry-run", "--only-shell", "chromium").stdout
    home = Path(re.search(r"\S+chromium_headless_shell-\d+", listing)[0])
    shell = write(home / "chrome-headless-shell-linux64/chrome-headless-shell", "")
    assert launching.find_chromium(None, headless=True) == str(shell)
    with pytest.raises(RequirementError, match="no Chromium was found"):
        launching.find_chromium(None, headless=False)
