"""A proof sees all that a page can store, and a replay presses only what was meant."""

import itertools
import random
import re

import pytest

from forkenv import DriverError, RestoreDiverged, load_run
from support import CYCLES
from support.browser import SCRIPT, Visit, browser_env

pytestmark = pytest.mark.slow

QUICK = {"settle_timeout_s": 0.1}
HELPERS = """
    const stored = (value, key = 1, factory = indexedDB) => new Promise(done => {
      const opening = factory.open("db");
      opening.onupgradeneeded = () => opening.result.createObjectStore("things").put(value, key);
      opening.onsuccess = () => done(opening.result.close());
    });
    const bytes = new TextEncoder().encode(secret);
    const written = async (folder, text) => {
      const file = await (await folder.getFileHandle("f", {create: true})).createWritable();
      await file.write(text); await file.close();
    };"""
# Each way to keep `secret` out of sight, and the part of the state that must give it away.
HIDING_PLACES = {
    "stored(secret)": "storage.indexed_db",
    "stored(new Blob([secret]))": "storage.indexed_db",
    "stored(new File([], secret))": "storage.indexed_db",
    "stored({deep: [bytes.buffer]})": "storage.indexed_db",
    "stored(new Map([[{secret}, 1]]))": "storage.indexed_db",
    "stored(new RegExp(secret))": "storage.indexed_db",
    "stored('same', secret)": "database_keys",
    "crypto.subtle.importKey('raw', bytes, {name: 'HMAC', hash: 'SHA-1'}, true, ['sign'])"
    ".then(stored)": "storage.indexed_db",
    "caches.open('c').then(cache => cache.put('/x', new Response(secret)))": "storage.caches",
    "navigator.storage.getDirectory().then(root => written(root, secret))": "storage.files",
    "navigator.storageBuckets.open('b').then(b => stored(secret, 1, b.indexedDB))": (
        "storage.buckets"
    ),
    "navigator.serviceWorker.register('/sw.js?' + secret)": "storage.service_workers",
    "document.cookie = `a=1; path=/${secret}`": "cookie_scopes",
    "window.name = secret": "window_name",
    "history.replaceState({secret}, '')": "history_state",
    "navigator.clipboard.writeText(secret)": "clipboard",
    "sessionStorage.a = secret; window.open('/plain', '', 'noopener')": "other_tabs",
    "localStorage.a = secret; location = other": "other_origins",
    "stored(secret).then(() => location = other)": "other_origins",
    # Chromium may not report a write of the very task that leaves.
    "sessionStorage.a = secret; setTimeout(() => location = other, 100)": "other_sessions",
}
# The seed picks some for every run of the tests. `make soak` tries them all.
PICKED = list(HIDING_PLACES)
if len(PICKED) > CYCLES:
    PICKED = random.Random(15).sample(PICKED, 5)


@pytest.fixture(scope="module")
def env(_web, tmp_path_factory):
    with browser_env(
        tmp_path_factory.mktemp("proofs"), {"environment": QUICK}, url=_web.url
    ) as env:
        yield env


def hide(env, web, how, secret):
    web.pages |= {"/secret": secret, "/plain": "plain", "/sw.js": (200, SCRIPT, b"")}
    web.pages["/"] = f"""<button onclick="hide()">Hide</button><script>async function hide() {{
        const secret = await (await fetch("/secret")).text(), other = "{web.other_origin}/plain";
        {HELPERS}; {how} }}</script>"""
    page = Visit(env)
    page.click("button")
    return page


@pytest.mark.parametrize("how", PICKED)
def test_one_change_behind_the_proofs_back_is_found(env, web, how):
    hide(env, web, how, "first")
    with env.checkpoint() as point:
        env.restore(point)
        assert (env.proof.level, env.proof.ignored) == ("verified", ())
        web.pages["/secret"] = "other"
        with pytest.raises(RestoreDiverged) as raised:
            env.restore(point)
    assert raised.value.fields
    assert all(field.startswith(f"state.{HIDING_PLACES[how]}") for field in raised.value.fields)


def test_every_hiding_place_shows_in_the_state(env, web):
    for how, where in HIDING_PLACES.items():
        found = hide(env, web, how, "first").state
        for key in where.split("."):
            found = found.get(key, {})
        assert found, how
        assert "failed" not in repr(found), how


@pytest.mark.parametrize("source", ["/plain", "about:blank"])
def test_a_frame_that_is_touched_before_it_loads_leaves_the_proof_whole(env, web, source):
    web.pages["/"] = f"<iframe src={source}></iframe><script>frames[0].document</script>"
    web.pages["/plain"] = """<script>
        navigator.serviceWorker.getRegistrations().then(() => document.write("Workers work"))
        </script>"""
    assert ("Workers work" in Visit(env).outline) == (source == "/plain")
    env.restore(env.checkpoint())
    assert (env.proof.level, env.proof.ignored) == ("verified", ())


def test_a_state_script_that_throws_is_no_evidence(env, web):
    web.pages["/"] = "<script>custom = () => cart.total</script>"
    Visit(env)
    env.restore(env.checkpoint())
    assert (env.proof.level, env.proof.unreadable) == ("partial", ("state.custom",))
    assert "cart is not defined" in env.proof.ignored[0]
    assert "JavaScript memory" in env.proof.not_covered[0]


def test_ids_and_the_state_do_not_depend_on_what_is_hidden(env, web):
    seen = []
    for hidden in ("", "<meta name=a><button hidden>x</button><div><span></span></div>"):
        web.pages["/"] = f"""{hidden}<p>Hi</p><input><input><iframe srcdoc="<input>"></iframe>
            <button>Save</button>"""
        page = Visit(env)
        page.do("click_element", id=page.id_of("button"))
        seen.append((page.outline, page.state))
    assert seen[0] == seen[1]
    page.do("fill", id="4_1", text="x")
    (target,) = load_run(env.run_dir).step().targets
    left, top, width, height = target["box"]
    assert target["id"] == "4_1"
    page.do("click", x=left + width // 2, y=top + height // 2)
    assert page.id_of('textbox value="x" focused') == "4_1"
    assert re.findall(r"\[(\w+)\]", page.outline) == ["1", "2", "3", "4", "4_1", "5"]


def orders(*numbers):
    row = """<tr><td>Order {0}<td><button onclick="fetch('/delete?{0}')">Delete</button>"""
    return f"<table>{''.join(map(row.format, numbers))}</table>"


@pytest.mark.parametrize("by", ["id", "selector", "point"])
def test_a_replay_presses_the_row_that_was_meant_or_nothing(env, web, by):
    def deleted():
        return [path for path in web.asked if path.startswith("/delete")]

    web.pages["/"] = orders(17, 18)
    page = Visit(env)
    if by == "point":
        page.do("click", x=95, y=20)
    else:
        page.do("click_element", **{by: page.id_of("button") if by == "id" else "button"})
    assert deleted() == ["/delete?17"]
    with env.checkpoint() as point:
        for rows, expected in [((16, 17, 18), ["/delete?17"]), ((19, 18), [])]:
            web.pages["/"] = orders(*rows)
            web.asked.clear()
            with pytest.raises(RestoreDiverged) as raised:
                env.restore(point)
            assert deleted() == ([] if by == "point" else expected)
    assert 'cannot tell which element is the button "Delete" in "Order 17' in str(raised.value)


def test_an_action_that_found_nothing_presses_nothing_in_a_replay(env, web):
    web.pages["/"] = orders()
    Visit(env).refused("click_element", selector="button")
    with env.checkpoint() as point, pytest.raises(RestoreDiverged):
        web.pages["/"] = orders(1)
        env.restore(point)
    assert "/delete?1" not in web.asked


def test_volatile_rules_cover_elements_and_the_pixels_of_text(web, tmp_path):
    loads, steady = itertools.count(1), ["steady"]

    def dashboard():
        n = next(loads)
        return f"""<div id=news style="height:70px">{f"<p style='margin:0'>story {n}</p>" * (n % 3)}
            <input name=token value={n}></div><p>😀 {steady[0]}, built   in <b>{n}</b> ms</p>
            <iframe height=50 srcdoc="took {n} ms"></iframe><button>Retry after {n} ms</button>"""

    web.pages["/"] = dashboard
    rules = [{"selector": "#news"}, {"text": r"\d+ ms"}]
    observe = ["screen", "text", "accessibility", "pruned_html", "structured"]
    tables = {"environment": QUICK | {"volatile": [*rules, {"text": r"<b>\d"}], "observe": observe}}
    with browser_env(tmp_path, tables, url=web.url) as env:
        page = Visit(env)
        assert "story 1" in page.text
        page.do("move", x=1, y=1)
        page.click("button")
        with env.checkpoint() as point:
            env.restore(point)
            assert {"state", *observe} == set(env.proof.compared)
            steady[0] = "stoady"
            with pytest.raises(RestoreDiverged) as raised:
                env.restore(point)
    assert {"screen", "text"} <= set(raised.value.fields)


def test_a_volatile_selector_must_be_css(web, tmp_path):
    web.pages["/"] = "page"
    env = browser_env(tmp_path, {"environment": {"volatile": [{"selector": "#"}]}}, url=web.url)
    with env, pytest.raises(DriverError, match="'#' is not a CSS selector"):
        env.reset(0)


def test_forks_are_restored_side_by_side(env, web):
    web.pages["/"] = "<button onclick='this.innerText++'>0</button>"
    Visit(env).click("button")
    forks = env.fork(4)
    try:
        assert [fork.observation["text"] for fork in forks] == ["1"] * 4
        assert {fork.proof.level for fork in forks} == {"verified"}
    finally:
        for fork in forks:
            fork.close()
