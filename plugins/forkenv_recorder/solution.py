"""A run's actions as the `actions` of its manifest, in TOML."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tomlkit

from forkenv import Run, Turn
from forkenv.kit import jsonable
from forkenv_recorder.secrets import Secrets

_USUAL: dict[str, dict[str, Any]] = {
    "click": {"button": "left", "count": 1},
    "drag": {"button": "left"},
    "scroll": {"dx": 0, "dy": 0},
    "done": {"success": True},
}
# What a manifest with parameters would fill in.
_PLACEHOLDER = re.compile(r"\{[^\W\d]\w*(?:\.-?\w+)*(?::[0-9,.]*[df])?(?:\|\w+)*\}")
_TYPED = ("text", "answer", "value")


class Solution:
    def __init__(self, run: Run, secrets: Secrets) -> None:
        self._secrets = secrets
        self._has_parameters = "parameters" in run.manifest.get("task", {})
        self._parameters = list(_leaves(run.parameters))

    def toml(self, turns: Sequence[Turn]) -> str:
        lines = []
        for turn in turns:
            for action, result in zip(turn.actions, turn.results, strict=False):
                table = self._table(action)
                remarks = "; ".join(self._remarks(action, table, result, turn.notes))
                comment = "".join(c if c.isprintable() else " " for c in remarks)
                lines.append(f"    {_toml(table)},{f' # {comment}' if comment else ''}\n")
        return f"actions = [\n{''.join(lines)}]\n"

    def _table(self, action: Mapping[str, Any]) -> dict[str, Any]:
        usual = _USUAL.get(action["type"], {})
        return {
            key: self._written(key, value)
            for key, value in jsonable(action).items()
            if value is not None and (key, value) not in usual.items()
        }

    def _written(self, key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._written(key, item) for item in value]
        if not isinstance(value, str):
            return value
        text = self._secrets.for_manifest(value)
        paths = [path for path, drawn in self._parameters if str(drawn) == value]
        if key in _TYPED and len(paths) == 1:
            # Alone in a "value", a number would stay a number.
            return f"{{{paths[0]}|text}}" if key == "value" else f"{{{paths[0]}}}"
        return _PLACEHOLDER.sub(r"{\g<0>}", text) if self._has_parameters else text

    def _remarks(
        self,
        action: Mapping[str, Any],
        table: Mapping[str, Any],
        result: Mapping[str, Any],
        notes: Mapping[str, Any],
    ) -> Iterator[str]:
        """What the element is, and what its author should look at before keeping the action."""
        is_ours = notes.get("agent") == "person"
        if is_ours and "on" in notes:
            yield notes["on"]
        if not result["ok"]:
            yield f"refused: {result['error']}"
        if ":nth-of-type(" in table.get("selector", ""):
            yield "only its position names it"
        if "id" in table:
            yield "an id, which may differ on another seed"
        for name in self._secrets.typed_names:
            if f"${{env:{name}}}" in str(table):
                yield f"set ${name} to the password that was typed here"
        if self._secrets.are_escaped_in(str(table)):
            yield "a secret stood here escaped, which a manifest cannot say"


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each text or number among the parameters, with its dotted path."""
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if re.fullmatch(r"\w+", str(key)):
                yield from _leaves(item, f"{path}.{key}" if path else str(key))
    elif value not in ("", None) and not isinstance(value, bool):
        yield path, value


def _toml(action: Mapping[str, Any]) -> str:
    table = tomlkit.inline_table()
    for key, value in action.items():
        # A selector reads better without backslashes.
        is_quoting = isinstance(value, str) and '"' in value and "'" not in value
        is_literal = is_quoting and value.isprintable()
        table[key] = tomlkit.string(value, literal=True) if is_literal else value
    return f"{{ {table.as_string()[1:-1]} }}"
