"""What a client may do with an environment, and what it may learn of it."""

from __future__ import annotations

import json
from typing import Any

import attrs
from PIL.Image import Image

from forkenv import Checkpoint, Env, InputError, Observation
from forkenv.kit import jsonable, observation_image, observation_text, suggest

Reply = list[str | Image]


@attrs.define
class Session:
    """No reply holds the state, a verdict or the final score. Any ending is final."""

    env: Env
    seed: int
    _steps: int = 0
    """All that were taken, on every branch: a restore refunds none."""
    _checkpoints: dict[str, Checkpoint] = attrs.field(factory=dict)

    def observe(self) -> Reply:
        self._require_running()
        return self._reply(self.env.capture_observation(), instruction=self.env.instruction)

    def act(self, actions: list[dict[str, Any]]) -> Reply:
        self._require_running()
        observation, _, _, info = self.env.step(actions, settle=True, notes={"agent": "mcp"})
        self._steps += 1
        if self._steps == self.env.task.max_steps:
            self.env.finish()
        return self._reply(observation, results=info["action_results"])

    def finish(self, success: bool, answer: str | None) -> Reply:
        self.act([{"type": "done", "success": success, "answer": answer}])
        self.env.finish()  # Even if an intervention vetoed the action.
        return [json.dumps({"done": True})]

    def checkpoint(self) -> Reply:
        self._require_running()
        name = f"checkpoint-{len(self._checkpoints) + 1}"
        self._checkpoints[name] = self.env.checkpoint()
        return [json.dumps({"checkpoint": name})]

    def restore(self, checkpoint: str) -> Reply:
        self._require_running()
        if checkpoint not in self._checkpoints:
            raise InputError(
                f"there is no such checkpoint. {suggest(checkpoint, self._checkpoints)}"
            )
        return self._reply(self.env.restore(self._checkpoints[checkpoint]))

    def _require_running(self) -> None:
        if self.env.seed is None:  # Not at connection, which a booting VM would time out.
            self.env.reset(self.seed)
        if self.env.done:
            raise InputError("the episode is over, and that is final")

    def _reply(self, observation: Observation, **facts: Any) -> Reply:
        limit = self.env.task.max_steps
        facts |= {"done": self.env.done, "steps_left": limit and limit - self._steps}
        parts = (
            json.dumps(jsonable(facts)),
            observation_text(observation),
            observation_image(observation),
        )
        return [part for part in parts if part]
