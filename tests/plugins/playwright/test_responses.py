import base64
import gzip
import hashlib
import re

import pytest

from forkenv import InterventionError, ManifestError, Moment, Response, load_run
from forkenv_playwright.edit_element import EditElement
from forkenv_playwright.network.responses import charset_of
from support import write
from support.browser import Visit, Web, browser_env, need_chromium

HTML = {"Content-Type": "text/html"}
PRICE = {"type": "replace_text", "on": "response", "old": "10 EUR", "new": "99 EUR"}
CAFE = {"type": "replace_text", "on": "response", "old": "café", "new": "thé € 中"}
BADGE = {"type": "edit_element", "selector": "li:nth-child(2) > .badge", "text": "<Best>"}


@pytest.fixture(scope="module")
def _edited(tmp_path_factory):
    need_chromium()
    folder, tables = tmp_path_factory.mktemp("edited"), {"interventions": [PRICE, CAFE, BADGE]}
    with Web() as web, browser_env(folder, tables, url=web.url) as env:
        yield web, env


@pytest.fixture
def edited(_edited):
    web, env = _edited

    def open_pages(pages):
        web.pages = pages
        return Visit(env)

    open_pages.web = web
    return open_pages


@pytest.mark.slow
class TestInTheBrowser:
    def test_scripts_never_see_the_original(self, edited):
        page = edited({"/": "<p id=p>10 EUR</p><script>custom = p.innerText</script>"})
        assert page.custom == page.text == "99 EUR"

    def test_through_redirects_and_a_posted_form(self, edited):
        page = edited(
            {
                "/": (302, {"Location": "/form", "Set-Cookie": "hop=1"}, b""),
                "/form": "<form method=post action=/buy>10 EUR <button>Buy</button></form>",
                "/buy": (303, {"Location": "/paid"}, b""),
                "/paid": (200, HTML | {"Set-Cookie": "paid=1"}, b"paid 10 EUR"),
            }
        )
        assert (page.text, page.facts["url"]) == ("99 EUR Buy", f"{edited.web.url}/form")
        page.click("button")
        assert (page.text, page.facts["url"]) == ("paid 99 EUR", f"{edited.web.url}/paid")
        assert page.state["cookies"] == {"hop": "1", "paid": "1"}

    def test_gzip(self, edited):
        zipped = 200, HTML | {"Content-Encoding": "gzip"}, gzip.compress(b"only 10 EUR")
        assert edited({"/": zipped}).text == "only 99 EUR"

    @pytest.mark.parametrize(
        ("content_type", "head"),
        [("text/html; charset=ISO-8859-1", ""), ("text/html", "<meta charset=latin1>")],
    )
    def test_latin_1(self, edited, content_type, head):
        body = f"{head}<ul><li>naïve café<li><b class=badge>ü</b></ul>".encode("latin-1")
        page = edited({"/": (200, {"Content-Type": content_type}, body)})
        assert page.text == "naïve thé € 中\n<Best>"

    def test_fetches_frames_and_new_tabs(self, edited):
        page = edited(
            {
                "/": f"""<a href=/other target=_blank>Tab</a>
                    <iframe src={edited.web.other_origin}/other></iframe>
                    <script>fetch("/api").then(r => r.json()).then(v => custom = v)</script>""",
                "/api": (200, {"Content-Type": "application/json"}, b'["10 EUR"]'),
                "/other": "10 EUR",
            }
        )
        assert (page.custom, page.text) == (["99 EUR"], "Tab\n99 EUR")
        page.click("a")
        assert (page.facts["active_tab"], page.text) == (1, "99 EUR")

    def test_hashes_that_pin_a_script_do_not_drop_the_edit(self, edited):
        inline, outside = "custom = ['10 EUR']", "custom.push('10 EUR')"
        pin_inline, pin_outside = (
            f"sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}"
            for code in (inline, outside)
        )
        body = f'<script>{inline}</script><script src=/a.js integrity="{pin_outside}"></script>'
        policy = {"Content-Security-Policy": f"script-src 'self' '{pin_inline}'"}
        script = 200, {"Content-Type": "text/javascript"}, outside.encode()
        page = edited({"/": (200, HTML | policy, body.encode()), "/a.js": script})
        assert page.custom == ["99 EUR", "99 EUR"]

    def test_a_python_function_runs_once_and_its_edit_is_replayed(self, tmp_path):
        write(tmp_path / "site/index.html", "<p>plain</p><a href=index.html>Again</a>")
        write(
            tmp_path / "edits.py",
            """
            import os
            def stamp(response):
                return response.with_text(response.text.replace("plain", os.urandom(8).hex()))
            """,
        )
        stamp = {"type": "python", "on": "response", "function": f"{tmp_path}/edits.py:stamp"}
        with browser_env(tmp_path, {"interventions": [stamp]}, serve=str(tmp_path / "site")) as env:
            page = Visit(env)
            page.click("a")
        resumed, seen = load_run(env.run_dir).resume()
        with resumed:
            assert resumed.proof.level == "verified"
            assert seen["text"] == page.text != "plain\nAgain"

    def test_a_function_that_raises_fails_the_same_step(self, web, tmp_path):
        web.pages["/"] = "page"
        write(tmp_path / "broken.py", "def edit(response): raise KeyError('oops')")
        broken = {"type": "python", "on": "response", "function": f"{tmp_path}/broken.py:edit"}
        env = browser_env(tmp_path, {"interventions": [broken]}, url=web.url)
        with env, pytest.raises(InterventionError, match="at step 0: KeyError"):
            env.reset(0)


def apply(page, content_type="text/html", **fields):
    response = Response("http://127.0.0.1/shop", 200, content_type, page.encode())
    return EditElement(**fields).apply(response, Moment(0, 0, 0, {})).text


@pytest.mark.parametrize(
    ("fields", "body"),
    [
        ({"text": "a < b"}, '<p class="x" id="i">a &lt; b</p>'),
        ({"html": "<i>new</i>"}, '<p class="x" id="i"><i>new</i></p>'),
        ({"remove": True}, ""),
        (
            {"attributes": {"id": False, "title": '"'}},
            '<p class="x" title="&quot;"><b class="x" title="&quot;">old</b></p>',
        ),
    ],
)
def test_edit_element(fields, body):
    page = "<!doctype html><p class=x id=i><b class=x>old</b>"
    expected = f"<!DOCTYPE html><html><head></head><body>{body}</body></html>"
    assert apply(page, selector=".x, p", **fields) == expected


@pytest.mark.parametrize(
    "selector",
    [
        ":is(.card, .row) b",
        ":where(.card):has(form) b",
        "body :is(.card) b",
        "i,:not(html, body, p) b",
        """[title=" :is(x)"] b""",
    ],
)
def test_edit_element_finds_what_lies_deep_in_a_match(selector):
    page = "<div class=card title=' :is(x)'><p><b>old</b></p><form></form></div><p><b>other</b>"
    edited = apply(page, selector=selector, text="new")
    assert re.findall(r"<b>(\w+)", edited) == ["new", "other"]


def test_edit_element_leaves_other_responses_byte_for_byte():
    assert apply("<p>a", selector="b", text="x") == "<p>a"
    assert apply("<p>a", selector="p", text="a") == "<p>a"
    assert apply("<p>a", selector="p", text="x", url="*/cart") == "<p>a"
    assert apply("<p>a", "application/json", selector="p", text="x") == "<p>a"


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"selector": "p[", "text": "x"}, "not a CSS selector"), ({"selector": "p"}, "give one of")],
)
def test_a_wrong_edit_element_is_refused_before_anything_starts(tmp_path, fields, message):
    with pytest.raises(ManifestError, match=message):
        browser_env(tmp_path, {"interventions": [{"type": "edit_element", **fields}]})


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        ("text/html; charset=UTF-8", b"<meta charset=latin1>", "utf-8"),
        ("text/html", b'<meta http-equiv=content-type content="text/html; charset=sjis">', "cp932"),
        ("text/html; charset=latin1", b"\xef\xbb\xbf", "utf-8"),
        ("text/html; charset=nonsense", b"", "cp1252"),
        ("application/json", b"", "utf-8"),
    ],
)
def test_charset(content_type, body, expected):
    assert charset_of(content_type, body) == expected
