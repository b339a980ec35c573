"""A task of several steps. The agent hands in each with `ask_user`, and is told the next.

So each step's reward is in the conversation's notes, which are saved with the episode.
"""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from forkenv import Asking, Ending, Exchange, SetupError, User, Verdict, Verifier, World
from forkenv_harbor import hooks

HAND_IN = (
    "More parts follow. When you have finished this one, say so with the action ask_user."
    " It is then judged, and the reply is the next part."
)
_SETUP_LIMIT_S = 3600
_NO_MORE = "There is no further part. End the task."


@attrs.frozen(kw_only=True)
class Step:
    name: str
    instruction: str
    tests: tuple[Path, ...]
    """Each is laid over those before it."""
    workdir: Path | None = None
    healthcheck: dict[str, Any] | None = None
    limit_s: float
    variables: dict[str, str]
    least: dict[str, float]
    """With less of a reward than this, no further step is given."""

    def judge(self, world: World) -> dict[str, Any]:
        with self._tests_in(world):
            try:
                verdict, rewards = hooks.judge(world, self.limit_s, self.variables)
            except TimeoutError as error:
                verdict, rewards = Verdict(False, detail=str(error)), {}
        is_enough = all(rewards.get(key, -1) >= least for key, least in self.least.items())
        return {"score": verdict.score, "detail": verdict.detail, "goes_on": is_enough}

    def prepare(self, world: World) -> None:
        if self.workdir:
            _upload(world, self.workdir, ".")
            if (self.workdir / "setup.sh").is_file():
                run_setup(world)
        if self.healthcheck:
            hooks.wait_until_healthy(world.as_agent, self.healthcheck)

    @contextlib.contextmanager
    def _tests_in(self, world: World) -> Iterator[None]:
        world.execute("rm -rf /tests")
        try:
            for folder in self.tests:
                _upload(world, folder, "/tests")
            yield
        finally:
            world.execute("rm -rf /tests /logs/verifier/*")


@attrs.frozen
class Giver(User):
    steps: tuple[Step, ...]

    def reply(self, asking: Asking) -> str | Exchange:
        judged = _judged(asking.conversation)
        if _is_over(judged, self.steps):
            return _NO_MORE
        assert asking.world
        judged.append(notes := self.steps[len(judged)].judge(asking.world))
        if _is_over(judged, self.steps):
            return Exchange(asking.question, _NO_MORE, notes)
        step = self.steps[len(judged)]
        try:
            step.prepare(asking.world)
        except (SetupError, TimeoutError) as error:  # As the agent left it, the step cannot begin.
            notes |= {"goes_on": False, "next_failed": str(error)}
            return Exchange(asking.question, _NO_MORE, notes)
        return Exchange(asking.question, step.instruction, notes)


@attrs.frozen
class Tests(Verifier):
    """It judges the step that the agent is in, and joins the steps' rewards."""

    steps: tuple[Step, ...]
    strategy: Literal["mean", "final"] = "mean"

    def requires(self) -> Collection[str]:
        return ("shell",)

    def read(self, ending: Ending) -> Verdict:
        judged = _judged(ending.conversation)
        if not _is_over(judged, self.steps):
            judged.append(self.steps[len(judged)].judge(ending.world))
        scores = [one["score"] for one in judged]
        if judged[-1]["goes_on"]:  # Steps that the agent never asked for have earned nothing.
            scores += [0.0] * (len(self.steps) - len(judged))
        score = sum(scores) / len(scores) if self.strategy == "mean" else scores[-1]
        lines = [f"{s.name}: {one['detail']}" for s, one in zip(self.steps, judged, strict=False)]
        lines += filter(None, [judged[-1].get("next_failed")])
        return Verdict(score == 1 and len(judged) == len(self.steps), score, "\n".join(lines))


def run_setup(world: World) -> None:
    ran = world.as_agent.execute('"$(command -v bash || echo sh)" "$PWD/setup.sh"', _SETUP_LIMIT_S)
    if ran.returncode:
        raise SetupError(f"the step's setup.sh failed: {ran.failure()}")


def _judged(conversation: Sequence[Exchange]) -> list[dict[str, Any]]:
    return [dict(one.notes) for one in conversation if one.notes]


def _is_over(judged: list[dict[str, Any]], steps: Sequence[Step]) -> bool:
    return len(judged) == len(steps) or not all(one["goes_on"] for one in judged)


def _upload(world: World, folder: Path, target: str) -> None:
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        world.write_file(path := f"{target}/{file.relative_to(folder)}", file.read_bytes())
        if file.stat().st_mode & 0o100:
            world.execute(f"chmod +x {shlex.quote(path)}")
