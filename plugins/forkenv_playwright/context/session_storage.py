"""A copy of one tab's sessionStorage, which nothing can read for an origin that it has left."""

from __future__ import annotations

from typing import Any

from playwright.async_api import CDPSession

_EVENTS = ("ItemAdded", "ItemUpdated", "ItemRemoved", "ItemsCleared")


class SessionStorage:
    def __init__(self) -> None:
        self.by_origin: dict[str, dict[str, str]] = {}

    async def watch(self, devtools: CDPSession) -> None:
        for name in _EVENTS:
            devtools.on(f"DOMStorage.domStorage{name}", self._on_change)
        await devtools.send("DOMStorage.enable")

    def _on_change(self, event: dict[str, Any]) -> None:
        if event["storageId"]["isLocalStorage"]:
            return
        items = self.by_origin.setdefault(event["storageId"]["securityOrigin"], {})
        if "newValue" in event:
            items[event["key"]] = event["newValue"]
        elif "key" in event:
            items.pop(event["key"], None)
        else:
            items.clear()
