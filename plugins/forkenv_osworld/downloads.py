"""The files that tasks name by URL, fetched once into the user's cache."""

from __future__ import annotations

import hashlib
import logging
import tempfile
import urllib.parse
from pathlib import Path
from typing import Annotated

from forkenv import RequirementError
from forkenv.kit import cache_dir

log = logging.getLogger(__name__)

ATTEMPTS = 4
FIRST_PAUSE_S = 1.0
_TIMEOUT_S = 120
_PASSING = (408, 429, 500, 502, 503, 504)


def require_web_address(url: str) -> None:
    # Any other scheme would let a task file read this machine's files.
    if urllib.parse.urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(f"{url!r} is not an http or https URL")


Url = Annotated[str, require_web_address]


class _MayPass(ConnectionError):
    """A failure that another attempt may not meet."""


def download(url: str) -> Path:
    folder = cache_dir("osworld-files")
    cached = folder / hashlib.sha256(url.encode()).hexdigest()
    if cached.exists():
        return cached
    try:
        import tenacity
    except ImportError:
        raise RequirementError('downloads need: pip install "forkenv[osworld]"') from None
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_MayPass),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_PAUSE_S),
        before_sleep=tenacity.before_sleep_log(log, logging.WARNING),
        reraise=True,
    )
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        partial = Path(scratch, "file")
        retrying(_fetch, url, partial)
        partial.replace(cached)
    return cached


def _fetch(url: str, target: Path) -> None:
    import httpx

    try:
        with httpx.stream("GET", url, timeout=_TIMEOUT_S, follow_redirects=True) as response:
            if not response.is_success:
                failure = _MayPass if response.status_code in _PASSING else ConnectionError
                raise failure(f"cannot download {url}: HTTP Error {response.status_code}")
            with target.open("wb") as file:
                file.writelines(response.iter_bytes())
    except httpx.HTTPError as error:
        raise _MayPass(f"cannot download {url}: {error}") from error
