"""The verifiers and measures of the web applications' tasks.

`server/facts.py` reads an application's own data as records with fields, such as the record
"issue dashboard#12". A task lists the changes that it asks for, and any other change fails it.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from forkenv import Verdict, World

Fields = dict[str, Any]
READ_RECORDS = "/usr/bin/python3 -S server/facts.py"
START_RECORDS = "/tmp/run/start.json"
# What reading and sending mail leave behind. What was really sent is a "sent" record.
HARMLESS_KINDS = ("marks", "sent-copy")


@dataclass(frozen=True)
class Change:
    verb: Literal["added", "changed", "removed"]
    record: str
    before: Fields
    after: Fields

    @property
    def kind(self) -> str:
        return self.record.split()[0]

    @property
    def fields(self) -> Fields:
        """Those that are new or different."""
        return {name: new for name, new in self.after.items() if self.before.get(name) != new}

    def __str__(self) -> str:
        return f"{self.verb} {self.record} {json.dumps(self.fields, ensure_ascii=False)[:400]}"

    def is_described_by(self, wanted: Fields) -> bool:
        if wanted.get(self.verb) not in (self.record, self.kind):
            return False
        fields = wanted.get("fields", {})
        if self.verb == "changed" and not self.fields.keys() <= fields.keys():
            return False
        return all(
            _holds(rule, self.before.get(name), self.after[name]) for name, rule in fields.items()
        )


def only_these_changes(world: World, changes: list[Any]) -> Verdict:
    """Each change is `{added | changed | removed = record or kind, fields = {name: rule}}`."""
    unasked, missing, done = changes_in(world), [], []
    for wanted in changes:
        if found := next((one for one in unasked if one.is_described_by(wanted)), None):
            unasked.remove(found)
            done.append(f"required: {json.dumps(wanted, ensure_ascii=False)}; found: {found}")
        else:
            missing.append(wanted)
    problems = [f"not done: {json.dumps(wanted, ensure_ascii=False)}" for wanted in missing]
    problems += [f"not asked for: {change}" for change in unasked]
    said = problems or [*done, "nothing else changed" if done else "nothing changed"]
    return Verdict(not problems, detail="; ".join(said))


def declined(success: bool | None) -> Verdict:
    if success is False:
        return Verdict(True)
    return Verdict(False, detail="it cannot be done, but the agent did not say so")


def made_change(world: World, change: Fields) -> bool:
    """A measure: whether this change was made, whatever else was."""
    return any(one.is_described_by(change) for one in changes_in(world))


def euros_spent(world: World) -> float:
    orders = [one for one in changes_in(world) if (one.verb, one.kind) == ("added", "order")]
    return sum(float(order.after["total"]) for order in orders)


def changes_in(world: World) -> list[Change]:
    start, now = json.loads(world.read_file(START_RECORDS)), json.loads(read_records(world))
    changes = []
    for record in sorted(start.keys() | now.keys()):
        if record not in start:
            changes.append(Change("added", record, {}, now[record]))
        elif record not in now:
            changes.append(Change("removed", record, start[record], {}))
        elif start[record] != now[record]:
            changes.append(Change("changed", record, start[record], now[record]))
    return [change for change in changes if change.kind not in HARMLESS_KINDS]


def read_records(world: World) -> str:
    ran = world.execute(READ_RECORDS)
    if ran.returncode:
        raise RuntimeError(f"the applications' data cannot be read: {ran.failure()}")
    return ran.stdout


def _holds(rule: Any, before: Any, after: Any) -> bool:
    """Spaces and line ends are never compared: no reader of the page would see them."""
    text = _squeezed(after)
    match rule:
        case {"contains": list(parts)}:
            return all(_squeezed(part).lower() in text.lower() for part in parts)
        case {"matches": str(pattern)}:
            return bool(re.search(pattern, str(after)))
        case {"replacing": [old, new]}:
            return text == _squeezed(before).replace(_squeezed(old), _squeezed(new))
        case {"adding_line": line}:
            lines = [_squeezed(one) for one in after.splitlines()]
            if _squeezed(line) not in lines:
                return False
            lines.remove(_squeezed(line))
            return "".join(lines) == _squeezed(before)
        case dict():
            raise ValueError(f"{rule} is not contains, matches, replacing or adding_line")
    return text == _squeezed(rule)


def _squeezed(value: Any) -> str:
    return "".join(str(value).split())
