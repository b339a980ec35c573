"""Fetching an official release of gVisor, for a computer that has no runsc."""

from __future__ import annotations

import hashlib
import http.client
import logging
import os
import platform
import shutil
import tarfile
import tempfile
import urllib.request
from pathlib import Path
from typing import IO

from forkenv import RequirementError
from forkenv.kit import Cache

RELEASE = "20260817.0"
MIRROR_VARIABLE = "FORKENV_GVISOR_MIRROR"
_OFFICIAL = "https://storage.googleapis.com/gvisor/releases/release"
# Of gvisor.tar.bz2, by processor. gVisor publishes it beside that file, as gvisor.tar.bz2.sha512.
SHA512 = {
    "x86_64": "bd8271a7742f90e53373b2a8613f37f3ae2c765ff5e2e611a75a47167a323cab"
    "7519b149c50273307743491713525a14ad1b3e398651c93b16f3e248dfeff3dd"
}
_TIMEOUT_S = 60
_cache = Cache("gvisor")
_log = logging.getLogger(__name__)


def can_fetch() -> bool:
    return platform.machine() in SHA512


def fetched() -> Path | None:
    program = _cache.section("runtimes") / _entry_name() / "runsc"
    return program if program.exists() else None


def fetch() -> Path:
    entry = _cache.section("runtimes") / _entry_name()
    mirror = os.environ.get(MIRROR_VARIABLE, _OFFICIAL).rstrip("/")
    url = f"{mirror}/{RELEASE}/{platform.machine()}/gvisor.tar.bz2"
    with _cache.locked(entry):
        if not fetched():
            # A warning, so that a program which sets up no logging still says why it takes long.
            _log.warning("fetching gVisor %s. This happens once.", RELEASE)
            with (
                _cache.writing(entry, f"gVisor {RELEASE}") as folder,
                tempfile.TemporaryFile(dir=folder) as archive,
            ):
                _download(url, archive)
                with tarfile.open(fileobj=archive) as files:
                    files.extractall(folder, filter="data")
    return entry / "runsc"


def _download(url: str, file: IO[bytes]) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response:
            shutil.copyfileobj(response, file)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise RequirementError(f"{url} could not be fetched: {error}") from None
    file.seek(0)
    digest = hashlib.sha512()
    while block := file.read(1 << 20):
        digest.update(block)
    if digest.hexdigest() != SHA512[platform.machine()]:
        raise RequirementError(f"{url} does not have the checksum of that release")
    file.seek(0)


def _entry_name() -> str:
    return f"{RELEASE.replace('.', '-')}-{platform.machine()}"
