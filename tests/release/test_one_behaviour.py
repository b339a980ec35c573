"""The same pointer and keyboard cases on every backend, read back from an application."""

import contextlib
import itertools
import re
from typing import NamedTuple

import pytest

from forkenv import from_config
from support import eventually, need, vm, write
from support.browser import browser_env, need_chromium
from support.modal_service import modal_standin
from support.osworld_guest import Guest

pytestmark = pytest.mark.slow
MODAL = pytest.param("modal", marks=pytest.mark.loopback_only)


class Received(NamedTuple):
    """An event such as "+left 3,4" or "-shift", with the application's own time for it."""

    what: str
    ms: float


def clicked(button, x, y, count=1):
    return [f"+{button} {x},{y}", f"-{button} {x},{y}"] * count


def chord(*keys):
    return [f"+{key}" for key in keys] + [f"-{key}" for key in reversed(keys)]


def click(x, y, **more):
    return {"type": "click", "x": x, "y": y, **more}


def key(keys, kind="key"):
    return {"type": kind, "keys": keys}


def typed(text):
    return {"type": "type", "text": text}


def cases(right, bottom):
    corners = [(0, 0), (right, 0), (0, bottom), (right, bottom)]
    move = {"type": "move", "x": 77, "y": 88}
    return {
        "left": ([click(101, 102)], clicked("left", 101, 102)),
        "middle": ([click(103, 104, button="middle")], clicked("middle", 103, 104)),
        "right": ([click(105, 106, button="right")], clicked("right", 105, 106)),
        "double": ([click(201, 202, count=2)], clicked("left", 201, 202, 2)),
        "triple": ([{"mouse": {"triple_click": [301, 202]}}], clicked("left", 301, 202, 3)),
        "drag": (
            [{"type": "drag", "path": [[100, 200], [150, 220], [333, 111]]}],
            ["+left 100,200", "-left 333,111"],
        ),
        "held button": (
            [move, {"type": "mouse_down"}, move | {"x": 99}, {"type": "mouse_up"}],
            ["+left 77,88", "-left 99,88"],
        ),
        "scroll down": ([move | {"type": "scroll", "dy": 3}], ["scroll down"] * 3),
        "scroll up": ([move, {"mouse": {"scroll": -2}}], ["scroll up"] * 2),
        "scroll right": ([move | {"type": "scroll", "dx": 2}], ["scroll right"] * 2),
        "scroll left": ([move | {"type": "scroll", "dx": -1}], ["scroll left"]),
        "edges": (
            [click(*corner) for corner in corners],
            [event for corner in corners for event in clicked("left", *corner)],
        ),
        "chord": ([key("Ctrl+Alt+J")], chord("ctrl", "alt", "j")),
        "shifted symbol": ([key("<")], chord("shift", "<")),
        "lines and tabs": (
            [typed("a\tb\n")],
            [*chord("a"), *chord("tab"), *chord("b"), *chord("enter")],
        ),
        "held key": (
            [key("shift", "key_down"), click(90, 91), key("b"), key("shift", "key_up")],
            ["+shift", *clicked("left", 90, 91), *chord("B"), "-shift"],
        ),
        "spellings": (
            [key(name) for name in ("Return", "ENTER", "Page_Down", "pgdn", "esc", "cmd", "Win")],
            [
                event
                for name in ("enter", "enter", "pagedown", "pagedown", "escape", "meta", "meta")
                for event in chord(name)
            ],
        ),
    }


# Each is typed after its first keys and before its last, and must arrive key by key as it is.
TEXTS = {
    "symbols": ([], "<a b='c'>~|\\\"$", []),
    "a letter with no key": ([], "é", []),
    "Cyrillic and Greek": ([], "Щука λΩ", []),
    "Chinese, Arabic and emoji": ([], "你好 سم 🙂", []),
    "with CapsLock on": ([key("capslock")], "aB1é", [key("capslock")]),
    "with Shift held": ([key("shift", "key_down")], "aB1é", [key("shift", "key_up")]),
}
# The steps, the events whose spacing matters, and the least time between them in milliseconds.
PAUSES = {
    "a key is held": ([key("f7")], r"[+-]f7", 30),
    "a button is held": ([click(350, 250)], r"[+-]left", 30),
    "the keys of a code are apart": ([typed("472")], r"\+\d", 10),
    "clicks in two steps are no double click": ([click(320, 220)] * 2, r"\+left", 500),
}

NAMES = {
    "control_l": "ctrl",
    "control": "ctrl",
    "shift_l": "shift",
    "alt_l": "alt",
    "super_l": "meta",
    "return": "enter",
    "next": "pagedown",
}
X_BUTTONS = ["left", "middle", "right", "scroll up", "scroll down", "scroll left", "scroll right"]
XEV = re.compile(
    r"(?P<kind>(?:Button|Key)(?:Press|Release)|MotionNotify) event.*?time (?P<ms>\d+)"
    r".*?root:\((?P<place>\d+,\d+)\).*?state (?P<state>\w+), "
    r"(?:button (?P<button>\d)|keycode \d+ \(keysym (?P<keysym>\w+), (?P<name>\w+)|is_hint)",
    re.DOTALL,
)
X_UNICODE, X_LEFT_BUTTON_HELD = 0x100_0000, 0x100
PAGE = """<script>
    custom = [];
    const on = (type, events) => addEventListener(type, event => {
        event.preventDefault();
        custom.push(...events(event).map(what => [what, performance.now()]));
    }, {passive: false});
    const at = e => `${["left", "middle", "right"][e.button]} ${e.clientX},${e.clientY}`;
    const notches = (pixels, less, more) =>
        Array(Math.round(Math.abs(pixels) / 100)).fill(`scroll ${pixels < 0 ? less : more}`);
    on("mousedown", e => [`+${at(e)}`]);
    on("mouseup", e => [`-${at(e)}`]);
    on("mousemove", e => e.buttons & 1 ? [`dragged ${e.clientX},${e.clientY}`] : []);
    on("keydown", e => [`+${e.key}`]);
    on("keyup", e => [`-${e.key}`]);
    on("wheel", e => [...notches(e.deltaY, "up", "down"), ...notches(e.deltaX, "left", "right")]);
    on("contextmenu", e => []);
    setInterval(() => {}, 16);  // As a game's loop would.
</script>"""


def canonical(what):
    sign, name = what[0], what[1:]
    return sign + NAMES.get(name.lower(), name.lower()) if len(name) > 1 else what


def from_xev(env):
    events = []
    for found in XEV.finditer(env.world.read_file("events").decode(errors="replace")):
        if what := xev_event(**found.groupdict()):
            events.append(Received(canonical(what), int(found["ms"])))
    return events


def xev_event(kind, ms, place, state, button, keysym, name):
    sign = "+" if kind.endswith("Press") else "-"
    if keysym:
        number = int(keysym, 16)
        is_character = number < 0x100 or number > X_UNICODE
        return sign + (chr(number % X_UNICODE) if is_character else name)
    if not button:
        return f"dragged {place}" if int(state, 16) & X_LEFT_BUTTON_HELD else None
    if int(button) <= 3:
        return f"{sign}{X_BUTTONS[int(button) - 1]} {place}"
    return X_BUTTONS[int(button) - 1] if sign == "+" else None


def from_page(env):
    return [Received(canonical(what), ms) for what, ms in env.world.state()["custom"]]


def cover_the_screen_with_xev(env):
    bare = "<JWM><Group><Option>noborder</Option><Option>notitle</Option></Group></JWM>"
    start = "if pidof jwm; then jwm -restart; else jwm > /dev/null 2>&1 & fi"
    assert not env.world.execute(f"echo '{bare}' > ~/.jwmrc; {start}").returncode
    env.world.settle()
    width, height = env.observation["screen"]["resolution"]
    words = f"-bw 0 -geometry {width}x{height}+0+0 -event mouse -event keyboard"
    env.world.execute(f"xev {words} > events 2>&1 &")
    shown = "xwininfo -name 'Event Tester' | grep IsViewable"
    eventually(lambda: not env.world.execute(shown).returncode, 60)
    env.step([], settle=True)
    env.step(click(200, 200), settle=True)


@pytest.fixture(
    scope="module", params=["x11", "x11 in gvisor", "qemu", "playwright", MODAL, "osworld"]
)
def application(request, tmp_path_factory):
    """An environment, and a function that gives all that its application has received."""
    need("Xvfb", "xev", "jwm")
    driver, _, machine = request.param.partition(" in ")
    folder = tmp_path_factory.mktemp(driver)
    manifest = write(folder / "plain.toml", f'environment.driver = "{driver}"')
    with contextlib.ExitStack() as stack:
        overrides = {"environment": {"options": {"size": [640, 400]}}}
        if machine:
            need("runsc")
            overrides["environment"]["machine"] = machine
        if driver == "modal":
            stack.enter_context(modal_standin())
        if driver == "osworld":
            overrides = stack.enter_context(Guest()).overrides()
        if driver == "qemu":
            env = vm.desktop(overrides={"task": {"max_steps": None, "timeout_s": None}})
        elif driver == "playwright":
            need_chromium()
            env = browser_env(
                folder, record=False, serve=write(folder / "site/index.html", PAGE).parent
            )
        else:
            env = from_config(manifest, None, overrides, fast_io=True, record=False)
        stack.enter_context(env).reset(0)
        if driver == "playwright":
            yield env, lambda: from_page(env)
        else:
            cover_the_screen_with_xev(env)
            yield env, lambda: from_xev(env)


def after(application, actions, settle=False):
    """What the application receives of these actions, each in a step of its own."""
    env, received = application
    start = len(received())
    for action in actions:
        assert env.step(action, settle=settle)[3]["action_result"]["ok"]
    if not settle:
        env.step([], settle=True)
    return received()[start:]


@pytest.mark.parametrize("case", cases(0, 0))
def test_the_application_receives(application, case):
    width, height = application[0].observation["screen"]["resolution"]
    actions, expected = cases(width - 1, height - 1)[case]
    received = [what for what, _ in after(application, actions)]
    assert [what for what in received if not what.startswith("dragged")] == expected


@pytest.mark.parametrize("settle", [True, False], ids=["with pauses", "hurried"])
def test_no_click_is_lost_to_a_slow_window_manager(application, settle):
    env, received = application
    if env.manifest["environment"]["driver"] in ("playwright", "qemu"):
        pytest.skip("the driver is no client of an X server")
    places = [(100 + 30 * index, 300) for index in range(4)]
    actions = [click(*place) for place in places] + [click(400, 300, count=3)]
    actions.append({"type": "scroll", "x": 400, "y": 330, "dy": 20})
    expected = [event for place in places for event in clicked("left", *place)]
    expected += clicked("left", 400, 300, 3) + ["scroll down"] * 20
    start = len(received())
    stall = "kill -STOP $wm; sleep 0.15; kill -CONT $wm; sleep 0.001"
    stalls = f"for _ in $(seq 15); do {stall}; done; rm slow"
    env.world.execute(f"wm=$(pidof jwm); touch slow; ({stalls}) > /dev/null 2>&1 &")
    env.step(actions, settle=settle)
    env.world.execute("while [ -e slow ]; do sleep 0.05; done")
    env.step([], settle=True)
    assert [what for what, _ in received()[start:]] == expected


@pytest.mark.parametrize("case", TEXTS)
def test_text_arrives_as_typed(application, case):
    first, text, last = TEXTS[case]
    events = after(application, [*first, typed(text), *last])
    keys = [what for what, _ in events if re.fullmatch(r"[+-].", what)]
    assert "".join(pressed[1] for pressed in keys[::2]) == text
    assert "".join(what[0] for what in keys) == "+-" * len(text)


@pytest.mark.parametrize("case", PAUSES)
def test_a_gesture_has_a_hands_pauses(application, case):
    actions, pattern, least_ms = PAUSES[case]
    times = [ms for what, ms in after(application, actions, settle=True) if re.match(pattern, what)]
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= least_ms


def test_a_drag_moves_in_strides_and_rests_before_it_drops(application):
    drag = {"type": "drag", "path": [[50, 250], [350, 250]]}
    press, *motions, release = after(application, [drag], settle=True)
    assert (press.what, release.what) == ("+left 50,250", "-left 350,250")
    assert len({ms for _, ms in motions}) >= 5
    arrival = next(motion for motion in motions if motion.what == "dragged 350,250")
    assert release.ms - arrival.ms >= 30


def test_a_doubled_key_never_comes_in_the_millisecond_of_its_release(application):
    events = after(application, [[typed("bookkeeper 1000000"), key("0"), key("0")]])
    pairs = [(a, b) for a, b in itertools.pairwise(events) if a.what[1:] == b.what[1:]]
    gaps = [b.ms - a.ms for a, b in pairs if a.what.startswith("-")]
    assert len(gaps) == 10 and min(gaps) > 0
