"""The driver's `[environment.options]`, and what follows from them."""

from __future__ import annotations

import datetime
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urljoin, urlsplit

import attrs

from forkenv import Between
from forkenv.kit import Size
from forkenv_playwright.network.app_server import Server
from forkenv_playwright.network.hosts import BLANK, LOOPBACK, SITE, HostPattern, Hosts
from forkenv_playwright.network.saved_login import SavedLogin
from forkenv_playwright.observing.observer import WITH_IDS
from forkenv_playwright.settings import LONG_WAIT_FACTOR, Settings

Seconds = Annotated[float, Between(0.01, 3600)]
_USUAL_START = "2026-01-05T09:00:00Z"


@attrs.frozen
class HttpCredentials:
    """For HTTP authentication. Only `origin`, by default the first page's, is ever given them."""

    username: str
    password: str = attrs.field(repr=False)
    origin: str | None = None


@attrs.define(eq=False, kw_only=True)
class Options:
    url: str | None = None
    wait_for: str | None = None
    serve: Path | None = None
    server: Server | None = None
    allow_hosts: tuple[HostPattern, ...] | None = None
    uploads: tuple[Path, ...] = ()
    http_credentials: HttpCredentials | None = None
    saved_login: Path | None = None
    ignore_https_errors: bool = False
    state_script: str | None = None
    viewport: Size = (1280, 720)
    device_scale_factor: Annotated[float, Between(0.5, 4)] = 1.0
    locale: str = "en-US"
    timezone: str = "UTC"
    clock: Literal["controlled", "real"] | None = None
    start_time: Annotated[str, datetime.datetime.fromisoformat] = _USUAL_START
    seconds_per_action: Annotated[float, Between(0, 3600)] = 1.0
    patience_s: Seconds = 3.0
    action_timeout_s: Seconds = 30.0
    seed_crypto: bool | None = None
    browser: str | None = None
    browser_args: tuple[str, ...] = ()
    headless: bool = True
    chromium_sandbox: bool | None = None
    _login: SavedLogin | None = attrs.field(init=False, default=None)

    def __attrs_post_init__(self) -> None:
        if self.serve and self.server:
            raise ValueError("give either serve or server")
        if self.serve and not self.serve.is_dir():
            raise ValueError(f"serve: {self.serve} is not a folder")
        for path in self.uploads:
            if not path.is_file():
                raise ValueError(f"uploads: {path} is not a file")
        if len({path.name for path in self.uploads}) < len(self.uploads):
            raise ValueError("uploads: two files have one name, and an agent asks for them by name")
        url = self.start_url
        if not re.match(f"https?://|data:|{BLANK}$", url):
            raise ValueError(
                f'url: "{url}" is not an http or https URL. For local pages, name their folder'
                " with serve and give a url relative to it."
            )
        if url.startswith("http") and not self.hosts().allows(url):
            raise ValueError(f"url: {self.hosts().why_blocked(url)}")
        if self.http_credentials and not re.match("https?://", self.http_credentials.origin or url):
            raise ValueError('http_credentials: give their origin, such as "https://example.com"')
        if self.saved_login:
            self._login = SavedLogin.read(self.saved_login)

    @property
    def has_site(self) -> bool:
        return bool(self.serve or self.server)

    @property
    def start_url(self) -> str:
        return urljoin(SITE, self.url or "") if self.has_site else self.url or BLANK

    def hosts(self, site_reaches_loopback: bool = False) -> Hosts:
        if self.allow_hosts is not None:
            return Hosts(self.allow_hosts, self.has_site)
        if not self.has_site:
            return Hosts(("*",), has_site=False)
        if site_reaches_loopback:
            return Hosts(LOOPBACK, has_site=True)
        # A `url` with a port of its own names a second server of the same application.
        first = urlsplit(self.start_url)
        named = first.hostname in LOOPBACK and first.port not in (None, 80)
        return Hosts((f"{first.hostname}:{first.port}",) if named else (), has_site=True)

    @property
    def is_controlled(self) -> bool:
        """A live site is left its real clock, unless the manifest says otherwise."""
        is_live = urlsplit(self.start_url).hostname not in (None, *LOOPBACK)
        if self.clock is None:
            return not is_live
        return self.clock == "controlled"

    @property
    def is_closed(self) -> bool:
        """Whether the world is the environment's own site, with no outside host let in."""
        return self.has_site and self.start_url.startswith(SITE) and not self.allow_hosts

    @property
    def outside_hosts(self) -> list[str]:
        """Those that `url` and `allow_hosts` name, other than this computer."""
        allowed = [host.partition(":")[0] for host in self.allow_hosts or ()]
        named = dict.fromkeys([urlsplit(self.start_url).hostname, *allowed])
        return [host for host in named if host and host not in LOOPBACK]

    @property
    def loads_without_trace(self) -> bool:
        """Whether the first page can be loaded ahead of time without changing anything."""
        return self.is_closed and self.is_controlled and self.headless and not self.server

    def settings(self, hosts: Hosts, observe: tuple[str, ...]) -> Settings:
        width, height = (round(side * self.device_scale_factor) for side in self.viewport)
        return Settings(
            screen=(width, height),
            scale=self.device_scale_factor,
            hosts=hosts,
            uploads={path.name: path for path in self.uploads},
            login=self._login,
            controlled=self.is_controlled,
            action_ms=round(self.seconds_per_action * 1000),
            patience_s=self.patience_s,
            timeout_s=self.action_timeout_s,
            shows_ids=any(name in WITH_IDS for name in observe),
        )

    def context_options(self, edited: bool) -> dict[str, Any]:
        options: dict[str, Any] = {
            "viewport": dict(zip(("width", "height"), self.viewport, strict=True)),
            "device_scale_factor": self.device_scale_factor,
            "locale": self.locale,
            "timezone_id": self.timezone,
            "ignore_https_errors": self.ignore_https_errors,
        }
        # A service worker would answer requests from its own store, where no edit reaches them.
        if edited:
            options["service_workers"] = "block"
        if self._login:
            options["storage_state"] = self._login.content
        if self.http_credentials:
            options["http_credentials"] = {
                "username": self.http_credentials.username,
                "password": self.http_credentials.password,
                "origin": _origin(self.http_credentials.origin or self.start_url),
            }
        return options

    @property
    def clock_start(self) -> datetime.datetime:
        """A machine's `start_time` takes the place of the usual one, so that the server agrees."""
        given = os.environ.get("FORKENV_START_TIME") if self.start_time == _USUAL_START else None
        time = datetime.datetime.fromisoformat(given or self.start_time)
        return time.replace(tzinfo=time.tzinfo or datetime.UTC)

    def page_config(self, seed: int) -> dict[str, Any]:
        return {
            "seed": str(seed),
            "controlled": self.is_controlled,
            "epoch": round(self.clock_start.timestamp() * 1000),
            "patience": self.patience_s * 1000,
            "longPatience": self.patience_s * LONG_WAIT_FACTOR * 1000,
            "seedsCrypto": self.seed_crypto,
            "ownOrigins": self._own_origins(),
        }

    def _own_origins(self) -> list[str]:
        """Those whose data ends with the episode. A `data:` page has the origin "null"."""
        if self.has_site:
            return [f"http://{name}" for name in LOOPBACK] + ["null"]
        return ["null"] if self.start_url.startswith("data:") else []


def _origin(url: str) -> str:
    """As a browser writes it: without the scheme's usual port."""
    parts = urlsplit(url)
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}".lower()
