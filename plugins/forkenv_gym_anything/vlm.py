"""What verifiers take from `gym_anything.vlm`: frames of the episode, and a model's answer."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

Table = dict[str, Any]
_CONFIDENCE = {
    "high": r"high confidence|confident",
    "medium": r"medium confidence|moderate",
    "low": r"low confidence|uncertain",
}


def parse_vlm_json(response_text: str) -> Any:
    """In Gym Anything's order: the whole text, a fenced block, an object, a list, a yes or no."""
    text = response_text or ""
    fence = re.search(r"```json(.*?)```", text, re.S) or re.search(r"```(.*?)```", text, re.S)
    for candidate in (text, fence[1] if fence else ""):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(candidate)
    for start in re.finditer(r"\{", text):
        with contextlib.suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(text, start.start())[0]
    with contextlib.suppress(ValueError, RecursionError):
        return {"items": json.loads(text[text.index("[") : text.rindex("]") + 1])}
    return _from_words(text.lower())


def _from_words(text: str) -> Table:
    found: Table = {}
    answers = {word in ("yes", "true") for word in re.findall(r"\b(yes|true|no|false)\b", text)}
    if len(answers) == 1:
        found["answer"] = answers.pop()
    levels = [level for level, phrases in _CONFIDENCE.items() if re.search(phrases, text)]
    if levels:
        found["confidence"] = levels[0]
    return found


def extract_boolean(response: Table, key: str, default: bool = False) -> bool:
    if key in (parsed := response.get("parsed", {})):
        return str(parsed[key]).lower() in ("true", "yes", "1")
    said = re.search(rf"{re.escape(key)}[:=\s]+(yes|true|no|false)", response["response"], re.I)
    return said[1].lower() in ("yes", "true") if said else default


def trajectory_of(events: list[Table], frames: dict[int, str], folder: Path) -> Table:
    """A verifier's `traj`. `frames` has the path of each step's picture."""
    paths = list(frames.values())
    last = paths[-1] if paths else None
    return {
        "steps": events,
        "episode_dir": str(folder),
        "frames": paths,
        "step_frames": frames,
        "first_frame": frames.get(0),
        "last_frame": last,
        "final_screenshot": last,
        "post_verification_screenshot": last,
    }


def sample_trajectory_frames(
    traj: Table, num_samples: int = 3, include_first: bool = True, include_last: bool = True
) -> list[str]:
    """Frames at even distances through the episode."""
    frames: list[str] = traj["frames"]
    if len(frames) <= num_samples:
        return list(frames)
    last = len(frames) - 1
    chosen = set()
    if include_first:
        chosen.add(0)
    if include_last:
        chosen.add(last)
    between = num_samples - len(chosen)
    chosen.update(number * last // (between + 1) for number in range(1, between + 1))
    return [frames[index] for index in sorted(chosen)]


def get_first_screenshot(traj: Table) -> str | None:
    return traj.get("first_frame") or next(iter(traj.get("frames", ())), None)


def get_final_screenshot(traj: Table) -> str | None:
    return traj.get("final_screenshot")


_OFFERED: tuple[Callable[..., Any], ...] = (
    extract_boolean,
    get_final_screenshot,
    get_first_screenshot,
    parse_vlm_json,
    sample_trajectory_frames,
)
HELPERS = {function.__name__: function for function in _OFFERED}
