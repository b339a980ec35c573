"""A manifest's conditions: `control`, the named ones, and each combination of its factors."""

from __future__ import annotations

import itertools
import math

import attrs

from forkenv.manifest.document import Document
from forkenv.manifest.model import Manifest
from forkenv.plumbing.errors import InputError

CONTROL = "control"
_MOST_COMBINATIONS = 1024


@attrs.frozen
class Condition:
    levels: dict[str, str]
    """Its level of each factor. Empty unless it is a combination of factors."""
    groups: tuple[tuple[str, ...], ...]
    """Where its own interventions are in the manifest."""


def conditions_of(document: Document, manifest: Manifest) -> dict[str, Condition]:
    """By name. A combination is named as in "price=false,banner=on"."""
    found = {CONTROL: Condition({}, ())}
    for name in manifest.conditions:
        found[name] = Condition({}, (("conditions", name),))
    if not manifest.factors:
        return found
    _check_factors(document, manifest)
    for combination in itertools.product(*manifest.factors.values()):
        levels = dict(zip(manifest.factors, combination, strict=True))
        name = ",".join(f"{factor}={level}" for factor, level in levels.items())
        if name in found:
            with document.blaming("conditions", name):
                raise InputError("a combination of the factors has this name; choose another")
        found[name] = Condition(levels, tuple(("factors", *pair) for pair in levels.items()))
    return found


def _check_factors(document: Document, manifest: Manifest) -> None:
    for factor, levels in manifest.factors.items():
        with document.blaming("factors", factor):
            if len(levels) < 2:
                raise InputError("a factor needs two levels or more; write a baseline as off = []")
            if any(mark in name for name in (factor, *levels) for mark in ",="):
                raise InputError('the name of a factor or a level cannot hold "," or "="')
    count = math.prod(map(len, manifest.factors.values()))
    if count > _MOST_COMBINATIONS:
        with document.blaming("factors"):
            raise InputError(f"{count} combinations are more than the {_MOST_COMBINATIONS} allowed")
