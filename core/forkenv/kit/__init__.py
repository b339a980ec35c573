"""Public building blocks for plugins, beside the contract that `forkenv` itself exports."""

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
from forkenv.cli.output import action_text, jsonable, result_text, table
from forkenv.contract.frame import FrameBuffer
from forkenv.contract.values import Region, Size
from forkenv.kit.presenting import observation_image, observation_text
from forkenv.manifest.document import Layer
from forkenv.manifest.formats import TaskFormat
from forkenv.planning.survey import python_environment
from forkenv.plumbing.dotted_paths import get_path, set_path
from forkenv.plumbing.errors import brief, describe, suggest
from forkenv.plumbing.files import cache_dir, file_digest, link_or_copy, write_whole
from forkenv.plumbing.json_schema import json_schema
from forkenv.plumbing.loop import LoopThread
from forkenv.plumbing.plugins import load_plugin, plugin_names
from forkenv.plumbing.process import Child, Scratch
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import Invalid, Regex, structure, unstructure

__all__ = [
    "Child",
    "FrameBuffer",
    "Invalid",
    "Layer",
    "LoopThread",
    "Reference",
    "Regex",
    "Region",
    "Scratch",
    "Size",
    "TaskFormat",
    "action_text",
    "add_agent_arguments",
    "add_episode_arguments",
    "add_manifest_arguments",
    "agent_from",
    "brief",
    "cache_dir",
    "describe",
    "file_digest",
    "get_path",
    "json_schema",
    "jsonable",
    "link_or_copy",
    "load_plugin",
    "observation_image",
    "observation_text",
    "open_episode",
    "overrides_from",
    "plugin_names",
    "positive",
    "python_environment",
    "random_action",
    "result_text",
    "set_path",
    "structure",
    "suggest",
    "table",
    "unstructure",
    "write_whole",
]
