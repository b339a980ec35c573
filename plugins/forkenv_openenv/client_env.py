"""One client's environment, and what the client may learn of it."""

from __future__ import annotations

import base64
import json
import logging
from collections.abc import Mapping
from typing import Any

import attrs

from forkenv import Env, Frame, InputError, InvalidAction, Observation
from forkenv.kit import (
    Corrections,
    Invalid,
    brief,
    describe,
    is_too_deep,
    jsonable,
    observation_pictures,
    structure,
)
from forkenv_openenv.catalogue import BadRequest, Catalogue

log = logging.getLogger(__name__)


@attrs.frozen(kw_only=True)
class Reset:
    task: str | None = None
    seed: int | None = None
    condition: str | None = None
    run: str | None = None
    step: int | None = None
    episode_id: str | None = None


@attrs.frozen
class Step:
    actions: list[Any]
    metadata: dict[str, Any] | None = None
    """OpenEnv's typed actions always send it."""


def error_message(code: str, words: str, **more: Any) -> dict[str, Any]:
    return {"type": "error", "data": {"message": words, "code": code, **more}}


def _whose_turn(env: Env) -> dict[str, Any]:
    return {"actor": env.actor} if env.actor else {}


class ClientEnv:
    """No reply holds the true state, a measure or what a verifier said; only the reward."""

    def __init__(self, catalogue: Catalogue, corrections: int) -> None:
        self._corrections = Corrections(corrections)
        self._catalogue = catalogue
        self._env: Env | None = None
        self._made_for: tuple[str, str | None] | None = None
        """The task and condition of an environment that can be reset again without a new start."""
        self._run_name: str | None = None
        self._episode_id: str | None = None

    def answer(self, text: str | bytes) -> str | None:
        """The reply to one message, or None if the message asks to close."""
        try:
            message = json.loads(text)
        except (ValueError, RecursionError) as error:
            return json.dumps(error_message("INVALID_JSON", f"invalid JSON: {error}"))
        if not isinstance(message, dict):
            return json.dumps(error_message("VALIDATION_ERROR", "a message is a JSON object"))
        if message.get("type") == "close":
            return None
        return json.dumps(self.handle(message.get("type"), message.get("data", {})))

    def handle(self, kind: Any, data: Any) -> dict[str, Any]:
        try:
            if is_too_deep([kind, data]):
                raise BadRequest("the message is nested too deeply")
            match kind:
                case "reset":
                    return {
                        "type": "observation",
                        "data": self._reset(structure(data, dict[str, Any])),
                    }
                case "step":
                    return {"type": "observation", "data": self._step(structure(data, Step))}
                case "state":
                    return {"type": "state", "data": self._state()}
            known = "reset, step, state and close"
            return error_message(
                "UNKNOWN_TYPE", f"unknown message type {brief(kind)}; known: {known}"
            )
        except (Invalid, InvalidAction, BadRequest) as error:
            return error_message("VALIDATION_ERROR", str(error))
        except Exception as error:  # It may quote the state, so only the operator reads it.
            log.error("the episode %s failed: %s", self._run_name, describe(error))
            self.close()
            words = f"the environment failed ({type(error).__name__}); the server's log says why"
            return error_message("EXECUTION_ERROR", words)

    def close(self) -> None:
        env, self._env, self._made_for = self._env, None, None
        if env:
            env.close()

    def _reset(self, data: dict[str, Any]) -> dict[str, Any]:
        """TRL passes a whole row of its data set, and OpenEnv's own server drops the rest too."""
        known = attrs.fields_dict(Reset)
        asked = structure({key: data[key] for key in data if key in known}, Reset)
        self._corrections = Corrections(self._corrections.allowed)
        env, observation = self._start(asked) if asked.run is None else self._resume(asked)
        assert env.run_dir
        self._run_name = self._catalogue.name_of(env.run_dir)
        self._episode_id = asked.episode_id or self._run_name
        reply = self._reply(env, observation, None, {})
        if ignored := [key for key in data if key not in known]:
            reply["metadata"]["ignored"] = ignored
        return reply

    def _start(self, asked: Reset) -> tuple[Env, Observation]:
        if asked.step is not None:
            raise BadRequest("step names a step of a saved run, so give run too")
        task = self._catalogue.choose_task(asked.task)
        self._catalogue.check_condition(task, asked.condition)
        if self._env is None or self._made_for != (task, asked.condition):
            self.close()
            self._env = self._catalogue.new_env(task, asked.condition)
            self._made_for = task, asked.condition
        return self._env, self._env.reset(self._env.task.seed if asked.seed is None else asked.seed)

    def _resume(self, asked: Reset) -> tuple[Env, Observation]:
        assert asked.run is not None
        run = self._catalogue.find_run(asked.run)
        if asked.task not in (None, run.task_id) or asked.seed not in (None, run.seed):
            raise BadRequest("a saved run has its own task and seed; leave them out")
        self._catalogue.check_condition(run.task_id, asked.condition)
        try:
            step = run.step(asked.step)
        except InputError:
            span = f"{run.steps.first} to {run.steps[-1].number}"
            raise BadRequest(f"the run has the steps {span}, and not {asked.step}") from None
        if reason := run.why_not_resumable(step):
            raise BadRequest(reason)
        self.close()
        self._env, observation = run.resume(
            step.number,
            out=self._catalogue.new_folder(run.task_id),
            condition=asked.condition or run.condition,
            fast_io=True,
            record=True,
        )
        return self._env, observation

    def _step(self, asked: Step) -> dict[str, Any]:
        env = self._env
        if env is None:
            raise BadRequest("there is no episode; call reset")
        if env.done:
            raise BadRequest("the episode is over; call reset")
        observation, reward, _, info = self._corrections.step(env, asked.actions, settle=True)
        return self._reply(env, observation, reward, info)

    def _state(self) -> dict[str, Any]:
        """OpenEnv's word for where the episode stands. It is not the world's state."""
        env = self._env
        if env is None:
            return {"episode_id": None, "step_count": 0}
        return {
            "episode_id": self._episode_id,
            "step_count": env.step_count,
            "run": self._run_name,
            "task": env.task.id,
            "done": env.done,
        } | _whose_turn(env)

    def _reply(
        self, env: Env, observation: Observation, reward: float | None, info: Mapping[str, Any]
    ) -> dict[str, Any]:
        metadata = {"run": self._run_name, "step": env.step_count, **_whose_turn(env)}
        if "actor" in info:
            metadata["acted"] = info["actor"]
        metadata["results"] = jsonable(info.get("action_results", []))
        if "reason" in info:
            metadata["reason"] = info["reason"]
        pictures = {
            name: {
                "png": base64.b64encode(Frame.of(picture).png()).decode(),
                "resolution": picture.size,
            }
            for name, picture in observation_pictures(observation).items()
        }
        rest = {name: jsonable(v) for name, v in observation.items() if name not in pictures}
        return {
            "observation": rest | pictures | {"instruction": env.instruction, "metadata": metadata},
            "reward": jsonable(reward),
            "done": env.done,
            "metadata": metadata,
        }
