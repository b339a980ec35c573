"""A run in Harbor's Agent Trajectory Interchange Format, as the agent experienced it.

The verdict and the lineage are under `extra`. There a step also has its `changed_files`, `hosts`
and `actor`, and an edited text the `true` one. An installed agent's trajectory has each message
once, as the model was sent it. What one of several actors is told is a `user` step with `to`.
"""

from __future__ import annotations

import collections
import itertools
import json
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import attrs

from forkenv import Run, Step
from forkenv.kit import jsonable, observation_text, write_whole
from forkenv_viewer import programs
from forkenv_viewer.atif_conversation import Conversation
from forkenv_viewer.content import recorded_result
from forkenv_viewer.frames import PHOTOGRAPHS

_METRICS = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "cache_read_tokens": "cached_tokens",
}


def write_atif(run: Run, file: Path) -> None:
    """Pictures are copied into a folder beside `file`, so that the two can travel together."""
    pictures = file.with_name(f"{file.stem}_images")
    result, _ = recorded_result(run)
    conversation = _conversation(run) if run.driver == "harness" else None
    steps = conversation.steps if conversation else list(_steps(run, pictures))
    totals = collections.Counter[str]()
    for step in steps:
        totals.update({f"total_{name}": count for name, count in step.get("metrics", {}).items()})
    notes = run.steps[run.steps.first + 1].notes if len(run.steps) > 1 else {}
    if run.actor_instructions:  # Each has its own agent, which its steps name.
        notes = {}
    trajectory = {
        "schema_version": "ATIF-v1.8",
        "session_id": run.id,
        "agent": {
            "name": f"forkenv {notes.get('agent', '')}".strip(),
            "version": version("forkenv"),
            "model_name": _text(notes, "model"),
            "tool_definitions": list(conversation.tools.values()) if conversation else None,
        },
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {"total_steps": len(steps), **totals},
        "extra": {
            "task": run.task_id,
            "driver": run.driver,
            "seed": run.seed,
            "condition": run.condition,
            "parent": attrs.asdict(run.parent) if run.parent else None,
            "result": attrs.asdict(result) if result else None,
            "problems": [problem.replace(f"{run.path}/", "") for problem in run.problems()],
        },
    }
    write_whole(file, json.dumps(jsonable(trajectory), indent=1).encode())


def _conversation(run: Run) -> Conversation:
    conversation = Conversation()
    conversation.add_request(run.steps[run.steps.first])
    for before, step in itertools.pairwise(run.steps):
        facts = _facts(run, before, step)
        del facts["extra"]["targets"]
        if step.executed == step.asked:
            del facts["extra"]["executed"]
        facts["extra"]["printed"] = step.observation.get("text")
        conversation.add_reply(step, facts)
        conversation.add_request(step)
    if not conversation.steps:  # The program ended without asking, and the format needs a step.
        conversation.steps.append({"source": "user", "message": run.instruction})
    return conversation


def _steps(run: Run, pictures: Path) -> Iterator[dict[str, Any]]:
    """With several actors, what one is told is a step of its own, before that actor's turn."""
    untold: dict[Any, str] = dict(run.actor_instructions) or {None: run.instruction}
    before = None
    for step in run.steps:
        actor, seen = run.actor_of(step.number + 1), _content(step, pictures)
        if before:
            yield _turn(step, [] if actor else seen) | _facts(run, before, step)
        if not before or (actor and not step.reason):
            told = [{"type": "text", "text": untold.pop(actor)}] if actor in untold else []
            extra = {"step": step.number} if before else _extra(step)
            extra |= {"to": actor} if actor else {}
            yield {"source": "user", "message": [*told, *seen], "extra": extra}
        before = step


def _facts(run: Run, before: Step, step: Step) -> dict[str, Any]:
    notes, extra = step.notes, _extra(step)
    if run.driver in programs.DRIVERS:
        changes = programs.changed_files(before.state, step.state)
        extra["changed_files"] = {path: what for what, path, _ in changes}
    if step.actor:
        extra |= {"actor": step.actor, "agent": notes.get("agent")}
    if "request_edits" in notes:
        extra["request_edits"] = notes["request_edits"]
    facts = {
        "model_name": _text(notes, "model"),
        "metrics": _metrics(notes.get("usage")),
        "llm_call_count": notes["requests"] if type(notes.get("requests")) is int else None,
        "extra": extra,
    }
    return {key: value for key, value in facts.items() if value}


def _turn(step: Step, seen: list[dict[str, Any]]) -> dict[str, Any]:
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
        "message": _text(notes, "text") or "",
        "reasoning_content": _text(notes, "thinking"),
        "tool_calls": calls,
        "observation": {"results": [*results, {"content": seen}] if seen else results},
    }
    return {key: value for key, value in turn.items() if value or key == "message"}


def _text(notes: Mapping[str, Any], key: str) -> str | None:
    """An agent may record anything under any key, and the format wants text."""
    value = notes.get(key)
    return value if isinstance(value, str | None) else json.dumps(jsonable(value))


def _metrics(usage: Any) -> dict[str, int]:
    if not isinstance(usage, Mapping):
        return {}
    return {
        theirs: usage[ours] for ours, theirs in _METRICS.items() if type(usage.get(ours)) is int
    }


def _extra(step: Step) -> dict[str, Any]:
    return {
        "step": step.number,
        "reward": step.reward,
        "executed": step.executed,
        "targets": step.targets,
        "fired": step.fired,
        "edited_responses": [edit.url for edit in step.response_edits],
        "settling": step.settling,
        "waited_for": step.waited_for,
        "hosts": step.hosts,
        "refused_hosts": step.refused_hosts,
    }


def _content(step: Step, pictures: Path) -> list[dict[str, Any]]:
    text = observation_text(step.shown)
    parts: list[dict[str, Any]] = [{"type": "text", "text": text}] if text else []
    for name in PHOTOGRAPHS:
        source = step.picture(name, shown=True)
        if source is None:
            continue
        pictures.mkdir(mode=0o700, exist_ok=True)
        write_whole(pictures / source.name, source.read_bytes())
        where = {"media_type": "image/png", "path": f"{pictures.name}/{source.name}"}
        parts.append({"type": "image", "source": where})
    return parts
