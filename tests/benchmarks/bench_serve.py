"""A step on `forkenv serve`, beside a step of a trivial environment on OpenEnv's own server.

OpenEnv's real client drives both, from one process, with 32 sessions stepping at once. Our side
plays the market task on the in-memory driver, and records every step. The other side adds one to a
number, and records nothing.
"""

import os
import socket
import statistics
import subprocess
import tempfile

from forkenv import spawn
from support import EXAMPLES, eventually
from support.bench import Report, ms
from support.serving import OPENENV_PYTHON, serving

SESSIONS, STEPS, ROUNDS = 32, 100, 7
TRIVIAL = """
import sys, uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app

class Add(Action):
    actions: list

class Count(Observation):
    count: int = 0

class Counter(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    count = 0
    state = property(lambda self: State(step_count=self.count))

    def reset(self, seed=None, episode_id=None):
        return Count()

    def step(self, action):
        self.count += 1
        return Count(count=self.count, reward=0.0)

app = create_fastapi_app(Counter, Add, Count, max_concurrent_envs=64)
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
"""
# For each address that it reads, it prints the seconds for one step.
CLIENT = f"""
import asyncio, contextlib, sys, time
from openenv.core import GenericEnvClient

async def play(env):
    for n in range({STEPS}):
        await env.step({{"actions": [{{"type": ("buy", "put_back")[n % 2], "item": "apple"}}]}})

async def measure(url):
    async with contextlib.AsyncExitStack() as stack:
        envs = [await stack.enter_async_context(GenericEnvClient(url)) for _ in range({SESSIONS})]
        await asyncio.gather(*(env.reset() for env in envs))
        started = time.perf_counter()
        await asyncio.gather(*map(play, envs))
        return (time.perf_counter() - started) / {SESSIONS * STEPS}

for url in sys.stdin:
    print(asyncio.run(measure(url.strip())), flush=True)
"""


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def seconds_a_step(client, url):
    print(url, file=client.stdin, flush=True)
    return float(client.stdout.readline())


with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    quiet = os.environ | {"GRADIO_ANALYTICS_ENABLED": "False"}
    peer = spawn([OPENENV_PYTHON, "-c", TRIVIAL, str(port)], env=quiet)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    client = spawn([OPENENV_PYTHON, "-c", CLIENT], **pipes)
    try:
        with serving(EXAMPLES / "memory/market.toml", "--set", "task.max_steps=1000") as server:
            eventually(lambda: listens(port), 120)
            urls = server.url, f"http://127.0.0.1:{port}"
            rounds = [[seconds_a_step(client, url) for url in urls] for _ in range(1 + ROUNDS)][1:]
    finally:
        client.stop()
        peer.stop()
    report = Report("Serving")
    report.add(
        f"a recorded step at {SESSIONS} sessions / a trivial one on OpenEnv's server",
        statistics.median(ours / theirs for ours, theirs in rounds),
        ms(*map(statistics.median, zip(*rounds, strict=True))),
        at_most=1.5,
    )
    report.print()
