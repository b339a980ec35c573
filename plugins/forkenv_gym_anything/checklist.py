"""A task's `vlm_checklist.json`, as a `judge`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv import Between, Verifier
from forkenv.kit import load_plugin, structure
from forkenv_gym_anything.specs import Table, known_part, read
from forkenv_gym_anything.vision_model import VisionModel

_EVERY_STEP = 1_000_000
_THINNED = ("legacy_every_third", "legacy", "first3_every3_last3")


@attrs.frozen
class _Settings:
    completion_threshold: Annotated[float, Between(0, 100)] = 100
    integrity_threshold: Annotated[float, Between(0, 1)] = 1
    max_frames: int = -1
    frame_strategy: str = _THINNED[0]
    max_tokens: int = 8192
    temperature: float = 0.1
    top_p: float = 0.95


@attrs.frozen
class _File:
    task_completion: Annotated[tuple[Table, ...], Between(1)]
    integrity: tuple[Table, ...] | None = None
    privileged_info_for_vlm: Any = None


def checklist_judge(file: Path, spec: Table, model: VisionModel) -> Verifier:
    """Raises `InputError` or `ValueError` if the file or `spec` is malformed."""
    checklist, settings = read(file, _File)[0], known_part(spec, _Settings)
    usual_points = 100 / len(checklist.task_completion)
    keys = {
        "model": f"openai:{model.name}",
        "base_url": model.base_url,
        "retries": model.attempts - 1,
        "settings": {
            "max_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "timeout": model.timeout_s,
            "extra_headers": {"Authorization": f"Bearer {model.key}"},
        },
        "checklist": [_item(entry, usual_points) for entry in checklist.task_completion],
        "integrity": [_item(entry, 0) for entry in checklist.integrity or ()],
        "background": _text(checklist.privileged_info_for_vlm),
        "pass_mark": settings.completion_threshold / 100,
        "integrity_mark": settings.integrity_threshold,
        "observations": settings.max_frames if settings.max_frames > 0 else _EVERY_STEP,
        "thin_middle": settings.frame_strategy.lower() in _THINNED,
        "show_actions": False,  # Its checklists are written for a judge of pictures.
        "longest_side": 16_384,
    }
    judge: Verifier = structure(keys, load_plugin("verifiers", "judge"))
    return judge


def _item(entry: Table, usual_points: float) -> Table:
    """An entry that words its demand under some other key is shown to the judge whole."""
    return {
        "id": _text(entry.get("id")),
        "description": _text(entry.get("description") or entry),
        "points": entry.get("points", usual_points),
        "evidence": _text(entry.get("visual_evidence")),
    }


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)
