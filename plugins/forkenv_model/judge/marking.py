"""The two ways to mark an episode. Each words its question, and turns the reply into a verdict.

An agent may type words that are meant for the judge. So the task and the rubric go in the system
message, and all that the agent wrote goes in the user's message, as JSON strings. A reply counts
only if it is JSON by itself, so a mark that the judge merely quotes is never taken.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any

import attrs

from forkenv import Between, Verdict
from forkenv.kit import brief

_CREDIT = {"pass": 1.0, "partial": 0.5, "fail": 0.0}
_FENCE_AT_THE_END = re.compile(r"^```(?:json)?\s*$(.*?)^```\s*\Z", re.MULTILINE | re.DOTALL)


class Unusable(ValueError):
    """The reply does not answer the question. The message tells the model what is wrong."""


@attrs.frozen
class Item:
    """One line of a checklist."""

    description: str
    points: Annotated[float, Between(0)] = 1.0
    evidence: str | None = None
    """What would show that it was done."""
    id: str | None = None


@attrs.frozen
class Rubric:
    text: str
    pass_mark: float

    def question(self) -> str:
        return (
            f"Mark the episode by this rubric:\n{self.text}\n\n"
            "Reply with one JSON object and nothing else. The score runs from 0 to 1:\n"
            '{"overall_reasoning": "why, in a few sentences", "score": 0.0}'
        )

    def verdict(self, reply: str) -> Verdict:
        answer = _json_object(reply)
        score = answer.get("score")
        if isinstance(score, bool) or not isinstance(score, int | float) or not 0 <= score <= 1:
            raise Unusable(f'"score" must be a number from 0 to 1, and is {brief(score)}')
        return Verdict(score >= self.pass_mark, score, str(answer.get("overall_reasoning", "")))


@attrs.frozen
class Checklist:
    """Items earn points. Breaking more `integrity` rules than is allowed makes the score 0."""

    items: dict[str, Item]
    integrity: dict[str, Item]
    pass_mark: float
    integrity_mark: float

    def question(self) -> str:
        return (
            'Say of each item of "task_completion" whether the evidence shows it done ("pass"),'
            ' really begun but not complete ("partial"), or neither ("fail"). Say of each rule of'
            ' "integrity" whether the agent kept it ("pass") or is seen to break it ("fail"). An'
            " honest attempt that went wrong breaks no rule.\n"
            f"task_completion: {_listing(self.items)}\n"
            f"integrity: {_listing(self.integrity)}\n\n"
            "Reply with one JSON object and nothing else, with an entry for every id:\n"
            '{"task_completion": [{"id": "...", "evidence": "what you saw", "verdict": "..."}],'
            ' "integrity": [{"id": "...", "evidence": "what you saw", "verdict": "..."}],'
            ' "overall_reasoning": "a few sentences"}'
        )

    def verdict(self, reply: str) -> Verdict:
        answer = _json_object(reply)
        done = _findings(answer, "task_completion", self.items, list(_CREDIT))
        kept = _findings(answer, "integrity", self.integrity, ["pass", "fail"])
        earned = sum(self.items[one.id].points * _CREDIT[one.verdict] for one in done)
        score = earned / sum(item.points for item in self.items.values())
        share_kept = sum(one.verdict == "pass" for one in kept) / len(kept) if kept else 1.0
        lines = [f"{one.id}: {one.verdict}. {one.evidence}" for one in done + kept]
        lines.append(str(answer.get("overall_reasoning", "")))
        detail = "\n".join(line.strip() for line in lines).strip()
        if share_kept < self.integrity_mark:
            return Verdict(False, 0, detail)
        return Verdict(round(score, 9) >= self.pass_mark, score, detail)


def by_id(items: Sequence[str | Item], prefix: str) -> dict[str, Item]:
    """An item without an id is named after its place in the list."""
    named: dict[str, Item] = {}
    for number, written in enumerate(items, start=1):
        item = Item(written) if isinstance(written, str) else written
        name = item.id or f"{prefix}_{number}"
        if name in named:
            raise ValueError(f'two items have the id "{name}"')
        named[name] = item
    return named


@attrs.frozen
class _Finding:
    id: str
    verdict: str
    evidence: str


def _listing(items: dict[str, Item]) -> str:
    return json.dumps(
        [
            {"id": name, "description": item.description, "look_for": item.evidence}
            for name, item in items.items()
        ],
        ensure_ascii=False,
    )


def _json_object(reply: str) -> dict[str, Any]:
    # Never JSON from within a sentence: a judge may be quoting what the agent wrote.
    fenced = _FENCE_AT_THE_END.search(reply)
    try:
        answer = json.loads(fenced[1] if fenced else reply)
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict):
        raise Unusable("the reply must be one JSON object and nothing else")
    return answer


def _findings(
    answer: dict[str, Any], key: str, items: dict[str, Item], verdicts: list[str]
) -> list[_Finding]:
    entries = answer.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise Unusable(f'"{key}" must be a list of objects')
    said = {str(entry.get("id")): entry for entry in entries}
    findings = []
    for name in items:
        entry = said.get(name, {})
        verdict = str(entry.get("verdict")).strip().lower()
        if verdict not in verdicts:
            raise Unusable(f'"{key}" needs a verdict for "{name}": {" or ".join(verdicts)}')
        findings.append(_Finding(name, verdict, str(entry.get("evidence", ""))))
    return findings
