"""One straight line of steps: the step loop, its limits and its ending."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from forkenv.actions.common import AskUser, Done
from forkenv.actions.space import Action
from forkenv.contract.intervention import Veto
from forkenv.contract.observation import editable, with_edits
from forkenv.contract.result import Result
from forkenv.contract.sink import Acting, Beginning, Edits, Origin, Progress, Sink, StepRecord
from forkenv.contract.user import Asking, Exchange
from forkenv.contract.values import ActionResult, Observation, Settling
from forkenv.contract.verifier import Ending
from forkenv.engine.asking import reply_of
from forkenv.engine.interventions import Interventions
from forkenv.engine.rebuild import Demand, rebuild
from forkenv.engine.responses import ResponseEditor
from forkenv.engine.sinks import Sinks
from forkenv.engine.way_back import WayBack
from forkenv.engine.world import LiveWorld
from forkenv.plumbing.errors import RestoreDiverged
from forkenv.proof.proof import KeepPicture, Proof
from forkenv.proof.snapshot import RestorePoint, Snapshot
from forkenv.record.layout import FORMAT
from forkenv.record.writer import RunWriter

_TRY_A_MACHINE = (
    'Real software seldom replays exactly. With machine = "gvisor" (--machine gvisor), a run saves'
    " the whole of it at every step, and nothing is replayed."
)


@attrs.define
class _Batch:
    """What came of the actions of one step. A vetoed one has an outcome, but is not executed."""

    executed: list[Action] = attrs.field(factory=list)
    targets: list[Any] = attrs.field(factory=list)
    outcomes: list[ActionResult] = attrs.field(factory=list)
    waited_for_user_s: float = 0.0

    def results(self) -> list[dict[str, Any]]:
        return [{"ok": bool(one.ok), "error": one.error, **one.info} for one in self.outcomes]


class Episode:
    """Construct it, then `start` or `restore` once. `shown` is always the latest for the agent."""

    def __init__(
        self,
        world: LiveWorld,
        seed: int,
        point: RestorePoint | None,
        writer: RunWriter | None,
        sinks: Sequence[Sink],
    ) -> None:
        self.world, self.plan, self.seed, self.writer = world, world.plan, seed, writer
        self.instruction = point.instruction if point else ""
        self._true_instruction = point.true_instruction if point else ""
        self.progress = point.progress if point else Progress()
        self.shown: Observation = {}
        self.proof: Proof | None = None
        self.result: Result | None = None
        self.failure_notes: dict[str, Any] = {}
        self._done: Done | None = None
        self._unannounced: RestorePoint | None = None
        saved = point.interventions if point else {}
        self._interventions = Interventions(self.plan, seed, saved)
        self._interventions.step = self.progress.step
        seen = point.base.responses_seen if point else {}
        self._responses = ResponseEditor(self._interventions, seen)
        self._way_back = WayBack(world, self._responses, writer, point)
        self._sinks = Sinks(writer, sinks)
        world.run_format = point.run_format if point else FORMAT
        world.edit_response = self._responses if self._may_edit_responses(point) else None

    def start(self) -> None:
        self._true_instruction = self.world.reset(self.seed)
        self.instruction = self._interventions.on_prompt(self._true_instruction)
        settling = self.world.wait_for_rest()
        observation = self.world.observe()
        if self._sinks.are_listening:
            self._sinks.begin(self._beginning(None))
        self._emit(self._take_in(observation, settling, None))

    def restore(self, point: RestorePoint, demand: Demand, keep: KeepPicture) -> None:
        """The sinks hear of it only with `announce`: in a search, most restores lead nowhere."""
        try:
            with self._responses.replaying(point.base.trail):
                found, self.proof = rebuild(self.world, point, demand, keep)
        except RestoreDiverged as error:
            if point.base.trail and not self.plan.placement:
                error.args = (f"{error}\n{_TRY_A_MACHINE}",)
            raise
        edits = point.edits
        is_treated_anew = point.interventions.keys() != self._interventions.save().keys()
        if is_treated_anew:
            self.instruction = self._interventions.on_prompt(self._true_instruction)
        if edits is None or is_treated_anew:
            edits = self._interventions.edits_of(found.observation)
        self.shown = with_edits(found.observation, edits.shown)
        self._unannounced = attrs.evolve(point, snapshot=found, edits=edits)

    def announce(self) -> None:
        """Tell the sinks of the restore with which this episode began, unless they know."""
        point, self._unannounced = self._unannounced, None
        if point and self._sinks.are_listening:
            assert point.edits
            self._sinks.begin(self._beginning(point.origin))
            self._way_back.keep(self.progress.step, point.base)
            self._emit(self._record(point.snapshot, point.edits, None))

    def step(
        self, asked: list[Action], mark_done: bool, settle: bool, notes: Mapping[str, Any] | None
    ) -> tuple[float, dict[str, Any]]:
        """Play one batch. Returns its reward and info."""
        self.announce()
        started = time.perf_counter()
        self._interventions.step = self.progress.step + 1
        batch = self._perform(asked, started, hurried=not settle)
        rewards = [float(one.reward) for one in batch.outcomes if one.reward is not None]
        self._count_step(rewards, any(one.terminated for one in batch.outcomes))
        reason = self._reason_to_end(mark_done)
        # The verifiers must not race the last action, even on the fast path.
        is_judged = reason is not None
        # A timer that is pending at a save fires in the restored world, and spoils its proof.
        is_saved = settle and self._way_back.will_save(self.progress.step)
        settling = self._settle(settle, patient=is_judged or is_saved)
        observation = self.world.observe()
        took_s = time.perf_counter() - started - batch.waited_for_user_s
        self.progress = attrs.evolve(self.progress, elapsed_s=self.progress.elapsed_s + took_s)
        if reason is None and self.limit_reached:  # The time ran out during this very step.
            settling, observation = self._settle(settle, patient=True), self.world.observe()
        reason = self._reason_to_end(mark_done)
        results = batch.results()
        reward = sum(rewards, 0.0)
        acting = None
        if self._wants_records:
            acting = Acting(
                asked=[action.to_dict() for action in asked],
                executed=[action.to_dict() for action in batch.executed],
                targets=batch.targets,
                results=results,
                reward=reward,
                reason=reason,
                notes=notes,
            )
        record = self._take_in(observation, settling, acting)
        try:
            if reason:
                self.result = self._verify(reason, batch)
                if self.progress.reward is None:
                    reward = self.result.reward
        finally:  # The step happened, even if a verifier cannot run.
            if record and acting and reward != acting.reward:
                record = attrs.evolve(record, acting=attrs.evolve(acting, reward=reward))
            self._emit(record)
        return reward, _info(self.progress.step, results, settling, self.result)

    @property
    def limit_reached(self) -> str | None:
        """An ending by the world or by a limit. Unlike the agent's own, it survives a restore."""
        task, progress = self.world.task, self.progress
        if progress.terminated:
            return "terminated"
        if task.timeout_s is not None and progress.elapsed_s >= task.timeout_s:
            return "timeout"
        return "max_steps" if task.max_steps and progress.step >= task.max_steps else None

    def finish(self) -> Result:
        if self.result is None:
            self.announce()
            self.world.wait_for_rest(patient=True)
            self.result = self._verify(self.limit_reached or "done")
        return self.result

    def ending(self, unrecorded: _Batch | None = None) -> Ending:
        """What the verifiers would look at now."""
        last = unrecorded or _Batch()
        answer, success = (self._done.answer, self._done.success) if self._done else (None, None)
        run_dir = self.writer.files_for_verifiers() if self.writer else None
        return Ending(
            world=self.world,
            steps=self.progress.step,
            answer=answer,
            success=success,
            run_dir=run_dir,
            instruction=self._true_instruction,
            last_actions=tuple(action.to_dict() for action in last.executed),
            last_results=tuple(last.results()),
            conversation=self.progress.conversation,
        )

    def capture(self) -> Observation:
        observation = self.world.observe()
        edits = self._interventions.on_observation("observation", observation)
        return with_edits(observation, edits)

    def point(self) -> RestorePoint:
        """A point to come back to: the driver's checkpoint or, under replay, the way here."""
        snapshot = self.world.snapshot(self.world.wait_for_rest(patient=True))
        edits = self._interventions.edits_of(snapshot.observation)
        return RestorePoint(
            seed=self.seed,
            parameters=self.world.task.parameters,
            instruction=self.instruction,
            true_instruction=self._true_instruction,
            run_format=self.world.run_format,
            progress=self.progress,
            base=self._way_back.here(self.progress.step),
            interventions=self._interventions.save(),
            snapshot=snapshot,
            edits=edits,
            origin=self._origin(),
        )

    def go_back(self, point: RestorePoint) -> None:
        """Undo what was done to the world since `point` was taken, at this same step."""
        self._responses.rewind(point.base.responses_seen)
        with self._responses.replaying(point.base.trail):
            rebuild(self.world, point, Demand.ALL, lambda step, picture: None)

    def close(self, error: str | None = None) -> None:
        self._unannounced = None
        self.result = self.result or Result(
            reason="error" if error else "closed",
            steps=self.progress.step,
            reward=self.progress.reward or 0.0,
            never_fired=self._interventions.never_fired(),
            error=error,
            notes=self.failure_notes,
        )
        self._sinks.end(self.result)

    @property
    def _wants_records(self) -> bool:
        return self._sinks.are_listening or self._way_back.needs_every_step

    def _may_edit_responses(self, point: RestorePoint | None) -> bool:
        trail = point.base.trail if point else ()
        stages = [item.intervention.on for item in self.plan.interventions]
        return "response" in stages or any(played.edits for played in trail)

    def _perform(self, asked: list[Action], started: float, hurried: bool) -> _Batch:
        planned = self._interventions.on_actions(asked, self.world)
        deadline = started + (self.world.task.timeout_s or math.inf) - self.progress.elapsed_s
        batch = _Batch()
        for action in planned:
            if isinstance(action, Veto):
                batch.outcomes.append(ActionResult(ok=False, error=action.reason))
                continue
            now = time.perf_counter()
            if isinstance(action.value, AskUser):
                outcome = ActionResult(info={"reply": self._ask_user(action.value.question)})
                batch.waited_for_user_s += time.perf_counter() - now
            else:
                time_left = deadline + batch.waited_for_user_s - now
                outcome = self.world.perform(action, time_left, hurried=hurried)
            batch.executed.append(action)
            batch.targets.append(outcome.target)
            batch.outcomes.append(outcome)
            self._done = action.value if isinstance(action.value, Done) else None
            if self._done or outcome.terminated:
                break
        return batch

    def _ask_user(self, question: str) -> str:
        assert self.plan.user
        so_far = self.progress.conversation
        asking = Asking(
            question=question,
            conversation=so_far,
            instruction=self._true_instruction,
            step=self.progress.step + 1,
            seed=self.seed,
            parameters=editable(self.world.task.parameters),
        )
        exchange = Exchange(question, reply_of(self.plan.user, asking))
        self.progress = attrs.evolve(self.progress, conversation=(*so_far, exchange))
        return exchange.reply

    def _count_step(self, rewards: list[float], terminated: bool) -> None:
        before = self.progress
        reward = sum(rewards, before.reward or 0.0) if rewards else before.reward
        self.progress = attrs.evolve(
            before, step=before.step + 1, reward=reward, terminated=terminated
        )

    def _reason_to_end(self, mark_done: bool) -> str | None:
        if (mark_done or self._done) and not self.progress.terminated:
            return "done"
        return self.limit_reached

    def _settle(self, asked: bool, patient: bool) -> Settling:
        return self.world.wait_for_rest(patient) if asked or patient else self.world.without_waiting

    def _take_in(
        self, observation: Observation, settling: Settling, acting: Acting | None
    ) -> StepRecord | None:
        """All that is kept of the step, gathered before any verifier can touch the world."""
        edits = self._interventions.edits_of(observation)
        self.shown = with_edits(observation, edits.shown) if edits.shown else observation
        if not self._wants_records:
            self._responses.take_edits()  # It raises what an intervention did meanwhile.
            return None
        if self._sinks.are_listening:
            snapshot = self.world.snapshot_with(observation, settling)
        else:
            snapshot = Snapshot(observation, None, settling)
        record = self._record(snapshot, edits, acting)
        self._way_back.note(record)
        return record

    def _record(self, snapshot: Snapshot, edits: Edits, acting: Acting | None) -> StepRecord:
        return StepRecord(
            progress=self.progress,
            acting=acting,
            observation=snapshot.observation,
            edits=edits,
            state=snapshot.state,
            settling=snapshot.settling,
            covered=snapshot.covered,
            fired=self._interventions.fired(),
            interventions=self._interventions.save(),
            response_edits=self._responses.take_edits(),
        )

    def _emit(self, record: StepRecord | None) -> None:
        if record:
            with self.world.plain_values("act or observe"):
                self._sinks.step(record)

    def _beginning(self, origin: Origin | None) -> Beginning:
        return Beginning(
            task=self.world.task,
            seed=self.seed,
            step=self.progress.step,
            instruction=self.instruction,
            true_instruction=self._true_instruction,
            condition=self.plan.condition,
            origin=origin,
            proof=str(self.proof) if self.proof else None,
            run_format=self.world.run_format,
            volatile=self.world.volatile(),
        )

    def _origin(self) -> Origin | None:
        if self._unannounced:
            return self._unannounced.origin
        if self.writer:
            return Origin(self.writer.run_id, self.writer.run_dir, self.progress.step)
        return None

    def _verify(self, reason: str, unrecorded: _Batch | None = None) -> Result:
        ending = self.ending(unrecorded)
        checks = self.plan.judge.verdicts(ending)
        score = min((check["score"] for check in checks), default=None)
        passed = all(check["passed"] for check in checks) if checks else None
        earned = score if self.world.task.reward == "score" else passed
        return Result(
            reason=reason,
            steps=self.progress.step,
            reward=float(earned or 0) if self.progress.reward is None else self.progress.reward,
            passed=passed,
            score=score,
            checks=checks,
            measures=self.plan.judge.measure(ending),
            answer=ending.answer,
            success=ending.success,
            never_fired=self._interventions.never_fired(),
        )


def _info(
    step: int, results: list[dict[str, Any]], settling: Settling, result: Result | None
) -> dict[str, Any]:
    last = results[-1] if results else {"ok": True, "error": None}
    info: dict[str, Any] = {
        "step": step,
        "action_result": next((one for one in results if not one["ok"]), last),
        "action_results": results,
        "settling": settling.how,
    }
    if settling.what:
        info["waited_for"] = settling.what
    if result:
        info |= {
            "reason": result.reason,
            "verifier": {"passed": result.passed, "score": result.score, "checks": result.checks},
            "measures": result.measures,
            "never_fired": result.never_fired,
        }
    return info
