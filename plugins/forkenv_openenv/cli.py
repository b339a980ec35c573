"""Serve a manifest's tasks to trainers, over OpenEnv. A reset can start from a saved step."""

from __future__ import annotations

import argparse
import asyncio
import os
import signal
from pathlib import Path

from aiohttp import web

from forkenv import InputError
from forkenv.kit import add_manifest_arguments, overrides_from, positive
from forkenv_openenv.app import build_app, is_loopback
from forkenv_openenv.catalogue import Catalogue
from forkenv_openenv.connections import Connections

TOKEN_VARIABLE = "FORKENV_TOKEN"


def configure(parser: argparse.ArgumentParser) -> None:
    add_manifest_arguments(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help=f"any but loopback needs a token in ${TOKEN_VARIABLE}")
    add("--port", type=int, default=8000, metavar="P", help="default: 8000; 0 takes a free one")
    add(
        "--out",
        type=Path,
        default=Path("runs", "served"),
        metavar="DIR",
        help="where runs are recorded, and the only place that reset can resume one from",
    )
    add("--max-sessions", type=positive(int), default=64, metavar="N", help="default: 64")
    add(
        "--corrections",
        type=int,
        default=3,
        metavar="N",
        help="hand back this many invalid steps in a row; the next ends the episode. Default: 3",
    )
    add(
        "--idle-timeout",
        type=positive(float),
        default=900.0,
        metavar="SECONDS",
        help="close a session that sends nothing for this long; default: 900",
    )


def run(arguments: argparse.Namespace) -> int:
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if token is None and not is_loopback(arguments.host):
        raise InputError(
            f'--host "{arguments.host}" lets other machines in, so it needs a token. Set'
            f" {TOKEN_VARIABLE}, and have clients send the header Authorization: Bearer TOKEN."
        )
    if not 0 <= arguments.port <= 65535:
        raise InputError(f"--port must be from 0 to 65535, not {arguments.port}")
    catalogue = Catalogue(arguments.manifest, overrides_from(arguments), arguments.out)
    catalogue.start_each_machine()
    asyncio.run(_serve(catalogue, arguments, token))
    return 0


async def _serve(catalogue: Catalogue, arguments: argparse.Namespace, token: str | None) -> None:
    """Until Ctrl-C or SIGTERM, after which every session's record is completed."""
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    connections = Connections(
        catalogue, arguments.max_sessions, arguments.idle_timeout, arguments.corrections
    )
    runner = web.AppRunner(build_app(catalogue, connections, token), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, arguments.host, arguments.port).start()
        host, port = runner.addresses[0][:2]
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        print(f"serving on http://{address}\nruns: {catalogue.out}", flush=True)
        await stopping.wait()
    finally:
        await runner.cleanup()
