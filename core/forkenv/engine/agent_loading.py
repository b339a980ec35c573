"""Finding the agent that a manifest or a caller names, and one for each of several actors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from forkenv.contract.agent import Agent, Briefing
from forkenv.contract.values import Observation
from forkenv.engine.env import Env
from forkenv.manifest.document import Document
from forkenv.manifest.tables import configure
from forkenv.planning.actors import check_names
from forkenv.plumbing.errors import InputError
from forkenv.plumbing.plugins import load_plugin
from forkenv.plumbing.reference import Reference, call_by_name
from forkenv.plumbing.structuring import Keys

OneAgent = Agent | Callable[..., Any] | str
AnyAgent = OneAgent | Mapping[str, OneAgent] | None
"""A mapping gives some actors their agents, by name. The others keep the manifest's."""


@attrs.define
class FunctionAgent(Agent):
    """A function of the observation that may also name `info`, `step` and `briefing`."""

    function: Callable[..., Any]
    _briefing: Briefing = attrs.field(init=False)

    def start(self, briefing: Briefing) -> None:
        self._briefing = briefing

    def act(self, observation: Observation, info: Mapping[str, Any]) -> Any:
        offered = {"info": info, "step": info["step"], "briefing": self._briefing}
        return call_by_name(self.function, offered, observation)


@attrs.frozen
class Actors(Agent):
    """An agent for each actor. `play` gives each its own turns."""

    agents: Mapping[str, Agent]

    def act(self, observation: Observation, info: Mapping[str, Any]) -> Any:
        raise InputError("this task has several actors: use play, or ask agents[env.actor]")


def load_agent(
    env: Env, name: str | None = None, options: Mapping[str, Any] | None = None
) -> Agent:
    """A plugin by name, or "module:callable"; by default `[agent]`, or else the driver's usual.

    With several actors, `name` and `options` are for all; a table under an actor's name is for it.
    """
    document, manifest = env._plan.document, env._plan.manifest
    usual = env._plan.profile.traits.agent
    if not manifest.actors:
        return _load(document, ("agent",), name, options, usual)
    options = dict(options or {})
    own = {actor.name: dict(options.pop(actor.name, {})) for actor in manifest.actors}
    agents = {}
    for index, actor in enumerate(manifest.actors):
        keys: Keys = ("actors", index, "agent") if actor.agent else ("agent",)
        chosen = own[actor.name].pop("type", name)
        agents[actor.name] = _load(document, keys, chosen, options | own[actor.name], usual)
    return Actors(agents)


def as_agent(env: Env, agent: AnyAgent) -> Agent:
    """With several actors, always an `Actors`."""
    if agent is None or isinstance(agent, str):
        return load_agent(env, agent)
    if isinstance(agent, Mapping):
        check_names(env._plan.manifest, agent)
        named = {actor: {"type": one} for actor, one in agent.items() if isinstance(one, str)}
        given = {actor: _wrapped(one) for actor, one in agent.items() if not isinstance(one, str)}
        declared = load_agent(env, None, named | {actor: {"type": "scripted"} for actor in given})
        return Actors({**declared.agents, **given}) if isinstance(declared, Actors) else declared
    if env.actors and not isinstance(agent, Actors):
        return Actors({actor: own_copy(_wrapped(agent)) for actor in env.actors})
    return _wrapped(agent)


def own_copy(agent: Agent) -> Agent:
    """An attrs agent is made anew from its options, since its state may not be copyable."""
    if isinstance(agent, Actors):
        return Actors({actor: own_copy(one) for actor, one in agent.agents.items()})
    made: Any = agent
    own: Agent = attrs.evolve(made) if attrs.has(type(made)) else copy.deepcopy(agent)
    return own


def _wrapped(agent: Agent | Callable[..., Any]) -> Agent:
    return agent if isinstance(agent, Agent) else FunctionAgent(agent)


def _load(
    document: Document, keys: Keys, name: str | None, options: Mapping[str, Any] | None, usual: str
) -> Agent:
    if keys != ("agent",):
        document = document.with_copy(keys, "agent")
    declared = document.get(("agent",), dict[str, Any], only=["type"]).get("type", usual)
    if name not in (None, declared):  # The manifest's options are for another agent.
        document = document.with_overrides({"agent": None})
        document = document.with_overrides({"agent": {"type": name}})
    if options:
        document = document.with_overrides({"agent": options})
    name = name or str(declared)
    with document.blaming("agent", "type"):
        if ":" in name or name.endswith(".py"):
            found = document.get(("agent", "type"), Reference).load()
        else:
            found = load_plugin("agents", name)
    if isinstance(found, type) and issubclass(found, Agent):
        agent: Agent = configure(document, ("agent",), found, also=["type"])
        return agent
    configure(document, ("agent",), object, also=["type"])  # A function takes no options.
    return FunctionAgent(found)
