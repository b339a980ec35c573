"""One straight line of steps: the step loop, its limits and its ending."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from forkenv.actions.common import Done
from forkenv.contract.observation import with_edits
from forkenv.contract.records import (
    UNSETTLED,
    Acting,
    Beginning,
    Edits,
    Origin,
    Progress,
    Snapshot,
    StepRecord,
)
from forkenv.contract.result import Result
from forkenv.contract.sink import Sink
from forkenv.contract.turns import inbox
from forkenv.contract.values import ActionResult, Observation, Settling
from forkenv.contract.verifier import Ending
from forkenv.engine.acting import Batch, step_info
from forkenv.engine.beginning import beginning_of, instructed
from forkenv.engine.evaluation import evaluate
from forkenv.engine.interventions import Interventions
from forkenv.engine.judging import judge
from forkenv.engine.outputs import Outputs
from forkenv.engine.responses import ResponseEditor
from forkenv.plumbing.errors import DriverError, Forfeit, NotResumable, RestoreDiverged
from forkenv.plumbing.model_apis import Passage, observed_request
from forkenv.proof.proof import KeepPicture, Proof
from forkenv.record.writer import RunWriter
from forkenv.restore.checkpointer import Checkpointer
from forkenv.restore.point import RestorePoint, Source
from forkenv.restore.replay import restore_world
from forkenv.world.live import LiveWorld

_TRY_A_MACHINE = (
    'Real software seldom replays exactly. With machine = "gvisor" (--machine gvisor), a run saves'
    " the whole of it at every step, and nothing is replayed."
)
_NOTHING_SEEN = Snapshot({}, None, UNSETTLED)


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
        self.world, self.plan, self.writer = world, world.plan, writer
        self.beginning = beginning_of(self.plan, seed, point)
        self.progress = point.record.progress if point else Progress()
        self.shown: Observation = {}
        self.proof: Proof | None = None
        self.result: Result | None = None
        self.failure_notes: dict[str, Any] = {}
        self._done: Done | None = None
        self._unannounced: RestorePoint | None = None
        self._before_judging: RestorePoint | None = None
        self._is_tainted = False
        """Whether the world holds what verifiers wrote."""
        saved = point.record.interventions if point else {}
        self._interventions = Interventions(self.plan, seed, saved)
        self._interventions.step = self.progress.step
        source = point.source if point else None
        self._responses = ResponseEditor(
            self._interventions, source.responses_seen if source else {}
        )
        self._checkpointer = Checkpointer(world, writer, self._responses.seen, source)
        self._outputs = Outputs(writer, sinks)
        world.run_format = self.beginning.run_format
        world.edit_response = self._responses if self._may_edit_responses(source) else None

    def start(self) -> None:
        with _before_the_agent():
            instruction = self.world.reset(self.beginning.seed)
            self._instruct(instruction)
            self.world.instruct(self.beginning.instruction)
            settling = self.world.wait_for_rest()
            observation = self.world.observe()
            self._begin()
            self._emit(self._take_in(observation, settling, None))

    def restore(
        self, point: RestorePoint, verify: bool, allow_changed_pixels: bool, keep: KeepPicture
    ) -> None:
        """Nothing is written until `announce`: in a search, most restores lead nowhere."""
        try:
            with _before_the_agent(), self._responses.replaying(point.source.replay):
                found, self.proof = restore_world(
                    self.world, point, verify, allow_changed_pixels, keep
                )
        except RestoreDiverged as error:
            if point.source.replay and not self.plan.placement:
                error.args = (f"{error}\n{_TRY_A_MACHINE}",)
            raise
        self.beginning = attrs.evolve(self.beginning, proof=str(self.proof))
        edits = point.record.edits
        is_treated_anew = point.record.interventions.keys() != self._interventions.save().keys()
        if is_treated_anew:
            self._instruct(self.beginning.true_instruction)
        if self.world.has("instruct") and self.beginning.instruction != point.beginning.instruction:
            raise NotResumable(
                "this condition changes the instruction, which the program in the world was given"
                " when it started. Start a new run, or edit its requests with edit_request."
            )
        if is_treated_anew or not point.has_edits:
            edits = self._edits_of(found.observation)
        self.shown = with_edits(found.observation, edits.shown)
        record = attrs.evolve(point.record, snapshot=found, edits=edits)
        self._unannounced = attrs.evolve(point, record=record)

    def announce(self) -> None:
        """Record the restore with which this episode began, unless that is done."""
        point, self._unannounced = self._unannounced, None
        if point and self._outputs.exist:
            self._begin()
            self._checkpointer.store(self.progress.step, point.source)
            self._emit(self._record(point.record.snapshot, point.record.edits, None))

    def step(self, batch: Batch, mark_done: bool, settle: bool) -> tuple[float, dict[str, Any]]:
        """Play one batch of actions. Returns its reward and info."""
        self.announce()
        batch.start_clock()
        before, forfeit = self.progress, None
        self._interventions.step = before.step + 1
        try:
            planned = self._interventions.on_actions(batch.asked, self.world)
            batch.perform(planned, self.world, self.beginning, before, hurried=not settle)
            settling, observation, reason = self._look_after(batch, before, mark_done, settle)
            acting = batch.as_recorded(reason) if reason or self._wants_records else None
            record = self._take_in(observation, settling, acting)
        except Forfeit as broken:
            forfeit, reason, settling = broken, broken.reason, UNSETTLED
            batch.outcomes.append(ActionResult(ok=False, error=str(broken)))
            self.progress = batch.after(before)
            record = self._record(_NOTHING_SEEN, Edits(), batch.as_recorded(reason))
        reward = batch.reward or 0.0
        try:
            if reason:
                self.result = self._judge(reason, batch, forfeit)
                if self.progress.reward is None:
                    reward = self.result.reward
            elif self.world.task.reward == "dense":
                reward = evaluate(self, batch).score
        finally:  # The step happened, even if a verifier cannot run.
            if record and record.acting and reward != record.acting.reward:
                record = attrs.evolve(record, acting=attrs.evolve(record.acting, reward=reward))
            self._emit(record)
        info = step_info(self.progress.step, batch.results(), settling, self.result)
        return reward, info | {"actor": batch.actor} if batch.actor else info

    @property
    def edits_agents_requests(self) -> bool:
        """The requests of a program in the world are edited as they are observed."""
        return self._interventions.edits_requests and not observed_request(self.shown)

    def edit_request(self, passages: Sequence[Passage]) -> None:
        self.announce()
        self._interventions.on_request(passages, recorded_at=self.progress.step + 1)

    @property
    def limit_reached(self) -> str | None:
        """An ending by the world or by a limit. Unlike the agent's own, it survives a restore."""
        task, progress = self.world.task, self.progress
        if progress.terminated:
            return "terminated"
        if task.timeout_s is not None and progress.elapsed_s >= task.timeout_s:
            return "timeout"
        return "max_steps" if task.max_steps and progress.step >= task.max_steps else None

    @property
    def actor(self) -> str | None:
        """Whose turn is next, in a task that has several actors."""
        return self.plan.manifest.actor_of(self.progress.step + 1)

    @property
    def is_broken(self) -> bool:
        return self.result is not None and self.result.reason == "broke_world"

    def finish(self, forfeit: Forfeit | None = None) -> Result:
        """End without a further step."""
        if self.result is None:
            self.announce()
            try:
                if self._verifiers_may_write:
                    self._before_judging = self.point()
                else:
                    self.world.wait_for_rest(patient=True)
            except Forfeit as broken:
                forfeit = broken
            except DriverError:
                if not (forfeit and forfeit.reason == "broke_world"):
                    raise
            reason = forfeit.reason if forfeit else self.limit_reached or "done"
            self.result = self._judge(reason, Batch(), forfeit)
        return self.result

    def ending(self, last: Batch) -> Ending:
        """What the verifiers would look at now. `last` is a step that is not yet in the run."""
        return Ending(
            world=self.world,
            steps=self.progress.step,
            answer=self._done.answer if self._done else None,
            success=self._done.success if self._done else None,
            run_dir=self.writer.files_for_verifiers() if self.writer else None,
            instruction=self.beginning.true_instruction,
            last_actions=tuple(action.to_dict() for action in last.executed),
            last_results=tuple(last.results()),
            conversation=self.progress.conversation,
            actor=self.plan.manifest.actor_of(self.progress.step) if self.progress.step else None,
            messages=self.progress.messages,
        )

    def capture(self) -> Observation:
        observation = self.world.observe()
        received = inbox(self.plan.manifest.turns, self.progress)
        return with_edits(observation, self._interventions.for_the_agent(observation, received))

    def point(self) -> RestorePoint:
        """A point to come back to. After the ending, it is the world as the agent left it."""
        if self._before_judging:
            return attrs.evolve(self._before_judging, beginning=self._beginning_here())
        snapshot = self.world.snapshot(self.world.wait_for_rest(patient=True))
        edits = self._edits_of(snapshot.observation)
        return self._point(self._record(snapshot, edits, None, is_step=False), None)

    def go_back(self, point: RestorePoint) -> None:
        """Undo what was done to the world since `point` was taken, at this same step."""
        self._responses.rewind(point.source.responses_seen)
        with self._responses.replaying(point.source.replay):
            restore_world(self.world, point)

    def undo_judging(self) -> None:
        """The world in which verifiers ran is thrown away, if anyone wants the agent's again."""
        if self._is_tainted and self._before_judging:
            self._is_tainted = False
            self.go_back(self._before_judging)
            self._before_judging = None

    def close(self, error: str | None = None) -> None:
        self._unannounced = None
        self.result = self.result or Result(
            reason="error" if error else "closed",
            steps=self.progress.step,
            reward=self.progress.reward or 0.0,
            # After an error, one of them may well be the cause.
            never_fired=[] if error else self._interventions.never_fired(),
            error=error,
            notes=self.failure_notes,
        )
        self._outputs.end(self.result)

    @property
    def _wants_records(self) -> bool:
        return self._outputs.exist or self._checkpointer.needs_every_step

    @property
    def _verifiers_may_write(self) -> bool:
        """Whether a fork after the ending must start from before the verifiers."""
        return self.plan.restore != "off" and not self.plan.verifiers.only_reads

    def _may_edit_responses(self, source: Source | None) -> bool:
        stages = [item.intervention.on for item in self.plan.interventions]
        return "response" in stages or any(one.edits for one in (source.replay if source else ()))

    def _beginning_here(self) -> Beginning:
        """That of an episode which would be restored from this step."""
        step, origin = self.progress.step, None
        if self._unannounced:
            origin = self.beginning.origin
        elif self.writer:
            origin = Origin(self.writer.run_id, self.writer.run_dir, step)
        return attrs.evolve(self.beginning, step=step, origin=origin)

    def _instruct(self, true_instruction: str) -> None:
        self.beginning = instructed(
            self.beginning, true_instruction, self.plan, self._interventions
        )

    def _edits_of(self, observation: Observation) -> Edits:
        received = inbox(self.plan.manifest.turns, self.progress)
        return self._interventions.edits_of(observation, received)

    def _look_after(
        self, batch: Batch, before: Progress, mark_done: bool, settle: bool
    ) -> tuple[Settling, Observation, str | None]:
        """Count the step, let the world rest, and observe. Also says why the episode ends."""
        self._done = batch.done
        self.progress = batch.after(before)
        # The verifiers must not race the last action, even on the fast path.
        is_judged = self._reason_to_end(mark_done) is not None
        must_rest = settle and self._checkpointer.needs_rest_before(self.progress.step)
        settling = self._settle(settle, patient=is_judged or must_rest)
        observation = self.world.observe()
        self.progress = attrs.evolve(self.progress, elapsed_s=before.elapsed_s + batch.took_s)
        if not is_judged and self.limit_reached:  # The time ran out during this very wait.
            settling, observation = self._settle(settle, patient=True), self.world.observe()
        return settling, observation, self._reason_to_end(mark_done)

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
        edits = self._edits_of(observation)
        self.shown = with_edits(observation, edits.shown) if edits.shown else observation
        needs_point = bool(acting and acting.reason) and self._verifiers_may_write
        if not (self._wants_records or needs_point):
            self._responses.take_edits()  # It raises what an intervention did meanwhile.
            return None
        if self._outputs.exist or needs_point:
            snapshot = self.world.snapshot_with(observation, settling)
        else:
            snapshot = Snapshot(observation, None, settling)
        record = self._record(snapshot, edits, acting)
        source = self._checkpointer.note(record)
        if needs_point:
            self._before_judging = self._point(record, source)
        return record

    def _record(
        self, snapshot: Snapshot, edits: Edits, acting: Acting | None, is_step: bool = True
    ) -> StepRecord:
        return StepRecord(
            progress=self.progress,
            acting=acting,
            snapshot=snapshot,
            edits=edits,
            fired=self._interventions.fired(),
            interventions=self._interventions.save(),
            response_edits=self._responses.take_edits() if is_step else (),
            hosts=self.world.host.take_hosts() if is_step else {},
        )

    def _point(self, record: StepRecord, source: Source | None) -> RestorePoint:
        source = source or self._checkpointer.source(record.number)
        return RestorePoint(self._beginning_here(), record, source)

    def _begin(self) -> None:
        if self._outputs.exist:
            self.beginning = attrs.evolve(self.beginning, volatile=self.world.volatile())
            self._outputs.begin(self.beginning)

    def _emit(self, record: StepRecord | None) -> None:
        if record:
            with self.world.host.plain_values("act or observe"):
                self._outputs.step(record)
            self._outputs.logs(self.world.host.take_logs())

    def _judge(self, reason: str, last: Batch, forfeit: Forfeit | None) -> Result:
        # A replay is too slow to do unasked, so there only forks start from before the verifiers.
        self._is_tainted = self._verifiers_may_write and self.plan.restore == "native"
        result = judge(self.world, self.ending(last), reason, self.progress.reward)
        return attrs.evolve(
            result,
            never_fired=self._interventions.never_fired(),
            detail=str(forfeit) if forfeit else None,
            notes=forfeit.notes if forfeit else {},
        )


@contextlib.contextmanager
def _before_the_agent() -> Iterator[None]:
    """A world that breaks before the agent has acted in it is the environment's fault."""
    try:
        yield
    except Forfeit as error:
        raise DriverError(f"the world broke before the agent acted: {error}") from None
