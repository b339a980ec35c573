"""What a judge is shown of an episode: the agent's actions, and what some of its steps led to."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from PIL.Image import Image
from pydantic_ai import BinaryContent

from forkenv import Ending, Observation, load_run
from forkenv.kit import jsonable, observation_image, observation_text

Part = str | BinaryContent
_LONGEST_TEXT = 20_000


def evenly(steps: Sequence[int], most: int) -> list[int]:
    """At most `most` of the steps, at even distances. The last is always among them."""
    if len(steps) <= most:
        return list(steps)
    if most == 1:
        return [steps[-1]]
    return [steps[round(index * (len(steps) - 1) / (most - 1))] for index in range(most)]


def evidence(
    ending: Ending,
    choose: Callable[[Sequence[int]], list[int]],
    longest_side: int,
    with_actions: bool,
) -> Iterator[Part]:
    """One line of JSON for each step, followed by its picture if `choose` picks that step.

    All that the agent or the world wrote is inside a JSON string, which it has no way to close.
    """
    assert ending.run_dir
    recorded = load_run(ending.run_dir).steps_from_reset()
    acting = {step.number: _acting(step.executed, step.results) for step in recorded}
    acting.setdefault(ending.steps, _acting(ending.last_actions, ending.last_results))
    earlier = {step.number: step for step in recorded if step.number != ending.steps}
    chosen = choose(list(acting))
    for step in acting:
        line: dict[str, Any] = {"step": step}
        if with_actions and step:
            line |= acting[step]
        picture = None
        if step in chosen:
            seen = earlier[step].observation if step in earlier else _now(ending)
            picture = observation_image(seen)
            if text := observation_text(seen):
                line["observation"] = _shortened(text)
        if picture is not None or len(line) > 1:
            yield json.dumps(jsonable(line))
        if picture is not None:
            yield _png(picture, longest_side)


def _acting(actions: Sequence[dict[str, Any]], results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A step's actions, with the answers to them that no observation shows."""
    acting: dict[str, Any] = {"actions": list(actions)}
    if refusals := [result["error"] for result in results if not result["ok"]]:
        acting["refusals"] = refusals
    if replies := [result["reply"] for result in results if "reply" in result]:
        acting["user_replies"] = replies
    return acting


def _now(ending: Ending) -> Observation:
    seen = ending.world.observe()
    if "screen" in seen:
        seen["screen"] = {"image": seen["screen"].image()}
    return seen


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[:_LONGEST_TEXT]} [and {len(text) - _LONGEST_TEXT} more characters]"


def _png(picture: Image, longest_side: int) -> BinaryContent:
    picture.thumbnail((longest_side, longest_side))
    file = io.BytesIO()
    picture.save(file, "PNG")
    return BinaryContent(file.getvalue(), media_type="image/png")
