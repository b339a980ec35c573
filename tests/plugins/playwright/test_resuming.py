import json
import shutil
import time

import pytest

from forkenv import DriverError, NotResumable, RestoreDiverged, from_config, load_run, play
from support import EXAMPLES, command, write
from support.browser import Visit, browser_env, need_chromium

need_chromium()
pytestmark = pytest.mark.slow

SHOP = EXAMPLES / "shop"
QUICK = {"environment": {"settle_timeout_s": 0.3}}


@pytest.fixture(scope="module")
def shop_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("shop") / "run"
    ran = command("forkenv", "run", SHOP, "--condition", "false-bargain", "--out", out, "--json")
    assert json.loads(ran.stdout)["passed"], ran.stderr
    return load_run(out)


def test_the_treatment_changes_the_page_and_not_the_database(shop_run):
    first = shop_run.steps[0]
    assert "€89.00 €19.00" in first.observation["accessibility"]
    assert first.state["server"]["shop_db"]["products"][1]["cents"] == 8900


def test_the_shop_resumes_in_another_process_and_is_finished_there(shop_run, tmp_path):
    ran = command("forkenv", "resume", shop_run.path, "--step", 6, "--out", tmp_path / "on")
    assert ran.returncode == 0, ran.stderr
    assert "verified: step 6" in ran.stdout + ran.stderr
    state = load_run(tmp_path / "on").step(6).state
    assert [row["quantity"] for row in state["server"]["shop_db"]["cart"]] == [2, 1]
    assert state["forms"] == {"name": "Ada Lovelace", "address": "", "shipping": "express"}
    assert state["custom"]["edits"] == len("Ada Lovelace") + 1


def test_forks_have_the_scroll_the_counter_and_a_server_each(shop_run):
    env, _ = shop_run.resume(step=3)
    with env:
        assert {"state", "screen"} <= set(env.proof.compared)
        state = load_run(env.run_dir).step().state
        assert state["scroll"][1] > 0 and state["custom"]["adds"] == 3
        (fork,) = env.fork(1)
        with fork:
            fork.step({"type": "click_element", "selector": "#product-11 button"})
            assert play(env).passed
            carts = [load_run(e.run_dir).step().state["server"]["shop_db"] for e in (env, fork)]
    assert [(len(db["cart"]), len(db["orders"])) for db in carts] == [(0, 1), (3, 0)]


def test_the_shop_passes_the_conformance_check():
    ran = command("integrate", "check", SHOP, "--restore-points", 1)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_a_server_with_randomness_of_its_own_diverges(tmp_path):
    shop = shutil.copytree(SHOP, tmp_path / "shop")
    source = shop / "app/shop.py"
    source.write_text(source.read_text().replace('os.environ.get("SEED")', ""))
    with from_config(shop, overrides=QUICK) as env:
        env.reset(0)
        env.step(env.task.actions[0])
        with pytest.raises(RestoreDiverged, match=r"at step 0: state\.cookies\.visitor") as raised:
            env.restore(env.checkpoint())
    assert "state.server.shop_db.cart.0.visitor" in str(raised.value)


def test_a_worker_is_not_seeded_and_diverges_though_the_pixels_match(web, tmp_path):
    web.pages["/w.js"] = 200, {"Content-Type": "text/javascript"}, b"postMessage(Math.random())"
    web.pages["/"] = "<script>new Worker('/w.js').onmessage = e => custom = e.data</script>"
    with browser_env(tmp_path, QUICK, url=web.url) as env:
        page = Visit(env)
        while page.custom is None:
            page.do("wait", seconds=0)
        with pytest.raises(RestoreDiverged) as raised:
            env.restore(env.checkpoint())
    assert raised.value.fields == ("state.custom",)


def test_an_unsettled_run_with_pauses_replays_to_the_same_world(tmp_path):
    write(tmp_path / "site/data.json", "[1, 2]")
    write(
        tmp_path / "site/index.html",
        """<style>@keyframes spin {to {rotate: 360deg}} #s {animation: spin 1.7s infinite linear}
        </style><div id=s style="width:60px">spin</div><button onclick="add()">Add</button>
        <input><p id=t></p><div style="height:2000px"></div><script>
        custom = [];
        setInterval(() => t.innerText = new Date().toISOString() + Math.random(), 130);
        async function add() {
          const data = await (await fetch("data.json")).json();
          setTimeout(() => {
            custom.push([data, crypto.randomUUID(), performance.now(), history.length]);
            history.pushState(null, "", "#" + custom.length);
            t.before(Object.assign(document.createElement("button"), {onclick: add}));
          }, Math.random() * 900);
        }</script>""",
    )
    with browser_env(tmp_path, serve=str(tmp_path / "site")) as env:
        env.reset(5)
        env.step([{"type": "click_element", "selector": "button"}] * 2)
        time.sleep(0.3)
        seen = env.capture_observation()
        newest = seen["accessibility"].split("] button")[-2].rpartition("[")[2]
        env.step({"type": "click_element", "id": newest})
        env.step({"type": "fill", "selector": "input", "text": "half"})
        env.step({"type": "scroll", "dy": 1}, settle=True)
    run = load_run(env.run_dir)
    assert len(run.step().state["custom"]) == 3
    resumed, _ = run.resume()
    with resumed:
        compared = {"state", "screen", "text", "html", "accessibility", "structured"}
        assert (set(resumed.proof.compared), resumed.proof.ignored) == (compared, ())


def test_an_episode_that_was_loaded_ahead_is_like_any_other(tmp_path):
    write(
        tmp_path / "site/index.html",
        """<a href=index.html target=_blank>Tab</a><script>localStorage.loads += "+";
        custom = () => [Date.now(), first]; const first = Math.random()</script>""",
    )
    with browser_env(tmp_path, serve=str(tmp_path / "site")) as env:
        episodes = []
        for seed in (1, 1, 1, 1, 2, 1):
            page = Visit(env, seed)
            page.click("a")
            episodes.append(page.state)
    assert [state == episodes[0] for state in episodes] == [True] * 4 + [False, True]


def test_a_site_that_we_did_not_start_is_replayed_only_with_consent(web, tmp_path):
    manifest = f'[environment]\ndriver = "playwright"\noptions.url = "{web.url}"'
    env = from_config(write(tmp_path / "outside.toml", manifest))
    with env, pytest.raises(NotResumable, match='restore = "replay"'):
        env.checkpoint()


def test_named_data_is_copied_afresh_and_never_changed(tmp_path):
    note = write(tmp_path / "data/note.txt", "first")
    run = 'echo again >> "$DATA/note.txt"; cd "$DATA"; python -m http.server -b 127.0.0.1 $PORT'
    server = {"run": run, "folder": str(note.parent), "data": str(note)}
    with browser_env(tmp_path, server=server, url="note.txt") as env:
        assert [Visit(env).text for _ in range(2)] == ["firstagain"] * 2
    assert note.read_text() == "first"


def test_a_server_that_does_not_start_is_quoted(tmp_path):
    server = {"run": "echo no database >&2; exit 4", "folder": str(tmp_path)}
    env = browser_env(tmp_path, server=server)
    with env, pytest.raises(DriverError, match=r"(?s)ended with status 4.*no database"):
        env.reset(0)
