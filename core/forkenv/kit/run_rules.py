"""A run's volatile rules, which tell the changes that matter from those of clocks and tokens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from forkenv.contract.values import Volatile
from forkenv.plumbing.structuring import structure
from forkenv.record.reader import SavedRun


def volatile_rules(run: SavedRun, manifest: Mapping[str, Any]) -> list[Volatile]:
    declared = manifest.get("environment", {}).get("volatile", [])
    # From format 2 on, the header has the driver's rules, and then the manifest's again.
    drivers = run.header.volatile[: len(run.header.volatile) - len(declared)]
    return [structure(table, Volatile) for table in [*drivers, *declared]]
