"""The environment for asyncio programs."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from forkenv.contract.agent import Turn
from forkenv.contract.result import Result
from forkenv.contract.task import Task
from forkenv.contract.values import Observation, Verdict
from forkenv.engine.agent_loading import AnyAgent
from forkenv.engine.agents import take_turns
from forkenv.engine.awaiting import Awaiter, Cancelled
from forkenv.engine.env import Env
from forkenv.plumbing.errors import Forfeit, NotRunning, expect_argument
from forkenv.proof.proof import Proof
from forkenv.restore.checkpoint import Checkpoint
from forkenv.restore.fork import check_count

T = TypeVar("T")


class AsyncEnv:
    """`AsyncEnv(from_config(...))` has the methods of `Env` as coroutines, and `play`.

    Calls run one after another on the environment's own thread. A cancelled call that has not begun
    never does. One that has begun runs to its end there, so a step is played and recorded whole or
    not at all, and the environment stays usable.
    """

    def __init__(self, env: Env) -> None:
        expect_argument(env, Env, "AsyncEnv takes what from_config returned")
        self._env = env
        self._thread = ThreadPoolExecutor(1, "forkenv-async")
        self._closing: Future[None] | None = None
        self._plays: set[Awaiter] = set()

    async def reset(self, seed: int | None = None) -> Observation:
        return await self._call(self._env.reset, seed)

    async def step(
        self,
        actions: Any = (),
        *,
        mark_done: bool = False,
        settle: bool | None = None,
        notes: Mapping[str, Any] | None = None,
        stop_on_failure: bool = False,
        unrestricted: bool = False,
    ) -> tuple[Observation, float, bool, dict[str, Any]]:
        step = functools.partial(
            self._env.step,
            mark_done=mark_done,
            settle=settle,
            notes=notes,
            stop_on_failure=stop_on_failure,
            unrestricted=unrestricted,
        )
        return await self._call(step, actions)

    async def capture_observation(self) -> Observation:
        return await self._call(self._env.capture_observation)

    async def finish(self, forfeit: Forfeit | None = None) -> Result:
        return await self._call(self._env.finish, forfeit)

    async def validate(self, actions: Any) -> None:
        await self._call(self._env.validate, actions)

    async def evaluate(self) -> Verdict:
        return await self._call(self._env.evaluate)

    async def checkpoint(self) -> Checkpoint:
        return await self._call(self._env.checkpoint)

    async def restore(
        self,
        checkpoint: Checkpoint,
        *,
        verify: bool = True,
        allow_changed_pixels: bool = False,
        write_now: bool = False,
    ) -> Observation:
        restore = functools.partial(
            self._env.restore,
            verify=verify,
            allow_changed_pixels=allow_changed_pixels,
            write_now=write_now,
        )
        return await self._call(restore, checkpoint)

    async def fork(
        self, n: int = 2, *, verify: bool = True, allow_changed_pixels: bool = False
    ) -> list[AsyncEnv]:
        """`n` new environments at this step, restored side by side. The caller closes them."""
        check_count(n)
        point = await self.checkpoint()
        room = self._env._running().world.host.room_for_forks()
        # All are restored now, since `observation` and `proof` could not be awaited later.
        turns = asyncio.Semaphore(n if room is None else max(room, 1))

        async def restore(fork: AsyncEnv) -> None:
            async with turns:
                await fork.restore(point, verify=verify, allow_changed_pixels=allow_changed_pixels)

        forks = [AsyncEnv(self._env._sibling()) for _ in range(n)]
        try:
            await asyncio.gather(*map(restore, forks))
        except BaseException:
            closing = [fork._begin_closing(None) for fork in forks]
            await asyncio.wait([asyncio.wrap_future(one) for one in closing])
            raise
        return forks

    async def play(
        self,
        agent: AnyAgent = None,
        *,
        history: Sequence[Turn] = (),
        seed: int | None = None,
    ) -> Result:
        """As `forkenv.play`. An `async def` agent runs on the caller's loop, and is cancelled too.

        After a cancellation no further step begins, and the episode can be continued.
        """
        awaiter = Awaiter(asyncio.get_running_loop())
        self._plays.add(awaiter)
        try:
            await self._call(take_turns, self._env, agent, history, seed, awaiter)
        except Cancelled:
            if self._closing:
                raise NotRunning("this environment was closed while an agent played") from None
            raise asyncio.CancelledError from None
        except asyncio.CancelledError:
            awaiter.cancel()
            raise
        finally:
            self._plays.discard(awaiter)
        return await self.finish()

    async def add_secret(self, name: str) -> None:
        """Keep this environment variable's value out of the record from now on."""
        await self._call(self._env.add_secret, name)

    async def call(self, function: Callable[[Env], T]) -> T:
        """Call a function with the `Env` inside, on its thread. This is the way to `world`."""
        return await self._call(function, self._env)

    async def close(self) -> None:
        """Wait for a call that is under way, and close. Cancelling this does not stop it."""
        await asyncio.shield(asyncio.wrap_future(self._begin_closing(None)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await asyncio.shield(asyncio.wrap_future(self._begin_closing(error)))

    @property
    def task(self) -> Task:
        return self._env.task

    @property
    def manifest(self) -> dict[str, Any]:
        return self._env.manifest

    @property
    def conditions(self) -> dict[str, dict[str, str]]:
        return self._env.conditions

    @property
    def files(self) -> dict[Path, str]:
        return self._env.files

    @property
    def inspect_only(self) -> str | None:
        return self._env.inspect_only

    @property
    def capabilities(self) -> frozenset[str]:
        return self._env.capabilities

    @property
    def modalities(self) -> tuple[str, ...]:
        return self._env.modalities

    @property
    def action_types(self) -> Mapping[str, type]:
        return self._env.action_types

    @property
    def all_action_types(self) -> Mapping[str, type]:
        return self._env.all_action_types

    @property
    def instruction(self) -> str:
        return self._env.instruction

    @property
    def actors(self) -> tuple[str, ...]:
        return self._env.actors

    @property
    def actor(self) -> str | None:
        return self._env.actor

    @property
    def observation(self) -> Observation:
        return self._env.observation

    @property
    def seed(self) -> int | None:
        return self._env.seed

    @property
    def step_count(self) -> int:
        return self._env.step_count

    @property
    def done(self) -> bool:
        return self._env.done

    @property
    def result(self) -> Result | None:
        return self._env.result

    @property
    def proof(self) -> Proof | None:
        return self._env.proof

    @property
    def run_dir(self) -> Path | None:
        return self._env.run_dir

    async def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._closing:
            raise NotRunning("this environment is closed")
        return await asyncio.wrap_future(self._thread.submit(function, *arguments))

    def _begin_closing(self, error: BaseException | None) -> Future[None]:
        if self._closing is None:
            for awaiter in self._plays:
                awaiter.cancel()
            self._closing = self._thread.submit(self._env.__exit__, None, error, None)
            self._thread.shutdown(wait=False)
        return self._closing
