"""Harbor's `--env forkenv_harbor:Environment`. A trial's run is in its folder, below forkenv/."""

from __future__ import annotations

import io
import os
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.environments.definition import require_agent_environment_definition

from forkenv import ManifestError, NotRunning
from forkenv_harbor.machine import machine_table, network_rule
from forkenv_shell.trial import Trial, write_manifest

_BASH_OR_SH = 'command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0"'


class Environment(BaseEnvironment):
    """It uses the underscored helpers that Harbor 0.26 gives its own environments."""

    _trial: Trial | None = None

    @staticmethod
    def type() -> str:
        return "forkenv"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv6_addresses=True,
        )

    def _validate_definition(self) -> None:
        require_agent_environment_definition(
            self.environment_dir, docker_image=self.task_env_config.docker_image
        )

    async def start(self, force_build: bool) -> None:
        config, policy = self.task_env_config, self.network_policy
        machine = machine_table(
            self.environment_dir.absolute(),
            config.docker_image,
            force_build,
            config.memory_mb or 0,
            self._merge_env(None) or {},
        )
        try:
            machine["network"] = network_rule(policy.network_mode.value, policy.allowed_hosts)
        except ValueError as error:
            raise ManifestError(f"allowed_hosts: forkenv does not support {error}") from None
        options = {"folder": config.workdir} if config.workdir else {}
        # A trial may have a second environment, for its verifier.
        out = Path(self.trial_paths.trial_dir, "forkenv", self.session_id).absolute()
        manifest = write_manifest(Path(f"{out}.toml"), {"machine": machine, "options": options})
        self._trial = Trial(manifest, self.environment_name, out)
        await self._trial.start()
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        trial, self._trial = self._trial, None
        if trial:
            await trial.close()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        user = self._resolve_user(user)
        ran = await self._running.exec(
            ["/bin/sh", "-c", _BASH_OR_SH, command],
            folder=cwd,
            variables=self._merge_env(env),
            user=None if user is None else str(user),
            timeout_s=timeout_sec,
        )
        if ran.timed_out:  # As Harbor's Docker environment does.
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        stdout, stderr = (one.decode(errors="replace") for one in (ran.stdout, ran.stderr))
        return ExecResult(stdout=stdout, stderr=stderr, return_code=ran.status)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        target = PurePosixPath(target_path)
        await self._upload({target.name: Path(source_path).resolve()}, str(target.parent))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._upload({path.name: path for path in Path(source_dir).iterdir()}, target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        data = await self._running.read(source_path, "root")
        Path(target_path).parent.mkdir(parents=True, exist_ok=True)
        Path(target_path).write_bytes(data)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        data = await self._running.read(source_dir, "root", how="pack")
        os.makedirs(target_dir, exist_ok=True)
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            archive.extractall(target_dir, filter=self._if_harmless)

    @property
    def _running(self) -> Trial:
        if self._trial is None:
            raise NotRunning("the environment has not been started")
        return self._trial

    async def _upload(self, members: dict[str, Path], folder: str) -> None:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, path in members.items():
                archive.add(path, name, filter=lambda member: member.replace(uid=0, gid=0))
        await self._running.write(folder, packed.getvalue(), "root", how="unpack")

    def _if_harmless(self, member: tarfile.TarInfo, folder: str) -> Any:
        """The agent made these, so none may be a device, or lead out of the folder."""
        try:
            return tarfile.data_filter(member, folder)
        except tarfile.FilterError as error:
            self.logger.warning("not downloaded: %s", error)
            return None
