"""The state: all that the tabs hold and that their origins have stored.

Beside the keys in the manual, it has:

- `scroll`, `scrolled`, `focus`, `selection`, `clipboard`, `window_name`, `history_state` and
  `navigation_state`, for the current page;
- `cookie_scopes`, with each cookie's domain, path and flags;
- in `storage`: `caches`, `files` (the private file system), `buckets` and `service_workers`, with
  binary values as digests;
- `database_keys`, with the keys, indexes and version of each IndexedDB database;
- `frames` and `other_tabs`, with the same for each, by its number;
- `other_origins`, the storage of origins that no tab shows any more, and `other_sessions`, this
  tab's sessionStorage for them.
"""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from playwright.async_api import Frame, Route

from forkenv_playwright.context.documents import MARK, DocumentGone, decode_state
from forkenv_playwright.context.episode_context import DialogOpened, EpisodeContext
from forkenv_playwright.context.tabs import Tab
from forkenv_playwright.network.saved_login import digest
from forkenv_playwright.observing.observer import Observer

NOT_COVERED = (
    "JavaScript memory outside state_script",
    "the HTTP cache",
    "opaque cached responses",
    "when cookies expire",
    "keys that cannot be exported",
    "clipboard contents other than text",
    "earlier history entries",
    "all but the top document while a dialog is open",
)


class StateReader:
    def __init__(self, context: EpisodeContext, observer: Observer) -> None:
        self._context, self._observer = context, observer
        self._left: dict[str, dict[str, Any]] = {}
        """What each origin had stored after its last document had gone."""
        if context.settings.login:
            context.tabs.visited |= context.settings.login.origins

    async def read(self, omit: list[str]) -> dict[str, Any]:
        """`omit` holds selectors whose elements are left out."""
        context = self._context
        try:
            state = await self._observer.look(lambda: self._of_browser(omit))
        except DialogOpened:
            state = self._observer.overview_behind_dialog()
            state |= self._concealed(context.dialogs[0].page_before.get("state", {}))
        del state["download"]
        state |= await self._cookies()
        state["downloads"] = list(context.downloads.all)
        if context.settings.controlled:
            state["clock_ms"] = context.pacing.now_ms
        return state

    async def _of_browser(self, omit: list[str]) -> dict[str, Any]:
        open_origins = set[str]()
        state, overview = await asyncio.gather(
            self._of_tab(self._context.tabs.current, omit, open_origins), self._observer.overview()
        )
        return overview | state | await self._beyond_current_tab(omit, open_origins)

    async def _beyond_current_tab(self, omit: list[str], open_origins: set[str]) -> dict[str, Any]:
        tabs, current = self._context.tabs, self._context.tabs.current
        others = {}
        for index, tab in enumerate(tabs):
            if tab is not current:
                others[str(index)] = await self._of_tab(tab, omit, open_origins)
                del others[str(index)]["custom"]  # The script is written for the page in front.
        more = {"other_tabs": others, "other_origins": await self._of_left_origins(open_origins)}
        if self._context.used_clipboard:
            more["clipboard"] = await self._context.documents.call(
                current.page.main_frame, "clipboardText"
            )
        return {key: value for key, value in more.items() if value}

    async def _of_tab(self, tab: Tab, omit: list[str], open_origins: set[str]) -> dict[str, Any]:
        here: dict[str, dict[str, str]] = {}
        state = await self._of_frame(tab.page.main_frame, omit, here)
        open_origins.update(here)
        copy = tab.session_storage.by_origin
        left = {origin: dict(items) for origin, items in copy.items() if origin not in here}
        copy.update({origin: dict(items) for origin, items in here.items()})
        left = {origin: items for origin, items in sorted(left.items()) if items}
        if left:
            state["other_sessions"] = left
        return state

    async def _of_frame(
        self, frame: Frame, omit: list[str], sessions: dict[str, dict[str, str]]
    ) -> dict[str, Any]:
        """A frame's state, with those of its frames. Each adds its sessionStorage to `sessions`."""
        read = decode_state(await self._context.documents.call(frame, "state", omit))
        sessions[read["origin"]] = read["state"]["storage"]["session"]
        frames = {}
        for handle, child in (await self._observer.children(frame)).items():
            if str(handle) in read["frames"]:
                with contextlib.suppress(DocumentGone):  # It went away meanwhile.
                    frames[read["frames"][str(handle)]] = await self._of_frame(
                        child, omit, sessions
                    )
        state = self._concealed(read["state"])
        return state | ({"frames": dict(sorted(frames.items()))} if frames else {})

    async def _of_left_origins(self, open_origins: set[str]) -> dict[str, Any]:
        """Only a document of its own can read an origin's storage, so a blank one is opened."""
        tabs = self._context.tabs
        # A service worker can write when no document is open.
        working = {origin for origin, stored in self._left.items() if "service_workers" in stored}
        changed = sorted((tabs.visited | working) - open_origins)
        if changed:
            async with tabs.unlisted() as page:
                devtools = await self._context.native.new_cdp_session(page)
                await devtools.send("Network.enable")
                await devtools.send("Network.setBypassServiceWorker", {"bypass": True})
                await page.route("**/*", _answer_blank)
                for origin in changed:
                    await page.goto(f"{origin}/{MARK}", timeout=0)
                    text = await self._context.documents.call(page.main_frame, "originStorage")
                    stored = self._concealed({"storage": decode_state(text)})["storage"]
                    self._left[origin] = {kind: one for kind, one in stored.items() if one != {}}
        tabs.visited -= set(changed)
        tabs.visited |= {origin for origin in open_origins if origin.startswith("http")}
        left = sorted(self._left.keys() - open_origins)
        return {origin: self._left[origin] for origin in left if self._left[origin]}

    def _concealed(self, state: dict[str, Any]) -> dict[str, Any]:
        login = self._context.settings.login
        if login and "storage" in state:
            return state | {"storage": login.conceal(state["storage"])}
        return state

    async def _cookies(self) -> dict[str, Any]:
        values: dict[str, str] = {}
        scopes: dict[str, str] = {}
        jar = await self._context.native.cookies()
        for cookie in sorted(jar, key=lambda c: (c["name"], c["domain"], c["path"])):
            name, place = cookie["name"], cookie["domain"] + cookie["path"]
            key = f"{name}@{place}" if name in values else name
            # Any cookie of a saved login may be the one that signs in, or its successor.
            is_secret = self._context.settings.login is not None
            values[key] = digest(cookie["value"]) if is_secret else cookie["value"]
            flags = [flag for flag in ("httpOnly", "secure") if cookie.get(flag)]
            lifetime = "session" if cookie["expires"] < 0 else "lasting"
            scopes[key] = " ".join([place, *flags, cookie["sameSite"], lifetime])
        if not scopes:
            return {"cookies": values}
        return {"cookies": values, "cookie_scopes": scopes}


async def _answer_blank(route: Route) -> None:
    await route.fulfill(content_type="text/html", body="<link rel=icon href=data:,>")
