"""Applying an episode's interventions in order, and keeping their state."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from forkenv.actions.space import Action
from forkenv.contract.equality import same
from forkenv.contract.intervention import (
    InterventionState,
    Memory,
    Moment,
    Scheduled,
    Stage,
    Veto,
)
from forkenv.contract.observation import checked_observation, editable, with_edits
from forkenv.contract.records import Edits
from forkenv.contract.values import PICTURES, TEXTS, Observation, Response
from forkenv.planning.plan import Plan
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.errors import InterventionError, describe, suggest
from forkenv.plumbing.model_apis import Passage, observed_request, request_passages
from forkenv.world.live import LiveWorld

_NO_EDITS = Edits()


class Interventions:
    def __init__(self, plan: Plan, seed: int, saved: Mapping[str, InterventionState]) -> None:
        self.scheduled = scheduled = plan.interventions
        self._parameters = plan.manifest.task.parameters
        self._actor_of = plan.manifest.actor_of
        self.step = 0
        self.edits_requests = any(item.intervention.on == "request" for item in scheduled)
        self._seed = seed
        self._states = {item.name: saved.get(item.name, InterventionState()) for item in scheduled}
        for name in plan.treatment.setup_changes.values():  # The preflight has applied these.
            self._states[name] = InterventionState(0, Memory(), Memory(times_fired=1))

    def save(self) -> dict[str, InterventionState]:
        return dict(self._states)

    def fired(self) -> list[str]:
        """Those that have fired at the current step."""
        return [
            name
            for name, state in self._states.items()
            if state.step == self.step and state.now.times_fired > state.before.times_fired
        ]

    def never_fired(self) -> list[str]:
        return [name for name, state in self._states.items() if not state.now.times_fired]

    def edits_of(self, observation: Observation, added: Observation) -> Edits:
        """`added` is what the agent is shown beside the world's own modalities."""
        if not (self.scheduled or added):
            return _NO_EDITS
        shown = self.for_the_agent(observation, added)
        return Edits(shown, self.on_observation("view", with_edits(observation, shown)))

    def for_the_agent(self, observation: Observation, added: Observation) -> Observation:
        """The modalities that the agent is shown otherwise than the world gives them."""
        shown = added | self.on_observation("observation", observation | added)
        if self.edits_requests and observed_request(seen := with_edits(observation, shown)):
            own = editable({"structured": seen["structured"]})
            self.on_request(request_passages(own["structured"]["request"]["body"]), self.step)
            if not same(own["structured"], seen["structured"]):
                shown |= own
        return shown

    def on_observation(self, stage: Stage, observation: Observation) -> Observation:
        """The modalities that this stage changes. One that it removes maps to None."""
        known = {*observation, *PICTURES, *TEXTS, "structured"}

        def checked(new: Any) -> Observation:
            if isinstance(new, Mapping) and (unknown := new.keys() - known):
                name = str(unknown.pop())
                raise ValueError(f'"{name}" is not a modality. {suggest(name, observation)}')
            return checked_observation(new, new)

        edited, actor = observation, self._actor_of(self.step + 1)
        for item in self._begin_stage(stage, actor):
            # Showing a step again starts from the same memory, and so spends no further firing.
            state = self._states[item.name]
            self._states[item.name] = attrs.evolve(state, now=state.before)
            edited = self._apply(item, edited, editable, checked, actor)
        names = observation.keys() | edited.keys()
        edits = {n: edited.get(n) for n in names if not same(observation.get(n), edited.get(n))}
        if "screen" in edits and "marked_screen" in edited and "marked_screen" not in edits:
            raise InterventionError(
                f"at step {self.step} an intervention changed the screen but not marked_screen,"
                " which would give the true one away. Edit both, or observe only one."
            )
        return edits

    def on_actions(self, asked: list[Action], world: LiveWorld) -> list[Action | Veto]:
        space = world.plan.actions

        def parsed(new: Any) -> Any:
            if isinstance(new, Veto):
                return new
            world.validate(actions := space.parse(new))
            return [action.to_dict() for action in actions]

        planned: list[Action | Veto] = list(asked)
        actor = self._actor_of(self.step)
        for item in self._begin_stage("action", actor):
            pending, planned = planned, []
            for action in pending:
                if isinstance(action, Action):
                    new = self._apply(
                        item, [action.to_dict()], lambda one: editable(one[0]), parsed, actor
                    )
                    planned += [new] if isinstance(new, Veto) else space.parse(new)
                else:
                    planned.append(action)
        return planned

    def on_request(self, passages: Sequence[Passage], recorded_at: int) -> None:
        """Edits in place. An agent's own request is made after its step has been recorded."""
        passages = [one for one in passages if one.places]
        texts: Any = [
            {"part": one.part, "tool": one.tool, "pieces": one.pieces} for one in passages
        ]

        def checked(new: Any) -> Any:
            kinds = [[type(piece) for piece in text["pieces"]] for text in new]
            if kinds != [[str] * len(one.places) for one in passages]:
                raise ValueError("it must keep the number of texts and pieces, and each a string")
            return new

        actor = self._actor_of(self.step + 1)
        for item in self._begin_stage("request", actor, recorded_at):
            state = self._states[item.name]  # Asking again spends no further firing.
            self._states[item.name] = attrs.evolve(state, now=state.before)
            texts = self._apply(item, texts, copy.deepcopy, checked, actor)
        for passage, text in zip(passages, texts, strict=True):
            for (holder, key), piece in zip(passage.places, text["pieces"], strict=True):
                holder[key] = piece

    def on_prompt(self, instruction: str, actor: str | None = None) -> str:
        def checked(new: Any) -> str:
            if not isinstance(new, str):
                raise TypeError(f"it returned a {type(new).__name__}, not text")
            return new

        for item in self._begin_stage("prompt", actor):
            # The prompt is made anew from the true one, as at a reset.
            self._states[item.name] = InterventionState(self.step)
            instruction = self._apply(item, instruction, str, checked, actor)
        return instruction

    def on_response(self, response: Response) -> Response:
        def checked(new: Any) -> Response:
            if not isinstance(new, Response):
                raise TypeError(f"it returned a {type(new).__name__}, not a Response")
            return new

        for item in self._begin_stage("response", None):
            response = self._apply(item, response, lambda frozen: frozen, checked, None)
        return response

    def _begin_stage(
        self, stage: Stage, actor: str | None, step: int | None = None
    ) -> Iterator[Scheduled]:
        """The interventions of a stage, each with its state moved on to `step`, or the current."""
        step = self.step if step is None else step
        for item in self.scheduled:
            if item.intervention.on == stage and actor in (item.schedule.actors or [actor]):
                state = self._states[item.name]
                if state.step != step:
                    self._states[item.name] = InterventionState(step, state.now, state.now)
                yield item

    def _apply(
        self,
        item: Scheduled,
        value: Any,
        copied: Callable[[Any], Any],
        check: Callable[[Any], Any],
        actor: str | None,
    ) -> Any:
        state = self._states[item.name]
        times = state.now.times_fired
        if not item.schedule.is_due(self.step, times):
            return value
        remembered = PLAIN.decode(state.now.encoded)
        moment = Moment(self.step, self._seed, times, remembered, editable(self._parameters), actor)
        own = copied(value)
        try:
            returned = item.intervention.apply(own, moment)
            new = check(own if returned is None else returned)
            if not same(value, new):
                times += 1
            memory = Memory(times, PLAIN.encode(moment.memory))
        except Exception as error:
            raise InterventionError(
                f'intervention "{item.name}" failed at step {self.step}: {describe(error)}'
            ) from error
        self._states[item.name] = attrs.evolve(state, now=memory)
        return new
