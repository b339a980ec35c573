import numpy
import pytest

from forkenv import Button, InvalidAction, Key, Move, Scroll, Text


def click(button="left", count=1):
    return [Button(button, down, n) for n in range(1, count + 1) for down in (True, False)]


def chord(*keys):
    return [Key(key, True) for key in keys] + [Key(key, False) for key in reversed(keys)]


@pytest.fixture
def events_of(make):
    env = make(options={"screen": True}, record=False)
    env.reset()

    def events_of(action):
        env.step(action)
        return [event for sent in env.world.driver.received for event in sent.events]

    return events_of


DRAG = [Move(1, 2), Button("right", True), Move(3, 4), Button("right", False)]
CASES = [
    ({"type": "click", "x": numpy.int64(63), "y": 47}, [Move(63, 47), *click()]),
    (
        {"type": "click", "x": 1, "y": 2, "button": "middle", "count": 2},
        [Move(1, 2), *click("middle", 2)],
    ),
    ({"type": "drag", "path": [[1, 2], [3, 4]], "button": "right"}, DRAG),
    ({"type": "scroll", "dx": -1, "dy": 2, "x": 5, "y": 6}, [Move(5, 6), Scroll(-1, 2)]),
    ({"type": "mouse_down"}, [Button("left", True)]),
    ({"type": "type", "text": "a\r\nb"}, [Text("a\nb")]),
    ({"type": "key", "keys": "Control+S"}, chord("ctrl", "s")),
    ({"type": "key", "keys": "ctrl++"}, chord("ctrl", "+")),
    ({"type": "key", "keys": "+"}, chord("+")),
    ({"type": "key", "keys": "A"}, chord("A")),
    ({"type": "key", "keys": ["cmd", "Page_Down"]}, chord("meta", "pagedown")),
    ({"type": "key_up", "keys": "RETURN"}, [Key("enter", False)]),
    ({"mouse": {"triple_click": [1, 2]}}, [Move(1, 2), *click(count=3)]),
    ({"mouse": {"right_click_drag": [[1, 2], [3, 4]]}}, DRAG),
    ({"mouse": {"buttons": {"left_down": True, "right_up": False}}}, [Button("left", True)]),
    ({"keyboard": {"text": "hi"}, "mouse": {"scroll": 3}}, [Scroll(0, 3), Text("hi")]),
    ({"keyboard": {"keys": ["win", "PgDn"]}}, chord("meta", "pagedown")),
    ({"keyboard": {"keys_down": "shift"}}, [Key("shift", True)]),
    ([{"action": "wait", "time": 0}, {"type": "wait", "time": 0}, {"action": "screenshot"}], []),
]


@pytest.mark.parametrize(("action", "events"), CASES, ids=str)
def test_lowering(events_of, action, events):
    assert events_of(action) == events


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"type": "clik"}, 'Did you mean "click"'),
        ({"x": 1}, 'needs a "type"'),
        ("click", "is not an action"),
        ({"type": "click", "x": "1", "y": 2}, "x: expected a whole number"),
        ({"type": "click", "x": True, "y": 2}, "x: expected a whole number"),
        ({"type": "click", "x": 1}, "y: this key is required"),
        ({"type": "click", "x": -1, "y": 2}, "at least 0"),
        ({"type": "click", "x": 64, "y": 2}, "outside the 64x48 screen"),
        ({"type": "scroll", "x": 1}, "both x and y"),
        ({"type": "key", "keys": "ctrl+entr"}, 'Did you mean "enter"'),
        ({"type": "key", "keys": []}, "no key"),
        ({"type": "type", "text": "\x1b[2J"}, "cannot be typed"),
        ({"type": "type", "text": "x" * 100_001}, "at most 100000"),
        ({"type": "wait", "seconds": float("nan")}, "finite"),
        ({"mouse": {"left_clik": [1, 2]}}, 'Did you mean "left_click"'),
        ({"type": "goto", "url": "/"}, 'no action "goto"'),
    ],
    ids=lambda value: str(value)[:40],
)
def test_refusals(events_of, action, message):
    with pytest.raises(InvalidAction, match=message):
        events_of(action)
