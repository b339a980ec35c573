"""From a document to a `Plan`, or to the reason why the task cannot run. Nothing is started."""

from __future__ import annotations

import json
import shlex
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.actions.common import AskUser, SendMessage
from forkenv.actions.space import ActionSpace
from forkenv.contract.sink import Sink
from forkenv.contract.user import User
from forkenv.contract.verifier import Verifier
from forkenv.manifest.conditions import CONTROL
from forkenv.manifest.document import Document
from forkenv.manifest.filling import has_parameters, parameter_files, with_parameters
from forkenv.manifest.model import LOCAL, Environment, Manifest
from forkenv.manifest.tables import build_plugin
from forkenv.planning.actors import check_actors, check_names
from forkenv.planning.expectation import Expectation
from forkenv.planning.placement import Placement, placement_of
from forkenv.planning.plan import Plan, files_named_by
from forkenv.planning.profile import DEFAULT_SETTLE_TIMEOUT_S, DriverProfile, driver_factory
from forkenv.planning.treatment import Treatment, intervention_groups, treatment_of
from forkenv.planning.verifiers import Measure, Verifiers
from forkenv.plumbing.codec import Codec
from forkenv.plumbing.errors import InputError, RequirementError
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import Keys


@attrs.frozen
class _NoKeys:
    pass


def preflight(
    document: Document,
    condition: str | None = None,
    seed: int | None = None,
    *,
    resuming: bool = False,
) -> Plan:
    """What varies with the seed, and is not filled in yet, follows `seed` or the task's own."""
    document = document if document.filled else with_parameters(document, seed)
    manifest = document.get((), Manifest)
    environment, task = manifest.environment, manifest.task
    check_actors(document, manifest)
    new_driver = driver_factory(document, environment.driver)
    placement = placement_of(document, environment)
    with document.blaming("environment", "driver"):
        profile = DriverProfile.of(document, new_driver(), placement)
    profile = _with_state_probes(profile, environment)
    profile.require(task.required_capabilities, "task", "required_capabilities")
    _check_volatile(profile, environment)
    actions = _actions(profile, manifest)
    _check_solution(document, manifest, actions)
    modalities, observe = profile.observation(environment.observe)
    restore, inspect_only = profile.restoration(environment.restore)
    verifiers = _verifiers(profile, manifest)
    seed = task.seed if seed is None else seed
    treatment = treatment_of(profile, manifest, condition or CONTROL, seed, actions.types, observe)
    manifest = _with_setup(profile, manifest, treatment)
    with document.blaming("task", "needs"):
        _check_needs(task.needs, environment.provides)
    if placement and not resuming:  # A run brings what it ran on.
        with document.blaming("environment", "machine"):
            placement.machine.preflight()
    if not (placement and placement.machine.has_own_programs):  # Then it fires only inside.
        machine = placement.name if placement else LOCAL
        with document.blaming("environment"):
            profile.driver.call("preflight", restore=restore, machine=machine)
    traits = profile.traits
    return Plan(
        document=document,
        manifest=manifest,
        condition=None if condition == CONTROL else condition,
        profile=profile,
        new_driver=new_driver,
        placement=placement,
        capabilities=profile.capabilities,
        modalities=modalities,
        observe=observe,
        actions=actions,
        restore=restore,
        inspect_only=inspect_only,
        side_effects=traits.side_effects,
        checkpoint_every=environment.checkpoint_every or traits.checkpoint_every,
        settle_timeout_s=(
            environment.settle_timeout_s or traits.settle_timeout_s or DEFAULT_SETTLE_TIMEOUT_S
        ),
        not_covered=traits.not_covered,
        any_thread=traits.any_thread,
        verifiers=verifiers,
        treatment=treatment,
        user=_user(document, manifest),
        sinks=tuple(
            build_plugin(document, ("sinks", index), "sinks", Sink, _NoKeys)[1]
            for index in range(len(manifest.sinks))
        ),
        world_files=_world_files(profile, placement, manifest),
        plugin_files=(
            *files_named_by(list(_own_plugins(document, manifest))),
            *parameter_files(document),
        ),
    )


def plan_on_seed(plan: Plan, seed: int, recorded: Mapping[str, Any] | None = None) -> Plan:
    """The plan with the parameters of `seed`, or those `recorded`. Its driver stays the same."""
    treats_the_setup = any(one.intervention.on == "setup" for one in plan.interventions)
    if not (has_parameters(plan.document) or treats_the_setup):
        return plan
    document = with_parameters(plan.document, seed, recorded)
    manifest = document.get((), Manifest)
    profile = attrs.evolve(plan.profile, document=document)
    _check_solution(document, manifest, plan.actions)
    condition = plan.condition or CONTROL
    treatment = treatment_of(profile, manifest, condition, seed, plan.actions.types, plan.observe)
    manifest = _with_setup(profile, manifest, treatment)
    return attrs.evolve(
        plan,
        document=document,
        manifest=manifest,
        profile=profile,
        verifiers=_verifiers(profile, manifest),
        treatment=treatment,
        user=_user(document, manifest),
        world_files=_world_files(profile, plan.placement, manifest),
    )


def _world_files(
    profile: DriverProfile, placement: Placement | None, manifest: Manifest
) -> tuple[Path, ...]:
    source = (
        profile.document.get(("environment", "driver"), Reference) if ":" in profile.name else None
    )
    machine = placement.machine if placement else None
    return tuple(files_named_by([source, profile.driver.instance, machine, manifest.task.setup]))


def _check_solution(document: Document, manifest: Manifest, actions: ActionSpace) -> None:
    for index, action in enumerate(manifest.task.actions):
        with document.blaming("task", "actions", index):
            actions.parse(action)


def _with_state_probes(profile: DriverProfile, environment: Environment) -> DriverProfile:
    """Commands and folders give a state to any driver that has a shell."""
    for key in ("state_commands", "state_folders"):
        if getattr(environment, key):
            profile.require(["shell"], "environment", key)
            profile = attrs.evolve(
                profile, capabilities=profile.capabilities | {"state_inspection"}
            )
    return profile


def _with_setup(profile: DriverProfile, manifest: Manifest, treatment: Treatment) -> Manifest:
    """The manifest with the set-up that its interventions leave, once that is known to fit."""
    for keys, step in treatment.setup:
        if step.python:
            with profile.document.blaming(*keys, "python"):
                step.python.check_parameters(["world", "seed", "parameters", *step.args])
        else:
            profile.require(["shell"], *keys)
    steps = tuple(step for _, step in treatment.setup)
    return attrs.evolve(manifest, task=attrs.evolve(manifest.task, setup=steps))


def _check_volatile(profile: DriverProfile, environment: Environment) -> None:
    for index, rule in enumerate(environment.volatile):
        if rule.selector and not profile.driver.has("locate"):
            with profile.document.blaming("environment", "volatile", index):
                raise RequirementError(
                    f'driver "{profile.name}" cannot find elements by selector, as it has no locate'
                    " hook. Use a state, text or screen rule."
                )


def _own_plugins(document: Document, manifest: Manifest) -> Iterator[Reference]:
    """The verifiers, interventions and user that are named as "module:Class"."""
    if manifest.user and ":" in manifest.user["type"]:
        yield document.get(("user", "type"), Reference)
    groups = intervention_groups(manifest)
    groups |= {("task", "verify"): manifest.task.verify, ("task", "measure"): manifest.task.measure}
    for group, tables in groups.items():
        for index, table in enumerate(tables):
            if ":" in table["type"]:
                yield document.get((*group, index, "type"), Reference)


def _check_needs(needs: Mapping[str, str], provided: Collection[str]) -> None:
    """What is installed in a guest is beyond a driver's knowledge, so the user vouches for it."""
    if unmet := [f"\n  {name}: {what}" for name, what in needs.items() if name not in provided]:
        setting = shlex.quote(f"environment.provides={json.dumps(list(needs))}")
        raise RequirementError(
            f"the task needs what no driver supplies by itself:{''.join(unmet)}\nIf your"
            f" environment has these, or the task can do without, say so: --set {setting}"
        )


def _verifiers(profile: DriverProfile, manifest: Manifest) -> Verifiers:
    document = profile.document

    def reading(keys: Keys, common: type[Any]) -> tuple[str, Any, Any]:
        name, verifier, shared = build_plugin(document, keys, "verifiers", Verifier, common)
        profile.require(verifier.requires(), *keys)
        with document.blaming(*keys):
            verifier.preflight(profile.driver.has)
            check_names(manifest, filter(None, [shared.actor]))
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
        measures[measure.name] = verifier, measure.actor
    if manifest.task.reward == "dense" and not checks:
        with document.blaming("task", "reward"):
            raise InputError("a dense reward is the verifiers' score, and the task has none")
    return Verifiers(tuple(checks), measures, Codec(document.secrets()))


def _user(document: Document, manifest: Manifest) -> User | None:
    if manifest.user is None:
        return None
    user: User = build_plugin(document, ("user",), "users", User, _NoKeys)[1]
    with document.blaming("user"):
        user.preflight()
    return user


def _actions(profile: DriverProfile, manifest: Manifest) -> ActionSpace:
    actions = profile.actions(manifest.environment.observe)
    brought: dict[str, tuple[str, type]] = {}
    if manifest.user:
        brought["user"] = "ask_user", AskUser
    if manifest.actors:
        brought["actors"] = "send_message", SendMessage
    for key, (name, _) in brought.items():
        if name in actions.types:
            with profile.document.blaming(key):
                raise RequirementError(f'driver "{profile.name}" has its own {name} action')
    return ActionSpace({**actions.types, **dict(brought.values())})
