"""The text of compose files: YAML, files of variables, and `${NAME}` in both."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from forkenv import ManifestError
from forkenv.kit import read_task_file

_MOST_VALUES = 100_000  # Aliases can make a small file stand for billions.
_REFERENCE = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{(?:([A-Za-z_]\w*)(:?[-?+]|(?=\})))?)")
_ASSIGNMENT = re.compile(
    r"""\s*(?:\#.*|(?:export[ \t]+)?(?P<name>[\w.\[\]-]+)[ \t]*(?:[=:][ \t]*(?:
        '(?P<literal>(?:\\'|[^'])*)' | "(?P<quoted>(?:\\.|[^"\\])*)" | (?P<bare>(?!["']).*?)
    ))?)?(?:(?<=["'\s])[ \t]*\#.*|[ \t]+\#.*|[ \t]*)(?:\n|\Z)""",
    re.VERBOSE,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "$": "$$", '"': '"', "\\": "\\"}
_log = logging.getLogger(__name__)


class _TextLoader(yaml.SafeLoader):
    """It leaves scalars as text. PyYAML would read the port 22:22 and the word no as numbers."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [one for one in resolvers if one[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read_yaml(file: Path, variables: Mapping[str, str]) -> dict[str, Any]:
    """With its variables filled in, and without the keys that begin with x-."""
    count = 0

    def filled(value: Any) -> Any:
        nonlocal count
        if (count := count + 1) > _MOST_VALUES:
            raise ValueError(f"it stands for more than {_MOST_VALUES} values")
        if isinstance(value, dict):
            kept = {str(k): v for k, v in value.items() if k == "x-default" or str(k)[:2] != "x-"}
            return {key: filled(item) for key, item in kept.items()}
        if isinstance(value, list):
            return [filled(item) for item in value]
        return interpolate(value, variables) if isinstance(value, str) else value

    try:
        data = filled(yaml.load(_text_of(file), _TextLoader))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ManifestError(f"{file}: {' '.join(str(error).split())}") from None
    if not isinstance(data, dict):
        raise ManifestError(f"{file}: expected a table with the key services")
    return data


def read_variables(file: Path, known: Mapping[str, str]) -> dict[str, str]:
    """A file of `NAME=value` lines. They may refer to each other, and to what is `known`."""
    text, at = _text_of(file), 0
    found: dict[str, str] = {}
    try:
        while at < len(text):
            if not (line := _ASSIGNMENT.match(text, at)):
                raise ValueError("expected NAME=value")
            name, value = line["name"], line["bare"]
            if line["quoted"] is not None:
                value = re.sub(r"\\(.)", lambda one: _ESCAPES.get(one[1], one[0]), line["quoted"])
            if line["literal"] is not None:
                found[name] = line["literal"].replace("\\'", "'")
            elif value is not None:
                found[name] = interpolate(value, {**found, **known})
            elif name in known:
                found[name] = known[name]
            at = line.end()
    except ValueError as error:
        number = text.count("\n", 0, len(text) - len(text[at:].lstrip())) + 1
        raise ManifestError(f"{file}, line {number}: {error}") from None
    return found


def interpolate(text: str, variables: Mapping[str, str]) -> str:
    parts, at = [], 0
    while reference := _REFERENCE.search(text, at):
        parts.append(text[at : reference.start()])
        dollar, bare, braced, operator = reference.groups()
        at, other = reference.end(), ""
        if not (dollar or bare):
            end = _closing_brace(text, at)
            if not braced or end is None:
                raise ValueError(f"{text!r} has a malformed ${{...}}; $$ stands for a dollar sign")
            at, other = end + 1, text[at:end]
        parts.append(dollar or _value(bare or braced, operator or "", other, variables))
    return "".join([*parts, text[at:]])


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return brace.start()
    return None


def _value(name: str, operator: str, other: str, variables: Mapping[str, str]) -> str:
    is_set = bool(variables.get(name)) if operator.startswith(":") else name in variables
    if operator.endswith("+"):
        return interpolate(other, variables) if is_set else ""
    if is_set:
        return variables[name]
    advice = f"environment.machine.compose.variables.{name}"
    if operator.endswith("?"):
        raise ValueError(f"{name} is required ({interpolate(other, variables)}); set {advice}")
    if not operator:
        _log.warning("the compose file's ${%s} is empty, since %s is not set", name, advice)
    return interpolate(other, variables)


def _text_of(file: Path) -> str:
    if not file.is_file():  # A pipe would never end.
        raise ManifestError(f"{file} is not a file")
    return read_task_file(file)
