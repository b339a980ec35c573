"""A step on `forkenv serve`, beside the same step on OpenEnv's own server.

OpenEnv's real client drives both, from one process, with 32 sessions stepping at once. Each side
plays the market task on the in-memory driver, and records every step: the peer through a small
OpenEnv environment around `from_config`. The floor is OpenEnv's server adding one to a number.
"""

import contextlib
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
MARKET = EXAMPLES / "memory/market.toml"
PEER = """
import sys, uvicorn
from forkenv import from_config
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app

class Play(Action):
    actions: list

class Seen(Observation):
    structured: dict = {}
    text: str = ""
    info: dict = {}

class Counter(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    count = 0
    state = property(lambda self: State(step_count=self.count))

    def reset(self, seed=None, episode_id=None):
        return Seen()

    def step(self, action):
        self.count += 1
        return Seen(structured={"count": self.count}, reward=0.0)

class Market(Counter):
    def reset(self, seed=None, episode_id=None):
        self.env = from_config(sys.argv[2], overrides={"task": {"max_steps": 1000}})
        return Seen(**self.env.reset(seed))

    def step(self, action):
        observation, reward, done, info = self.env.step(action.actions)
        return Seen(**observation, reward=reward, done=done, info=info)

    def close(self):
        if hasattr(self, "env"):
            self.env.close()

app = create_fastapi_app(Market if sys.argv[2:] else Counter, Play, Seen, max_concurrent_envs=64)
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


def peer(stack, *manifest):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = os.environ | {"GRADIO_ANALYTICS_ENABLED": "False"}
    stack.callback(spawn([OPENENV_PYTHON, "-c", PEER, str(port), *manifest], env=quiet).stop)
    eventually(lambda: listens(port), 120)
    return f"http://127.0.0.1:{port}"


with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
    os.chdir(scratch)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    stack.callback((client := spawn([OPENENV_PYTHON, "-c", CLIENT], **pipes)).stop)
    server = stack.enter_context(serving(MARKET, "--set", "task.max_steps=1000"))
    urls = server.url, peer(stack, MARKET), peer(stack)
    rounds = [[seconds_a_step(client, url) for url in urls] for _ in range(1 + ROUNDS)][1:]
ours, same, trivial = zip(*rounds, strict=True)
report = Report(f"Serving {SESSIONS} sessions")
for work, theirs, target in (("the same", same, 1.5), ("a trivial one", trivial, None)):
    report.add(
        f"a recorded step / {work} on OpenEnv's server",
        statistics.median(a / b for a, b in zip(ours, theirs, strict=True)),
        ms(statistics.median(ours), statistics.median(theirs)),
        at_most=target,
    )
report.print()
