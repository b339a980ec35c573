"""JSON Schema for the classes that `structure` builds: actions, options and manifests."""

from __future__ import annotations

import inspect
import typing
from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv.plumbing.structuring import (
    Between,
    choices_of,
    init_fields,
    is_union,
    shape_of,
    unstructure,
)

Schema = dict[str, Any]
_BOUNDS = {"array": ("minItems", "maxItems"), "string": ("minLength", "maxLength")}


def json_schema(hint: Any) -> Schema:
    """The JSON Schema of a type, such as an action class or a driver."""
    return _schema(hint, ())


def _schema(hint: Any, within: tuple[type, ...]) -> Schema:
    members, shape = typing.get_args(hint), shape_of(hint)
    if typing.get_origin(hint) is Annotated:
        schema = _schema(members[0], within)
        for bounds in (note for note in members[1:] if isinstance(note, Between)):
            names = _BOUNDS.get(shape, ("minimum", "maximum"))
            pairs = zip(names, (bounds.low, bounds.high), strict=True)
            schema |= {name: bound for name, bound in pairs if bound is not None}
        return schema
    if choices := choices_of(hint):
        shapes = {shape_of(type(choice)) for choice in choices}
        return {"enum": list(choices)} | ({"type": shapes.pop()} if len(shapes) == 1 else {})
    if is_union(hint):  # None is written by leaving the key out.
        options = [_schema(member, within) for member in members if member is not type(None)]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if shape == "object" and attrs.has(hint) and hint not in within:
        return _class_schema(hint, (*within, hint))
    if shape == "object" and members:
        return {"type": shape, "additionalProperties": _schema(members[1], within)}
    if shape == "array" and members:
        return {"type": shape, **_items(hint, within)}
    return {} if shape == "any" else {"type": shape}


def _items(hint: Any, within: tuple[type, ...]) -> Schema:
    items = [_schema(member, within) for member in typing.get_args(hint) if member is not ...]
    if typing.get_origin(hint) is not tuple or ... in typing.get_args(hint):
        return {"items": items[0]}
    length = {"minItems": len(items), "maxItems": len(items)}
    if all(item == items[0] for item in items):
        return length | {"items": items[0]}
    return length | {"prefixItems": items}


def _class_schema(cls: type, within: tuple[type, ...]) -> Schema:
    properties, required = {}, []
    for field in init_fields(cls):
        properties[field.alias] = schema = _schema(field.type, within)
        if field.default is attrs.NOTHING:
            required.append(field.alias)
        elif isinstance(field.default, str | int | float | tuple | Path):
            schema["default"] = unstructure(field.default)
    description = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0].replace("\n", " ")
    return {
        **({"description": description} if description else {}),
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
