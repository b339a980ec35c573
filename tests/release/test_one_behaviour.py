"""The same pointer and keyboard cases on every backend, read back from an application."""

import contextlib
import re

import pytest

from forkenv import from_config
from support import eventually, need, vm, write
from support.browser import browser_env, need_chromium
from support.modal_service import modal_standin
from support.osworld_guest import Guest

pytestmark = pytest.mark.slow
MODAL = pytest.param("modal", marks=pytest.mark.loopback_only)


def clicked(button, x, y, count=1):
    return [f"+{button} {x},{y}", f"-{button} {x},{y}"] * count


def chord(*keys):
    return [f"+{key}" for key in keys] + [f"-{key}" for key in reversed(keys)]


def click(x, y, **more):
    return {"type": "click", "x": x, "y": y, **more}


def key(keys, kind="key"):
    return {"type": kind, "keys": keys}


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
        "letter with no key": ([{"type": "type", "text": "é"}], chord("é")),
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


NAMES = {
    "control_l": "ctrl",
    "control": "ctrl",
    "shift_l": "shift",
    "alt_l": "alt",
    "less": "<",
    "eacute": "é",
    "super_l": "meta",
    "return": "enter",
    "next": "pagedown",
}
X_BUTTONS = ["left", "middle", "right", "scroll up", "scroll down", "scroll left", "scroll right"]
XEV = r"(Button|Key)(Press|Release) event.*?root:\((\d+),(\d+)\).*?(?:button |keysym \w+, )(\w+)"
PAGE = """<script>
    custom = [];
    const on = (type, events) => addEventListener(type, event => {
        event.preventDefault();
        custom.push(...events(event));
    }, {passive: false});
    const at = e => `${["left", "middle", "right"][e.button]} ${e.clientX},${e.clientY}`;
    const notches = (pixels, less, more) =>
        Array(Math.round(Math.abs(pixels) / 100)).fill(`scroll ${pixels < 0 ? less : more}`);
    on("mousedown", e => [`+${at(e)}`]);
    on("mouseup", e => [`-${at(e)}`]);
    on("keydown", e => [`+${e.key}`]);
    on("keyup", e => [`-${e.key}`]);
    on("wheel", e => [...notches(e.deltaY, "up", "down"), ...notches(e.deltaX, "left", "right")]);
    on("contextmenu", e => []);
</script>"""


def canonical(event):
    sign, name = event[0], event[1:]
    return sign + NAMES.get(name.lower(), name.lower()) if len(name) > 1 else event


def from_xev(env):
    events = []
    log = env.world.read_file("events").decode()
    for device, change, x, y, detail in re.findall(XEV, log, re.DOTALL):
        sign = "+" if change == "Press" else "-"
        if device == "Key":
            events.append(sign + detail)
        elif int(detail) <= 3:
            events.append(f"{sign}{X_BUTTONS[int(detail) - 1]} {x},{y}")
        elif change == "Press":
            events.append(X_BUTTONS[int(detail) - 1])
    return events


def cover_the_screen_with_xev(env):
    bare = "<JWM><Group><Option>noborder</Option><Option>notitle</Option></Group></JWM>"
    env.world.execute(f"if command -v jwm; then echo '{bare}' > ~/.jwmrc; jwm -restart; fi")
    env.world.settle()
    width, height = env.observation["screen"]["resolution"]
    words = f"-bw 0 -geometry {width}x{height}+0+0 -event button -event keyboard"
    env.world.execute(f"xev {words} > events 2>&1 &")
    shown = "xwininfo -name 'Event Tester' | grep IsViewable"
    eventually(lambda: not env.world.execute(shown).returncode, 60)
    env.step([], settle=True)
    env.step(click(200, 200), settle=True)


@pytest.fixture(scope="module", params=["x11", "qemu", "playwright", MODAL, "osworld"])
def application(request, tmp_path_factory):
    """An environment, and a function that gives all that its application has received."""
    need("Xvfb", "xev")
    driver, folder = request.param, tmp_path_factory.mktemp(request.param)
    manifest = write(folder / "plain.toml", f'environment.driver = "{driver}"')
    with contextlib.ExitStack() as stack:
        overrides = {"environment": {"options": {"size": [640, 400]}}}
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
            yield env, lambda: env.world.state()["custom"]
        else:
            cover_the_screen_with_xev(env)
            yield env, lambda: from_xev(env)


@pytest.mark.parametrize("case", cases(0, 0))
def test_the_application_receives(application, case):
    env, received = application
    width, height = env.observation["screen"]["resolution"]
    actions, expected = cases(width - 1, height - 1)[case]
    start = len(received())
    for action in actions:
        assert env.step(action)[3]["action_result"]["ok"]
    env.step([], settle=True)
    with contextlib.suppress(AssertionError):  # The comparison below says more.
        eventually(lambda: len(received()) >= start + len(expected))
    assert list(map(canonical, received()[start:])) == expected
