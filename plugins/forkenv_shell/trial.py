"""A sandbox for another framework's trial. Each of its calls is a step of a run."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import itertools
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import tomli
import tomlkit

from forkenv import AsyncEnv, DriverError, Env, InvalidAction, ManifestError, from_config
from forkenv_shell.accounts import THE_IMAGES
from forkenv_shell.calls import SPOOL, Calls

_KEY = "FORKENV_COMPOSE_KEY"


@attrs.frozen
class Ran:
    status: int
    stdout: bytes = b""
    stderr: bytes = b""
    timed_out: bool = False


def write_manifest(file: Path, environment: Mapping[str, Any]) -> Path:
    """The values may be a stranger's, so none of them can refer to a variable of ours."""
    file.parent.mkdir(parents=True, exist_ok=True)
    text = tomlkit.dumps({"environment": {"driver": "shell", **environment}})
    file.write_text(re.sub(r"\$(?=\{env:\w+\})", "$$", text), encoding="utf-8")
    return file


class Trial:
    """Of the manifest, the machine, the options of `shell` and the set-up count."""

    def __init__(self, manifest: Path, name: str, out: Path) -> None:
        try:
            given = tomli.loads(manifest.read_text(encoding="utf-8-sig")).get("environment", {})
        except (OSError, ValueError) as error:
            raise ManifestError(f"{manifest}: {error}") from None
        table = given["machine"] if isinstance(given.get("machine"), dict) else {}
        machine, options = {"type": "gvisor"}, {}
        if (
            table.keys() & {"image", "compose"} and "user" not in table
        ):  # So that a call may name any user.
            machine["user"] = "root"
            options["user"] = given.get("options", {}).get("user", THE_IMAGES)
        driver = f"{Calls.__module__}:{Calls.__name__}"
        overrides = {
            "environment": {"driver": driver, "machine": machine, "options": options},
            "task": {"id": name.replace("${env:", "$${env:")},
        }
        self._env = AsyncEnv(from_config(manifest, overrides=overrides, out=out))
        self._jobs = itertools.count(1)
        self._is_running = False

    async def start(self) -> None:
        try:
            await self._env.reset()
        except BaseException:
            await self._env.close()
            raise
        self._is_running = True

    async def close(self) -> None:
        was_running, self._is_running = self._is_running, False
        try:
            if was_running:
                await self._env.finish()
        finally:
            await self._env.close()

    async def other_services(self) -> dict[str, Service]:
        """Those of the machine's compose file that the driver does not run in."""
        text = f"command -v compose-exec && echo ${_KEY} $FORKENV_COMPOSE_OTHERS"
        said = (await self._env.call(lambda env: env.world.execute(text))).stdout.split()
        return {name: Service(self, said[0], said[1], name) for name in said[2:]}

    async def exec(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes | None = None,
        folder: str | None = None,
        variables: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout_s: float | None = None,
    ) -> Ran:
        """A program that cannot start has failed, as in a shell, unless that is not permitted.

        It is waited for in turns, so that other calls get theirs, and cancelling it kills it.
        """
        job = next(self._jobs)
        action = {"argv": list(argv), "folder": folder, "user": user, "limit_s": timeout_s or None}
        given = {"in": stdin, "env": json.dumps(variables).encode() if variables else None}
        try:
            info, files = await self._step({"type": "exec", "job": job, **action}, given)
            while info["exit_status"] is None:
                info, files = await self._step({"type": "await", "job": job})
        except OSError as error:
            if isinstance(error, PermissionError):
                raise
            return Ran(127, stderr=str(error).encode())
        except asyncio.CancelledError:
            if self._is_running:
                await asyncio.shield(self._env.call(lambda env: _kill(env, job)))
            raise
        return Ran(info["exit_status"], **files, timed_out=info.get("timed_out", False))

    async def read(
        self, path: str, user: str | None = None, most_bytes: int | None = None, how: str = "read"
    ) -> bytes:
        """With `how="pack"`, a folder's contents as a tar archive. Raises `OSError`."""
        action = {"how": how, "path": path, "user": user, "most_bytes": most_bytes}
        _, files = await self._step({"type": "transfer", "job": next(self._jobs), **action})
        return files["stdout"]

    async def write(
        self, path: str, data: bytes, user: str | None = None, how: str = "write"
    ) -> None:
        """With `how="unpack"`, `data` is a tar archive and `path` a folder. Raises `OSError`."""
        action = {"how": how, "path": path, "user": user}
        await self._step({"type": "transfer", "job": next(self._jobs), **action}, {"in": data})

    async def _step(
        self, action: dict[str, Any], given: Mapping[str, bytes | None] | None = None
    ) -> tuple[dict[str, Any], dict[str, bytes]]:
        spool = f"{SPOOL}/{action['job']}"

        def on_its_thread(env: Env) -> tuple[dict[str, Any], dict[str, bytes]]:
            for kind, data in (given or {}).items():
                if data is not None:
                    env.world.write_file(f"{spool}.{kind}", data)
            observation, _, is_over, _ = env.step(
                {key: value for key, value in action.items() if value is not None}
            )
            if is_over:
                self._is_running = False
                raise DriverError(f"the sandbox has ended: {env.finish().detail}")
            info = observation["structured"]
            if "errno" in info:
                why = observation["text"].removeprefix(f"[Errno {info['errno']}] ")
                raise OSError(info["errno"] or errno.EINVAL, why)
            wanted = {
                "stdout": info.get("out_bytes") or action.get("how") in ("read", "pack"),
                "stderr": info.get("err_bytes"),
            }
            return info, {
                name: env.world.read_file(f"{spool}.{name[3:]}") for name in wanted if wanted[name]
            }

        return await self._env.call(on_its_thread)


@attrs.frozen
class Service:
    """The calls of a `Trial`, in another service. Files need `sh` and `cat` there."""

    _trial: Trial
    _program: str
    _key: str
    _name: str

    async def exec(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes | None = None,
        folder: str | None = None,
        variables: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout_s: float | None = None,
    ) -> Ran:
        flags = [f"--env={name}" for name in variables or ()]
        flags += [f"--{k}={value}" for k, value in (("workdir", folder), ("user", user)) if value]
        return await self._trial.exec(
            [self._program, *flags, self._name, *argv],
            stdin=stdin,
            variables={**(variables or {}), _KEY: self._key},
            timeout_s=timeout_s,
        )

    async def read(self, path: str, user: str | None = None, most_bytes: int = 1 << 30) -> bytes:
        data = await self._with_file(f'head -c {most_bytes + 1} -- "$0"', path, user)
        if len(data) > most_bytes:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
        return data

    async def write(self, path: str, data: bytes, user: str | None = None) -> None:
        await self._with_file('mkdir -p -- "$(dirname -- "$0")" && cat > "$0"', path, user, data)

    async def _with_file(
        self, text: str, path: str, user: str | None, stdin: bytes | None = None
    ) -> bytes:
        ran = await self.exec(["sh", "-c", text, path], stdin=stdin, user=user)
        if not ran.status:
            return ran.stdout
        said = ran.stderr.decode(errors="replace").strip()
        usual = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR)
        raise OSError(
            next((one for one in usual if os.strerror(one) in said), errno.EIO), said, path
        )


def _kill(env: Env, job: int) -> None:
    with contextlib.suppress(InvalidAction):  # It had not begun, or has ended.
        env.validate(action := {"type": "await", "job": job, "kill": True})
        env.step(action)
