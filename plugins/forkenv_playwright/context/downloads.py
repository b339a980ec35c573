"""The files that an episode's pages have downloaded."""

from __future__ import annotations

import asyncio
from typing import Any

from playwright.async_api import Download, Error

from forkenv.kit import file_digest
from forkenv_playwright.context.documents import first_line
from forkenv_playwright.observing.pdfs import Pdf


class Downloads:
    def __init__(self) -> None:
        self.all: list[dict[str, Any]] = []
        self.pdf: Pdf | None = None
        """The PDF that a link opened last. It is shown until a tab goes to another page."""
        self._count_before = 0

    @property
    def recent(self) -> list[dict[str, Any]]:
        """Those of the latest action."""
        return self.all[self._count_before :]

    def begin_action(self) -> None:
        self._count_before = len(self.all)

    async def keep(self, download: Download) -> None:
        facts: dict[str, Any] = {"name": download.suggested_filename}
        try:
            path = await download.path()
            facts |= {"bytes": path.stat().st_size, "sha256": file_digest(path)}
            self.pdf = await asyncio.to_thread(Pdf.read, facts["name"], path) or self.pdf
        except Error as error:
            facts["error"] = first_line(error)
        self.all.append(facts)
