"""What a study says must be equal between its conditions, read from each episode's record."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from forkenv import Run, Step
from forkenv.kit import (
    VolatileRules,
    get_path,
    observed_request,
    request_passages,
    volatile_rules,
)
from forkenv_batch.digests import digest

Digests = dict[str, str | None]
"""By the name of each thing or part of one. None means that the record does not have it."""

_MOST_PARTS_NAMED = 50


def digests_of(run: Run) -> Digests:
    manifest = run.manifest
    if not manifest.get("held_fixed"):
        return {}
    rules = volatile_rules(run, manifest)
    found: dict[str, Any] = {}
    first = run.step(run.steps.first)
    for name in manifest["held_fixed"]:
        if name == "model":
            found |= _models(run)
        elif name == "parameters":
            found[name] = run.parameters
        elif name == "prompt":
            found[name] = VolatileRules.of(rules, paths=False).steady(_prompt(run, first))
        else:
            state = VolatileRules.of(rules).steady(first.blanked.get("state", first.state))
            found |= _state_parts(name, state)
    return {name: None if value is None else digest(value) for name, value in found.items()}


def differences(episodes: Iterable[Digests]) -> list[str]:
    """What is not known to be equal in all of them, by the narrowest names."""
    values = collections.defaultdict(list)
    for digests in episodes:
        for name, value in digests.items():
            values[name].append(value)
    names = [name for name, all_ in values.items() if None in all_ or len(set(all_)) > 1]
    return [
        f"{name} (not in the record)" if None in values[name] else name
        for name in names
        if not any(other.startswith(f"{name}.") for other in names)
    ]


def _state_parts(name: str, state: Any) -> Iterator[tuple[str, Any]]:
    """Its keys have digests too, so that a difference can be named. A list keeps null a value."""
    try:
        part = get_path(state, name.partition(".")[2])
    except LookupError:
        state = None
    if state is None:
        yield name, None
        return
    yield name, [part]
    if isinstance(part, Mapping) and len(part) <= _MOST_PARTS_NAMED:
        yield from ((f"{name}.{key}", [value]) for key, value in part.items())


def _prompt(run: Run, first: Step) -> list[Any]:
    passages = request_passages(observed_request(first.shown) or {})
    system = [one.text for one in passages if one.part == "system"]
    # The model agent's own prompt is an option, which a batch cannot vary. Only its edits differ.
    for notes in (*(step.notes for step in run.steps), _last_notes(run)):
        edits = notes.get("request_edits", ())
        system += [one["sent"] for one in edits if one["part"] == "system"]
    return [run.instruction, run.actor_instructions, system]


def _models(run: Run) -> dict[str, list[str]]:
    """An actor that never had a turn has none, and so differs from no other."""
    turns = [(step.actor, step.notes) for step in run.steps]
    turns.append((run.actor_of(run.steps.last + 1), _last_notes(run)))
    names = collections.defaultdict(set)
    for actor, notes in turns:
        if name := notes.get("model") or notes.get("agent"):
            names[f"model of {actor}" if actor else "model"].add(str(name))
    return {key: sorted(found) for key, found in names.items()}


def _last_notes(run: Run) -> dict[str, Any]:
    """Those of a turn that the agent forfeited."""
    return run.result.notes if run.result else {}
