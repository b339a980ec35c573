"""Which addresses a sandbox may reach. Nothing here touches the network."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Collection, Mapping
from typing import Literal

import attrs

PUBLIC = "public"
_PLACE = re.compile(r"(?P<host>(?:\*\.)?[\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?", re.I)
# These IPv6 addresses lead to the IPv4 address in their last 32 bits.
_WRAPPERS = [ipaddress.ip_network(one) for one in ("::/96", "::ffff:0:0/96", "64:ff9b::/96")]


@attrs.frozen
class Place:
    host: str
    port: int | None

    @classmethod
    def from_text(cls, text: str) -> Place:
        match = _PLACE.fullmatch(text)
        if not match or not 0 < int(match["port"] or 1) < 65536:
            raise ValueError(
                f'{text!r} is not a host. Write "example.org", "*.example.org" or "10.0.0.5:8080",'
                " with no scheme and no path."
            )
        port = int(match["port"]) if match["port"] else None
        return cls(match["host"].strip("[]").rstrip(".").lower(), port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def covers(self, asked: Place) -> bool:
        if self.port not in (None, asked.port):
            return False
        return asked.host.endswith(self.host[1:]) if self.is_pattern else asked.host == self.host

    @property
    def is_pattern(self) -> bool:
        return self.host.startswith("*.")


@attrs.frozen
class Route:
    """Where to dial for a place that is allowed."""

    place: Place
    only_public: bool
    """Whether its addresses must be public, as it was not allowed by its very name."""


def route_to(
    asked: Place, network: Literal["public"] | Collection[Place], hosts: Mapping[Place, Place]
) -> Route | None:
    for name, server in hosts.items():
        if name.covers(asked):
            return Route(Place(server.host, server.port or asked.port), only_public=False)
    allowed = [Place(PUBLIC, None)] if isinstance(network, str) else network
    covering = [one for one in allowed if one.host == PUBLIC or one.covers(asked)]
    if not covering:
        return None
    # Anyone can point a name of theirs at 127.0.0.1.
    return Route(asked, all(one.host == PUBLIC or one.is_pattern for one in covering))


def is_public(address: str, own: Collection[str] = ()) -> bool:
    """`own` are this computer's addresses, some of which may look public."""
    ip = _parsed(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if any(ip in wrapper for wrapper in _WRAPPERS):
            ip = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)
        elif ip.sixtofour or ip.teredo or ip.is_site_local or ip.is_reserved:
            return False
    return ip.is_global and not ip.is_multicast and ip not in map(_parsed, own)


def _parsed(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    return ipaddress.ip_address(address.partition("%")[0])
