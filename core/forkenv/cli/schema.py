"""Print the JSON Schema of manifests, with the options of every installed plugin."""

from __future__ import annotations

import argparse
import json
import sys

from forkenv.planning.schema import manifest_schema


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    schema = manifest_schema(lambda error: print(f"left out: {error}", file=sys.stderr))
    print(json.dumps(schema, indent=1))
    return 0
