"""A world's terminal in the person's own. Text gathers, and is a step at a key or a pause."""

from __future__ import annotations

import codecs
import contextlib
import os
import select
import shutil
import sys
import termios
import tty
from collections.abc import Iterator

from forkenv import InvalidAction
from forkenv_recorder.console.keys import actions_for
from forkenv_recorder.console.person import HELP, Action, Person, harmless
from forkenv_recorder.console.prompt import ONLY_LOOKING, Prompt

_MENU_KEY = "\x1d"  # Ctrl-], as in telnet.
_PAUSE_S = 1.0
_OWN_SCREEN, _USUAL_SCREEN = "\x1b[?1049h\x1b[?7l", "\x1b[?7h\x1b[?1049l"


class Mirror:
    def __init__(self, person: Person) -> None:
        self._person, self._env = person, person.env
        self._input = sys.stdin.fileno()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unsent = self._drawn = self._refusal = ""
        self._lines: list[str] = []
        self._cursor = (0, 0)

    def attach(self) -> None:
        while not self._person.is_finished:
            with self._whole_terminal():
                self._follow_keys()
            if not self._person.is_finished:
                self._menu()

    def _follow_keys(self) -> None:
        """Until the person asks for the menu."""
        self._look()
        while not self._person.is_finished:
            self._draw()
            if not select.select([self._input], [], [], _PAUSE_S)[0]:
                self._send([])
                continue
            if not (data := os.read(self._input, 1 << 16)):
                self._person.leave()
            typed, wants_menu, _ = self._decoder.decode(data).partition(_MENU_KEY)
            self._take(list(actions_for(typed)))
            if wants_menu:
                self._send([])
                return

    def _take(self, actions: list[Action]) -> None:
        """Keys that came together, as while the last step was being saved, are one step."""
        keyed: list[Action] = []
        for action in actions:
            if action["type"] == "type":
                self._unsent += action["text"]
            elif action["keys"] == "backspace" and self._unsent:
                self._unsent = self._unsent[:-1]
            else:
                keyed += [*self._typing(), action]
        if keyed:
            self._send(keyed)

    def _typing(self) -> list[Action]:
        text, self._unsent = self._unsent, ""
        return [{"type": "type", "text": text}] if text else []

    def _send(self, actions: list[Action]) -> None:
        if (actions := actions + self._typing()) and not self._person.is_finished:
            try:
                errors = [one["error"] for one in self._person.play(actions)[1] if not one["ok"]]
            except InvalidAction as error:
                errors = [str(error)]
            self._refusal = errors[0] if errors else ""
        if not self._person.is_finished:
            self._look()

    def _look(self) -> None:
        self._lines = harmless(self._person.look().get("text", "")).split("\n")
        state = self._env.world.state() if "state_inspection" in self._env.capabilities else {}
        end = len(self._lines[-1]), len(self._lines) - 1
        self._cursor = state.get("cursor", end) if isinstance(state, dict) else end

    def _draw(self) -> None:
        columns, rows = shutil.get_terminal_size()
        column, row = self._cursor
        # Where the window is too low for both, the screen matters more than our own line.
        height = max(rows - 1, min(len(self._lines), rows))
        top = max(row + 1 - height, 0)
        picture = "\x1b[H\x1b[J" + "\r\n".join(self._lines[top : top + height])
        if height < rows:
            news = self._refusal or (ONLY_LOOKING if self._person.only_looks else "")
            status = f" step {self._env.step_count} | Ctrl-] to check or leave | "
            status += harmless(" ".join((news or self._env.instruction).split()))
            picture += f"\x1b[{rows};1H\x1b[7m{status[:columns]:<{columns}}\x1b[m"
        picture += f"\x1b[{row - top + 1};{column + 1}H\x1b[4m{harmless(self._unsent)}\x1b[m"
        if picture != self._drawn:
            self._drawn = picture
            print(picture, end="", flush=True)

    def _menu(self) -> None:
        print(f"{harmless(self._env.instruction)}\n\n{HELP}\nEnter alone goes back to the screen.")
        prompt = Prompt(self._person)
        try:
            while not self._person.is_finished and (line := input(":").strip()):
                prompt.obey(f":{line.removeprefix(':')}")
        except (EOFError, KeyboardInterrupt):
            print()
            self._person.leave()

    @contextlib.contextmanager
    def _whole_terminal(self) -> Iterator[None]:
        settings, self._drawn = termios.tcgetattr(self._input), ""
        tty.setraw(self._input, termios.TCSANOW)
        print(_OWN_SCREEN, end="")
        try:
            yield
        finally:
            print(_USUAL_SCREEN, end="", flush=True)
            termios.tcsetattr(self._input, termios.TCSADRAIN, settings)
