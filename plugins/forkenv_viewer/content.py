"""What the page shows of a run, as JSON values."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import attrs

from forkenv import Observation, RecordError, Run, Step
from forkenv.kit import action_text, jsonable
from forkenv_viewer.marks import marks_of

_LONGEST_TEXT = 20_000
_MOST_CHANGES = 40
_PICTURES = ("screen", "camera", "depth")


@attrs.define
class RunContent:
    """Long texts go in one list, by number, since most steps repeat the last one's."""

    run: Run
    page_folder: Path
    _texts: dict[str, int] = attrs.field(factory=dict)

    def steps(self) -> dict[str, Any]:
        steps, problem, before = [], None, None
        try:
            for step in self.run.steps:
                steps.append(self._step(step, before))
                before = step
        except RecordError as error:
            problem = str(error)
        return {"steps": steps, "texts": list(self._texts), "problem": problem}

    def summary(self) -> dict[str, Any]:
        run, result = self.run, self.run.result
        return {
            "id": run.id,
            "command": f"forkenv resume {shlex.quote(str(run.path))} --step ",
            "task": run.task_id,
            "instruction": run.instruction,
            "driver": run.driver,
            "seed": str(run.seed),
            "condition": run.condition,
            "parent": run.parent and attrs.asdict(run.parent),
            "proof": run.header.proof,
            "first": run.steps.first,
            "last": run.steps.last,
            "result": result and jsonable(attrs.asdict(result)),
        }

    def _step(self, step: Step, before: Step | None) -> dict[str, Any]:
        asked, executed, notes = step.asked, step.executed, step.notes
        notes.pop("messages", None)  # The model's own form of "text" and the actions.
        true = self._seen(step, shown=False)
        shown = self._seen(step, shown=True) if step.fired else true
        done = [action_text(action, 2000) for action in executed] or ["nothing"]
        content = {
            "n": step.number,
            "asked": [action_text(action, 2000) for action in asked],
            "executed": done if executed != asked else None,
            "marks": marks_of(executed),
            "refused": [str(result["error"]) for result in step.results if not result["ok"]],
            "reward": jsonable(step.reward),
            "fired": step.fired,
            "unsettled": not step.settled,
            "notes": jsonable(notes),
            "true": true,
            "shown": shown if shown != true else None,
            "state": None if step.state is None else self._text(step.state),
            "changes": _changes(before.state, step.state) if before else [],
            "stuck": self.run.why_not_resumable(step),
        }
        return {key: value for key, value in content.items() if value not in (None, [], {})}

    def _seen(self, step: Step, shown: bool) -> dict[str, Any]:
        try:
            observation: Observation = step.shown if shown else step.observation
        except RecordError as error:
            return {"texts": {}, "problem": str(error)}
        texts = {k: self._text(v) for k, v in observation.items() if k not in _PICTURES}
        try:
            file = step.picture("screen", shown) or step.picture("camera", shown)
        except RecordError as error:
            return {"texts": texts, "problem": str(error)}
        if file:
            return {"texts": texts, "picture": quote(os.path.relpath(file, self.page_folder))}
        unrecorded = observation.keys() & {"screen", "camera"}
        return {"texts": texts} | ({"problem": "Pictures were not recorded."} if unrecorded else {})

    def _text(self, value: Any) -> int:
        text = (
            value
            if isinstance(value, str)
            else json.dumps(jsonable(value), indent=2, ensure_ascii=False)
        )
        if len(text) > _LONGEST_TEXT:
            text = f"{text[:_LONGEST_TEXT]}\n[cut here; `forkenv show RUN --step N` prints all]"
        return self._texts.setdefault(text, len(self._texts))


def _changes(before: Any, after: Any) -> list[tuple[str, str, str]]:
    old, new = dict(_leaves(jsonable(before), "")), dict(_leaves(jsonable(after), ""))
    changed = [path for path in old | new if old.get(path) != new.get(path)]
    rows = [(path, old.get(path, "")[:300], new.get(path, "")[:300]) for path in changed]
    return rows[:_MOST_CHANGES] + [(f"and {len(rows) - _MOST_CHANGES} more", "", "")] * (
        len(rows) > _MOST_CHANGES
    )


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    is_long_list = isinstance(value, list) and len(str(value)) > 60
    if value and (isinstance(value, Mapping) or is_long_list):
        for key, item in enumerate(value) if is_long_list else value.items():
            yield from _leaves(item, f"{path}.{key}" if path else str(key))
    else:
        yield path or "state", json.dumps(value, ensure_ascii=False)
