"""The files that tasks name by URL, fetched once into the user's cache."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Annotated

from forkenv.kit import cache_dir

_TIMEOUT_S = 120


def require_web_address(url: str) -> None:
    # Any other scheme would let a task file read this machine's files.
    if urllib.parse.urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(f"{url!r} is not an http or https URL")


Url = Annotated[str, require_web_address]


def download(url: str) -> Path:
    folder = cache_dir("osworld-files")
    cached = folder / hashlib.sha256(url.encode()).hexdigest()
    if not cached.exists():
        quoted = urllib.parse.quote(url, safe="%/:=&?~#+!$,;'@()*[]")
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            partial = Path(scratch, "file")
            try:
                with (
                    urllib.request.urlopen(quoted, timeout=_TIMEOUT_S) as response,
                    partial.open("wb") as file,
                ):
                    shutil.copyfileobj(response, file)
                    if response.length:
                        raise OSError(f"the last {response.length} bytes never came")
            except OSError as error:
                raise ConnectionError(f"cannot download {url}: {error}") from error
            partial.replace(cached)
    return cached
