"""`[task.parameters]`: where each parameter comes from, and its value on a seed."""

from __future__ import annotations

import datetime
import random
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs

from forkenv.contract.observation import editable
from forkenv.contract.task import Table
from forkenv.manifest.cases import read_cases
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.errors import InputError, describe
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import Between

Options = Annotated[tuple[Any, ...], Between(1)]

# Each key that names a source, and the keys that may go with it.
_SOURCES = {
    "value": (),
    "choice": (),
    "sample": ("count",),
    "integer": (),
    "number": ("decimals",),
    "date": (),
    "cases": ("numbers", "decimal", "encoding"),
    "python": ("args",),
}


@attrs.frozen
class Parameter:
    """A fixed `value`, or a way to draw one from the seed. Ranges include both ends."""

    value: Any = None
    choice: Options | None = None
    sample: Options | None = None
    count: Annotated[int, Between(0)] | None = None
    integer: tuple[int, int] | None = None
    number: tuple[float, float] | None = None
    decimals: Annotated[int, Between(0, 15)] | None = None
    date: tuple[Any, Any] | None = None
    cases: Path | None = None
    numbers: tuple[str, ...] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    python: Reference | None = None
    args: Table | None = None

    def __attrs_post_init__(self) -> None:
        given = [key for key in attrs.fields_dict(Parameter) if getattr(self, key) is not None]
        sources = [key for key in given if key in _SOURCES]
        if len(sources) != 1:
            raise ValueError(f"give exactly one of {', '.join(_SOURCES)}")
        if strays := set(given).difference(sources, _SOURCES[sources[0]]):
            raise ValueError(f"{min(strays)} does not go with {sources[0]}")
        if self.date and any(type(day) is not datetime.date for day in self.date):
            raise ValueError("write the two dates without quotes, as in [2030-01-01, 2030-12-31]")
        if (ends := self.integer or self.number or self.date) and ends[0] > ends[1]:
            raise ValueError(f"the range from {ends[0]} to {ends[1]} is empty")
        if self.sample and (self.count or 0) > len(self.sample):
            raise ValueError(f"count is {self.count}, and there are only {len(self.sample)} values")

    def draw(
        self, name: str, seed: int, earlier: Mapping[str, Any], columns: Collection[str]
    ) -> Any:
        """`columns` are those that the manifest uses of a file of cases."""
        # Each has a generator of its own, so that adding a parameter changes no other.
        generator = random.Random(f"{name} {seed}")
        if self.choice:
            return generator.choice(self.choice)
        if self.sample:
            count = len(self.sample) if self.count is None else self.count
            return generator.sample(self.sample, count)
        if self.integer:
            return generator.randint(*self.integer)
        if self.number:
            decimals = 2 if self.decimals is None else self.decimals
            return round(generator.uniform(*self.number), decimals)
        if self.date:
            first, last = self.date
            return first + datetime.timedelta(generator.randint(0, (last - first).days))
        if self.cases:
            encoding, decimal = self.encoding or "utf-8-sig", self.decimal or "."
            cases = read_cases(self.cases, encoding, self.numbers or (), decimal, columns)
            return dict(cases[seed % len(cases)])
        if self.python:
            offered = {"seed": seed, "random": generator, "parameters": editable(dict(earlier))}
            return _call(self.python, offered | (self.args or {}))
        return self.value


def _call(function: Reference, offered: Mapping[str, Any]) -> Any:
    function.check_parameters(offered)
    try:
        value = PLAIN.decode(PLAIN.encode(function.call(offered)))
    except (Exception, SystemExit) as error:
        raise InputError(f"{function} failed: {describe(error)}") from error
    if value is None:
        raise InputError(f"{function} returned nothing")
    return value
