"""One way to act in a browser, a desktop, a VM or a robot; and to resume any step, with proof."""

import importlib
from typing import TYPE_CHECKING

from forkenv.errors import (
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
    VerifierError,
)
from forkenv.events import Button, Input, Key, Move, Scroll, Text
from forkenv.frame import Frame
from forkenv.hookspecs import hookimpl
from forkenv.structuring import Between
from forkenv.values import (
    ActionResult,
    CommandResult,
    EditResponse,
    Observation,
    Response,
    RestoreMode,
    Setup,
    Traits,
    Verdict,
    Volatile,
)

if TYPE_CHECKING:
    from forkenv.agents import Agent, Briefing, Decision, load_agent, play
    from forkenv.capabilities import Capability
    from forkenv.checkpoint import Checkpoint
    from forkenv.env import Env, GymAnythingEnv, from_config
    from forkenv.interventions import Intervention, Moment, Veto
    from forkenv.manifest.formats import list_tasks
    from forkenv.manifest.model import Task
    from forkenv.process import spawn
    from forkenv.record.steps import Step
    from forkenv.restoration import Proof
    from forkenv.result import Result
    from forkenv.run import Pause, Run, Turn, load_run
    from forkenv.verification import Absent, Ending, Verifier
    from forkenv.world import World

# The hooks' own vocabulary is above. The engine is imported when it is first asked for.
_ENGINE = {
    "agents": ("Agent", "Briefing", "Decision", "load_agent", "play"),
    "capabilities": ("Capability",),
    "checkpoint": ("Checkpoint",),
    "env": ("Env", "GymAnythingEnv", "from_config"),
    "interventions": ("Intervention", "Moment", "Veto"),
    "manifest.formats": ("list_tasks",),
    "manifest.model": ("Task",),
    "process": ("spawn",),
    "record.steps": ("Step",),
    "restoration": ("Proof",),
    "result": ("Result",),
    "run": ("Pause", "Run", "Turn", "load_run"),
    "verification": ("Absent", "Ending", "Verifier"),
    "world": ("World",),
}

__all__ = [
    "Absent",
    "ActionResult",
    "Agent",
    "AgentError",
    "Between",
    "Briefing",
    "Button",
    "Capability",
    "Checkpoint",
    "CommandResult",
    "Decision",
    "DriverError",
    "EditResponse",
    "Ending",
    "Env",
    "ForkenvError",
    "Frame",
    "GymAnythingEnv",
    "Input",
    "InputError",
    "Intervention",
    "InterventionError",
    "InvalidAction",
    "Key",
    "ManifestError",
    "Moment",
    "Move",
    "NotResumable",
    "NotRunning",
    "Observation",
    "Pause",
    "PluginError",
    "Proof",
    "RecordError",
    "RequirementError",
    "Response",
    "RestoreDiverged",
    "RestoreMode",
    "Result",
    "Run",
    "Scroll",
    "Setup",
    "SetupError",
    "Step",
    "Task",
    "Text",
    "Traits",
    "Turn",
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
    "spawn",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

    def __getattr__(name: str) -> object:
        for module, names in _ENGINE.items():
            if name in names:
                return getattr(importlib.import_module(f"forkenv.{module}"), name)
        raise AttributeError(f"module 'forkenv' has no attribute {name!r}")
