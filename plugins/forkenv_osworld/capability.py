"""`osworld_service`: the world runs OSWorld's guest service, to which the SDK's own code talks."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

from forkenv import Capability, World
from forkenv_osworld.sdk.client import Installation, Sdk

NAME = "osworld_service"


@runtime_checkable
class HasService(Protocol):
    sdk_python: str | None

    def guest_password(self) -> str: ...

    def guest_screen_size(self) -> tuple[int, int]: ...

    def attached_sdk(self, installation: Installation) -> Sdk:
        """The SDK, ready to work on this guest. The driver closes it."""


def service_of(world: World) -> HasService | None:
    driver = world.driver
    return driver if isinstance(driver, HasService) else None


def _probe(world: World) -> None:
    service = service_of(world)
    assert service, "expected a driver with the methods of forkenv_osworld.capability.HasService"
    reported, seen = service.guest_screen_size(), world.observe(("screen",))["screen"].size
    assert reported == seen, f"expected the service to report a screen of {seen}; saw {reported}"


OSWORLD_SERVICE = Capability(_probe)
