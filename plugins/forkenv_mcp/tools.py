"""What a client may do with an environment, and what it may learn of it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from PIL.Image import Image

from forkenv import Checkpoint, Env, InputError, Observation
from forkenv.kit import Corrections, Pages, ReadMore, jsonable, observation_pictures, suggest

Reply = list[str | Image]
_SCALE = (
    "The screen is {}x{} pixels, and positions in actions count in those. If you see the picture"
    " at another size, scale your positions to match."
)


@attrs.define
class EpisodeTools:
    """No reply holds the state, a verdict or the final score. Any ending is final."""

    env: Env
    seed: int
    most_characters: int
    corrections: Corrections
    _steps: int = 0
    """All that were taken, on every branch: a restore refunds none."""
    _checkpoints: dict[str, Checkpoint] = attrs.field(factory=dict)
    _pages: Pages | None = None
    """The latest reply's text in full, to which a position given to the client refers."""

    def observe(self, part: str | None, start: int, find: str | None) -> Reply:
        self._require_running()
        if part is None:
            if start or find:
                raise InputError("start and find need a part, such as the name above a text")
            return self._reply(self.env.capture_observation(), instruction=self.env.instruction)
        if self._pages is None:
            self._reply(self.env.capture_observation())
        assert self._pages
        return [self._pages.read(ReadMore(part, start, find))]

    def act(self, actions: list[dict[str, Any]]) -> Reply:
        self._require_running()
        observation, _, _, info = self.corrections.step(
            self.env, actions, settle=True, notes={"agent": "mcp"}
        )
        self._steps += 1
        if self._steps == self.env.task.max_steps:
            self.env.finish()
        acted = {"acted": info["actor"]} if "actor" in info else {}
        return self._reply(observation, info["action_results"], **acted)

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

    def _reply(
        self,
        observation: Observation,
        results: Sequence[Mapping[str, Any]] | None = None,
        **facts: Any,
    ) -> Reply:
        pages = self._pages = Pages.of(observation, results or (), self.most_characters, "observe")
        if results is not None:
            facts["results"] = pages.results_text() if "results" in pages.cut_parts() else results
        if self.env.actor and not self.env.done:
            facts |= {"actor": self.env.actor, "instruction": self.env.instruction}
        limit = self.env.task.max_steps
        facts["done"] = self.env.done
        facts["steps_left"] = None if limit is None else limit - self._steps
        pictures = observation_pictures(observation)
        screen = pictures.get("screen") or pictures.get("marked_screen")
        if screen:
            facts["screen_size"] = screen.size
        reply: Reply = [json.dumps(jsonable(facts))]
        if text := pages.observation_text():
            reply.append(text)
        if screen:  # Clients shrink a large picture without a word to their model.
            reply.append(_SCALE.format(*screen.size))
        for name, picture in pictures.items():
            if len(pictures) > 1:
                reply.append(f"{name}:")
            reply.append(picture)
        return reply
