"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tomli

from forkenv.contract.agent import AgentFlag
from forkenv.engine.env import Env
from forkenv.engine.opening import from_config
from forkenv.engine.run import Run
from forkenv.manifest.model import LOCAL
from forkenv.plumbing.errors import InputError, PluginError
from forkenv.plumbing.plugins import load_plugin, plugin_names
from forkenv.record.layout import BRANCHES, new_run_id

_log = logging.getLogger(__name__)


def add_manifest_arguments(parser: argparse.ArgumentParser) -> None:
    """MANIFEST, `--driver`, `--machine`, `--harness` and `--set`. Read with `overrides_from`."""
    parser.add_argument("manifest", metavar="MANIFEST", help="a task file or folder")
    parser.add_argument("--driver", metavar="NAME", help="use this driver, not the manifest's")
    parser.add_argument("--machine", metavar="NAME", help="run the driver here: local or gvisor")
    parser.add_argument(
        "--harness", metavar="COMMAND", help="let this installed agent play a shell task"
    )
    add_set_argument(parser)


def add_episode_arguments(parser: argparse.ArgumentParser) -> None:
    """All that chooses one episode. Read it with `open_episode`."""
    add_manifest_arguments(parser)
    parser.add_argument("--task", metavar="ID", help="needed if the manifest has several")
    parser.add_argument("--condition", metavar="NAME", help="a named set of interventions")
    parser.add_argument("--seed", type=int, metavar="N", help="default: the task's")
    parser.add_argument("--out", metavar="DIR", help="the run folder; default: a new one in ./runs")


def open_episode(arguments: argparse.Namespace) -> tuple[Env, int]:
    """An environment as the commands use it, fast and recording everything, and its seed."""
    env = from_config(
        arguments.manifest,
        arguments.task,
        overrides_from(arguments),
        fast_io=True,
        condition=arguments.condition,
        out=arguments.out,
        record=True,
    )
    return env, env.task.seed if arguments.seed is None else arguments.seed


def add_restore_arguments(parser: argparse.ArgumentParser) -> None:
    """What a command that goes on from a saved run takes."""
    parser.add_argument("--condition", metavar="NAME", help="default: the run's")
    parser.add_argument("--out", metavar="DIR", help="the run folder; default: in RUN/branches")
    parser.add_argument(
        "--manifest-dir", metavar="DIR", help="where the manifest's folder moved to"
    )
    parser.add_argument(
        "--allow-changed-inputs", action="store_true", help="go on though an outside file changed"
    )
    parser.add_argument(
        "--allow-changed-pixels",
        action="store_true",
        help="go on if the state matches and only pixels differ",
    )
    add_set_argument(parser)


def branch_folder(parent: Run) -> Path | None:
    """A new folder below a run, where the viewer finds it. None if the run is read-only."""
    return parent.path / BRANCHES / new_run_id() if os.access(parent.path, os.W_OK) else None


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    """An argparse type for a number above zero."""

    def positive_number(text: str) -> float:
        if not 0 < kind(text) < 1e9:
            raise ValueError
        return kind(text)

    return positive_number


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a manifest key, in TOML: --set task.max_steps=5",
    )


def add_agent_arguments(parser: argparse.ArgumentParser) -> None:
    """`--agent` and its options. Read them with `agent_from`."""
    group = parser.add_argument_group("agent")
    known = ", ".join(plugin_names("agents"))
    group.add_argument("--agent", metavar="NAME", help=f"{known} or module:callable")
    for _, flag in _agent_flags():
        group.add_argument(flag.flag, metavar=flag.metavar, help=flag.help)
    group.add_argument(
        "--agent-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="any other, in TOML",
    )


def overrides_from(arguments: argparse.Namespace) -> dict[str, Any]:
    overrides = _assignments("--set", arguments.set)
    if driver := getattr(arguments, "driver", None):
        overrides.setdefault("environment", {})["driver"] = driver
    if command := getattr(arguments, "harness", None):
        environment = overrides.setdefault("environment", {})
        environment["driver"] = "harness"
        environment.setdefault("options", {})["command"] = command
        overrides.setdefault("task", {})["actions"] = []  # The known solution is a shell's.
        overrides.setdefault("agent", {}).setdefault("type", "relay")
    if machine := getattr(arguments, "machine", None):
        environment = overrides.setdefault("environment", {})
        # As a table, so that the manifest's image and mounts stay. The local machine has no keys.
        table = {**environment.get("machine", {}), "type": machine}
        environment["machine"] = machine if machine == LOCAL else table
    return overrides


def agent_from(arguments: argparse.Namespace) -> tuple[str | None, dict[str, Any]]:
    """The agent's name and options, for `load_agent`."""
    name, options = arguments.agent, {}
    if name is None and getattr(arguments, "harness", None):
        name = "relay"
    for agent, flag in _agent_flags():
        value = getattr(arguments, flag.flag.lstrip("-").replace("-", "_"))
        if value is not None:
            options[flag.option] = value
            if name is None and flag.chooses_agent:
                name = agent
    return name, options | _assignments("--agent-option", arguments.agent_option)


def _agent_flags() -> Iterator[tuple[str, AgentFlag]]:
    for agent in plugin_names("agent_flags"):
        try:
            flags = load_plugin("agent_flags", agent)
        except PluginError as error:  # A broken plugin must not stop those who do not use it.
            _log.warning("%s", error)
            continue
        yield from ((agent, flag) for flag in flags)


def _assignments(flag: str, lines: list[str]) -> dict[str, Any]:
    try:
        return tomli.loads("\n".join(lines))
    except tomli.TOMLDecodeError as error:
        raise InputError(
            f"{flag} takes KEY=VALUE in TOML, where text needs quotes, as in"
            f" {flag} 'key=\"text\"': {error.msg} in {lines[min(error.lineno, len(lines)) - 1]!r}"
        ) from None
    except (RecursionError, ValueError) as error:  # Too deep, or a number that is too long.
        raise InputError(f"{flag}: {error}") from None
