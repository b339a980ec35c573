"""The sandbox provider. Inspect imports this through its entry-point group."""

from __future__ import annotations

import errno
import json
import os
import re
import time
from pathlib import Path
from typing import Any

import anyio
from inspect_ai.log._samples import sample_active  # Nothing public names the sample; as of 0.3.299.
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    sandboxenv,
)

from forkenv import ManifestError
from forkenv_shell.trial import Service, Trial, write_manifest

_COMPOSE_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"]


@sandboxenv(name="forkenv")
class ForkenvSandbox(SandboxEnvironment):
    """Its configuration is a Dockerfile, a compose file, a forkenv manifest, or nothing."""

    def __init__(self, trial: Trial | Service) -> None:
        super().__init__()
        self._trial = trial

    @classmethod
    def config_files(cls) -> list[str]:
        return ["forkenv.toml", *_COMPOSE_FILES, "Dockerfile"]

    @classmethod
    def default_concurrency(cls) -> int:
        return 2 * (os.cpu_count() or 1)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: Any, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        active = sample_active()
        name = f"{task_name}-{active.sample.id}-{active.epoch}" if active else task_name
        folder = re.sub(r"[^\w-]", "_", name)[:150]
        when = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        out = Path("runs", "inspect", f"{folder}-{when}").absolute()
        trial = Trial(_manifest(config, metadata, out.with_suffix(".toml")), name, out)
        await trial.start()
        others = await trial.other_services()
        return {"default": cls(trial), **{name: cls(one) for name, one in others.items()}}

    @classmethod
    async def sample_cleanup(
        cls, task_name: str, config: Any, environments: dict[str, Any], interrupted: bool
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                if isinstance(trial := environment.as_type(cls)._trial, Trial):
                    await trial.close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        stdin = input.encode() if isinstance(input, str) else input
        ran = await self._trial.exec(
            cmd, stdin=stdin, folder=cwd, variables=env, user=user, timeout_s=timeout
        )
        if ran.timed_out:
            raise TimeoutError(f"the command did not end within {timeout} s")
        most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        stdout, stderr = (one[-most:].decode(errors="replace") for one in (ran.stdout, ran.stderr))
        if max(len(ran.stdout), len(ran.stderr)) > most:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, stdout + stderr)
        return ExecResult(ran.status == 0, ran.status, stdout, stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        data = contents.encode() if isinstance(contents, str) else contents
        await self._trial.write(file, data, user)

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        try:
            data = await self._trial.read(file, user, SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR
            raise OutputLimitExceededError(limit, None) from None
        return data.decode() if text else data


def _manifest(config: Any, metadata: dict[str, str], to_write: Path) -> Path:
    machine: dict[str, Any] = {"type": "gvisor"}
    if hasattr(config, "services"):  # A `ComposeConfig`, whose paths are the working folder's.
        to_write.parent.mkdir(parents=True, exist_ok=True)
        given = config.model_dump(mode="json", by_alias=True, exclude_none=True)
        (file := to_write.with_suffix(".yaml")).write_text(json.dumps(given), encoding="utf-8")
        machine["compose"] = {"file": str(file), "folder": os.getcwd()}
    elif not isinstance(config, str | None):
        raise ManifestError(f"{config!r}: give a Dockerfile, a compose file or a manifest")
    elif config and config.endswith(".toml"):
        return Path(config)
    elif config and config.endswith((".yaml", ".yml")):
        machine["compose"] = {"file": os.path.abspath(config)}
    elif config:
        image = {"name": "inspect", "dockerfile": os.path.abspath(config)}
        machine |= {"image": image, "command": ["tail", "-f", "/dev/null"]}  # As Inspect's own.
    if "compose" in machine:
        names = {f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": key for key in metadata}
        text = Path(machine["compose"]["file"]).read_text(encoding="utf-8", errors="replace")
        used = {name: str(metadata[key]) for name, key in names.items() if name in text}
        machine["compose"]["variables"] = used
    return write_manifest(to_write, {"machine": machine})
