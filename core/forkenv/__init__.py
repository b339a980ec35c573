"""One way to act in a browser, a desktop, a VM or a robot; and to resume any step, with proof."""

import importlib
from typing import TYPE_CHECKING

from forkenv import _moved
from forkenv.plumbing.exports import lazy_names

if TYPE_CHECKING:
    from forkenv.contract.agent import Agent, AgentFlag, Briefing, Decision, Turn
    from forkenv.contract.capability import Capability, ProbedWorld
    from forkenv.contract.events import Button, Input, Key, Move, Scroll, Text
    from forkenv.contract.frame import Frame
    from forkenv.contract.hookspecs import hookimpl
    from forkenv.contract.intervention import Intervention, Moment, Veto
    from forkenv.contract.machine import Contents, Lanes, Machine, Sandbox
    from forkenv.contract.result import Result
    from forkenv.contract.sink import Acting, Beginning, Sink, StepRecord
    from forkenv.contract.task import SetupStep, Task
    from forkenv.contract.user import Asking, Exchange, User
    from forkenv.contract.values import (
        ActionResult,
        CommandResult,
        Covered,
        EditResponse,
        Observation,
        Response,
        RestoreMode,
        Settling,
        Setup,
        Traits,
        Verdict,
        Volatile,
    )
    from forkenv.contract.verifier import Absent, Ending, Verifier
    from forkenv.contract.world import World
    from forkenv.engine.agents import load_agent, play
    from forkenv.engine.async_env import AsyncEnv
    from forkenv.engine.checkpoint import Checkpoint
    from forkenv.engine.continuations import Continuation, play_from
    from forkenv.engine.env import Env, GymAnythingEnv, from_config
    from forkenv.engine.run import Run, load_run
    from forkenv.manifest.formats import list_tasks
    from forkenv.plumbing.codec import Unreadable
    from forkenv.plumbing.errors import (
        AgentError,
        DriverError,
        ForkenvError,
        InputError,
        InterventionError,
        InvalidAction,
        ManifestError,
        NotResumable,
        NotRunning,
        PluginError,
        RecordError,
        RequirementError,
        RestoreDiverged,
        SetupError,
        UserError,
        VerifierError,
    )
    from forkenv.plumbing.process import spawn
    from forkenv.plumbing.structuring import Between
    from forkenv.proof.proof import Proof
    from forkenv.record.reader import Pause
    from forkenv.record.steps import Step

# Each name is imported when it is first asked for, so that a driver does not load the engine.
_HOMES = {
    "contract.agent": ("Agent", "AgentFlag", "Briefing", "Decision", "Turn"),
    "contract.capability": ("Capability", "ProbedWorld"),
    "contract.events": ("Button", "Input", "Key", "Move", "Scroll", "Text"),
    "contract.frame": ("Frame",),
    "contract.hookspecs": ("hookimpl",),
    "contract.intervention": ("Intervention", "Moment", "Veto"),
    "contract.machine": ("Contents", "Lanes", "Machine", "Sandbox"),
    "contract.result": ("Result",),
    "contract.sink": ("Acting", "Beginning", "Sink", "StepRecord"),
    "contract.task": ("SetupStep", "Task"),
    "contract.user": ("Asking", "Exchange", "User"),
    "contract.values": (
        "ActionResult",
        "CommandResult",
        "Covered",
        "EditResponse",
        "Observation",
        "Response",
        "RestoreMode",
        "Settling",
        "Setup",
        "Traits",
        "Verdict",
        "Volatile",
    ),
    "contract.verifier": ("Absent", "Ending", "Verifier"),
    "contract.world": ("World",),
    "engine.agents": ("load_agent", "play"),
    "engine.async_env": ("AsyncEnv",),
    "engine.checkpoint": ("Checkpoint",),
    "engine.continuations": ("Continuation", "play_from"),
    "engine.env": ("Env", "GymAnythingEnv", "from_config"),
    "engine.run": ("Run", "load_run"),
    "manifest.formats": ("list_tasks",),
    "plumbing.codec": ("Unreadable",),
    "plumbing.errors": (
        "AgentError",
        "DriverError",
        "ForkenvError",
        "InputError",
        "InterventionError",
        "InvalidAction",
        "ManifestError",
        "NotResumable",
        "NotRunning",
        "PluginError",
        "RecordError",
        "RequirementError",
        "RestoreDiverged",
        "SetupError",
        "UserError",
        "VerifierError",
    ),
    "plumbing.process": ("spawn",),
    "plumbing.structuring": ("Between",),
    "proof.proof": ("Proof",),
    "record.reader": ("Pause",),
    "record.steps": ("Step",),
}

__all__ = [
    "Absent",
    "Acting",
    "ActionResult",
    "Agent",
    "AgentError",
    "AgentFlag",
    "Asking",
    "AsyncEnv",
    "Beginning",
    "Between",
    "Briefing",
    "Button",
    "Capability",
    "Checkpoint",
    "CommandResult",
    "Contents",
    "Continuation",
    "Covered",
    "Decision",
    "DriverError",
    "EditResponse",
    "Ending",
    "Env",
    "Exchange",
    "ForkenvError",
    "Frame",
    "GymAnythingEnv",
    "Input",
    "InputError",
    "Intervention",
    "InterventionError",
    "InvalidAction",
    "Key",
    "Lanes",
    "Machine",
    "ManifestError",
    "Moment",
    "Move",
    "NotResumable",
    "NotRunning",
    "Observation",
    "Pause",
    "PluginError",
    "ProbedWorld",
    "Proof",
    "RecordError",
    "RequirementError",
    "Response",
    "RestoreDiverged",
    "RestoreMode",
    "Result",
    "Run",
    "Sandbox",
    "Scroll",
    "Settling",
    "Setup",
    "SetupError",
    "SetupStep",
    "Sink",
    "Step",
    "StepRecord",
    "Task",
    "Text",
    "Traits",
    "Turn",
    "Unreadable",
    "User",
    "UserError",
    "Verdict",
    "Verifier",
    "VerifierError",
    "Veto",
    "Volatile",
    "World",
    "from_config",
    "hookimpl",
    "list_tasks",
    "load_agent",
    "load_run",
    "play",
    "play_from",
    "spawn",
]

_moved.install()
_find = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

    def __getattr__(name: str) -> object:
        if name in _moved.MOVED:
            return importlib.import_module(f"forkenv.{name}")
        return _find(name)
