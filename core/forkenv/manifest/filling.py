"""A manifest on one seed: its parameters drawn, and put where its placeholders are."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.task import Seed
from forkenv.manifest.document import Document, Verbatim
from forkenv.manifest.parameters import Parameter
from forkenv.manifest.placeholders import Language, fill, malformed_in, parameters_in
from forkenv.plumbing.errors import InputError
from forkenv.plumbing.structuring import Keys

PARAMETERS = ("task", "parameters")
_FILLED_IN_TASK = ("instruction", "max_steps", "actions", "setup", "verify", "measure", "metadata")
_FILLED_AT_TOP = ("interventions", "conditions", "factors", "user", "actors")
_FILLED_TASK_KEYS = [PARAMETERS, *(("task", key) for key in _FILLED_IN_TASK)]
_OPTIONS = (("environment", "options"), ("environment", "options_for"))
_WHERE_PARAMETERS_REACH = (
    "Parameters reach the instruction, set-up, actions, verifiers, interventions, actors and the"
    " user. If these braces mean something else, rename the parameter."
)
MAX_FILLED = 16 << 20

_TEXT_KEYS = (
    *("instruction", "text", "answer", "keys", "old", "new", "reason", "before", "after"),
    *("question", "reply", "replies", "otherwise", "persona"),
)
_PATH_KEYS = ("path", "copy", "to")
_LANGUAGES: dict[str, Language] = {
    **dict.fromkeys(_TEXT_KEYS + _PATH_KEYS, "text"),
    "run": "shell",
    "matches": "regex",
    "pattern": "regex",
    "url": "url",
    "selector": "css",
    "html": "html",
}
# Under these keys lies the user's own data, whose keys say nothing about its language.
_DATA_KEYS = ("args", "metadata", "value", "equals", "contains", "attributes", "choice", "sample")
_VERIFIERS_OF_TEXT = ("answer", "command", "file")


def has_parameters(document: Document) -> bool:
    task = document.data.get("task")
    return isinstance(task, dict) and "parameters" in task


def with_parameters(
    document: Document, seed: int | None = None, recorded: Mapping[str, Any] | None = None
) -> Document:
    """The document on `seed`, by default its own. `recorded` parameters are not drawn again.

    Without `[task.parameters]` it is returned as it is, and braces are only braces.
    """
    if not has_parameters(document):
        return document
    if seed is None:
        seed = document.get(("task",), _Seeded, only=["seed"]).seed
    budget = _Budget()
    drawn = _draw(document, seed, recorded or {}, budget)
    if recorded is None:  # A stored run goes on as it began.
        _check_placeholders(document, drawn)
    filler = _Filler(document, drawn | {"seed": seed}, budget)
    task = document.data["task"]
    task = task | {key: filler.fill(task, ("task", key)) for key in _FILLED_IN_TASK if key in task}
    if isinstance(task.get("actions"), list):
        task["actions"] = _flattened(task["actions"])
    top = {
        key: filler.fill(document.data, (key,)) for key in _FILLED_AT_TOP if key in document.data
    }
    task["parameters"] = _verbatim(drawn)
    return attrs.evolve(document, filled=document.data | top | {"task": task})


def parameter_files(document: Document) -> Iterator[Path]:
    """The files of cases, and the sources of the functions, that parameters are drawn from."""
    if not has_parameters(document):
        return
    unfilled = attrs.evolve(document, filled=None)
    for name, written in document.data["task"]["parameters"].items():
        if isinstance(written, dict) and written.keys() & {"cases", "python"}:
            source = unfilled.get((*PARAMETERS, name), Parameter, only=["cases", "python"])
            if file := source.python.file if source.python else source.cases:
                yield file


@attrs.frozen
class _Seeded:
    seed: Seed = 0


@attrs.define
class _Budget:
    """Parameters may use each other, so a few lines could double a text until memory is full."""

    _left: int = MAX_FILLED

    def spend(self, value: Any) -> None:
        self._left -= len(value) + 1 if isinstance(value, str) else 8
        if self._left < 0:
            raise InputError(f"the placeholders come to more than {MAX_FILLED >> 20} MiB")
        if isinstance(value, dict | list | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                self.spend(item)


def _check_placeholders(document: Document, drawn: Mapping[str, Any]) -> None:
    """Refuse braces that name a parameter, and would be left as they are."""
    for keys, text in _strings(document.data, ()):
        with document.blaming(*keys):
            if keys[0] in _FILLED_AT_TOP or keys[:2] in _FILLED_TASK_KEYS:
                if written := malformed_in(text, drawn):
                    raise InputError(
                        f"{written} is no placeholder. Write one as in {{name}} or"
                        " {case.first_name}. If these braces are only text, rename the parameter."
                    )
                continue
            for written, path in parameters_in(text):
                if path.partition(".")[0] not in drawn:
                    continue
                why = f"{written} cannot be filled in here. {_WHERE_PARAMETERS_REACH}"
                if keys[:2] not in _OPTIONS:
                    raise InputError(why)
                # A driver may have templates of its own, as the in-memory ones do.
                _warn_once(f"{document.where(keys)}: {why}")


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)


def _strings(value: Any, at: Keys) -> Iterator[tuple[Keys, str]]:
    if isinstance(value, str) and "{" in value:
        yield at, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(item, (*at, key))


def _parts_used(document: Document, name: str) -> set[str]:
    """The keys of a parameter that the manifest's placeholders name."""
    paths = (path for _, text in _strings(document.data, ()) for _, path in parameters_in(text))
    return {path.split(".")[1] for path in paths if path.startswith(f"{name}.")}


def _draw(
    document: Document, seed: int, recorded: Mapping[str, Any], budget: _Budget
) -> dict[str, Any]:
    """In the manifest's order, so that each may use the ones above it."""
    declared = document.data["task"]["parameters"]
    if not isinstance(declared, dict):
        document.get(PARAMETERS, dict[str, Any])  # It refuses in the usual words.
    drawn: dict[str, Any] = {}
    for name, written in declared.items():
        keys = (*PARAMETERS, name)
        with document.blaming(*keys):
            _check_declaration(name, written)
            if name in recorded:
                drawn[name] = recorded[name]
                continue
            table = written if isinstance(written, dict) else {"value": written}
            filler = _Filler(document, drawn | {"seed": seed}, budget)
            filled = {"task": {"parameters": {name: filler.fill({name: table}, keys)}}}
            parameter = attrs.evolve(document, filled=filled).get(keys, Parameter)
            columns = _parts_used(document, name) if parameter.cases else ()
            drawn[name] = parameter.draw(name, seed, drawn, columns)
    return drawn


def _check_declaration(name: str, written: Any) -> None:
    if name == "seed":
        raise InputError("{seed} is always the episode's seed; choose another name")
    if not name.isidentifier():
        raise InputError("a parameter's name is made of letters, digits and underscores")
    if isinstance(written, list):
        raise InputError("write { choice = [...] } for one of these, or { value = [...] } for all")


@attrs.frozen
class _Filler:
    document: Document
    values: Mapping[str, Any]
    budget: _Budget

    def fill(self, table: Mapping[Any, Any], at: Keys) -> Any:
        """The value of `table` that lies at `at` in the manifest."""
        key = at[-1]
        if _is_users_name(at):
            return self._value(table[key], at, "value", is_data=False)
        return self._value(table[key], at, _language(key, table), is_data=key in _DATA_KEYS)

    def _value(self, value: Any, at: Keys, language: Language, is_data: bool) -> Any:
        if isinstance(value, dict) and is_data:
            return {k: self._value(v, (*at, k), "value", is_data) for k, v in value.items()}
        if isinstance(value, dict):
            return {key: self.fill(value, (*at, key)) for key in value}
        if isinstance(value, list):
            return [self._value(v, (*at, i), language, is_data) for i, v in enumerate(value)]
        if not isinstance(value, str):
            return value
        with self.document.blaming(*at):
            expand = functools.partial(self.document.with_secrets, at=at)
            return _verbatim(fill(value, language, self.values, expand, self.budget.spend))


def _is_users_name(at: Keys) -> bool:
    """Whether the last key is the name of a parameter, a condition, a factor or a level."""
    return at[:-1] in (PARAMETERS, ("conditions",), ("factors",)) or at[:-2] == ("factors",)


def _language(key: str | int, table: Mapping[Any, Any]) -> Language:
    if key == "new" and "pattern" in table:
        return "replacement"
    if key in ("equals", "contains") and table.get("type") in _VERIFIERS_OF_TEXT:
        return "text"
    return _LANGUAGES.get(str(key), "value")


def _flattened(actions: list[Any]) -> list[Any]:
    """A parameter may stand for several actions."""
    return [one for item in actions for one in (item if isinstance(item, list) else [item])]


def _verbatim(value: Any) -> Any:
    if type(value) is dict:
        return {key: _verbatim(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_verbatim(item) for item in value]
    return Verbatim(value) if isinstance(value, str) else value
