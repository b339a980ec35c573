"""One environment's Chromium, which lasts across its episodes, and the watch on its life."""

from __future__ import annotations

import asyncio
import contextlib
import shutil
from pathlib import Path
from typing import Any

from playwright.async_api import CDPSession, Error

from forkenv import DriverError, EditResponse, Observation
from forkenv_playwright.chromium.episodes import Episode, Episodes, ResetRequest
from forkenv_playwright.chromium.launching import find_chromium, for_sandbox, launch, socket_folders
from forkenv_playwright.chromium.node import NodeProcess, start_node
from forkenv_playwright.context.documents import first_line
from forkenv_playwright.network.responses import ResponseEditing
from forkenv_playwright.options import Options
from forkenv_playwright.parts import Parts

_ANSWER_TIMEOUT_S = 60
_GONE = "the browser crashed or was killed"
_WITHOUT_SANDBOX = (
    " with its own sandbox, which needs user namespaces. If pages need only this computer, say so"
    " in options.allow_hosts. If a container or a VM protects it, set options.chromium_sandbox ="
    " false. It said"
)


class RunningBrowser:
    def __init__(self) -> None:
        self.is_alive = False
        self._node: NodeProcess | None = None
        self._folders: list[Path] = []
        """A browser that is killed leaves these behind."""
        self._watch: asyncio.Task[None] | None = None
        self._devtools: CDPSession
        self._responses: ResponseEditing
        self._episodes: Episodes

    @property
    def episode(self) -> Episode:
        assert self._episodes.current, "reset comes first"
        return self._episodes.current

    async def start(
        self, options: Options, parts: Parts, on_machine: bool, site_port: int | None, workdir: Path
    ) -> None:
        # On a machine, whatever listens on loopback is part of the world.
        hosts = options.hosts(parts.site_reaches_loopback or on_machine)
        sandbox = options.chromium_sandbox
        if sandbox is None:
            sandbox = hosts.reach_other_computers and not on_machine
        path = find_chromium(options.browser, options.headless)
        temporary = workdir / "browser"
        temporary.mkdir(exist_ok=True)
        self._folders = [temporary]
        self._node = await start_node(temporary, keeps_compiled_code=not on_machine)
        try:
            browser = await launch(
                self._node.playwright,
                for_sandbox(path, temporary) if sandbox else path,
                [*hosts.switches(site_port), *options.browser_args],
                headless=options.headless,
                scale=options.device_scale_factor,
                still=options.is_controlled,
                sandbox=sandbox,
            )
        except Error as error:
            advice = _WITHOUT_SANDBOX if sandbox else ""
            raise DriverError(f"Chromium did not start{advice}: {error.message[:1500]}") from None
        self._folders += socket_folders(temporary)
        self._episodes = Episodes(browser, options, parts, hosts)
        browser.on("disconnected", lambda _: self._on_gone())
        self._devtools = devtools = await browser.new_browser_cdp_session()
        self._responses = ResponseEditing(devtools)
        devtools.on("Target.targetCreated", self._on_target_created)
        devtools.on("Target.targetDestroyed", self._on_target_destroyed)
        await devtools.send("Target.setDiscoverTargets", {"discover": True})
        self._watch = asyncio.create_task(self._keep_watch(self._node))
        self.is_alive = True

    async def end_episode(self) -> None:
        await self._episodes.end()

    async def begin_episode(self, start: ResetRequest, edit: EditResponse | None) -> None:
        if edit:  # Or a page of the last episode could spend this one's interventions.
            await self._episodes.end()
        await self._responses.use(edit)
        await self._episodes.begin(start)

    async def observe(self, modalities: tuple[str, ...]) -> Observation:
        observation = await self.episode.observer.observe(modalities)
        self._episodes.prepare_next()
        return observation

    async def explain(self, error: Error) -> DriverError:
        """A call fails a moment before Playwright says that the browser has gone."""
        if self.is_alive and await self._answers():
            return DriverError(f"the browser failed: {first_line(error)}")
        return DriverError(f"{_GONE}. Call reset or restore to start another.")

    async def close(self) -> None:
        if self._watch:
            self._watch.cancel()
            await self._episodes.abandon()
        if self._node:
            # Playwright's process closes the browser as it ends.
            with contextlib.suppress(Error, TimeoutError):
                await asyncio.wait_for(self._node.playwright.stop(), _ANSWER_TIMEOUT_S)
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)

    async def _answers(self) -> bool:
        with contextlib.suppress(Error, TimeoutError):
            await asyncio.wait_for(self._devtools.send("Browser.getVersion"), _ANSWER_TIMEOUT_S)
            return True
        return False

    async def _keep_watch(self, node: NodeProcess) -> None:
        """No event tells of the death of Playwright's own process."""
        while node.process.get_returncode() is None:
            await asyncio.sleep(0.5)
        self._on_gone()

    def _on_gone(self) -> None:
        self.is_alive = False
        for context in self._episodes.contexts:
            context.break_down(_GONE)

    def _on_target_created(self, event: dict[str, Any]) -> None:
        target = event["targetInfo"]
        for context in self._episodes.contexts:
            context.tabs.on_target_created(target)
            if target["type"] in ("shared_worker", "service_worker"):
                context.traffic.on_worker_started(target["url"])

    def _on_target_destroyed(self, event: dict[str, Any]) -> None:
        for context in self._episodes.contexts:
            context.traffic.end(event["targetId"])
