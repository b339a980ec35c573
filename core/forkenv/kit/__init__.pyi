# The names that `__init__.py` exports lazily, for type checkers.
from forkenv.actions.gestures import glide as glide
from forkenv.actions.sampling import random_action as random_action
from forkenv.contract.events import Event as Event
from forkenv.contract.frame import FrameBuffer as FrameBuffer
from forkenv.contract.task_format import Layer as Layer, TaskFormat as TaskFormat
from forkenv.contract.values import Region as Region, Size as Size
from forkenv.guest.relaying import relay as relay
from forkenv.guest.rpc import (
    BadMessage as BadMessage,
    Channel as Channel,
    Disconnected as Disconnected,
    NoReply as NoReply,
    Peer as Peer,
    RemoteError as RemoteError,
    RpcError as RpcError,
    answer as answer,
    pack as pack,
    request as request,
    result_of as result_of,
    unpack as unpack,
)
from forkenv.guest.settling import (
    Painted as Painted,
    ProcessWatch as ProcessWatch,
    Settled as Settled,
    Settler as Settler,
    Work as Work,
)
from forkenv.guest.shell_jobs import (
    ShellJob as ShellJob,
    read_file as read_file,
    shell_in as shell_in,
    write_file as write_file,
)
from forkenv.guest.spare_keys import (
    KeySlot as KeySlot,
    Remapping as Remapping,
    SpareKeys as SpareKeys,
)
from forkenv.guest.x_pointer import XPointer as XPointer
from forkenv.kit.arguments import (
    add_agent_arguments as add_agent_arguments,
    add_episode_arguments as add_episode_arguments,
    add_manifest_arguments as add_manifest_arguments,
    add_restore_arguments as add_restore_arguments,
    agent_from as agent_from,
    branch_folder as branch_folder,
    open_episode as open_episode,
    overrides_from as overrides_from,
    positive as positive,
)
from forkenv.kit.corrections import Corrections as Corrections
from forkenv.kit.debian import ImageBuild as ImageBuild
from forkenv.kit.fonts import font_warning as font_warning
from forkenv.kit.guest_code import GuestCode as GuestCode
from forkenv.kit.image_settings import (
    image_folder as image_folder,
    image_user as image_user,
    image_variables as image_variables,
)
from forkenv.kit.images import (
    CACHE_COLUMNS as CACHE_COLUMNS,
    ImageStore as ImageStore,
    cache_rows as cache_rows,
    remove_image as remove_image,
)
from forkenv.kit.input_timing import (
    InputTiming as InputTiming,
    Pause as Pause,
    PointerState as PointerState,
    TimedInput as TimedInput,
)
from forkenv.kit.local_shell import LocalShell as LocalShell
from forkenv.kit.mounts import Mount as Mount
from forkenv.kit.output import (
    action_text as action_text,
    only_ours_on_stdout as only_ours_on_stdout,
    result_text as result_text,
)
from forkenv.kit.paging import (
    Pages as Pages,
    ReadMore as ReadMore,
    observation_pictures as observation_pictures,
    tool_schema as tool_schema,
)
from forkenv.kit.pid_namespace import PidNamespace as PidNamespace
from forkenv.kit.presenting import (
    observation_image as observation_image,
    observation_text as observation_text,
)
from forkenv.kit.run_rules import volatile_rules as volatile_rules
from forkenv.kit.system_files import (
    program_folders as program_folders,
    settings_folder as settings_folder,
)
from forkenv.machines.start_cache import StartCache as StartCache
from forkenv.plumbing.background import Background as Background
from forkenv.plumbing.cache import Cache as Cache
from forkenv.plumbing.codec import Codec as Codec, is_too_deep as is_too_deep
from forkenv.plumbing.descriptors import keep_from_forks as keep_from_forks
from forkenv.plumbing.dotted_paths import get_path as get_path, set_path as set_path
from forkenv.plumbing.errors import brief as brief, describe as describe, suggest as suggest
from forkenv.plumbing.files import (
    cache_dir as cache_dir,
    file_digest as file_digest,
    link_or_copy as link_or_copy,
    link_tree as link_tree,
    read_task_file as read_task_file,
    tree_digests as tree_digests,
    write_whole as write_whole,
)
from forkenv.plumbing.json_schema import json_schema as json_schema
from forkenv.plumbing.loading import importing_from as importing_from, load_source as load_source
from forkenv.plumbing.loop import LoopThread as LoopThread
from forkenv.plumbing.model_apis import (
    Passage as Passage,
    observed_request as observed_request,
    reply_passages as reply_passages,
    reply_usage as reply_usage,
    request_passages as request_passages,
)
from forkenv.plumbing.patterns import spans_of as spans_of, substitute as substitute
from forkenv.plumbing.peer_process import PeerProcess as PeerProcess
from forkenv.plumbing.plugins import load_plugin as load_plugin, plugin_names as plugin_names
from forkenv.plumbing.process import (
    Child as Child,
    Scratch as Scratch,
    light_scratch as light_scratch,
    python_environment as python_environment,
)
from forkenv.plumbing.reference import Reference as Reference
from forkenv.plumbing.secrets import hide as hide
from forkenv.plumbing.structuring import (
    Invalid as Invalid,
    Regex as Regex,
    folders_of as folders_of,
    structure as structure,
    unstructure as unstructure,
)
from forkenv.plumbing.text import jsonable as jsonable, printable as printable, table as table
from forkenv.plumbing.time_limit import time_limit as time_limit
from forkenv.proof.volatile import VolatileRules as VolatileRules
from forkenv.record.kept import KEPT as KEPT, kept_file as kept_file
