"""A person's episode: what their page asks for, and what it is told."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import attrs

from forkenv import Env, InputError, InvalidAction, NotResumable, Turn, load_run
from forkenv.kit import action_text, result_text, write_whole
from forkenv_recorder.screen import Screen
from forkenv_recorder.secrets import Secrets
from forkenv_recorder.solution import Solution
from forkenv_recorder.taking_over import PERSON, check_earlier, go_back, verdict_words


@attrs.frozen(kw_only=True)
class Look:
    """Every request is answered with the present view."""

    screen: int | None = None
    """The number of the screen that the page has, which is not sent again."""


@attrs.frozen(kw_only=True)
class Act(Look):
    actions: tuple[dict[str, Any], ...]
    notes: dict[str, str] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class GoBack(Look):
    step: int


@attrs.frozen(kw_only=True)
class Check(Look):
    pass


@attrs.frozen(kw_only=True)
class Finish(Look):
    answer: str | None = None
    success: bool = True


@attrs.frozen(kw_only=True)
class Leave(Look):
    """Stop without an ending, so that an agent can go on."""


REQUESTS: dict[str, type[Look]] = {
    "look": Look,
    "act": Act,
    "back": GoBack,
    "check": Check,
    "finish": Finish,
    "leave": Leave,
}


def missing_for_a_page(env: Env) -> str | None:
    needed = ("visual_observation", "pointer_action")
    return next((name for name in needed if name not in env.capabilities), None)


class Recording:
    """The actions are read back from the run, which has its parents' steps and masks secrets."""

    def __init__(self, env: Env, manifest_dir: str | None = None, command: str = "record") -> None:
        self._env, self._manifest_dir, self._command = env, manifest_dir, command
        self._has_left = False
        self._secrets = Secrets(env)
        self._screen = Screen(env)
        self.run_dir, self.actions_toml = Path(), ""
        self._turns: list[Turn] = []
        self._take_stock()

    @property
    def is_over(self) -> bool:
        return self._env.done or self._has_left

    @property
    def actions_file(self) -> Path:
        return self.run_dir / "actions.toml"

    def answer(self, request: Look) -> dict[str, Any]:
        """What can be put right is a message. Any other error has stopped the world."""
        try:
            message = self._carry_out(request)
        except (InvalidAction, InputError, NotResumable) as error:
            if self._env.result:
                raise
            message = {"tone": "bad", "text": str(error)}
        return self._view() | self._screen.for_page(request.screen) | {"message": message}

    def _carry_out(self, request: Look) -> dict[str, str] | None:
        match request:
            case Act(actions=actions, notes=notes):
                self._act([self._secrets.expanded(action) for action in actions], notes)
            case GoBack(step=step):
                self._go_back(step)
            case Check():
                verdict = self._env.evaluate()
                return {"tone": "good" if verdict.passed else "bad", "text": verdict_words(verdict)}
            case Leave():
                self._has_left = True
            case Finish(answer=None, success=True):
                self._env.finish()
            case Finish(answer=answer, success=success):
                self._step([{"type": "done", "success": success, "answer": answer}], {})
            case Look():
                self._screen.look_again()
        return None

    def _act(self, actions: list[dict[str, Any]], notes: dict[str, str]) -> None:
        for action in actions:
            is_password = notes.get("field") == "password" or self._screen.goes_to_password(action)
            text = action.get("text")
            if is_password and isinstance(text, str) and "\0" not in text:
                self._secrets.add_password(text.rstrip("\n"))
        self._step(actions, notes)

    def _step(self, actions: list[dict[str, Any]], notes: dict[str, str]) -> None:
        self._env.step(actions, settle=True, notes=notes | PERSON)
        self._take_stock()

    def _go_back(self, step: int) -> None:
        check_earlier(self._env, step)
        go_back(self._env, self.run_dir, step, self._manifest_dir)
        self._take_stock()

    def _take_stock(self) -> None:
        run = load_run(self._env.run_dir)
        self._turns = [turn for turn in run.history() if turn.step > 0]
        self.run_dir = run.path
        self.actions_toml = Solution(run, self._secrets).toml(self._turns)
        write_whole(self.actions_file, self.actions_toml.encode())
        self._screen.show(self._env.observation)

    def _view(self) -> dict[str, Any]:
        env = self._env
        view = {
            "command": self._command,
            "task": env.task.id,
            "instruction": env.instruction,
            "maxSteps": env.task.max_steps,
            "actionTypes": list(env.action_types),
            "secrets": self._secrets.names,
            "canGoBack": env.inspect_only is None,
            "canCheck": bool(env.task.verify),
            "steps": [_row(turn) for turn in self._turns],
        }
        if env.result:
            where = f"The run is {self.run_dir}, and its actions are in actions.toml there."
            view |= {"ending": f"{result_text(env.result)}\n{where}", "toml": self.actions_toml}
        elif self._has_left:
            command = shlex.join(["forkenv", "resume", str(self.run_dir)])
            view["ending"] = f"An agent goes on from step {env.step_count} with:\n{command}"
        return view


def _row(turn: Turn) -> dict[str, Any]:
    given = [{k: v for k, v in action.items() if v is not None} for action in turn.actions]
    return {
        "number": turn.step,
        "words": "; ".join(map(action_text, given)) or "no action",
        "replies": [result["reply"] for result in turn.results if "reply" in result],
        "refused": [str(result["error"]) for result in turn.results if not result["ok"]],
    }
