"""How earlier releases acted and observed, so that their runs replay and are proved as recorded.

Nothing else in the browser knows of run formats. The pages' share is in `page/old_runs`.

Such a run goes on with the ids, outline, state, input, hosts and seeding that it was recorded with.
The proof of one of format 1 covers only the cookies and what the current tab has open.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import attrs

from forkenv_playwright.acting.inputs import InputDevices, Point
from forkenv_playwright.context.tabs import Tab
from forkenv_playwright.network.server_data import SQLITE_SIDE_FILES, ServerData
from forkenv_playwright.observing.observer import Observer
from forkenv_playwright.observing.state import StateReader
from forkenv_playwright.parts import Parts
from forkenv_playwright.settling.pacing import Pacing

NOT_COVERED = ("storage that the current tab does not have open (in format 1 only)",)


class _Format2ServerData(ServerData):
    def _is_side_file(self, path: Path) -> bool:
        return path.name.endswith(SQLITE_SIDE_FILES)

    def _is_summarized(self, table: str, rows: int) -> bool:
        return rows > 1000


class _Format1Devices(InputDevices):
    types_into_fields = False

    async def space_clicks(self, point: Point) -> bool:
        return False

    async def _drag(self, tab: Tab, start: Point, end: Point) -> None:
        await tab.page.mouse.move(*end, steps=4 if "left" in self._buttons else 1)

    async def _send_foreign_key(self, tab: Tab, name: str, down: bool, is_text: bool) -> None:
        if is_text:
            await tab.page.keyboard.insert_text(name)


class _Format1Pacing(Pacing):
    async def pause(self, milliseconds: int, holding: bool = False) -> None:
        self.progress += 1


class _Format1Observer(Observer):
    async def _pdf_in(self, tab: Tab) -> None:
        return None


class _Format1State(StateReader):
    async def read(self, omit: list[str]) -> dict[str, Any]:
        state = await super().read(omit)
        return {k: v for k, v in state.items() if k not in ("other_sessions", "cookie_scopes")}

    async def _beyond_current_tab(self, omit: list[str], open_origins: set[str]) -> dict[str, Any]:
        return {}


_TODAY = Parts()
_FORMAT_2 = Parts(
    server_data=_Format2ServerData, scripts=("old_runs/format_2",), site_reaches_loopback=True
)
_FORMAT_1 = attrs.evolve(
    _FORMAT_2,
    devices=_Format1Devices,
    pacing=_Format1Pacing,
    observer=_Format1Observer,
    state=_Format1State,
    scripts=(*_FORMAT_2.scripts, "old_runs/format_1"),
    context_options={"service_workers": "block"},
)


def parts_for(run_format: int | None) -> Parts:
    return {1: _FORMAT_1, 2: _FORMAT_2}.get(run_format or 0, _TODAY)
