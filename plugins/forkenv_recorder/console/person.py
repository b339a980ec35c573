"""What a person at a terminal can do in a world."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from forkenv import Env, InputError, Observation, load_run
from forkenv.kit import hide, printable
from forkenv_recorder.taking_over import PERSON, check_earlier, go_back, verdict_words

Action = dict[str, Any]
HELP = """\
:check             run the verifiers, and go on
:back [STEP]       undo the last step, or go back to that one
:wait [SECONDS]    let time pass
:act JSON          play any action
:done [ANSWER]     end the episode, and have it judged
:decline [WHY]     the same, saying that it cannot be done
:leave             stop here, so that an agent can go on"""


class Person:
    def __init__(self, env: Env, manifest_dir: str | None) -> None:
        self.env, self._manifest_dir = env, manifest_dir
        self.only_looks = env.done
        """No step can follow one at which the world itself ended the episode."""
        self._has_left = False

    @property
    def has_shell(self) -> bool:
        return "run" in self.env.all_action_types and "shell" in self.env.capabilities

    @property
    def has_terminal(self) -> bool:
        return self.env.capabilities >= {"keyboard_action", "text_observation"}

    @property
    def is_finished(self) -> bool:
        return self._has_left or (self.env.done and not self.only_looks)

    def leave(self) -> None:
        self._has_left = True

    def look(self) -> Observation:
        return self.env.capture_observation()

    def play(self, actions: Sequence[Action]) -> tuple[Observation, list[dict[str, Any]]]:
        """One step: what is seen after it, and each action's result."""
        env = self.env
        if self.only_looks:
            played = env.world.play(list(actions))
            env.world.settle()
            return self.look(), [{"ok": one.ok, "error": one.error, **one.info} for one in played]
        seen, _, _, info = env.step(list(actions), settle=True, notes=PERSON, unrestricted=True)
        return seen, info["action_results"]

    def check(self) -> str:
        return verdict_words(self.env.evaluate())

    def go_back(self, step: int) -> None:
        check_earlier(self.env, step)
        self._restore(step)

    def recover(self) -> None:
        """After Ctrl-C nobody knows what the world holds, so the last whole step is restored."""
        self._restore(load_run(self.env.run_dir).steps.last)

    def finish(self, answer: str | None, success: bool) -> None:
        if self.only_looks:
            raise InputError("the episode is already over; :leave stops looking")
        if answer or not success:
            self.play([{"type": "done", "success": success, "answer": answer}])
        else:
            self.env.finish()

    def _restore(self, step: int) -> None:
        assert self.env.run_dir
        go_back(self.env, self.env.run_dir, step, self._manifest_dir)
        self.only_looks = self.env.done


def harmless(text: str) -> str:
    """A world's text, with its lines and tabs, and nothing else that a terminal would obey."""
    lines = hide(text).replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
