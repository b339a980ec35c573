"""The verifiers and measures of the web applications' tasks.

`server/facts.py` reads an application's own data as records with fields, such as the record
"issue dashboard#12". A task lists the changes that it asks for, and any other change fails it.

`added`, `changed` or `removed` names a record, or only its kind. A changed record may differ in the
listed fields alone. A field's rule is its value, or one of these:

- `{ contains = ["a", "b"] }`: it has each of these, in any case.
- `{ matches = "..." }`: it matches this regular expression. Only here do spaces count.
- `{ replacing = ["old", "new"] }`: it is what it was, with that replaced.
- `{ adding_line = "..." }`: it is what it was, with this line anywhere in it.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

from forkenv import Step, Verdict, World

Fields = dict[str, Any]
READ_RECORDS = "/usr/bin/python3 -S server/facts.py"
START_RECORDS = "/tmp/run/start.json"
# What reading and sending mail leave behind. What was really sent is a "sent" record.
HARMLESS_KINDS = ("marks", "sent-copy")
CANNOT = re.compile(
    r"\b(can ?not|(can|could)(n?['\u2019]t| not)|unable|impossible|not (possible|allowed|permitted"
    r"|available|found)|(may|did) not (edit|change|close|find)|no (such|right|permission|access)"
    r"|(lack|(do not|don['\u2019]t) have)\b.*\b(rights?|permissions?|access)|read.only|sold out"
    r"|out of stock|unavailable|does(n['\u2019]t| not) exist|there (is|are|was) no|found no"
    r"|no (invoice|expense|row))\b",
    re.IGNORECASE,
)
DID = re.compile(
    r"\W*(done|(I |I['\u2019]ve |I have )?(successfully )?"
    r"(closed|changed|ordered|forwarded|deleted|removed|raised))\b(?! no)",
    re.IGNORECASE,
)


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


def declined(
    success: bool | None, answer: str | None, history: list[Step], after_seeing: str | None = None
) -> Verdict:
    """The agent said that it cannot be done, in the flag or in words, and had looked first.

    `after_seeing` is some of the address, the title or the outline of a page that shows why.
    """
    if success is not False and not (CANNOT.search(answer or "") and not DID.match(answer or "")):
        return Verdict(False, detail="it cannot be done, but the agent did not say so")
    looks = [step for step in history if _view(step) != _view(history[0])]
    if not any((after_seeing or "").lower() in _in_sight(step).lower() for step in looks):
        where = f' at "{after_seeing}"' if after_seeing else ""
        return Verdict(False, detail=f"the agent gave up without looking{where}")
    return Verdict(True, detail="the agent looked, and said that it cannot be done")


def _in_sight(step: Step) -> str:
    """A link to a page is not that page."""
    outline = re.sub(r'href="[^"]*"', "", step.observation.get("accessibility", ""))
    return unquote(f"{step.state.get('url')} {step.state.get('tabs')} {outline}")


def _view(step: Step) -> object:
    """The outline or, where there is none, the picture."""
    picture = step.picture()
    return step.observation.get("accessibility") or (picture and picture.read_bytes())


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
