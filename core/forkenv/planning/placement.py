"""Where a manifest's driver runs, and what cannot work there."""

from __future__ import annotations

import ast
import inspect
import logging
import textwrap
from collections.abc import Iterator
from typing import Any

import attrs

from forkenv.contract.machine import Machine
from forkenv.contract.task import Seconds
from forkenv.manifest.document import Document
from forkenv.manifest.model import LOCAL, Environment
from forkenv.manifest.tables import build_plugin, configure, find_class
from forkenv.plumbing.errors import RequirementError
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import Keys, init_fields

_KEYS = ("environment", "machine")
_log = logging.getLogger(__name__)


@attrs.frozen
class HostingKeys:
    """The keys that every machine's table may have."""

    reply_timeout_s: Seconds = 120.0
    cache_start: bool = True
    contain_side_effects: bool = False


@attrs.frozen
class Placement:
    """A machine other than the local one."""

    name: str
    machine: Machine
    keys: HostingKeys

    def check_side_effects(self, driver: str, side_effects: str | None) -> None:
        if side_effects and not self.keys.contain_side_effects:
            raise RequirementError(
                f'driver "{driver}" reaches outside ({side_effects}), and machine "{self.name}" has'
                ' no network and none of this computer\'s displays or files. Use machine = "local";'
                " or, if all that it needs is inside, set contain_side_effects = true in the"
                " machine's table."
            )

    def check_reach(self, document: Document, keys: Keys, user: Any) -> None:
        """Refuse a set-up step or a verifier whose code asks for `world.driver`."""
        for code in _code_of(user):
            if _uses_the_driver(code):
                with document.blaming(*keys):
                    raise RequirementError(
                        f"{code.__name__} uses world.driver, but {self.no_driver}"
                    )

    @property
    def no_driver(self) -> str:
        return (
            f'on machine "{self.name}" the driver\'s object lives inside the sandbox. Use'
            " world.state(), world.execute() or world.read_file() instead."
        )


def placement_of(document: Document, environment: Environment) -> Placement | None:
    """None for the local machine."""
    if environment.machine in (LOCAL, {"type": LOCAL}):
        return None
    if isinstance(environment.machine, str):
        cls = find_class(document, _KEYS, "machines", environment.machine)
        without_keys = document.with_overrides({"environment": {"machine": None}})
        return Placement(environment.machine, configure(without_keys, _KEYS, cls), HostingKeys())
    return Placement(*build_plugin(document, _KEYS, "machines", Machine, HostingKeys))


def _code_of(user: Any) -> Iterator[Any]:
    yield type(user)
    for field in init_fields(type(user)):
        if isinstance(value := getattr(user, field.name), Reference):
            yield value.load()


def _uses_the_driver(code: Any) -> bool:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, TypeError, SyntaxError) as error:  # It is then refused when it asks.
        _log.debug("cannot read the source of %r: %s", code, error)
        return False
    uses = (ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return any(use == "world.driver" or use.endswith(".world.driver") for use in uses)
