"""Open GUI models' own ways of writing actions, from a stand-in for their server."""

import base64
import io
import json
import random

import pytest
from PIL import Image

from forkenv.kit import load_plugin
from forkenv_model.display import from_the_pointer
from support.model_replies import BUY, MARKET, NOTES, chat, played


def qwen(**arguments):
    return (
        f"<tool_call>\n{json.dumps({'name': 'computer_use', 'arguments': arguments})}\n</tool_call>"
    )


def code(text):
    return f"I could pyautogui.press('delete').\n```python\n{text}\n```"


def parse(dialect, text):
    return load_plugin("dialects", dialect)().parse(text, (1000, 500))


# The field is at (200, 96) of 640x400 pixels, which a model that counts them sees at 616x392.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "options", "reply", "picture"),
    [
        (
            "UI-TARS-1.5-7B",
            {},
            chat(text="Thought: Go.\nAction: click(point='<point>193 95</point>')"),
            (616, 392),
        ),
        (
            "UI-TARS-7B-DPO",
            {},
            chat(text="Action: click(start_box='<|box_start|>(313,240)<|box_end|>')"),
            (640, 400),
        ),
        (
            "Qwen/Qwen3-VL-8B",
            {},
            chat(text=qwen(action="left_click", coordinate=[313, 240])),
            (640, 400),
        ),
        (
            "Qwen/Qwen3-VL-8B",
            {},
            chat(("computer_use", {"action": "left_click", "coordinate": [313, 240]})),
            (640, 400),
        ),
        (
            "Qwen/Qwen3-VL-8B",
            {"dialect": "none"},
            chat(("click", {"x": 313, "y": 240})),
            (640, 400),
        ),
        (
            "OpenCUA-7B",
            {},
            chat(text=code("pyautogui.moveTo(193, 95); pyautogui.click()")),
            (616, 392),
        ),
        (
            "mine",
            {"dialect": "pyautogui", "grid": 1000},
            chat(text=code("pyautogui.click(0.313, 0.24)")),
            (640, 400),
        ),
        ("mine", {"grid": 1000}, chat(("click", {"x": 313, "y": 240})), (640, 400)),
    ],
)
def test_a_click_lands_where_the_model_means_it(server, model, options, reply, picture):
    server.replies += [reply, reply]
    click = played(server, NOTES, f"openai:{model}", max_steps=2, **options).steps[2].executed[-1]
    assert (click["type"], click["x"], click["y"]) == ("click", 200, 96)
    sent = server.requests[0]["messages"][1]["content"][-1]["image_url"]["url"].partition(",")[2]
    assert Image.open(io.BytesIO(base64.b64decode(sent))).size == picture


@pytest.mark.slow
def test_without_a_screen_such_a_model_has_the_drivers_tools(server):
    server.replies += [chat(BUY)]
    assert played(server, MARKET, "openai:qwen3-vl", max_steps=1).steps[1].state["basket"]


@pytest.mark.parametrize(
    ("dialect", "text", "actions"),
    [
        (
            "ui-tars",
            "Thought: Not Action: wait().\nAction: type(content='It\\'s\n')",
            [{"type": "type", "text": "It's\n"}],
        ),
        (
            "ui-tars",
            "Action: hotkey(key='ctrl c')\n\nfinished(content='7')",
            [{"type": "key", "keys": ["ctrl", "c"]}, {"type": "done", "answer": "7"}],
        ),
        (
            "ui-tars",
            "Action: scroll(point='<point>1 2</point>', direction='up')",
            [{"type": "scroll", "x": 1, "y": 2, "dy": -5}],
        ),
        (
            "ui-tars",
            "Action: drag(start_box='(0,0,2,4)', end_box='(5,6)')",
            [{"type": "drag", "path": [[1, 2], [5, 6]]}],
        ),
        ("qwen", qwen(action="scroll", pixels=-300), [{"type": "scroll", "dy": 3}]),
        ("qwen", qwen(action="terminate", status="failure"), [{"type": "done", "success": False}]),
        (
            "qwen",
            "<tool_call>\n<function=computer_use>\n<parameter=action>\ntype\n</parameter>\n<parameter=text>\n42\n</parameter>\n</function>\n</tool_call>",
            [{"type": "type", "text": "42"}],
        ),
        (
            "pyautogui",
            code("import pyautogui\npyautogui.scroll(-3)"),
            [{"type": "scroll", "dy": 3}],
        ),
        (
            "pyautogui",
            code("pyautogui.press('tab', presses=2)"),
            [{"type": "key", "keys": ["tab"]}] * 2,
        ),
        (
            "pyautogui",
            code("pyautogui.hotkey(['ctrl', 's'])"),
            [{"type": "key", "keys": ["ctrl", "s"]}],
        ),
        ("pyautogui", "```FAIL```", [{"type": "done", "success": False}]),
    ],
)
def test_each_form_is_read(dialect, text, actions):
    assert parse(dialect, text) == actions


@pytest.mark.parametrize(
    "text",
    [
        "open('ran', 'w')",
        "pyautogui.write(open('ran', 'w').name)",
        "for x in [1]: pyautogui.click()",
    ],
)
def test_code_is_never_run(tmp_path, text):
    with pytest.raises(ValueError, match="no action|plain numbers|only calls"):
        parse("pyautogui", code(text))
    assert not (tmp_path / "ran").exists()


def test_whatever_the_arguments_a_reply_is_read_or_handed_back():
    dice = random.Random(0)
    values = [None, 1, -2.5, 1e400, "", "a", "(1,2)", [], [1, 2], ["a", None], {"a": 1}, True]
    keys = [
        "x",
        "y",
        "point",
        "key",
        "keys",
        "coordinate",
        "text",
        "pixels",
        "presses",
        "direction",
    ]
    names = [
        "click",
        "scroll",
        "hotkey",
        "press",
        "drag",
        "dragTo",
        "left_click_drag",
        "key",
        "write",
    ]
    read = 0
    for _ in range(3000):
        name = dice.choice(names)
        named = {key: dice.choice(values) for key in dice.sample(keys, dice.randrange(2))}
        given = [
            *map(repr, dice.sample(values, dice.randrange(3))),
            *(f"{k}={v!r}" for k, v in named.items()),
        ]
        call = f"{name}({', '.join(given)})".replace("inf", "1e400")
        texts = {
            "ui-tars": f"Action: {call}",
            "pyautogui": code(f"pyautogui.{call}"),
            "qwen": qwen(action=name, **named),
        }
        for dialect, text in texts.items():
            try:
                read += len(from_the_pointer(parse(dialect, text), (0, 0)))
            except ValueError:
                continue
    assert read > 100
