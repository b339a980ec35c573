import time

import pytest

from support.browser import Visit, browser_env

pytestmark = pytest.mark.slow

START = 1767603600000  # 2026-01-05T09:00:00Z


def slowly(page, seconds=0.3):
    return lambda: (time.sleep(seconds), page)[1]


def test_time_moves_only_with_actions_and_goes_on_across_pages(visit, web):
    clock = "<script>custom = () => [Date.now(), +new Date, performance.now(), Date()]</script>"
    web.pages["/next"] = clock
    page = visit(clock)
    assert page.custom[:3] == [START + 1000, START + 1000, 1000]
    page.env.capture_observation()
    page.env.checkpoint().release()
    page.do("wait", seconds=3600)
    page.do("goto", url="/next")
    assert page.custom[:3] == [START + 3602_000, START + 3602_000, 1000]
    assert page.custom[3].startswith("Mon Jan 05 2026 10:00:02")


def test_timers_and_requests_interleave_in_one_order(visit, web):
    web.pages["/slow"] = slowly("answer")
    page = visit("""<button onclick="go()">Go</button><script>
        custom = [];
        const note = what => custom.push([what, performance.now() - 1000]);
        function go() {
          setTimeout(note, 30, "timer");
          setTimeout(note, 1500, "next action");
          clearTimeout(setTimeout(note, 5, "never"));
          requestAnimationFrame(() => note("frame"));
          setTimeout(async () => {
            note(await (await fetch("/slow")).text());
            setTimeout(note, 0, "drawn");
          }, 20);
        }</script>""")
    page.click("button")
    assert page.custom == [["frame", 8], ["answer", 20], ["drawn", 20], ["timer", 30]]
    page.do("move", x=0, y=0)
    assert page.custom[4:] == [["next action", 1500]]


def test_css_animations_follow_the_clock(visit):
    page = visit("""<style>div {width: 0; height: 20px; background: red; transition: 4s linear}
        </style><button onclick="bar.style.width = '200px'">Go</button>
        <div id=bar ontransitionend="window.ended = performance.now()"></div>
        <script>custom = () => [bar.offsetWidth, window.ended]</script>""")
    page.click("button")
    assert page.custom == [50, None]
    page.do("wait", seconds=10)
    assert page.custom == [200, 5000]


SPINNERS = {
    "css": "box.innerHTML = SPINNER; spinner = box.lastChild",
    "shadow": "root = box.attachShadow({mode: 'open'}); root.innerHTML = SPINNER;"
    " spinner = root.lastChild",
    "script": "spinner = box; box.animate({opacity: [0, 1]}, {duration: 5e3, iterations: 1 / 0})",
}


@pytest.mark.parametrize("kind", SPINNERS)
def test_a_spinner_stands_still_while_its_request_is_awaited(visit, web, kind):
    web.pages["/slow"] = slowly("answer")
    page = visit(f"""<button onclick="go()">Go</button><div id=box>Loading</div><script>
        const SPINNER = `<style>@keyframes fade {{to {{opacity: 0}}}}</style>
            <p style="animation: fade 5s infinite">Loading</p>`;
        let spinner, atTheAnswer;
        const phase = () => spinner?.getAnimations()[0].currentTime;
        custom = () => [atTheAnswer, phase()];
        async function go() {{
          {SPINNERS[kind]};
          await fetch("/slow");
          atTheAnswer = phase();
        }}</script>""")
    page.click("button")
    assert page.custom == [0, 1000]


def test_pages_that_spin_on_the_clock_or_set_dated_cookies_work(visit):
    page = visit("""<script>
        for (const end = Date.now() + 50; Date.now() < end;);
        (function again() { setTimeout(again) })();
        setTimeout(() => { throw Error("its own") });
        document.cookie = "a=1; expires=" + new Date(Date.now() + 864e5).toUTCString();
        document.cookie = "b=1; expires=" + new Date(Date.now() - 864e5).toUTCString();
        </script>""")
    assert page.state["cookies"] == {"a": "1"}


def test_randomness_follows_the_seed_and_differs_between_pages(visit):
    dice = """<script>custom = [Math.random(), crypto.randomUUID(),
        ...crypto.getRandomValues(new Uint32Array(1))]</script>"""
    first, other = visit(dice, seed=1).custom, visit(dice, seed=2).custom
    page = visit(dice, seed=1)
    assert page.custom == first
    page.do("goto", url="/")
    for different in (other, page.custom):
        assert all(a != b for a, b in zip(first, different, strict=True))


POLLS = {
    "timer": "setInterval(() => fetch('/now?' + Math.random()), 100)",
    "chain": "(async () => { for (let n = 0;; n++) await (await fetch('/now?' + n)).text() })()",
    "held": "(async () => { for (;;) await fetch('/never') })(); new EventSource('/never')",
}


@pytest.mark.parametrize("clock", ["controlled", "real"])
def test_a_page_that_polls_for_ever_still_settles(web, tmp_path, clock):
    web.pages |= {"/now": "ok", "/never": web.never, "/slow": slowly("answered", 0.2)}
    button = (
        "<button onclick=\"fetch('/slow').then(r => r.text()).then(t => custom = t)\">x</button>"
    )
    tables = {"environment": {"settle_timeout_s": 20}}
    with browser_env(tmp_path, tables, url=web.url, clock=clock, patience_s=2) as env:
        for name, script in POLLS.items():
            web.pages["/"] = f"{button}<script>{script}</script>"
            page = Visit(env)
            page.click("button")
            # A request that is still open was given up on, and the step must say so.
            assert page.settling == ("quiet" if name == "timer" else "assumed"), name
            assert page.custom == "answered", name


def test_a_server_that_never_answers_is_a_refusal(web, tmp_path):
    web.pages |= {"/": "<a href=/never>Stuck</a>", "/never": web.never}
    with browser_env(tmp_path, url=web.url, action_timeout_s=3) as env:
        page = Visit(env)
        assert "still busy after 3 s" in page.refused("click_element", selector="a")
        assert page.text == "Stuck"


def test_the_real_clock_is_left_alone(web, tmp_path):
    web.pages |= {
        "/": "<a href=/two target=_blank>x</a>",
        "/two": "<script>custom = Date.now</script>",
    }
    with browser_env(tmp_path, url=web.url, clock="real") as env:
        page = Visit(env)
        before = time.time()
        page.click("a")
        assert before - 1 <= page.custom / 1000 <= time.time() + 1
        assert "clock_ms" not in page.state


def test_a_shared_workers_script_is_not_waited_for_once_it_has_come(web, tmp_path):
    web.pages["/w.js"] = 200, {"Content-Type": "text/javascript"}, b"onconnect = () => {}"
    web.pages["/"] = """<button onclick="new SharedWorker('/w.js')">Start</button>"""
    with browser_env(tmp_path, url=web.url, patience_s=3600) as env:
        assert Visit(env).click("button")["ok"]
