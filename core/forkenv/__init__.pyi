# The public names, and where each lives. `__init__.py` reads this file to export them lazily.
from .contract.agent import (
    Agent as Agent,
    AgentFlag as AgentFlag,
    Briefing as Briefing,
    Decision as Decision,
    Turn as Turn,
)
from .contract.capability import Capability as Capability, ProbedWorld as ProbedWorld
from .contract.events import (
    Button as Button,
    Input as Input,
    Key as Key,
    Move as Move,
    Scroll as Scroll,
    Text as Text,
)
from .contract.frame import Frame as Frame
from .contract.hookspecs import hookimpl as hookimpl
from .contract.intervention import Intervention as Intervention, Moment as Moment, Veto as Veto
from .contract.machine import (
    Contents as Contents,
    Lanes as Lanes,
    Machine as Machine,
    Sandbox as Sandbox,
)
from .contract.records import (
    Acting as Acting,
    Beginning as Beginning,
    Message as Message,
    StepRecord as StepRecord,
)
from .contract.result import Result as Result
from .contract.sink import Sink as Sink
from .contract.task import SetupStep as SetupStep, Task as Task
from .contract.user import Asking as Asking, Exchange as Exchange, User as User
from .contract.values import (
    ActionResult as ActionResult,
    CommandResult as CommandResult,
    Covered as Covered,
    EditResponse as EditResponse,
    Observation as Observation,
    Response as Response,
    RestoreMode as RestoreMode,
    Settling as Settling,
    Setup as Setup,
    Traits as Traits,
    Verdict as Verdict,
    Volatile as Volatile,
)
from .contract.verifier import Absent as Absent, Ending as Ending, Verifier as Verifier
from .contract.world import World as World
from .engine.agent_loading import load_agent as load_agent
from .engine.agents import play as play
from .engine.async_env import AsyncEnv as AsyncEnv
from .engine.continuations import Continuation as Continuation, play_from as play_from
from .engine.env import Env as Env, GymAnythingEnv as GymAnythingEnv
from .engine.opening import from_config as from_config
from .engine.run import Run as Run, load_run as load_run
from .manifest.formats import list_tasks as list_tasks
from .planning.answers import says as says
from .plumbing.codec import Unreadable as Unreadable
from .plumbing.errors import (
    AgentError as AgentError,
    DriverError as DriverError,
    Forfeit as Forfeit,
    ForkenvError as ForkenvError,
    InputError as InputError,
    InterventionError as InterventionError,
    InvalidAction as InvalidAction,
    ManifestError as ManifestError,
    NotResumable as NotResumable,
    NotRunning as NotRunning,
    PluginError as PluginError,
    RecordError as RecordError,
    RequirementError as RequirementError,
    RestoreDiverged as RestoreDiverged,
    SetupError as SetupError,
    UserError as UserError,
    VerifierError as VerifierError,
)
from .plumbing.process import spawn as spawn
from .plumbing.structuring import Between as Between
from .proof.proof import Proof as Proof
from .record.reader import Pause as Pause
from .record.steps import Step as Step
from .restore.checkpoint import Checkpoint as Checkpoint
