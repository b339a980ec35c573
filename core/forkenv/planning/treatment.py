"""A condition's interventions, checked and in order, and the set-up that they leave."""

from __future__ import annotations

import typing
from collections.abc import Collection, Mapping

import attrs

from forkenv.contract.intervention import Intervention, Moment, Schedule, Scheduled, Stage
from forkenv.contract.observation import editable
from forkenv.contract.task import SetupStep, Table
from forkenv.contract.values import MESSAGES
from forkenv.manifest.conditions import conditions_of
from forkenv.manifest.document import Document
from forkenv.manifest.model import Manifest
from forkenv.manifest.tables import build_plugin
from forkenv.planning.actors import check_names
from forkenv.planning.profile import DriverProfile
from forkenv.plumbing.errors import (
    BrokenPlugin,
    InputError,
    InterventionError,
    brief,
    describe,
    suggest,
)
from forkenv.plumbing.structuring import Keys

_STAGES: tuple[str, ...] = typing.get_args(Stage)
_AT_THE_RESET = ("setup", "prompt")


@attrs.frozen
class Treatment:
    scheduled: tuple[Scheduled, ...]
    may_edit_responses: bool
    """Whether any condition, and not only this one, has an intervention on responses."""
    setup: tuple[tuple[Keys, SetupStep], ...]
    """Each set-up step, after the place in the manifest that asks for it."""
    setup_changes: Mapping[str, str]
    """The interventions that changed the set-up: each one's name, by its place in the manifest."""


def intervention_groups(manifest: Manifest) -> dict[Keys, tuple[Table, ...]]:
    groups: dict[Keys, tuple[Table, ...]] = {("interventions",): manifest.interventions}
    groups |= {("conditions", name): tables for name, tables in manifest.conditions.items()}
    for factor, levels in manifest.factors.items():
        groups |= {("factors", factor, level): tables for level, tables in levels.items()}
    return groups


def treatment_of(
    profile: DriverProfile,
    manifest: Manifest,
    condition: str,
    seed: int,
    actions: Mapping[str, type],
    observe: Collection[str],
) -> Treatment:
    document = profile.document
    observe = [*observe, MESSAGES] if manifest.actors else observe
    chosen = _groups_of(document, manifest, condition)
    active: dict[Keys, Scheduled] = {}
    stages = set()
    # Every condition is read, so that a mistake shows whichever one is run.
    for group, tables in intervention_groups(manifest).items():
        for index in range(len(tables)):
            keys = (*group, index)
            scheduled = _read(document, keys)
            with document.blaming(*keys, "actors"):
                check_names(manifest, scheduled.schedule.actors or ())
                if scheduled.schedule.actors and scheduled.intervention.on in ("setup", "response"):
                    raise InputError("it changes the world, which all actors share")
            stages.add(scheduled.intervention.on)
            if group in chosen:
                _check(profile, keys, scheduled, actions, observe)
                if scheduled.name in [other.name for other in active.values()]:
                    with document.blaming(*keys):
                        raise InputError(f'another intervention is named "{scheduled.name}"')
                active[keys] = scheduled
    in_order = dict(sorted(active.items(), key=lambda pair: pair[1].schedule.order))
    setup, changes = _treated_setup(manifest, in_order, seed)
    return Treatment(tuple(in_order.values()), "response" in stages, setup, changes)


def _groups_of(document: Document, manifest: Manifest, condition: str) -> list[Keys]:
    conditions = conditions_of(document, manifest)
    if condition not in conditions:
        hint = suggest(condition, conditions)
        with document.blaming("conditions"):
            raise InputError(f'there is no condition "{condition}". {hint}')
    return [("interventions",), *conditions[condition].groups]


def _read(document: Document, keys: Keys) -> Scheduled:
    kind, intervention, schedule = build_plugin(
        document, keys, "interventions", Intervention, Schedule
    )
    with document.blaming(*keys):
        if intervention.on not in _STAGES:
            raise BrokenPlugin(
                f'"{kind}" has on = {brief(intervention.on)}, which must be one of'
                f" {', '.join(_STAGES)}"
            )
        if intervention.on in _AT_THE_RESET and not schedule.is_due(0, 0):
            raise InputError(f"the {intervention.on} is changed at step 0, which steps leaves out")
    *group, index = keys
    place = "=".join(map(str, group[1:] or group))
    return Scheduled(schedule.name or f"{kind} ({place} #{int(index) + 1})", intervention, schedule)


def _check(
    profile: DriverProfile,
    keys: Keys,
    scheduled: Scheduled,
    actions: Mapping[str, type],
    observe: Collection[str],
) -> None:
    intervention = scheduled.intervention
    profile.require(intervention.requires(), *keys)
    if intervention.on == "response":
        profile.require(["navigation_response"], *keys)
    with profile.document.blaming(*keys):
        intervention.preflight(actions, observe)


def _treated_setup(
    manifest: Manifest, active: Mapping[Keys, Scheduled], seed: int
) -> tuple[tuple[tuple[Keys, SetupStep], ...], dict[str, str]]:
    steps = list(manifest.task.setup)
    places: list[Keys] = [("task", "setup", index) for index in range(len(steps))]
    changes = {}
    for keys, scheduled in active.items():
        if scheduled.intervention.on != "setup":
            continue
        moment = Moment(0, seed, 0, {}, editable(manifest.task.parameters))
        changed = _apply(scheduled, steps, moment)
        if changed != steps:
            changes[".".join(map(str, keys))] = scheduled.name
        places = [places[steps.index(step)] if step in steps else keys for step in changed]
        steps = changed
    return tuple(zip(places, steps, strict=True)), changes


def _apply(scheduled: Scheduled, steps: list[SetupStep], moment: Moment) -> list[SetupStep]:
    own = list(steps)
    try:
        returned = scheduled.intervention.apply(own, moment)
        changed = own if returned is None else list(returned)
        for step in changed:
            if not isinstance(step, SetupStep):
                raise TypeError(f"it gave {brief(step)}, not a forkenv.SetupStep")
    except Exception as error:
        raise InterventionError(
            f'intervention "{scheduled.name}" failed on the set-up: {describe(error)}'
        ) from error
    return changed
