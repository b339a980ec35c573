"""A run in Harbor's Agent Trajectory Interchange Format, as the agent experienced it."""

from __future__ import annotations

import collections
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import attrs

from forkenv import Run, Step
from forkenv.kit import jsonable, observation_text, write_whole

_METRICS = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "cache_read_tokens": "cached_tokens",
}


def write_atif(run: Run, file: Path) -> None:
    """Pictures are copied into a folder beside `file`, so that the two can travel together."""
    pictures = file.with_name(f"{file.stem}_images")
    (start, *later), totals = run.steps, collections.Counter[str]()
    opening = [{"type": "text", "text": run.instruction}, *_content(start, pictures)]
    steps = [{"source": "user", "message": opening, "extra": _extra(start)}]
    for step in later:
        steps.append(turn := _turn(step, pictures))
        totals.update({f"total_{name}": count for name, count in turn.get("metrics", {}).items()})
    notes = later[0].notes if later else {}
    trajectory = {
        "schema_version": "ATIF-v1.8",
        "session_id": run.id,
        "agent": {
            "name": f"forkenv {notes.get('agent', '')}".strip(),
            "version": version("forkenv"),
            "model_name": notes.get("model"),
        },
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {"total_steps": len(steps), **totals},
        "extra": {
            "task": run.task_id,
            "driver": run.driver,
            "seed": run.seed,
            "condition": run.condition,
            "parent": run.parent and attrs.asdict(run.parent),
            "result": run.result and attrs.asdict(run.result),
        },
    }
    write_whole(file, json.dumps(jsonable(trajectory), indent=1).encode())


def _turn(step: Step, pictures: Path) -> dict[str, Any]:
    notes = step.notes
    calls = [
        {
            "tool_call_id": f"{step.number}-{n}",
            "function_name": action.pop("type"),
            "arguments": action,
        }
        for n, action in enumerate(step.asked, 1)
    ]
    # An intervention may have changed how many actions ran; then no result belongs to one call.
    paired = len(step.results) == len(calls)
    results = [
        {
            "source_call_id": calls[n]["tool_call_id"] if paired else None,
            "content": json.dumps(jsonable(result)),
        }
        for n, result in enumerate(step.results)
    ]
    turn = {
        "source": "agent",
        "model_name": notes.get("model"),
        "message": notes.get("text", ""),
        "reasoning_content": notes.get("thinking"),
        "tool_calls": calls,
        "observation": {"results": [*results, {"content": _content(step, pictures)}]},
        "metrics": {
            _METRICS[k]: count for k, count in notes.get("usage", {}).items() if k in _METRICS
        },
        "llm_call_count": notes.get("requests"),
        "extra": _extra(step),
    }
    return {key: value for key, value in turn.items() if value or key == "message"}


def _extra(step: Step) -> dict[str, Any]:
    return {
        "step": step.number,
        "reward": step.reward,
        "executed": step.executed,
        "fired": step.fired,
    }


def _content(step: Step, pictures: Path) -> list[dict[str, Any]]:
    text = observation_text(step.shown)
    parts: list[dict[str, Any]] = [{"type": "text", "text": text}] if text else []
    for source in filter(None, (step.picture(name, shown=True) for name in ("screen", "camera"))):
        pictures.mkdir(mode=0o700, exist_ok=True)
        write_whole(pictures / source.name, source.read_bytes())
        where = {"media_type": "image/png", "path": f"{pictures.name}/{source.name}"}
        parts.append({"type": "image", "source": where})
    return parts
