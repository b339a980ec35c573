"""The JSON Schema of manifests, derived from their classes and from the installed plugins."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from forkenv.contract.intervention import Schedule
from forkenv.manifest.model import Manifest
from forkenv.manifest.parameters import Parameter
from forkenv.planning.expectation import Expectation
from forkenv.planning.placement import MachineKeys
from forkenv.planning.verifiers import Measure
from forkenv.plumbing.errors import PluginError
from forkenv.plumbing.json_schema import Schema, json_schema
from forkenv.plumbing.plugins import load_plugin, plugin_names


@attrs.frozen
class _Nothing:
    pass


def manifest_schema(on_unusable: Callable[[PluginError], object]) -> Schema:
    def plugins(kind: str) -> dict[str, Schema]:
        schemas = {}
        for name in plugin_names(kind):
            try:
                cls = load_plugin(kind, name)
                schemas[name] = json_schema(cls if attrs.has(cls) else _Nothing)
            except PluginError as error:
                on_unusable(error)
        return schemas

    schema, verifiers = json_schema(Manifest), plugins("verifiers")
    top = schema["properties"]
    environment, task = top["environment"], top["task"]["properties"]
    environment["allOf"] = [
        # A task's file may set some options and leave the rest to env.toml.
        _when("driver", name, {"properties": {"options": options | {"required": []}}})
        for name, options in plugins("drivers").items()
    ]
    machine = environment["properties"]["machine"]
    table: Schema = _by_type(plugins("machines"), MachineKeys) | {"required": []}
    machine["anyOf"] = [{"type": "string"}, table]
    schema["required"] = environment["required"] = []
    task["verify"]["items"] = _by_type(verifiers, Expectation)
    task["measure"]["items"] = _by_type(verifiers, Measure)
    task["actions"] = {"type": ["array", "string"], "items": {"type": ["object", "string"]}}
    fixed = {"type": ["string", "number", "boolean"]}
    task["parameters"]["additionalProperties"] = {"anyOf": [fixed, json_schema(Parameter)]}
    intervention = {"$ref": "#/$defs/intervention"}
    top["interventions"]["items"] = intervention
    top["conditions"]["additionalProperties"]["items"] = intervention
    top["factors"]["additionalProperties"]["additionalProperties"]["items"] = intervention
    top["sinks"]["items"] = _by_type(plugins("sinks"), _Nothing)
    top["user"] = _by_type(plugins("users"), _Nothing)
    top["agent"] = _by_type(plugins("agents"), _Nothing) | {"required": []}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "forkenv manifest",
        **schema,
        "$defs": {"intervention": _by_type(plugins("interventions"), Schedule)},
    }


def _by_type(plugins: dict[str, Schema], common: type) -> Schema:
    shared = json_schema(common)
    allowed = dict.fromkeys(["type", *shared["properties"]], True)
    return {
        "type": "object",
        "properties": {
            "type": {"type": "string", "examples": list(plugins)},
            **shared["properties"],
        },
        "required": ["type", *shared["required"]],
        "allOf": [
            _when("type", name, own | {"properties": allowed | own["properties"]})
            for name, own in plugins.items()
        ],
    }


def _when(key: str, value: str, then: Schema) -> Schema:
    return {"if": {"properties": {key: {"const": value}}, "required": [key]}, "then": then}
