"""Turn plain data into attrs classes, strictly: cattrs with every coercion taken out."""

from __future__ import annotations

import enum
import functools
import inspect
import math
import numbers
import os
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn_from_attrs

from forkenv.plumbing.errors import brief, describe, suggest

T = TypeVar("T")
Keys = tuple[str | int, ...]
Hook = Callable[[Any, Any], Any]


@attrs.frozen
class Between:
    """Inclusive bounds on a number or a length: `Annotated[int, Between(1, 3)]`."""

    low: float | None = None
    high: float | None = None

    def __call__(self, value: Any) -> None:
        is_number = isinstance(value, numbers.Real)
        size, what = (value, "be") if is_number else (len(value), "have a length of")
        if self.low is not None and size < self.low:
            raise ValueError(f"must {what} at least {self.low}, not {size}")
        if self.high is not None and size > self.high:
            raise ValueError(f"must {what} at most {self.high}, not {size}")


def _compiles(pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


Regex = Annotated[str, _compiles]


class Located(str):
    """A string that knows the folders which it is relative to, the nearest first."""

    folders: tuple[Path, ...]


def folders_of(text: str) -> tuple[Path, ...]:
    return text.folders if isinstance(text, Located) else (Path.cwd(),)


class Invalid(ValueError):
    """Data does not fit its class. `problems` pairs each key path with what is wrong there."""

    def __init__(self, problems: Sequence[tuple[Keys, str]]) -> None:
        super().__init__("; ".join(f"{dotted(at)}: {why}" if at else why for at, why in problems))
        self.problems = problems


def dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")


def structure(data: object, cls: type[T]) -> T:
    """Build `cls` from plain data, or raise `Invalid`."""
    try:
        return _converter().structure(data, cls)
    except (cattrs.BaseValidationError, ValueError) as error:
        raise Invalid(list(_problems(error, ()))) from None


def unstructure(value: Any) -> Any:
    """The plain data from which `structure` builds `value` again."""
    if attrs.has(type(value)):
        pairs = ((field, getattr(value, field.name)) for field in init_fields(type(value)))
        return {f.alias: unstructure(v) for f, v in pairs if not (v is None and f.default is None)}
    if isinstance(value, dict):
        return {unstructure(key): unstructure(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [unstructure(item) for item in value]
    if isinstance(value, enum.Enum):
        return value.value
    return str(value) if isinstance(value, Path | Located) else value


def init_fields(cls: Any) -> tuple[attrs.Attribute[Any], ...]:
    """A class's init fields with their types resolved. Other annotations are never evaluated."""
    return _init_fields(cls)


@functools.cache
def _init_fields(cls: Any) -> tuple[attrs.Attribute[Any], ...]:
    fields = [field for field in attrs.fields(cls) if field.init] if attrs.has(cls) else []
    return tuple(field.evolve(type=_resolved(cls, field)) for field in fields)


def _resolved(cls: type, field: attrs.Attribute[Any]) -> Any:
    owner = next((c for c in cls.__mro__ if field.name in inspect.get_annotations(c)), cls)
    holder = type("Holder", (), {"__annotations__": {"field": field.type or Any}})
    names = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    return typing.get_type_hints(holder, names, dict(vars(owner)), include_extras=True)["field"]


def choices_of(hint: Any) -> tuple[Any, ...] | None:
    """The values that a Literal or an Enum allows."""
    if typing.get_origin(hint) is Literal:
        return typing.get_args(hint)
    if isinstance(hint, enum.EnumType):
        members: Any = hint
        return tuple(member.value for member in members)
    return None


def is_union(hint: Any) -> bool:
    return typing.get_origin(hint) in (typing.Union, types.UnionType)


def shape_of(hint: Any) -> str:
    """The JSON type that `hint` is written as: "string", "array" and so on, or "any"."""
    origin = typing.get_origin(hint) or hint
    if origin is Annotated:
        return shape_of(typing.get_args(hint)[0])
    if not isinstance(origin, type) or is_union(hint) or choices_of(hint):
        return "any"
    if (attrs.has(origin) and not hasattr(origin, "from_text")) or issubclass(origin, Mapping):
        return "object"
    if origin in (str, Path) or hasattr(origin, "from_text"):
        return "string"
    if origin in (list, tuple, set, frozenset, Sequence):
        return "array"
    return {bool: "boolean", int: "integer", float: "number", type(None): "null"}.get(origin, "any")


_SHAPES: dict[str, tuple[str, type | tuple[type, ...]]] = {
    "boolean": ("true or false", bool),
    "integer": ("a whole number", (int, numbers.Integral)),
    "number": ("a number", (float, numbers.Real)),
    "string": ("a string", (str, os.PathLike)),
    "array": ("a list", (list, tuple)),
    "object": ("a table", (dict, Mapping)),
    "null": ("nothing", type(None)),
    "any": ("any value", object),
}


def _fits(value: object, shape: str) -> bool:
    if isinstance(value, bool):
        return shape in ("boolean", "any")
    return isinstance(value, _SHAPES[shape][1])


def _mismatch(value: object, shapes: Sequence[str]) -> ValueError:
    wanted = " or ".join(_SHAPES[shape][0] for shape in shapes if shape != "null")
    advice = ""
    if isinstance(value, Mapping) and "array" in shapes:
        advice = "; a list of tables is written with double brackets, [[like.this]]"
    elif isinstance(value, str) and {"boolean", "integer", "number"}.intersection(shapes):
        advice = "; write it without quotes"
    return ValueError(f"expected {wanted}, found {brief(value)}{advice}")


def _guarded(hint: Any, build: Hook) -> Hook:
    shape = shape_of(hint)

    def hook(value: Any, _: Any) -> Any:
        if not _fits(value, shape):
            raise _mismatch(value, [shape])
        return build(value, hint)

    return hook


def _finite(value: float, _: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(f"expected a finite number, found {value}")
    return float(value)


def _absolute(value: str, _: Any) -> Path:
    return Path(os.path.abspath(folders_of(value)[0] / os.path.expanduser(value)))


def _untagged(value: Any, _: Any = None) -> Any:
    if type(value) is dict:
        return {key: _untagged(item) for key, item in value.items()}
    if type(value) is list:
        return [_untagged(item) for item in value]
    return str(value) if isinstance(value, Located) else value


class _NotAChoice(str):
    """The problem of a value that a Literal or an Enum does not allow."""


def _choice(value: Any, hint: Any) -> Any:
    choices = choices_of(hint) or ()
    value = value.value if isinstance(value, enum.Enum) else _untagged(value)
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        advice = suggest(str(value), map(str, choices))
        raise ValueError(_NotAChoice(f"{brief(value)} is not allowed. {advice}"))
    return hint(value) if isinstance(hint, enum.EnumType) else value


def _annotated_hook(hint: Any) -> Hook:
    inner, *notes = typing.get_args(hint)
    build = _converter().get_structure_hook(inner)
    checks = [note for note in notes if callable(note)]

    def hook(value: Any, _: Any) -> Any:
        built = build(value, inner)
        for check in checks:
            check(built)
        return built

    return hook


_shape_of_member = functools.lru_cache(maxsize=1024)(shape_of)  # Most actions have a union.


def _union(value: Any, hint: Any) -> Any:
    members = typing.get_args(hint)
    if value is None and type(None) in members:
        return None
    fitting = [member for member in members if _fits(value, _shape_of_member(member))]
    if not fitting:
        raise _mismatch(value, [shape_of(member) for member in members])
    failures = []
    for member in fitting:
        try:
            return structure(value, member)
        except Invalid as error:
            failures.append(error)
    raise min(failures, key=_distance)


def _distance(failure: Invalid) -> tuple[int, int]:
    """How far a value is from a union's member. A wrong tag means that another one was meant."""
    wrong_tags = sum(isinstance(why, _NotAChoice) for _, why in failure.problems)
    return wrong_tags, len(failure.problems)


def _class_hook(cls: Any) -> Hook:
    build = make_dict_structure_fn_from_attrs(
        list(init_fields(cls)), cls, _converter(), _cattrs_use_linecache=False
    )
    guarded = _guarded(cls, build)
    return lambda value, hint: value if type(value) is cls else guarded(value, hint)


def _collection_hook(hint: Any) -> Hook:
    origin, members = typing.get_origin(hint) or hint, typing.get_args(hint)
    fixed = origin is tuple and members and members[-1] is not ...

    def build(value: Any, _: Any) -> Any:
        if shape_of(hint) == "object":
            key_type, item_type = members or (Any, Any)
            return {structure(k, key_type): _at(k, v, item_type) for k, v in value.items()}
        if fixed and len(value) != len(members):
            raise ValueError(f"expected a list of {len(members)}, found {brief(value)}")
        item_type = members[0] if members else Any
        hints = members if fixed else [item_type] * len(value)
        items = (_at(index, item, hints[index]) for index, item in enumerate(value))
        return tuple(items) if origin is Sequence else origin(items)

    return _guarded(hint, build)


def _at(key: str | int, value: Any, hint: Any) -> Any:
    try:
        return structure(value, hint)
    except Invalid as error:
        raise Invalid([((key, *at), why) for at, why in error.problems]) from None


@functools.cache
def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(forbid_extra_keys=True, use_alias=True)
    scalars: dict[type, Hook] = {
        bool: lambda value, _: value,
        int: lambda value, _: int(value),
        float: _finite,
        str: lambda value, _: str(value),
        Path: _absolute,
    }
    for scalar, build in scalars.items():
        converter.register_structure_hook(scalar, _guarded(scalar, build))
    factory = converter.register_structure_hook_factory
    factory(lambda hint: shape_of(hint) in ("array", "object"), _collection_hook)
    factory(lambda hint: attrs.has(hint), _class_hook)
    factory(
        lambda hint: hasattr(hint, "from_text"),
        lambda hint: _guarded(hint, lambda value, cls: cls.from_text(value)),
    )
    factory(lambda hint: hasattr(hint, "__metadata__"), _annotated_hook)
    converter.register_structure_hook_func(is_union, _union)
    converter.register_structure_hook_func(lambda hint: choices_of(hint) is not None, _choice)
    converter.register_structure_hook_func(lambda hint: hint in (Any, object), _untagged)
    return converter


def _problems(error: BaseException, at: Keys) -> Iterator[tuple[Keys, str]]:
    if isinstance(error, cattrs.ClassValidationError):
        aliases = {field.name: str(field.alias) for field in init_fields(error.cl)}
        of_fields, of_class = error.group_exceptions()
        for cause in of_class:
            yield from _problems(cause, at)
        for cause, note in of_fields:
            yield from _problems(cause, (*at, aliases[note.name]))
    elif isinstance(error, cattrs.ForbiddenExtraKeysError):
        known = [str(field.alias) for field in init_fields(error.cl)]
        for key in sorted(map(str, error.extra_fields)):
            yield (*at, key), f"unknown key. {suggest(key, known)}"
    elif isinstance(error, Invalid):
        yield from (((*at, *deeper), why) for deeper, why in error.problems)
    elif isinstance(error, KeyError):
        yield at, "this key is required"
    elif isinstance(error, ValueError):
        why = error.args[0]
        yield at, why if isinstance(why, str) else str(why)
    else:
        yield at, describe(error)
