"""Public building blocks for plugins, beside the contract that `forkenv` itself exports."""

from typing import TYPE_CHECKING

from forkenv.plumbing.exports import lazy_names

if TYPE_CHECKING:
    from forkenv.actions.gestures import glide
    from forkenv.actions.sampling import random_action
    from forkenv.cli.arguments import (
        add_agent_arguments,
        add_episode_arguments,
        add_manifest_arguments,
        agent_from,
        open_episode,
        overrides_from,
        positive,
    )
    from forkenv.cli.output import action_text, only_ours_on_stdout, result_text
    from forkenv.contract.frame import FrameBuffer
    from forkenv.contract.task_format import Layer, TaskFormat
    from forkenv.contract.values import Region, Size
    from forkenv.kit.debian import ImageBuild
    from forkenv.kit.fonts import font_warning
    from forkenv.kit.local_shell import LocalShell
    from forkenv.kit.paging import Pages, ReadMore, observation_pictures, tool_schema
    from forkenv.kit.presenting import observation_image, observation_text
    from forkenv.plumbing.cache import Cache
    from forkenv.plumbing.dotted_paths import get_path, set_path
    from forkenv.plumbing.errors import brief, describe, suggest
    from forkenv.plumbing.files import (
        cache_dir,
        file_digest,
        link_or_copy,
        link_tree,
        tree_digests,
        write_whole,
    )
    from forkenv.plumbing.forking import keep_from_forks
    from forkenv.plumbing.json_schema import json_schema
    from forkenv.plumbing.loading import importing_from, load_source
    from forkenv.plumbing.loop import LoopThread
    from forkenv.plumbing.peer_process import PeerProcess
    from forkenv.plumbing.plugins import load_plugin, plugin_names
    from forkenv.plumbing.process import Child, Scratch, python_environment
    from forkenv.plumbing.reference import Reference
    from forkenv.plumbing.rpc import (
        BadMessage,
        Channel,
        Disconnected,
        NoReply,
        Peer,
        RemoteError,
        RpcError,
        answer,
        pack,
        request,
        result_of,
        unpack,
    )
    from forkenv.plumbing.settling import Painted, ProcessWatch, Settled, Settler, Work
    from forkenv.plumbing.shell_jobs import ShellJob, read_file, write_file
    from forkenv.plumbing.structuring import Invalid, Regex, structure, unstructure
    from forkenv.plumbing.text import jsonable, table
    from forkenv.plumbing.time_limit import time_limit

# Each name is imported when it is first asked for.
_HOMES = {
    "actions.gestures": ("glide",),
    "actions.sampling": ("random_action",),
    "cli.arguments": (
        "add_agent_arguments",
        "add_episode_arguments",
        "add_manifest_arguments",
        "agent_from",
        "open_episode",
        "overrides_from",
        "positive",
    ),
    "cli.output": ("action_text", "only_ours_on_stdout", "result_text"),
    "contract.frame": ("FrameBuffer",),
    "contract.task_format": ("Layer", "TaskFormat"),
    "contract.values": ("Region", "Size"),
    "kit.debian": ("ImageBuild",),
    "kit.fonts": ("font_warning",),
    "kit.local_shell": ("LocalShell",),
    "kit.paging": ("Pages", "ReadMore", "observation_pictures", "tool_schema"),
    "kit.presenting": ("observation_image", "observation_text"),
    "plumbing.cache": ("Cache",),
    "plumbing.dotted_paths": ("get_path", "set_path"),
    "plumbing.errors": ("brief", "describe", "suggest"),
    "plumbing.files": (
        "cache_dir",
        "file_digest",
        "link_or_copy",
        "link_tree",
        "tree_digests",
        "write_whole",
    ),
    "plumbing.forking": ("keep_from_forks",),
    "plumbing.json_schema": ("json_schema",),
    "plumbing.loading": ("importing_from", "load_source"),
    "plumbing.loop": ("LoopThread",),
    "plumbing.peer_process": ("PeerProcess",),
    "plumbing.plugins": ("load_plugin", "plugin_names"),
    "plumbing.process": ("Child", "Scratch", "python_environment"),
    "plumbing.reference": ("Reference",),
    "plumbing.rpc": (
        "BadMessage",
        "Channel",
        "Disconnected",
        "NoReply",
        "Peer",
        "RemoteError",
        "RpcError",
        "answer",
        "pack",
        "request",
        "result_of",
        "unpack",
    ),
    "plumbing.settling": ("Painted", "ProcessWatch", "Settled", "Settler", "Work"),
    "plumbing.shell_jobs": ("ShellJob", "read_file", "write_file"),
    "plumbing.structuring": ("Invalid", "Regex", "structure", "unstructure"),
    "plumbing.text": ("jsonable", "table"),
    "plumbing.time_limit": ("time_limit",),
}

__all__ = [
    "BadMessage",
    "Cache",
    "Channel",
    "Child",
    "Disconnected",
    "FrameBuffer",
    "ImageBuild",
    "Invalid",
    "Layer",
    "LocalShell",
    "LoopThread",
    "NoReply",
    "Pages",
    "Painted",
    "Peer",
    "PeerProcess",
    "ProcessWatch",
    "ReadMore",
    "Reference",
    "Regex",
    "Region",
    "RemoteError",
    "RpcError",
    "Scratch",
    "Settled",
    "Settler",
    "ShellJob",
    "Size",
    "TaskFormat",
    "Work",
    "action_text",
    "add_agent_arguments",
    "add_episode_arguments",
    "add_manifest_arguments",
    "agent_from",
    "answer",
    "brief",
    "cache_dir",
    "describe",
    "file_digest",
    "font_warning",
    "get_path",
    "glide",
    "importing_from",
    "json_schema",
    "jsonable",
    "keep_from_forks",
    "link_or_copy",
    "link_tree",
    "load_plugin",
    "load_source",
    "observation_image",
    "observation_pictures",
    "observation_text",
    "only_ours_on_stdout",
    "open_episode",
    "overrides_from",
    "pack",
    "plugin_names",
    "positive",
    "python_environment",
    "random_action",
    "read_file",
    "request",
    "result_of",
    "result_text",
    "set_path",
    "structure",
    "suggest",
    "table",
    "time_limit",
    "tool_schema",
    "tree_digests",
    "unpack",
    "unstructure",
    "write_file",
    "write_whole",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.
    __getattr__ = lazy_names(__name__, _HOMES)
