"""Applying an episode's interventions in order, and keeping their state."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from forkenv.actions.space import Action
from forkenv.contract.intervention import Moment, Scheduled, Stage, Veto
from forkenv.contract.observation import checked_observation, editable
from forkenv.contract.values import PICTURES, TEXTS, Observation, Response
from forkenv.engine.world import LiveWorld
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.errors import InterventionError, describe, suggest
from forkenv.plumbing.files import sha256
from forkenv.proof.comparison import same
from forkenv.proof.snapshot import ResponseEdit


@attrs.frozen
class _Memory:
    times_fired: int = 0
    encoded: Any = attrs.field(factory=dict)


@attrs.frozen
class _State:
    """`before` is the memory when `step` began, so that a step can be shown more than once."""

    step: int = -1
    before: _Memory = _Memory()
    now: _Memory = _Memory()


class Interventions:
    def __init__(self, scheduled: Sequence[Scheduled], seed: int, saved: Mapping[str, Any]) -> None:
        self.scheduled = scheduled
        self.step = 0
        self._seed = seed
        self._states = {item.name: _State() for item in scheduled}
        for name in self._states.keys() & saved.keys():
            step, before, now = saved[name]
            self._states[name] = _State(step, _Memory(*before), _Memory(*now))

    def save(self) -> dict[str, Any]:
        return {
            name: [s.step, *([m.times_fired, m.encoded] for m in (s.before, s.now))]
            for name, s in self._states.items()
        }

    def fired(self) -> list[str]:
        """Those that have fired at the current step."""
        return [
            name
            for name, state in self._states.items()
            if state.step == self.step and state.now.times_fired > state.before.times_fired
        ]

    def never_fired(self) -> list[str]:
        return [name for name, state in self._states.items() if not state.now.times_fired]

    def on_observation(self, stage: Stage, observation: Observation) -> Observation:
        """The modalities that this stage changes. One that it removes maps to None."""
        known, edited = {*observation, *PICTURES, *TEXTS, "structured"}, observation

        def checked(new: Any) -> Observation:
            for name in (new.keys() - known) if isinstance(new, Mapping) else ():
                raise ValueError(f'"{name}" is not a modality. {suggest(str(name), observation)}')
            return checked_observation(new, new)

        for item in self._at(stage):
            # Showing a step again starts from the same memory, and so spends no further firing.
            state = self._states[item.name]
            self._states[item.name] = attrs.evolve(state, now=state.before)
            edited = self._apply(item, edited, editable, checked)
        names = observation.keys() | edited.keys()
        return {n: edited.get(n) for n in names if not same(observation.get(n), edited.get(n))}

    def on_actions(self, asked: list[Action], world: LiveWorld) -> list[Action | Veto]:
        space = world.plan.actions

        def parsed(new: Any) -> Any:
            if isinstance(new, Veto):
                return new
            world.validate(actions := space.parse(new))
            return [action.to_dict() for action in actions]

        planned: list[Action | Veto] = list(asked)
        for item in self._at("action"):
            pending, planned = planned, []
            for action in pending:
                if isinstance(action, Action):
                    new = self._apply(
                        item, [action.to_dict()], lambda one: editable(one[0]), parsed
                    )
                    planned += [new] if isinstance(new, Veto) else space.parse(new)
                else:
                    planned.append(action)
        return planned

    def on_response(self, response: Response) -> Response:
        def checked(new: Any) -> Response:
            if not isinstance(new, Response):
                raise TypeError(f"it returned a {type(new).__name__}, not a Response")
            return new

        for item in self._at("response"):
            response = self._apply(item, response, lambda frozen: frozen, checked)
        return response

    def _at(self, stage: Stage) -> Iterator[Scheduled]:
        for item in self.scheduled:
            if item.intervention.on == stage:
                state = self._states[item.name]
                if state.step != self.step:
                    self._states[item.name] = _State(self.step, state.now, state.now)
                yield item

    def _apply(
        self, item: Scheduled, value: Any, copy: Callable[[Any], Any], check: Callable[[Any], Any]
    ) -> Any:
        state = self._states[item.name]
        times = state.now.times_fired
        if not item.schedule.is_due(self.step, times):
            return value
        moment, own = (
            Moment(self.step, self._seed, times, PLAIN.decode(state.now.encoded)),
            copy(value),
        )
        try:
            returned = item.intervention.apply(own, moment)
            new = check(own if returned is None else returned)
            memory = _Memory(times + (not same(value, new)), PLAIN.encode(moment.memory))
        except Exception as error:
            raise InterventionError(
                f'intervention "{item.name}" failed at step {self.step}: {describe(error)}'
            ) from error
        self._states[item.name] = attrs.evolve(state, now=memory)
        return new


class ResponseEditor:
    """A driver's `edit_response`. It runs the interventions, or repeats their recorded edits.

    Drivers call it from their own threads, so an error is kept and raised by `take_edits`.
    """

    def __init__(self, interventions: Interventions, seen: Mapping[str, int]) -> None:
        self._interventions = interventions
        self._seen = collections.Counter(seen)
        self._edits: list[ResponseEdit] = []
        self._recorded: dict[tuple[str, int], ResponseEdit] | None = None
        self._error: InterventionError | None = None
        self._lock = threading.Lock()

    def __call__(self, response: Response) -> Response:
        with self._lock:
            self._seen[response.url] += 1
            key = response.url, self._seen[response.url]
            if self._recorded is not None:
                edit = self._recorded.get(key)
                # Over a different original, the old edit would hide that the server diverged.
                if edit is None or edit.was != sha256(response.body):
                    return response
                return attrs.evolve(
                    response, body=edit.body, status=edit.status, content_type=edit.content_type
                )
            try:
                new = self._interventions.on_response(response)
            except InterventionError as error:
                self._error = self._error or error
                return response
            if new != response:
                was = sha256(response.body)
                self._edits.append(ResponseEdit(*key, was, new.body, new.status, new.content_type))
            return new

    @contextlib.contextmanager
    def replaying(self, edits: Iterable[ResponseEdit]) -> Iterator[None]:
        self._recorded = {(edit.url, edit.nth): edit for edit in edits}
        try:
            yield
        finally:
            self._recorded = None

    def seen(self) -> dict[str, int]:
        with self._lock:
            return dict(self._seen)

    def take_edits(self) -> tuple[ResponseEdit, ...]:
        with self._lock:
            if self._error:
                raise self._error
            edits, self._edits = tuple(self._edits), []
            return edits
