"""One way to act in a browser, a desktop, a VM or a robot; and to resume any step, with proof."""

import importlib
from typing import TYPE_CHECKING

from forkenv.contract.events import Button, Input, Key, Move, Scroll, Text
from forkenv.contract.frame import Frame
from forkenv.contract.hookspecs import hookimpl
from forkenv.contract.values import (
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
    VerifierError,
)
from forkenv.plumbing.structuring import Between

if TYPE_CHECKING:
    from forkenv.contract.intervention import Intervention, Moment, Veto
    from forkenv.contract.result import Result
    from forkenv.contract.world import World
    from forkenv.engine.agents import Agent, Briefing, Decision, load_agent, play
    from forkenv.engine.checkpoint import Checkpoint
    from forkenv.engine.env import Env, GymAnythingEnv, from_config
    from forkenv.engine.rebuild import Proof
    from forkenv.engine.run import Pause, Run, Turn, load_run
    from forkenv.manifest.formats import list_tasks
    from forkenv.manifest.model import Task
    from forkenv.planning.capabilities import Capability
    from forkenv.planning.judge import Absent, Ending, Verifier
    from forkenv.plumbing.process import spawn
    from forkenv.record.steps import Step

# The hooks' own vocabulary is above. The engine is imported when it is first asked for.
_ENGINE = {
    "engine.agents": ("Agent", "Briefing", "Decision", "load_agent", "play"),
    "planning.capabilities": ("Capability",),
    "engine.checkpoint": ("Checkpoint",),
    "engine.env": ("Env", "GymAnythingEnv", "from_config"),
    "contract.intervention": ("Intervention", "Moment", "Veto"),
    "manifest.formats": ("list_tasks",),
    "manifest.model": ("Task",),
    "plumbing.process": ("spawn",),
    "record.steps": ("Step",),
    "engine.rebuild": ("Proof",),
    "contract.result": ("Result",),
    "engine.run": ("Pause", "Run", "Turn", "load_run"),
    "planning.judge": ("Absent", "Ending", "Verifier"),
    "contract.world": ("World",),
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
