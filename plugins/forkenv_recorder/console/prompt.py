"""A line at a time: a shell's commands, or any other world's actions."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from typing import Any

from forkenv import InputError, InvalidAction, NotResumable, Observation
from forkenv.kit import observation_text, suggest
from forkenv_recorder.console.person import HELP, Action, Person, harmless

_OURS = re.compile(r":([a-z]+)\s*(.*)", re.DOTALL)
_UNFINISHED = re.compile(r"unexpected (EOF|end of file)|delimited by end-of-file")
_COMMANDS = [line.split()[0] for line in HELP.splitlines()]
ONLY_LOOKING = "The episode ended here. You can look around, but nothing is recorded."


class Prompt:
    def __init__(self, person: Person) -> None:
        self._person, self._env = person, person.env
        self._is_typed = sys.stdin.isatty()

    def converse(self) -> None:
        if self._is_typed:
            with contextlib.suppress(ImportError):
                importlib.import_module("readline")  # It gives `input` its editing and history.
        self._greet()
        while not self._person.is_finished:
            try:
                line = self._read()
            except EOFError:
                print()
                return
            except KeyboardInterrupt:
                if not self._is_typed:
                    raise
                print()
                continue
            self.obey(line)

    def obey(self, line: str) -> None:
        """What can be put right is told. Any other error has stopped the world."""
        try:
            if ours := _OURS.fullmatch(line.strip()):
                self._command(*ours.groups())
            elif line.strip():
                self._play(self._actions_in(line))
        except (InvalidAction, InputError, NotResumable) as error:
            if self._env.result:
                raise
            _say(str(error))
        except KeyboardInterrupt:
            if not self._is_typed:
                raise
            if self._env.result:
                _say("\nInterrupted. Restoring the step before that.")
                self._person.recover()

    def _greet(self) -> None:
        person = self._person
        _say(self._env.instruction)
        if person.only_looks:
            _say(ONLY_LOOKING)
        if person.has_shell or person.has_terminal:
            what = "Each line is a command."
        else:
            what = f"Each line is an action, in JSON: {', '.join(self._env.action_types)}."
        _say(f"{what} :help lists the rest, and Ctrl-D leaves.\n")
        self._show(self._env.observation)

    def _read(self) -> str:
        text = self._line(f"step {self._env.step_count} {'$' if self._person.has_shell else '>'} ")
        while self._person.has_shell and not _OURS.fullmatch(text) and _is_unfinished(text):
            text += "\n" + self._line("> ")
        return text

    def _line(self, prompt: str) -> str:
        line = input(prompt)
        if not self._is_typed:  # So that the output reads as a terminal's would.
            _say(line)
        return line.removesuffix("\r")

    def _actions_in(self, line: str) -> list[Action]:
        if self._person.has_shell:
            return [{"type": "run", "command": line}]
        if self._person.has_terminal:
            return [{"type": "type", "text": f"{line}\n"}]
        return _parsed(line)

    def _command(self, name: str, rest: str) -> None:
        person = self._person
        match name:
            case "help":
                _say(HELP)
            case "check":
                _say(person.check())
            case "back":
                person.go_back(int(_number(rest, self._env.step_count - 1)))
            case "wait":
                self._play([{"type": "wait", "seconds": _number(rest, 1)}])
            case "act":
                self._play(_parsed(rest))
            case "done" | "decline":
                person.finish(rest or None, success=name == "done")
            case "leave":
                person.leave()
            case _:
                raise InputError(f"there is no :{name}. {suggest(f':{name}', _COMMANDS)}")

    def _play(self, actions: list[Action]) -> None:
        observation, results = self._person.play(actions)
        self._show(observation)
        for result in results:
            if remark := _remark_on(result):
                _say(f"[{remark}]")

    def _show(self, observation: Observation) -> None:
        only_text = "text" in observation and (self._person.has_shell or self._person.has_terminal)
        text = observation["text"] if only_text else observation_text(observation)
        if text:
            _say(text.removesuffix("\n"))


def _say(text: str) -> None:
    print(harmless(text), flush=True)


def _remark_on(result: dict[str, Any]) -> str | None:
    if not result["ok"]:
        return f"refused: {result['error']}"
    if "timed_out_after_s" in result:
        return f"killed after {result['timed_out_after_s']:g} s"
    if result.get("exit_status"):
        return f"exit status {result['exit_status']}"
    return f"reply: {result['reply']}" if "reply" in result else None


def _parsed(text: str) -> list[Action]:
    """An action that has no fields may be given by its name."""
    if text.strip().isidentifier():
        return [{"type": text.strip()}]
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f'an action is JSON, as in {{"type": "wait"}}: {error}') from None
    return found if isinstance(found, list) else [found]


def _number(text: str, default: float) -> float:
    if text and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        raise InputError(f"{text!r} is not a number")
    return float(text) if text else default


def _is_unfinished(text: str) -> bool:
    """Whether a quote, a loop or a here-document is still open. `bash -n` runs nothing."""
    if (len(text) - len(text.rstrip("\\"))) % 2:
        return True
    if not (bash := shutil.which("bash")):
        return False
    variables = {"LC_ALL": "C", "PATH": os.defpath}
    source = text.encode(errors="replace")
    read = subprocess.run([bash, "-n"], input=source, capture_output=True, env=variables)
    return bool(_UNFINISHED.search(read.stderr.decode(errors="replace")))
