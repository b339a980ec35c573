"""Finding a manifest's driver, and holding what it really has against what is asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any

import attrs

from forkenv.actions.common import COMMON_ACTIONS
from forkenv.actions.space import ActionSpace
from forkenv.contract.values import RestoreMode, Traits
from forkenv.manifest.document import Document
from forkenv.manifest.model import LOCAL
from forkenv.manifest.tables import configure, find_class
from forkenv.planning.capabilities import CAPABILITIES, find_capability
from forkenv.planning.driver import Driver
from forkenv.planning.placement import Placement
from forkenv.plumbing.errors import BrokenPlugin, RequirementError, suggest
from forkenv.plumbing.plugins import plugin_names

DEFAULT_SETTLE_TIMEOUT_S = 2.0
_SLOWER = 3
"""Programs in a sandbox may take this many times longer to come to rest."""


def driver_class(document: Document, name: str) -> Any:
    cls = find_class(document, ("environment", "driver"), "drivers", name)
    with document.blaming("environment", "driver"):
        if not isinstance(cls, type):
            raise BrokenPlugin(f'driver "{name}" is {cls!r}, and must be a class')
        return cls


def driver_factory(document: Document, name: str) -> Callable[[], Driver]:
    cls, filled = driver_class(document, name), document.with_options_for(name)
    return lambda: Driver(name, configure(filled, ("environment", "options"), cls))


@attrs.frozen
class DriverProfile:
    """What a driver really has, held against each thing that the manifest asks for."""

    document: Document
    driver: Driver
    capabilities: frozenset[str]
    traits: Traits

    @classmethod
    def of(cls, document: Document, driver: Driver, placement: Placement | None) -> DriverProfile:
        declared = declared_capabilities(driver)
        traits = driver.call("traits", machine=placement.name if placement else LOCAL) or Traits()
        if placement:
            placement.check_side_effects(driver.name, traits.side_effects)
            declared |= {"snapshot_restore", "shell"}
            # Real software cannot be replayed between two checkpoints.
            traits = attrs.evolve(
                traits,
                restore="native",
                checkpoint_every=1,
                side_effects="it has a network" if placement.keys.has_network else None,
                any_thread=True,
                settle_timeout_s=_SLOWER * (traits.settle_timeout_s or DEFAULT_SETTLE_TIMEOUT_S),
            )
        return cls(document, driver, declared, traits)

    @property
    def name(self) -> str:
        return self.driver.name

    def require(self, capabilities: Iterable[str], *keys: str | int) -> None:
        if lacking := set(capabilities) - self.capabilities:
            needed = min(lacking)
            with self.document.blaming(*keys):
                find_capability(needed)  # A name that no capability has gets its own message.
                raise RequirementError(
                    f'driver "{self.name}" has no "{needed}".\n{_who_has(needed)}'
                )

    def actions(self, observe: tuple[str, ...] | None) -> ActionSpace:
        types: dict[str, type] = {}
        for capability in sorted(self.capabilities, reverse=True):
            types.update(find_capability(capability).actions)
        own = self.driver.call("actions", observe=observe) or {}
        for name, cls in own.items():
            if not (isinstance(cls, type) and attrs.has(cls)):
                raise BrokenPlugin(f'driver "{self.name}": action "{name}" is not an attrs class')
        return ActionSpace(types | COMMON_ACTIONS | own)

    def observation(self, asked: tuple[str, ...] | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """All that may be observed, and what will be."""
        groups = [find_capability(name).modalities for name in sorted(self.capabilities)]
        usual = self.traits.modalities or tuple(group[0] for group in groups if group)
        possible = self.traits.modalities or [name for group in groups for name in group]
        if impossible := set(asked or ()).difference(possible):
            name = min(impossible)
            needs = [key for key, value in CAPABILITIES.items() if name in value.modalities]
            self.require(needs, "environment", "observe")
            with self.document.blaming("environment", "observe"):
                hint = suggest(name, possible)
                raise RequirementError(f'driver "{self.name}" cannot observe "{name}". {hint}')
        default = self.traits.observe or usual
        observe = default if asked is None else asked
        return tuple(dict.fromkeys(usual + observe)), observe

    def restoration(self, asked: RestoreMode | None) -> tuple[RestoreMode, str | None]:
        """The mode, and under "off" the reason for it."""
        has_native = "snapshot_restore" in self.capabilities
        mode = asked or self.traits.restore or ("native" if has_native else "off")
        if mode == "native":
            self.require(["snapshot_restore"], "environment", "restore")
        if mode != "off":
            return mode, None
        if asked:
            return mode, 'its manifest says restore = "off"'
        return mode, (
            f'driver "{self.name}" takes no checkpoints ("snapshot_restore"), and the manifest'
            ' does not say restore = "replay"'
        )


def declared_capabilities(driver: Driver) -> frozenset[str]:
    """A driver's capabilities, refusing any that lacks its hooks."""
    declared = driver.call("capabilities")
    if not isinstance(declared, Collection) or isinstance(declared, str):
        raise BrokenPlugin(f'driver "{driver.name}": capabilities must return a set of names')
    for name in sorted(declared):
        if missing := [hook for hook in find_capability(name).hooks if not driver.has(hook)]:
            raise BrokenPlugin(
                f'driver "{driver.name}" declares "{name}" but has no {" or ".join(missing)} hook.'
                " Implement it, or do not declare the capability."
            )
    return frozenset(declared)


def _who_has(capability: str) -> str:
    from forkenv.planning.survey import survey_drivers

    names = [report.name for report in survey_drivers() if capability in report.capabilities]
    said = f"Drivers that have it: {', '.join(names) or 'none that is installed'}."
    if capability in ("shell", "snapshot_restore"):
        said += f" A machine ({', '.join(plugin_names('machines'))}) gives it to any driver."
    return said
