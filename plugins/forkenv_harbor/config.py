"""The keys of Harbor's task.toml that we read, as of its schema 1.4."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs
import tomli

from forkenv import Between, ManifestError
from forkenv.kit import Invalid, read_task_file, structure

_Seconds = Annotated[float, Between(0)]
_Mode = Literal["public", "no-network", "allowlist"]
# These describe the task, or tell a provider what to reserve and to collect.
_PASSED_OVER = {
    "": ("schema_version", "version", "task", "source", "artifacts"),
    "environment": ("build_timeout_sec", "cpus", "storage", "storage_mb", "gpu_types"),
}
_UNSUPPORTED = {
    "environment.gpus": "a GPU",
    "environment.tpu": "a TPU",
    "verifier.environment": "a container for the verifier",
    "verifier.collect": "commands that collect artifacts",
}
_UNSUPPORTED_FILES = {
    "trajectory.json": "an earlier conversation",
    "steps/**/.harborignore": "leaving files out",
    "tests/**/.harborignore": "leaving files out",
    "solution/**/.harborignore": "leaving files out",
}


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[^./\\][^/\\]*", name):
        raise ValueError(f"{name!r} cannot name a folder in steps/")


@attrs.frozen(kw_only=True)
class Networked:
    network_mode: _Mode | None = None
    allowed_hosts: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Agent(Networked):
    timeout_sec: _Seconds | None = None
    user: str | int | None = None


@attrs.frozen(kw_only=True)
class Verifier(Networked):
    timeout_sec: _Seconds | None = None
    user: str | int | None = None
    env: dict[str, str] = attrs.field(factory=dict)
    environment_mode: Literal["shared", "separate"] = "shared"


@attrs.frozen(kw_only=True)
class Healthcheck:
    command: str
    interval_sec: _Seconds = 5.0
    timeout_sec: _Seconds = 30.0
    start_period_sec: _Seconds = 0.0
    start_interval_sec: _Seconds = 5.0
    retries: Annotated[int, Between(0)] = 3


@attrs.frozen(kw_only=True)
class McpServer:
    name: str
    transport: str = "sse"
    url: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Environment(Networked):
    mcp_servers: tuple[McpServer, ...] = ()
    skills_dir: str | None = None
    docker_image: str | None = None
    os: str = "linux"
    memory_mb: int | None = None
    memory: str | None = attrs.field(
        default=None,
        validator=attrs.validators.optional(attrs.validators.matches_re(r"[\d.]+[GMK]", re.I)),
    )
    env: dict[str, str] = attrs.field(factory=dict)
    workdir: str | None = None
    healthcheck: Healthcheck | None = None
    allow_internet: bool = True

    @property
    def megabytes(self) -> int:
        if self.memory_mb is None and self.memory:
            unit = {"G": 1024, "M": 1, "K": 1 / 1024}[self.memory[-1].upper()]
            return int(float(self.memory[:-1]) * unit)
        return self.memory_mb or 0


@attrs.frozen(kw_only=True)
class Solution:
    env: dict[str, str] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class StepConfig:
    name: Annotated[str, _check_name]
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    min_reward: float | dict[str, float] | None = None
    healthcheck: Healthcheck | None = None
    artifacts: tuple[Any, ...] = ()


@attrs.frozen(kw_only=True)
class Config:
    steps: tuple[StepConfig, ...] = ()
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"
    metadata: dict[str, Any] = attrs.field(factory=dict)
    environment: Environment = Environment()
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()


def read_config(file: Path) -> tuple[Config, list[str]]:
    """Also returns a line for each part of the task that we do not support."""
    text = read_task_file(file)
    try:
        data = tomli.loads(text)
    except (RecursionError, ValueError) as error:
        raise ManifestError(f"{file}: not valid TOML: {error}") from None

    def take(table: str, key: str) -> Any:
        holder = data.get(table) if table else data
        return holder.pop(key, None) if isinstance(holder, dict) else None

    for table, keys in _PASSED_OVER.items():
        for key in keys:
            take(table, key)
    refused = [
        f"{name}: {what}" for name, what in _UNSUPPORTED.items() if take(*name.rpartition(".")[::2])
    ]
    refused += [
        f"{pattern.replace('**/', '')}: {what}"
        for pattern, what in _UNSUPPORTED_FILES.items()
        if any(file.parent.glob(pattern))
    ]
    try:
        config = structure(data, Config)
    except Invalid as error:
        raise ManifestError(f"{file}: {error}") from None
    if config.environment.os.lower() != "linux":
        refused.append("environment.os: any system but Linux")
    verifiers = config.verifier, *(step.verifier for step in config.steps)
    if any(one.environment_mode == "separate" for one in verifiers):
        refused.append("verifier.environment_mode: a container for the verifier")
    return config, refused
