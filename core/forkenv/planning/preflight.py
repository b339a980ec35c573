"""From a document to a `Plan`, or to the reason why the task cannot run. Nothing is started."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import attrs

from forkenv.actions.common import COMMON_ACTIONS
from forkenv.actions.space import ActionSpace
from forkenv.contract.intervention import Schedule, Scheduled
from forkenv.contract.values import RestoreMode, Traits
from forkenv.manifest.document import Document
from forkenv.manifest.model import Manifest, Table
from forkenv.manifest.tables import build_plugin, configure
from forkenv.planning.capabilities import CAPABILITIES, find_capability
from forkenv.planning.driver import Driver
from forkenv.planning.judge import Expectation, Judge, Measure
from forkenv.planning.plan import Plan, files_named_by
from forkenv.plumbing.codec import Codec
from forkenv.plumbing.errors import BrokenPlugin, InputError, RequirementError, suggest
from forkenv.plumbing.plugins import load_plugin
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import Keys

CONTROL = "control"


def preflight(document: Document, condition: str | None = None) -> Plan:
    manifest = document.get((), Manifest)
    environment, task = manifest.environment, manifest.task
    new_driver = driver_factory(document, environment.driver)
    with document.blaming("environment", "driver"):
        offer = _Offer.of(document, new_driver())
    if environment.state_commands:
        offer.require(["shell"], "environment", "state_commands")
        offer = attrs.evolve(offer, capabilities=offer.capabilities | {"state_inspection"})
    offer.require(task.required_capabilities, "task", "required_capabilities")
    for index, step in enumerate(task.setup):
        offer.require([] if step.python else ["shell"], "task", "setup", index)
        if step.python:
            with document.blaming("task", "setup", index, "python"):
                step.python.check_parameters(["world", *step.args])
    actions = offer.actions()
    for index, action in enumerate(task.actions):
        with document.blaming("task", "actions", index):
            actions.parse(action)
    modalities, observe = offer.observation(environment.observe)
    restore, inspect_only = offer.restoration(environment.restore)
    judge = _judge(offer, manifest)
    interventions = _interventions(offer, manifest, condition or CONTROL, actions, observe)
    with document.blaming("task", "needs"):
        _check_needs(task.needs, environment.provides)
    with document.blaming("environment"):
        offer.driver.call("preflight", restore=restore)
    source = [document.get(("environment", "driver"), Reference)] if ":" in offer.name else []
    return Plan(
        document=document,
        manifest=manifest,
        condition=None if condition == CONTROL else condition,
        new_driver=new_driver,
        capabilities=offer.capabilities,
        modalities=modalities,
        observe=observe,
        actions=actions,
        restore=restore,
        inspect_only=inspect_only,
        side_effects=offer.traits.side_effects,
        checkpoint_every=environment.checkpoint_every or offer.traits.checkpoint_every,
        judge=judge,
        interventions=interventions,
        world_files=tuple(files_named_by([source, offer.driver.instance, task.setup])),
    )


def driver_class(document: Document, name: str) -> Any:
    with document.blaming("environment", "driver"):
        if ":" in name:
            cls = document.get(("environment", "driver"), Reference).load()
        else:
            cls = load_plugin("drivers", name)
        if not isinstance(cls, type):
            raise BrokenPlugin(f'driver "{name}" is {cls!r}, and must be a class')
        return cls


def driver_factory(document: Document, name: str) -> Callable[[], Driver]:
    cls, filled = driver_class(document, name), document.with_options_for(name)
    return lambda: Driver(name, configure(filled, ("environment", "options"), cls))


@attrs.frozen
class _Offer:
    """What a driver really has, held against each thing that the manifest asks for."""

    document: Document
    driver: Driver
    capabilities: frozenset[str]
    traits: Traits

    @classmethod
    def of(cls, document: Document, driver: Driver) -> _Offer:
        declared = declared_capabilities(driver)
        return cls(document, driver, declared, driver.call("traits") or Traits())

    @property
    def name(self) -> str:
        return self.driver.name

    def require(self, capabilities: Iterable[str], *keys: str | int) -> None:
        for needed in sorted(set(capabilities) - self.capabilities):
            with self.document.blaming(*keys):
                find_capability(needed)
                raise RequirementError(
                    f'driver "{self.name}" has no "{needed}".\n{_who_has(needed)}'
                )

    def actions(self) -> ActionSpace:
        types: dict[str, type] = {}
        for capability in sorted(self.capabilities, reverse=True):
            types.update(find_capability(capability).actions)
        own = self.driver.call("actions") or {}
        for name, cls in own.items():
            if not (isinstance(cls, type) and attrs.has(cls)):
                raise BrokenPlugin(f'driver "{self.name}": action "{name}" is not an attrs class')
        return ActionSpace(types | COMMON_ACTIONS | own)

    def observation(self, asked: tuple[str, ...] | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """All that may be observed, and what will be."""
        groups = [find_capability(name).modalities for name in sorted(self.capabilities)]
        usual = self.traits.modalities or tuple(group[0] for group in groups if group)
        possible = self.traits.modalities or [name for group in groups for name in group]
        for name in set(asked or ()).difference(possible):
            needs = [key for key, value in CAPABILITIES.items() if name in value.modalities]
            self.require(needs, "environment", "observe")
            with self.document.blaming("environment", "observe"):
                hint = suggest(name, possible)
                raise RequirementError(f'driver "{self.name}" cannot observe "{name}". {hint}')
        observe = (self.traits.observe or usual) if asked is None else asked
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
    return f"Drivers that have it: {', '.join(names) or 'none that is installed'}."


def _check_needs(needs: Mapping[str, str], provided: Collection[str]) -> None:
    """What is installed in a guest is beyond a driver's knowledge, so the user vouches for it."""
    if unmet := [f"\n  {name}: {what}" for name, what in needs.items() if name not in provided]:
        setting = shlex.quote(f"environment.provides={json.dumps(list(needs))}")
        raise RequirementError(
            f"the task needs what no driver supplies by itself:{''.join(unmet)}\nIf your"
            f" environment has these, or the task can do without, say so: --set {setting}"
        )


def _judge(offer: _Offer, manifest: Manifest) -> Judge:
    document = offer.document

    def reading(keys: Keys, common: type[Any]) -> tuple[str, Any, Any]:
        name, verifier, shared = build_plugin(document, keys, "verifiers", common)
        offer.require(verifier.requires(), *keys)
        with document.blaming(*keys):
            verifier.preflight(offer.driver.has)
        return name, verifier, shared

    checks, measures = [], {}
    for index in range(len(manifest.task.verify)):
        kind, verifier, expectation = reading(("task", "verify", index), Expectation)
        if verifier.uncompared == "refused" and not expectation.compares:
            with document.blaming("task", "verify", index):
                raise InputError(f"a {kind} verifier needs equals, contains or matches")
        checks.append((expectation.name or f"{kind} #{index + 1}", verifier, expectation))
    for index in range(len(manifest.task.measure)):
        _, verifier, measure = reading(("task", "measure", index), Measure)
        if measure.name in measures:
            with document.blaming("task", "measure", index, "name"):
                raise InputError(f'another measure is named "{measure.name}"')
        measures[measure.name] = verifier
    return Judge(tuple(checks), measures, Codec(document.secrets()))


def _interventions(
    offer: _Offer,
    manifest: Manifest,
    condition: str,
    actions: ActionSpace,
    observe: tuple[str, ...],
) -> tuple[Scheduled, ...]:
    document = offer.document
    if condition not in (CONTROL, *manifest.conditions):
        hint = suggest(condition, [CONTROL, *manifest.conditions])
        with document.blaming("conditions"):
            raise InputError(f'there is no condition "{condition}". {hint}')
    groups: dict[Keys, tuple[Table, ...]] = {("interventions",): manifest.interventions}
    groups |= {("conditions", name): tables for name, tables in manifest.conditions.items()}
    active: dict[str, Scheduled] = {}
    for group, tables in groups.items():
        for index in range(len(tables)):
            # Every condition is read, so that a mistake shows whichever one is run.
            keys = (*group, index)
            kind, intervention, schedule = build_plugin(document, keys, "interventions", Schedule)
            if group not in (("interventions",), ("conditions", condition)):
                continue
            name = schedule.name or f"{kind} ({group[-1]} #{index + 1})"
            from_response = ["navigation_response"] if intervention.on == "response" else []
            offer.require([*intervention.requires(), *from_response], *keys)
            with document.blaming(*keys):
                intervention.preflight(actions.types, observe)
                if name in active:
                    raise InputError(f'another intervention is named "{name}"')
            active[name] = Scheduled(name, intervention, schedule)
    return tuple(sorted(active.values(), key=lambda scheduled: scheduled.schedule.order))
