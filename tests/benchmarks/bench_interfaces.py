"""One recorded step through each interface, and each command from its start to its end.

The world is the in-memory market with a table of orders that the agent sees. The usual input has
100 rows and 50 steps, and the large one ten times as many of each. The peer of an interface is
`env.step` in Python, and that of a command a Python that imports nothing. Inspect and Harbor
share one way into the sandbox, whose peer is a recorded step of `shell`.
"""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import tomlkit
from mcp import Client, StdioServerParameters

from forkenv import AsyncEnv, from_config
from forkenv.kit import table
from forkenv_gymnasium import GymnasiumEnv
from forkenv_shell.trial import Trial
from support import EXAMPLES, ROOT
from support.bench import ms, timed
from support.serving import serving

SIZES = {"usual": (100, 50), "large": (1000, 500)}
ACTIONS = [{"type": kind, "item": "apple"} for kind in ("buy", "put_back")]
FRESH = (f"out-{number}" for number in itertools.count())


def market(rows, steps):
    document = tomlkit.parse((EXAMPLES / "memory/market.toml").read_text()).unwrap()
    orders = [{"id": row, "name": f"customer {row}", "cents": row * 37} for row in range(rows)]
    document["environment"]["options"]["state"]["orders"] = orders
    del document["conditions"]
    document["task"] |= {"max_steps": steps + 1, "actions": ACTIONS * (steps // 2)}
    (manifest := Path(f"market-{rows}.toml").absolute()).write_text(tomlkit.dumps(document))
    return manifest


def each_s(step, steps):
    return timed(lambda: [step(number % 2) for number in range(steps)]) / steps


async def each_awaited_s(step, steps):
    started = time.perf_counter()
    for number in range(steps):
        await step(number % 2)
    return (time.perf_counter() - started) / steps


def python(manifest, steps):
    with from_config(manifest, out=next(FRESH)) as env:
        env.reset(0)
        return each_s(lambda at: env.step(ACTIONS[at]), steps)


def gymnasium(manifest, steps):
    with GymnasiumEnv(manifest, actions=ACTIONS, out=next(FRESH)) as env:
        env.reset(seed=0)
        return each_s(env.step, steps)


async def async_python(manifest, steps):
    async with AsyncEnv(from_config(manifest, out=next(FRESH))) as env:
        await env.reset(0)
        return await each_awaited_s(lambda at: env.step(ACTIONS[at]), steps)


async def mcp(manifest, steps):
    words = ["-m", "forkenv", "mcp", str(manifest), "--out", next(FRESH)]
    async with Client(StdioServerParameters(command=sys.executable, args=words)) as client:
        await client.call_tool("observe", {})
        return await each_awaited_s(
            lambda at: client.call_tool("act", {"actions": [ACTIONS[at]]}), steps
        )


async def serve(manifest, steps):
    async def ask(kind, data):
        await socket.send_json({"type": kind, "data": data})
        assert json.loads(await socket.receive_str())["type"] == "observation"

    with serving(manifest, "--out", next(FRESH)) as server:
        async with aiohttp.ClientSession() as http, http.ws_connect(f"{server.url}/ws") as socket:
            await ask("reset", {})
            return await each_awaited_s(lambda at: ask("step", {"actions": [ACTIONS[at]]}), steps)


def steps_through_each(manifests):
    rows, floor = [("a step through", *SIZES)], {}
    for way in (python, async_python, gymnasium, serve, mcp):
        cells = []
        for size, (_, steps) in SIZES.items():
            took = way(manifests[size], steps)
            took = asyncio.run(took) if asyncio.iscoroutine(took) else took
            cells.append(f"{took / floor.setdefault(size, took):.1f} ({ms(took)})")
        rows.append((way.__name__, *cells))
    return rows


def process_s(*words):
    def run():
        ran = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
        assert ran.returncode in (0, 1), ran.stderr

    return timed(run)


def commands(manifests):
    floor = statistics.median(process_s("-c", "pass") for _ in range(5))
    rows = {"Python alone": [ms(floor)] * len(SIZES)}
    for size, (_, steps) in SIZES.items():
        times = {}
        for run in itertools.islice(FRESH, 3):
            for words in (
                ["--help"],
                ["tasks", manifests[size]],
                ["run", manifests[size], "--out", run],
                ["show", run],
                ["resume", run, "--step", steps - 1],
                ["export", run, "--out", f"{run}.json"],
                ["view", run],
                ["pack", run, "--out", f"{run}.tar"],
                ["batch", manifests[size], "--seeds", 2, "--out", f"{run}-batch"],
            ):
                times.setdefault(words[0], []).append(process_s("-m", "forkenv", *words))
        for name, seconds in times.items():
            rows.setdefault(f"forkenv {name}", []).append(ms(statistics.median(seconds)))
    return [("command", *SIZES), *((name, *cells) for name, cells in rows.items())]


async def frameworks():
    manifest, cells = ROOT / "tests/benchmarks/shell.toml", []
    await (trial := Trial(manifest, "bench", Path(next(FRESH)))).start()
    with from_config(manifest, out=next(FRESH)) as env:
        env.reset(0)
        for lines in (1000, 10_000):
            run = {"type": "run", "command": f"seq {lines}"}
            ours = await each_awaited_s(lambda _, n=lines: trial.exec(["seq", str(n)]), 10)
            peer = each_s(lambda _, run=run: env.step(run), 10)
            cells.append(f"{ours / peer:.1f} ({ms(ours)})")
    await trial.close()
    return [("a command through", "1,000 lines", "10,000 lines"), ("Inspect or Harbor", *cells)]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        manifests = {size: market(*numbers) for size, numbers in SIZES.items()}
        print(table(steps_through_each(manifests)), end="\n\n", flush=True)
        print(table(commands(manifests)), end="\n\n", flush=True)
        print(table(asyncio.run(frameworks())))


if __name__ == "__main__":
    main()
