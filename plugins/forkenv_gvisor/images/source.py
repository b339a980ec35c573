"""Where an OCI image comes from, and the settings with which it is fetched."""

from __future__ import annotations

import os
import re
import tomllib
from pathlib import Path

import attrs
import tomlkit

from forkenv import InputError
from forkenv.kit import folders_of

_LOCAL_TRANSPORTS = ("oci", "oci-archive", "docker-archive", "dir")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@attrs.frozen
class Source:
    """An image's name, or a transport and an absolute path."""

    text: str

    @classmethod
    def from_text(cls, text: str, folder: Path | None = None) -> Source:
        kind, _, path = text.partition(":")
        if kind in _LOCAL_TRANSPORTS and path:
            whole = (folder or folders_of(text)[0]) / os.path.expanduser(path)
            return cls(f"{kind}:{os.path.normpath(whole)}")  # buildah refuses ".." in it.
        if not re.fullmatch(r"\w\S*", text):
            raise ValueError(f"{str(text)!r} does not name an OCI image")
        return cls(str(text).removeprefix("docker://"))

    def __str__(self) -> str:
        return self.text

    def with_transport(self) -> str:
        is_local = self.text.partition(":")[0] in _LOCAL_TRANSPORTS
        return self.text if is_local else f"docker://{self.text}"


def fetch_flags(folder: Path, policy_flag: str) -> list[str]:
    """For skopeo or buildah: the user's own settings, with Docker's defaults where they have none.

    Those are that a short name is Docker Hub's, and that a registry on loopback needs no TLS.
    """
    named = os.environ.get("CONTAINERS_REGISTRIES_CONF")
    file = Path(named) if named else _settings_file("registries.conf")
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8")) if file else {}
    except (OSError, ValueError) as error:
        raise InputError(f"{file}: {error}") from None
    if "registries" not in settings:  # The first format, which cannot be mixed with these keys.
        settings.setdefault("unqualified-search-registries", ["docker.io"])
        listed = settings.setdefault("registry", [])
        known = {one.get(key) for one in listed for key in ("prefix", "location")}
        listed += [{"location": host, "insecure": True} for host in _LOOPBACK if host not in known]
    (folder / "registries.conf").write_text(tomlkit.dumps(settings), encoding="utf-8")
    policy = _settings_file("policy.json")
    if policy is None:
        policy = folder / "policy.json"
        policy.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    return [f"--registries-conf={folder / 'registries.conf'}", f"{policy_flag}={policy}"]


def _settings_file(name: str) -> Path | None:
    places = Path.home() / ".config/containers" / name, Path("/etc/containers", name)
    return next(filter(Path.exists, places), None)
