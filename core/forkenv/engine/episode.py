"""One straight line of steps: the step loop, its limits, its ending and its log."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from forkenv.actions.common import Done
from forkenv.actions.space import Action
from forkenv.contract.frame import Frame
from forkenv.contract.intervention import Veto
from forkenv.contract.observation import with_edits
from forkenv.contract.result import Result
from forkenv.contract.values import ActionResult, Observation
from forkenv.engine.interventions import Interventions, ResponseEditor
from forkenv.engine.rebuild import Proof, rebuild
from forkenv.engine.world import LiveWorld
from forkenv.planning.judge import Ending
from forkenv.proof.snapshot import Origin, Played, Progress, ResponseEdit, RestorePoint, Snapshot
from forkenv.record.checkpoints import Base
from forkenv.record.writer import Recording, RunWriter

Edits = Mapping[str, Observation]


class Episode:
    """Construct it, then `start` or `restore` once. `shown` is always the latest for the agent."""

    def __init__(
        self,
        world: LiveWorld,
        recording: Recording | None,
        seed: int,
        point: RestorePoint | None = None,
    ) -> None:
        self.world, self.plan, self.seed = world, world.plan, seed
        self.instruction = point.instruction if point else ""
        self.progress = point.progress if point else Progress()
        self.shown: Observation = {}
        self.proof: Proof | None = None
        self.result: Result | None = None
        self.writer: RunWriter | None = None
        self.unwritten: RestorePoint | None = None
        """A restored run has no folder until its first step. This is what that will start with."""
        self._recording = recording
        self._trail = list(point.trail) if point else []
        self._done: Done | None = None
        self._response_edits: tuple[ResponseEdit, ...] = ()
        saved = point.interventions if point else {}
        self._interventions = Interventions(self.plan.interventions, seed, saved)
        self._interventions.step = self.progress.step
        self._responses = ResponseEditor(self._interventions, point.responses_seen if point else {})
        stages = [item.intervention.on for item in self.plan.interventions]
        edits_responses = "response" in stages or any(played.edits for played in self._trail)
        world.edit_response = self._responses if edits_responses else None

    def start(self) -> None:
        self.instruction = self.world.reset(self.seed)
        settled = self.world.settle()
        observation = self.world.observe()
        if self._recording:
            self.writer = RunWriter(self.plan, self._recording)
            self.writer.open(self.seed, self.instruction, None, None)
        self._log(*self._take_in([], observation, settled), {})

    def restore(self, point: RestorePoint, verify: bool) -> None:
        with self._responses.replaying(edit for played in point.trail for edit in played.edits):
            found, self.proof = rebuild(self.world, point, verify, self._keep_difference)
        # The witnesses read the parent's folder, which this episode must be able to outlive.
        self._trail = [attrs.evolve(played, witness=None) for played in self._trail]
        same_treatment = point.interventions.keys() == self._interventions.save().keys()
        edits = point.edits if same_treatment else None
        edits = self._edit(found.observation) if edits is None else edits
        self.shown = with_edits(found.observation, edits["shown"])
        if self._recording:
            self.writer = RunWriter(self.plan, self._recording)
            self.unwritten = attrs.evolve(point, snapshot=found, edits=edits)

    def open_restored_run(self) -> None:
        point, self.unwritten = self.unwritten, None
        if point and self.writer:
            self.writer.open(self.seed, self.instruction, point.origin, str(self.proof))
            base = Base(point.saved, point.trail, point.responses_seen)
            self._log(point.snapshot, point.edits or {}, base, {})

    @property
    def limit_reached(self) -> str | None:
        """An ending by the world or by a limit. Unlike the agent's own, it survives a restore."""
        task, progress = self.world.task, self.progress
        if progress.terminated:
            return "terminated"
        if task.timeout_s is not None and progress.elapsed_s >= task.timeout_s:
            return "timeout"
        return "max_steps" if task.max_steps and progress.step >= task.max_steps else None

    def step(
        self, asked: list[Action], mark_done: bool, settle: bool, notes: Mapping[str, Any] | None
    ) -> tuple[float, dict[str, Any]]:
        """Play one batch. Returns its reward and info."""
        self.open_restored_run()
        started, before = time.perf_counter(), self.progress
        self._interventions.step = before.step + 1
        executed, outcomes = self._perform(asked, started)
        settled = self.world.settle(settle)
        observation = self.world.observe()
        rewards = [float(outcome.reward) for outcome in outcomes if outcome.reward is not None]
        self.progress = Progress(
            before.step + 1,
            before.elapsed_s + time.perf_counter() - started,
            sum(rewards, before.reward or 0.0) if rewards else before.reward,
            any(outcome.terminated for outcome in outcomes),
        )
        by_agent = (mark_done or self._done) and not self.progress.terminated
        reason = "done" if by_agent else self.limit_reached
        if reason and not settled and not settle:
            # The verifiers must not race the last action, even on the fast path.
            settled, observation = self.world.settle(), self.world.observe()
        taken = self._take_in(executed, observation, settled)
        results = [{"ok": bool(o.ok), "error": o.error, **o.info} for o in outcomes]
        reward = sum(rewards, 0.0)
        try:
            if reason:
                self.result = self._verify(reason)
                reward = self.result.reward if self.progress.reward is None else reward
        finally:  # The step happened, even if a verifier cannot run.
            if self.writer:
                line = {"asked": _dicts(asked), "executed": _dicts(executed), "results": results}
                self._log(*taken, line | {"reward": reward, "reason": reason, "notes": notes})
        return reward, self._info(results)

    def finish(self) -> Result:
        if self.result is None:
            self.open_restored_run()
            self.world.settle()
            self.result = self._verify(self.limit_reached or "done")
        return self.result

    def capture(self) -> Observation:
        observation = self.world.observe()
        return with_edits(
            observation, self._interventions.on_observation("observation", observation)
        )

    def point(self) -> RestorePoint:
        """A point to come back to: the driver's checkpoint or, under replay, the way here."""
        snapshot = self.world.snapshot(self.world.settle())
        edits = self._edit(snapshot.observation)
        step, native = self.progress.step, self.plan.restore == "native"
        origin = Origin(self.writer.run_id, self.writer.run_dir, step) if self.writer else None
        return RestorePoint(
            seed=self.seed,
            instruction=self.instruction,
            progress=self.progress,
            saved=self.world.save(step) if native else None,
            trail=() if native else tuple(self._trail),
            responses_seen=self._responses.seen() if native else {},
            interventions=self._interventions.save(),
            snapshot=snapshot,
            edits=edits,
            origin=self.unwritten.origin if self.unwritten else origin,
        )

    def close(self, error: str | None = None) -> None:
        self.unwritten = None
        self.result = self.result or Result(
            reason="error" if error else "closed",
            steps=self.progress.step,
            reward=self.progress.reward or 0.0,
            never_fired=self._interventions.never_fired(),
            error=error,
        )
        if self.writer:
            self.writer.close(self.result)

    def _perform(
        self, asked: list[Action], started: float
    ) -> tuple[list[Action], list[ActionResult]]:
        planned = self._interventions.on_actions(asked, self.world)
        deadline = started + (self.world.task.timeout_s or math.inf) - self.progress.elapsed_s
        executed, outcomes = [], []
        for action in planned:
            if isinstance(action, Veto):
                outcomes.append(ActionResult(ok=False, error=action.reason))
                continue
            outcomes.append(self.world.perform(action, deadline - time.perf_counter()))
            executed.append(action)
            self._done = action.value if isinstance(action.value, Done) else None
            if self._done or outcomes[-1].terminated:
                break
        return executed, outcomes

    def _edit(self, observation: Observation) -> Edits:
        if not self.plan.interventions:
            return {"shown": {}, "view": {}}
        shown = self._interventions.on_observation("observation", observation)
        view = self._interventions.on_observation("view", with_edits(observation, shown))
        return {"shown": shown, "view": view}

    def _take_in(
        self, executed: list[Action], observation: Observation, settled: bool
    ) -> tuple[Snapshot, Edits, Base | None]:
        """All that is kept of the step, gathered before any verifier can touch the world."""
        step, mode, writer = self.progress.step, self.plan.restore, self.writer
        edits = self._edit(observation)
        self.shown = with_edits(observation, edits["shown"]) if edits["shown"] else observation
        snapshot = Snapshot(observation, self.world.state() if writer else None, settled)
        self._response_edits = self._responses.take_edits()
        base = None
        if mode == "replay":
            witness = partial(Snapshot, {}, snapshot.state, True) if settled and writer else None
            self._trail.append(Played(step, tuple(_dicts(executed)), self._response_edits, witness))
            base = None if step else Base(None, tuple(self._trail), {})
        elif mode == "native" and writer and writer.checkpoint_is_due(step):
            base = Base(self.world.save(step, just_reset=not step), (), self._responses.seen())
        return snapshot, edits, base

    def _log(
        self, snapshot: Snapshot, edits: Edits, base: Base | None, line: dict[str, Any]
    ) -> None:
        if not self.writer:
            return
        line |= {
            "state": snapshot.state,
            "settled": snapshot.settled,
            "progress": attrs.asdict(self.progress),
            "fired": self._interventions.fired(),
            "interventions": self._interventions.save(),
            "response_edits": [attrs.asdict(edit) for edit in self._response_edits],
        }
        layers = {"observation": snapshot.observation, **edits}
        with self.world.plain_values("act or observe"):
            self.writer.append(self.progress.step, line, layers, base)

    def _verify(self, reason: str) -> Result:
        answer, success = (self._done.answer, self._done.success) if self._done else (None, None)
        if self.writer and self.writer.pictures:
            self.writer.pictures.flush()
        run_dir = self.writer.run_dir if self.writer else None
        ending = Ending(self.world, self.progress.step, answer, success, run_dir)
        checks = self.plan.judge.verdicts(ending)
        score = min((check["score"] for check in checks), default=None)
        passed = all(check["passed"] for check in checks) if checks else None
        final = float((score if self.world.task.reward == "score" else passed) or 0)
        return Result(
            reason=reason,
            steps=self.progress.step,
            reward=final if self.progress.reward is None else self.progress.reward,
            passed=passed,
            score=score,
            checks=checks,
            measures=self.plan.judge.measure(ending),
            answer=answer,
            success=success,
            never_fired=self._interventions.never_fired(),
        )

    def _info(self, results: list[dict[str, Any]]) -> dict[str, Any]:
        last = results[-1] if results else {"ok": True, "error": None}
        info: dict[str, Any] = {
            "step": self.progress.step,
            "action_result": next((result for result in results if not result["ok"]), last),
            "action_results": results,
        }
        if result := self.result:
            info |= {
                "reason": result.reason,
                "verifier": {
                    "passed": result.passed,
                    "score": result.score,
                    "checks": result.checks,
                },
                "measures": result.measures,
                "never_fired": result.never_fired,
            }
        return info

    def _keep_difference(self, step: int, picture: Frame) -> Path | None:
        recording = self._recording
        return recording.folders.keep_difference(step, picture.png()) if recording else None


def _dicts(actions: list[Action]) -> list[dict[str, Any]]:
    return [action.to_dict() for action in actions]
