"""List the installed drivers with their capabilities, and the other plugins."""

from __future__ import annotations

import argparse
import json

import attrs

from forkenv.planning.survey import survey_drivers
from forkenv.plumbing.plugins import plugin_names
from forkenv.plumbing.text import table

_KINDS = (
    "machines",
    "agents",
    "interventions",
    "verifiers",
    "users",
    "sinks",
    "formats",
    "engines",
    "capabilities",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    drivers = survey_drivers()
    others = {kind: names for kind in _KINDS if (names := plugin_names(kind))}
    if arguments.json:
        print(json.dumps({"drivers": list(map(attrs.asdict, drivers)), **others}))
        return 0
    rows = [(d.name, d.status, ", ".join(d.capabilities) or d.detail) for d in drivers]
    print(table([("driver", "status", "capabilities, with default options"), *rows]), end="\n\n")
    print(table((kind, ", ".join(names)) for kind, names in others.items()))
    return 0
