"""The `gymnasium` driver.

A checkpoint is the seed and the actions so far, and a restore plays them again. Copying the
environment would be quicker and is wrong: a deep copy of a MuJoCo or Box2D environment builds a
new one from its constructor's arguments, and silently loses the episode.
"""

from __future__ import annotations

import contextlib
import copy
import functools
from typing import Any

import attrs
import gymnasium
from PIL import Image

from forkenv import (
    ActionResult,
    InvalidAction,
    Observation,
    RequirementError,
    Traits,
    Verdict,
    hookimpl,
)
from forkenv.kit import jsonable, unstructure
from forkenv_gymnasium_driver.generators import GlobalGenerators
from forkenv_gymnasium_driver.members import member_of, plain
from forkenv_gymnasium_driver.naming import EnvId
from forkenv_gymnasium_driver.spaces import step_action

# Where Gymnasium's own families keep the part of their state that observations may hide.
_INNER_STATE = {"state": ["state"], "s": ["s"], "qpos": ["data", "qpos"], "qvel": ["data", "qvel"]}
_NOT_COVERED = f"the environment's attributes other than {', '.join(_INNER_STATE)}"


def _as_env_id(given: EnvId | str) -> EnvId:
    return given if isinstance(given, EnvId) else EnvId.from_text(given)


@attrs.define(eq=False, slots=False)
class Gymnasium:
    """The environment `env_id`, made with `kwargs`. With `render` it has a screen too."""

    env_id: EnvId = attrs.field(converter=_as_env_id)
    kwargs: dict[str, Any] = attrs.field(factory=dict)
    reset_options: dict[str, Any] | None = None
    render: bool = False
    _env: gymnasium.Env[Any, Any] | None = attrs.field(init=False, default=None)
    _seed: int = attrs.field(init=False, default=0)
    _actions: list[Any] = attrs.field(init=False, factory=list)
    _latest: dict[str, Any] = attrs.field(init=False, factory=dict)
    _generators: GlobalGenerators = attrs.field(init=False)
    _run_format: int = attrs.field(init=False, default=2)

    @hookimpl
    def capabilities(self) -> set[str]:
        always = {"structured_observation", "state_inspection", "snapshot_restore"}
        return always | {"visual_observation"} if self.render else always

    @hookimpl
    def traits(self) -> Traits:
        # A later checkpoint saves no work over the first and the steps since.
        return Traits(checkpoint_every=100_000, not_covered=(_NOT_COVERED,))

    @hookimpl
    def actions(self) -> dict[str, type]:
        return {"step": step_action(self._space)}

    @hookimpl
    def reset(self, seed: int, run_format: int) -> None:
        self.close()  # A new one, since wrappers may keep statistics from episode to episode.
        self._seed, self._actions, self._run_format = seed, [], run_format
        self._generators = GlobalGenerators(seed)
        with self._generators.installed():
            self._env = self._make()
            self._env.action_space.seed(seed)
            self._env.observation_space.seed(seed)
            observation, _ = self._env.reset(seed=seed, options=copy.deepcopy(self.reset_options))
        self._latest = {
            "observation": plain(observation),
            "return": 0.0,
            "terminated": False,
            "truncated": False,
        }

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        assert self._env
        seen: Observation = {
            "structured": {"observation": copy.deepcopy(self._latest["observation"])}
        }
        if "screen" in modalities:
            with copy.copy(self._generators).installed():  # Looking must not change the world.
                pixels: Any = self._env.render()
            seen["screen"] = Image.fromarray(pixels).copy()
        return seen

    @hookimpl
    def validate(self, action: Any) -> None:
        try:
            fits = self._space.contains(member_of(self._space, unstructure(action.action)))
        except (ValueError, TypeError, LookupError):
            fits = False
        if not fits:
            raise InvalidAction(f"invalid step: {action.action!r} is not in {self._space}")

    @hookimpl
    def act(self, action: Any) -> ActionResult:
        return self._step(unstructure(action.action))

    @hookimpl
    def state(self) -> dict[str, Any]:
        assert self._env
        inner: Any = self._env.unwrapped
        state = self._latest | {
            "steps": len(self._actions),
            "generator": inner.np_random.bit_generator.state,
        }
        # Runs of format 1 were recorded without these, and their checkpoints look like any other.
        if self._run_format > 1:
            state["global_generators"] = self._generators.digests()
        for name, path in _INNER_STATE.items():
            value = inner
            for attribute in path:
                value = getattr(value, attribute, None)
            if isinstance(value, int | tuple) or hasattr(value, "dtype"):
                state[name] = value
        return state

    @hookimpl
    def evaluate(self) -> Verdict:
        """Whether the return reached the threshold with which the environment is registered."""
        assert self._env
        threshold = self._env.spec.reward_threshold if self._env.spec else None
        if threshold is None:
            raise ValueError(f'{self.env_id} has no reward threshold; verify the state\'s "return"')
        total = self._latest["return"]
        return Verdict(total >= threshold, detail=f"return {total:g}, threshold {threshold:g}")

    @hookimpl
    def checkpoint(self) -> dict[str, Any]:
        return {"seed": self._seed, "actions": self._actions}

    @hookimpl
    def restore(self, checkpoint: dict[str, Any], run_format: int) -> None:
        self.reset(checkpoint["seed"], run_format)
        for action in checkpoint["actions"]:
            self._step(action)

    @hookimpl
    def close(self) -> None:
        env, self._env = self._env, None
        if env:
            env.close()

    def _step(self, action: Any) -> ActionResult:
        assert self._env
        self._actions.append(copy.deepcopy(action))
        member = member_of(self._space, action)
        with self._generators.installed():
            observation, reward, terminated, truncated, info = self._env.step(member)
        ending = {"terminated": bool(terminated), "truncated": bool(truncated)}
        total = self._latest["return"] + float(reward)
        self._latest = {"observation": plain(observation), "return": total, **ending}
        return ActionResult(
            info=jsonable(info) | ending, reward=float(reward), terminated=any(ending.values())
        )

    @functools.cached_property
    def _space(self) -> gymnasium.Space[Any]:
        with GlobalGenerators(0).installed(), contextlib.closing(self._make()) as env:
            return env.action_space

    def _make(self) -> gymnasium.Env[Any, Any]:
        rendering: dict[str, Any] = {"render_mode": "rgb_array"} if self.render else {}
        try:
            return gymnasium.make(self.env_id.resolve(), **copy.deepcopy(self.kwargs), **rendering)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise RequirementError(f'Gymnasium cannot make "{self.env_id}": {error}') from error
