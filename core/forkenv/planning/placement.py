"""Where a manifest's driver runs, and what cannot work there."""

from __future__ import annotations

from typing import Annotated, Literal

import attrs

from forkenv.contract.machine import Machine
from forkenv.contract.task import Seconds
from forkenv.manifest.document import Document
from forkenv.manifest.model import LOCAL, Environment
from forkenv.manifest.tables import build_plugin, configure, find_class
from forkenv.planning.network import Place
from forkenv.plumbing.errors import RequirementError
from forkenv.plumbing.structuring import Between

_KEYS = ("environment", "machine")
Rule = Literal["public"] | tuple[Place, ...]


@attrs.frozen
class MachineKeys:
    """The keys that every machine's table may have."""

    reply_timeout_s: Seconds = 120.0
    cache_start: bool | None = None
    """By default a start is cached only as far as no seed could have come out differently."""
    contain_side_effects: bool = False
    network: Rule = ()
    setup_network: Rule | None = None
    """In place of `network`, until the agent begins."""
    verify_network: Rule | None = None
    """In place of `network`, while the verifiers run."""
    hosts: dict[Place, Place] = attrs.field(factory=dict)
    """For a name inside, a server outside. Naming it allows it."""
    max_live: Annotated[int, Between(1)] | None = None
    """How many sandboxes of one process may hold memory. By default, as many as fit."""
    modules: tuple[str, ...] = ()
    """Your modules that the driver imports only later, inside a function."""

    @property
    def has_network(self) -> bool:
        return bool(self.network or self.hosts or self.setup_network or self.verify_network)

    def network_in(self, phase: str) -> Rule:
        own = {"setup": self.setup_network, "verify": self.verify_network}.get(phase)
        return self.network if own is None else own


@attrs.frozen
class Placement:
    """A machine other than the local one."""

    name: str
    machine: Machine
    keys: MachineKeys

    def check_side_effects(self, driver: str, side_effects: str | None) -> None:
        if side_effects and not self.keys.contain_side_effects:
            raise RequirementError(
                f'driver "{driver}" reaches outside ({side_effects}), and machine "{self.name}" has'
                ' no network and none of this computer\'s displays or files. Use machine = "local";'
                " or, if all that it needs is inside, set contain_side_effects = true in the"
                " machine's table."
            )


def placement_of(document: Document, environment: Environment) -> Placement | None:
    """None for the local machine."""
    if environment.machine in (LOCAL, {"type": LOCAL}):
        return None
    if isinstance(environment.machine, str):
        cls = find_class(document, _KEYS, "machines", environment.machine)
        without_keys = document.with_overrides({"environment": {"machine": None}})
        return Placement(environment.machine, configure(without_keys, _KEYS, cls), MachineKeys())
    return Placement(*build_plugin(document, _KEYS, "machines", Machine, MachineKeys))
