"""The adapter."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
from gymnasium import spaces

from forkenv import InputError, InvalidAction, Observation, from_config
from forkenv.kit import Corrections
from forkenv_gymnasium.spaces import Actions, Source, as_arrays, space_of


class GymnasiumEnv(gymnasium.Env[dict[str, Any], Any]):
    """A task with Gymnasium's five-tuple. `forkenv` is the environment inside, for checkpoints.

    Constructing it starts the world, to learn the size of its pictures. With `actions`, the action
    space is `Discrete` over that list. Other keywords are those of `from_config`; by default
    nothing is recorded.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 4}  # type: ignore[misc]

    def __init__(
        self,
        manifest: str | os.PathLike[str],
        task_id: str | None = None,
        *,
        actions: Sequence[Any] | None = None,
        settle: bool = True,
        render_mode: str | None = None,
        **config: Any,
    ) -> None:
        self.render_mode, self._actions, self._settle = render_mode, actions, settle
        config = {"record": "out" in config} | config
        make_env = functools.partial(
            from_config,
            os.path.abspath(os.path.expanduser(manifest)),
            task_id,
            fast_io=True,
            **config,
        )
        self.forkenv = make_env()
        try:
            first = self.forkenv.reset(self.forkenv.task.seed)
            self.forkenv.validate(list(actions or ()))
            if not {"screen", "camera"} & first.keys():
                self.metadata = self.metadata | {"render_modes": []}  # type: ignore[misc]
            if render_mode not in (None, *self.metadata["render_modes"]):
                raise InputError(f"this task cannot render as {render_mode!r}")
        except InputError:
            self.forkenv.close()
            raise
        self._source = Source(make_env, self.forkenv, first)
        self.observation_space = space_of(as_arrays(first))
        self.action_space = spaces.Discrete(len(actions)) if actions else Actions(self._source)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        observation = self._keep(self.forkenv.reset(seed))
        return observation, {"instruction": self.forkenv.instruction}

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        if self._actions:
            if action not in self.action_space:
                raise InvalidAction(f"{action!r} is not in {self.action_space}")
            action = self._actions[action]
        # Gymnasium has no way to hand an invalid action back, so the first ends the episode.
        observation, reward, done, info = Corrections(0).step(
            self.forkenv, action, settle=self._settle
        )
        truncated = info.get("reason") in ("max_steps", "timeout")
        return self._keep(observation), reward, done and not truncated, truncated, info

    def render(self) -> Any:
        arrays = as_arrays(self._source.latest) if self.render_mode else {}
        return arrays.get("screen", arrays.get("camera"))

    def close(self) -> None:
        self.forkenv.close()

    def _keep(self, observation: Observation) -> dict[str, Any]:
        self._source.latest = observation
        return as_arrays(observation)
