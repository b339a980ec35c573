"""The screen, held against tmux's on real programs, and fed with noise."""

import os
import random
import subprocess

import pytest
from forkenv_terminal.screen import Screen

from forkenv import from_config
from support import eventually, need, write

TMUX_KEYS = {
    "enter": "Enter",
    "escape": "Escape",
    "backspace": "BSpace",
    "delete": "DC",
    "pagedown": "NPage",
    "ctrl+left": "C-Left",
    "alt+b": "M-b",
    **{name: name.capitalize() for name in ("up", "down", "left", "home", "end", "tab", "f2")},
    **{f"ctrl+{letter}": f"C-{letter}" for letter in "dfklwx"},
}
WORDS = ["plain words", "漢字とかな", "cafe\u0301", "🙂 ok"]
NOTES = "".join(f"{n}\t{WORDS[n % 4]}{' long' * 20 * (n % 7 == 0)}\n" for n in range(1, 80))
# A text is typed, and a tuple holds keys.
SESSIONS = {
    "bash": [
        "echo " + "漢字 word " * 12,
        ("home", "delete", "end", "ctrl+left", "ctrl+w", "alt+b", "backspace"),
        ("ctrl+l", "enter"),
        r"printf '⚠️  3 failed\n取得しています...\rDone\n\e[?4ma\e]0;t\ab\e[2Dc\n'" + "\n",
        "cat no",
        ("tab", "enter"),
        "tput reset; tput cup 5 70; echo over the right edge\n",
    ],
    "vim": [
        "vim -u NONE -N -n -i NONE notes.txt\n",
        ("ctrl+f", "down", "end"),
        "ddOnew 行",
        ("escape",),
        ":set number\n:vsplit\n",
        ":qa!\n",
    ],
    "nano": ["nano -I notes.txt\n", ("pagedown", "ctrl+k", "end"), "más", ("f2",), "n"],
    "less": ["less notes.txt\n", ("pagedown", "up", "up"), "/77\n", "q"],
}


@pytest.fixture
def tmux(tmp_path):
    need("tmux")
    home = write(tmp_path / "home/notes.txt", NOTES).parent
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}

    def call(*words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "../tmux", *words]
        return subprocess.check_output(command, cwd=home, env=environment, text=True)

    shell = ["env", r"PS1=\w $ ", "HISTFILE=", "bash", "--noprofile", "--norc"]
    call("set", "-g", "status", "off", ";", "new", "-d", "-x", "80", "-y", "24", *shell)
    yield call
    call("kill-server")


@pytest.mark.slow
@pytest.mark.parametrize("program", SESSIONS)
def test_the_screen_and_the_cursor_are_those_of_tmux(program, tmux, tmp_path):
    need(program)
    manifest = """
        environment.driver = "terminal"
        task.setup = [{ copy = "home/notes.txt", to = "notes.txt" }]
    """

    def in_tmux():
        lines = tmux("capture-pane", "-p").split("\n")
        cursor = tmux("display", "-p", "#{cursor_x} #{cursor_y}").split()
        return "\n".join(map(str.rstrip, lines)).rstrip("\n"), list(map(int, cursor))

    def ours():
        return env.world.observe(("text",))["text"], env.world.state()["cursor"]

    with from_config(write(tmp_path / "task.toml", manifest), record=False) as env:
        env.reset(0)
        for step in SESSIONS[program]:
            if isinstance(step, str):
                tmux("send-keys", "-H", *(f"{b:x}" for b in step.replace("\n", "\r").encode()))
                env.step({"type": "type", "text": step})
            else:
                tmux("send-keys", *(TMUX_KEYS[key] for key in step))
                env.step([{"type": "key", "keys": key} for key in step])
            try:
                eventually(lambda: ours() == in_tmux())
            except AssertionError:
                assert ours() == in_tmux(), step


def noise(draw):
    numbers = ";".join(
        draw.choice(["", "0", "1", "2", "5", "38", "47", "69", "1049", "2027", "65535", "9" * 30])
        for _ in range(draw.randrange(4))
    )
    return draw.choice(
        [
            draw.randbytes(draw.randrange(12)),
            "".join(
                draw.choices("a 漢🙂\u0301\ufe0f\u200d\t\r\n\b", k=draw.randrange(30))
            ).encode(),
            f"\x1b[{draw.choice(['', '', '?', '>', '='])}{numbers}".encode()
            + draw.choice([b"", b"", b" ", b"$", b"!"])
            + bytes([draw.randrange(0x40, 0x7F)]),
            b"\x1b" + bytes([draw.randrange(0x20, 0x7F)]) + numbers.encode(),
        ]
    )


@pytest.mark.parametrize("seed", range(20))
def test_no_output_breaks_the_screen_and_it_may_come_in_any_pieces(seed):
    draw = random.Random(seed)
    whole, in_pieces = (Screen(20, 5, reply=lambda _: None) for _ in range(2))
    for _ in range(40):
        output = b"".join(noise(draw) for _ in range(25))
        whole.draw(output)
        cut = draw.randrange(len(output))
        in_pieces.draw(output[:cut])
        in_pieces.draw(output[cut:])
        assert (whole.text(), whole.cursor()) == (in_pieces.text(), in_pieces.cursor())
        x, y = whole.cursor()
        assert (whole.text().count("\n") < 5, x <= 20, y < 5) == (True, True, True)
    whole.draw(b"\x18\x1bcstill here")  # What `reset` sends, after a cancel.
    assert whole.text() == "still here"
