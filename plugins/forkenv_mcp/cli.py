"""Serve one episode of a task to an MCP client, over standard input and output."""

from __future__ import annotations

import argparse
import sys

import anyio
from mcp.server.stdio import stdio_server

from forkenv import RequirementError
from forkenv.kit import Corrections, add_episode_arguments, open_episode, positive, result_text
from forkenv_mcp.server import build_server
from forkenv_mcp.tools import EpisodeTools


def configure(parser: argparse.ArgumentParser) -> None:
    add_episode_arguments(parser)
    parser.add_argument(
        "--allow-restore", action="store_true", help="offer checkpoint and restore as tools"
    )
    parser.add_argument(
        "--corrections",
        type=int,
        default=3,
        metavar="N",
        help="hand back this many invalid steps in a row; the next ends the episode. Default: 3",
    )
    parser.add_argument(
        "--most-characters",
        type=positive(int),
        default=20_000,
        metavar="N",
        help="of an observation's text in one reply; the client can ask for the rest",
    )


def run(arguments: argparse.Namespace) -> int:
    return anyio.run(_serve, arguments)


async def _serve(arguments: argparse.Namespace) -> int:
    env, seed = open_episode(arguments)
    with env:
        if arguments.allow_restore and env.inspect_only:
            raise RequirementError(f"--allow-restore cannot work: {env.inspect_only}")
        server = build_server(
            EpisodeTools(env, seed, arguments.most_characters, Corrections(arguments.corrections)),
            arguments.allow_restore,
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
        if env.seed is None:
            return 0
        result = env.result or env.finish()
    print(f"{result_text(result)}\nrun: {env.run_dir}", file=sys.stderr)
    return {"error": 3, "failed": 1}.get(result.status, 0)
