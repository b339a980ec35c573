"""Playwright's own process, a Node.js program that starts the browser and talks to it."""

from __future__ import annotations

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Any

import attrs
from playwright.async_api import Playwright, async_playwright

from forkenv.kit import cache_dir


@attrs.frozen
class NodeProcess:
    playwright: Playwright
    process: asyncio.SubprocessTransport


async def start_node(temporary: Path, keeps_compiled_code: bool) -> NodeProcess:
    """Start it with `temporary` for the browser's profile and downloads.

    Playwright has no option for this, and does not show its process. It does start it through the
    event loop, which is ours alone, so that is where we take it.
    """
    loop = asyncio.get_running_loop()
    subprocess_exec = loop.subprocess_exec
    variables = {"TMPDIR": str(temporary)}
    if keeps_compiled_code:  # It saves a quarter of each later start.
        with contextlib.suppress(OSError):  # A browser needs no home that can be written.
            variables["NODE_COMPILE_CACHE"] = str(cache_dir("node"))
    started: list[asyncio.SubprocessTransport] = []

    async def start_process(*arguments: Any, **options: Any) -> Any:
        options["env"] = dict(options.get("env") or os.environ) | variables
        process: asyncio.SubprocessTransport
        process, protocol = await subprocess_exec(*arguments, **options)
        started.append(process)
        return process, protocol

    vars(loop)["subprocess_exec"] = start_process
    try:
        playwright = await async_playwright().start()
    finally:
        del vars(loop)["subprocess_exec"]
    return NodeProcess(playwright, started[0])
