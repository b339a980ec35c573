"""Where the browser may go, and how an environment's own site gets the same address everywhere."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Annotated
from urllib.parse import urljoin, urlsplit

import attrs

from forkenv_playwright.actions import Refused

BLANK = "about:blank"
SITE = "http://127.0.0.1/"
"""Where pages see the served folder or the application, whichever port really serves it."""
LOOPBACK = ("127.0.0.1", "localhost")


def _check_pattern(pattern: str) -> None:
    if not re.fullmatch(r"\*|\*(\.[a-z0-9-]+)+|[a-z0-9.-]+(:\d+)?", pattern):
        raise ValueError(
            f'"{pattern}" is not a host in lower case, such as "example.com", "localhost:8000",'
            ' "*.example.com" or "*"'
        )


HostPattern = Annotated[str, _check_pattern]


@attrs.frozen
class Hosts:
    allowed: tuple[str, ...]
    has_site: bool

    @property
    def reach_other_computers(self) -> bool:
        return any(host.partition(":")[0] not in LOOPBACK for host in self.allowed)

    def allows(self, url: str) -> bool:
        parts = urlsplit(url)
        host = parts.hostname or ""
        with_port = f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
        patterns = list(self.allowed)
        if self.has_site:
            patterns += [f"{name}:80" for name in LOOPBACK]
        return any(fnmatchcase(name, p) for p in patterns for name in (host, with_port))

    def resolve(self, base: str, link: str) -> str:
        """The address that an agent's `link` leads to, if it may go there."""
        try:
            url = urljoin(base if base.startswith("http") or not self.has_site else SITE, link)
            if url == BLANK:
                return url
            if not re.match("https?://", url, re.IGNORECASE):
                raise Refused(f"only http and https URLs can be opened, and not {link!r}")
            if not self.allows(url):
                raise Refused(self.why_blocked(url))
        except ValueError as error:
            raise Refused(f"{link!r} is not a URL: {error}") from None
        return url

    def why_blocked(self, url: str) -> str:
        allowed = ", ".join(self.allowed) or "none"
        return f"{urlsplit(url).netloc} is not an allowed host (allow_hosts: {allowed})"

    def switches(self, site_port: int | None) -> list[str]:
        """Have Chromium's resolver map the site and block other hosts, for every connection."""
        rules, switches = [], []
        if site_port:
            rules += [f"MAP {name}:80 127.0.0.1:{site_port}" for name in LOOPBACK]
        if "*" not in self.allowed:
            # An EXCLUDE beats every MAP, the site's too, so a plain host is mapped to itself.
            rules += [
                f"EXCLUDE {host}" if "*" in host else f"MAP {host} {host}" for host in self.allowed
            ]
            rules.append("MAP * ~NOTFOUND")
            # A proxy would resolve names itself, and WebRTC needs none.
            switches = [
                "--no-proxy-server",
                "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # The headless shell's
                "--webrtc-ip-handling-policy=disable_non_proxied_udp",  # The full browser's
            ]
        if rules:
            switches.append(f"--host-resolver-rules={','.join(rules)}")
        return switches
