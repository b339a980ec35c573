"""What a model or an MCP client is given: text of a bounded size, pictures and tool schemas."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import attrs

from forkenv.contract.values import PICTURES, Observation
from forkenv.kit.presenting import observation_image
from forkenv.plumbing.errors import InputError, suggest
from forkenv.plumbing.json_schema import json_schema
from forkenv.plumbing.structuring import Between
from forkenv.plumbing.text import jsonable

if TYPE_CHECKING:
    from PIL.Image import Image

RESULTS = "results"
# A match is shown with this many characters around it: in an outline, about a table's row.
_BEFORE_MATCH, _AFTER_MATCH = 150, 350
_LONGEST_STATED_BOUND = 100


@attrs.frozen
class ReadMore:
    """Read text that was left out of the latest observation. This costs no step.

    `part` is the name above the text, `start` a position in it, in characters. With `find`, only
    the places that hold those words are given.
    """

    part: str
    start: Annotated[int, Between(0)] = 0
    find: str | None = None


@attrs.frozen
class Pages:
    """Named texts, of which one reply holds at most `limit` characters, notes aside.

    `tool` is what the reader calls to see the rest. It takes the fields of `ReadMore`.
    """

    texts: Mapping[str, str]
    limit: int
    tool: str

    @classmethod
    def of(
        cls, observation: Observation, results: Sequence[Mapping[str, Any]], limit: int, tool: str
    ) -> Pages:
        """Each modality that is not a picture, and the results of the actions before it."""
        values = {name: value for name, value in observation.items() if name not in PICTURES}
        if results:
            values[RESULTS] = results
        return cls({name: _as_text(value) for name, value in values.items()}, limit, tool)

    def cut_parts(self) -> list[str]:
        """The names of the texts that do not fit."""
        return [name for name, share in self._shares().items() if share < len(self.texts[name])]

    def observation_text(self) -> str:
        """The beginning of each modality, under its name."""
        names = [name for name in self.texts if name != RESULTS]
        return "\n\n".join(f"{name}:\n{self.beginning(name)}" for name in names)

    def results_text(self) -> str:
        return self.beginning(RESULTS) if RESULTS in self.texts else "[]"

    def beginning(self, part: str) -> str:
        """As much of a text as its share of the limit allows, and a note on what is left out."""
        return self._page(part, 0, self._shares()[part])

    def read(self, request: ReadMore) -> str:
        """Answer the reader's call. Raises `InputError` with words for the reader."""
        part, start = request.part, request.start
        if part not in self.texts:
            raise InputError(f'there is no part "{part}". {suggest(part, self.texts)}')
        if start > len(self.texts[part]):
            raise InputError(f'"{part}" has only {len(self.texts[part])} characters')
        if request.find:
            return self._matches(part, start, request.find)
        return self._page(part, start, self.limit)

    def _shares(self) -> dict[str, int]:
        """Short texts stay whole, and the long ones share the rest evenly."""
        shares: dict[str, int] = {}
        room = self.limit
        for name in sorted(self.texts, key=lambda name: len(self.texts[name])):
            even_share = room // (len(self.texts) - len(shares))
            shares[name] = min(len(self.texts[name]), even_share)
            room -= shares[name]
        return shares

    def _page(self, part: str, start: int, size: int) -> str:
        text, end = self.texts[part], start + size
        if end >= len(text):
            return text[start:]
        last_break = text.rfind("\n", start + size // 2, end)
        if last_break >= 0:
            end = last_break + 1
        return (
            f"{text[start:end].rstrip()}\n[{len(text) - end} of {len(text)} characters follow and"
            f' are left out. Call {self.tool} with part="{part}" and start={end} to read on, or'
            ' with find="WORDS" to search.]'
        )

    def _matches(self, part: str, start: int, words: str) -> str:
        text = self.texts[part]
        shown: list[str] = []
        room = self.limit
        for match, first, last in _surroundings(text, start, words):
            passage = f"[at {first}]\n{text[first:last]}"
            if shown and len(passage) > room:
                shown.append(f"[More matches are left out. Search again with start={match}.]")
                break
            shown.append(passage[: self.limit])
            room -= len(passage) + 1
        return "\n".join(shown) or f'"{words}" is not in "{part}" from character {start} on.'


def _surroundings(text: str, start: int, words: str) -> Iterator[tuple[int, int, int]]:
    """Each match's position, and the span to show for it. Spans hold whole lines if they can."""
    shown_up_to = 0
    for match in re.compile(re.escape(words), re.IGNORECASE).finditer(text, start):
        if match.end() <= shown_up_to:
            continue
        first = max(0, match.start() - _BEFORE_MATCH)
        last = match.end() + _AFTER_MATCH
        if first > 0 and (line_break := text.find("\n", first, match.start())) >= 0:
            first = line_break + 1
        if last < len(text) and (line_break := text.rfind("\n", match.end(), last)) >= 0:
            last = line_break
        shown_up_to = last
        yield match.start(), first, last


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(jsonable(value), ensure_ascii=False)


def observation_pictures(observation: Observation) -> dict[str, Image]:
    """The screen, the marked screen and the camera, by name, as far as they are observed."""
    pictures: dict[str, Image] = {}
    for name in ("screen", "marked_screen", "camera"):
        if name in observation:
            key = "camera" if name == "camera" else "screen"
            if picture := observation_image({key: observation[name]}):
                pictures[name] = picture
    return pictures


def tool_schema(cls: type) -> dict[str, Any]:
    """`json_schema` without generous bounds on lengths, which are still checked when it is called.

    llama.cpp writes such a bound out as that many grammar rules, and refuses the request.
    """
    schema: dict[str, Any] = _without_long_bounds(json_schema(cls))
    return schema


def _without_long_bounds(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_without_long_bounds(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        is_bound = key in ("maxLength", "maxItems") and isinstance(value, int)
        if not (is_bound and value > _LONGEST_STATED_BOUND):
            kept[key] = _without_long_bounds(value)
    return kept
