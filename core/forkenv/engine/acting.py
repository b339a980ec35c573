"""Performing the actions of one step, and telling the caller what came of them."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from typing import Any

import attrs

from forkenv.actions.common import AskUser, Done, SendMessage
from forkenv.actions.input import KeyUp
from forkenv.actions.space import Action, is_for_agents
from forkenv.contract.intervention import Veto
from forkenv.contract.observation import editable
from forkenv.contract.records import Acting, Beginning, Message, Progress
from forkenv.contract.result import Result
from forkenv.contract.user import Asking, Exchange
from forkenv.contract.values import ActionResult, Settling
from forkenv.plumbing.errors import Forfeit, UserError, brief, describe
from forkenv.world.live import LiveWorld
from forkenv.world.verifiers_world import VerifiersWorld

_NOT_PLAYED = "not played, since an earlier action of this step failed"


@attrs.define
class Batch:
    """The actions of one step, and what came of them. A vetoed one is not executed."""

    asked: list[Action] = attrs.field(factory=list)
    notes: Mapping[str, Any] | None = None
    stops_on_failure: bool = False
    actor: str | None = None
    executed: list[Action] = attrs.field(factory=list)
    targets: list[Any] = attrs.field(factory=list)
    outcomes: list[ActionResult] = attrs.field(factory=list)
    exchanges: list[Exchange] = attrs.field(factory=list)
    done: Done | None = None
    _started: float = attrs.field(factory=time.perf_counter)

    def start_clock(self) -> None:
        self._started = time.perf_counter()

    @property
    def took_s(self) -> float:
        """The time since the step began, less that which the simulated user took."""
        return time.perf_counter() - self._started

    @property
    def reward(self) -> float | None:
        rewards = [float(one.reward) for one in self.outcomes if one.reward is not None]
        return sum(rewards) if rewards else None

    def perform(
        self,
        planned: list[Action | Veto],
        world: LiveWorld,
        beginning: Beginning,
        before: Progress,
        hurried: bool,
    ) -> None:
        """Stops early at `done`, and if the world ends the episode."""
        time_left = (world.task.timeout_s or float("inf")) - before.elapsed_s
        has_failed = False
        world.begin_step(before.step + 1)
        for action in planned:
            has_failed = has_failed or any(not last.ok for last in self.outcomes[-1:])
            if isinstance(action, Veto):
                self.outcomes.append(ActionResult(ok=False, error=action.reason))
                continue
            # A key that is left down would spoil every later step.
            if has_failed and self.stops_on_failure and not isinstance(action.value, KeyUp):
                self.outcomes.append(ActionResult(ok=False, error=_NOT_PLAYED))
                continue
            self.executed.append(action)
            self.targets.append(None)
            if isinstance(action.value, AskUser):
                outcome = self._ask_user(action.value.question, world, beginning, before)
            else:
                outcome = world.perform(action, time_left - self.took_s, hurried=hurried)
            self.targets[-1] = outcome.target
            # A result would give an intervention's own action away.
            if is_for_agents(type(action.value)) or any(a.name == action.name for a in self.asked):
                self.outcomes.append(outcome)
            self.done = action.value if isinstance(action.value, Done) else None
            if self.done or outcome.terminated:
                break

    def after(self, before: Progress) -> Progress:
        reward = self.reward
        return Progress(
            step=before.step + 1,
            elapsed_s=before.elapsed_s + self.took_s,
            reward=before.reward if reward is None else (before.reward or 0.0) + reward,
            terminated=any(one.terminated for one in self.outcomes),
            conversation=(*before.conversation, *self.exchanges),
            messages=(*before.messages, *self._messages(before.step + 1)) if self.actor else (),
        )

    def results(self) -> list[dict[str, Any]]:
        return [{"ok": bool(one.ok), "error": one.error, **one.info} for one in self.outcomes]

    def as_recorded(self, reason: str | None) -> Acting:
        return Acting(
            asked=[action.to_dict() for action in self.asked],
            executed=[action.to_dict() for action in self.executed],
            targets=self.targets,
            results=self.results(),
            reward=self.reward or 0.0,
            reason=reason,
            notes=self.notes,
            actor=self.actor,
        )

    def _messages(self, step: int) -> list[Message]:
        assert self.actor
        sent = [one.value for one in self.executed if isinstance(one.value, SendMessage)]
        return [Message(step, self.actor, one.to, one.text) for one in sent]

    def _ask_user(
        self, question: str, world: LiveWorld, beginning: Beginning, before: Progress
    ) -> ActionResult:
        assert world.plan.user
        asked_at = time.perf_counter()
        asking = Asking(
            question=question,
            conversation=(*before.conversation, *self.exchanges),
            instruction=beginning.true_instruction,
            step=before.step + 1,
            seed=beginning.seed,
            parameters=editable(world.task.parameters),
        )
        try:
            with contextlib.closing(VerifiersWorld(world)) as theirs:
                reply = world.plan.user.reply(attrs.evolve(asking, world=theirs))
        except Forfeit:
            raise
        except Exception as error:
            raise UserError(
                f"the simulated user could not reply at step {asking.step}: {describe(error)}"
            ) from error
        exchange = reply if isinstance(reply, Exchange) else Exchange(question, reply)
        if not isinstance(exchange.reply, str):
            raise UserError(f"the simulated user replied {brief(reply)}, which is not text")
        self.exchanges.append(exchange)
        self._started += time.perf_counter() - asked_at
        return ActionResult(info={"reply": exchange.reply})


def step_info(
    step: int, results: list[dict[str, Any]], settling: Settling, result: Result | None
) -> dict[str, Any]:
    last = results[-1] if results else {"ok": True, "error": None}
    info: dict[str, Any] = {
        "step": step,
        "action_result": next((one for one in results if not one["ok"]), last),
        "action_results": results,
        "settling": settling.how,
    }
    if settling.what:
        info["waited_for"] = settling.what
    if result:
        info |= {
            "reason": result.reason,
            "verifier": {"passed": result.passed, "score": result.score, "checks": result.checks},
            "measures": result.measures,
            "never_fired": result.never_fired,
        }
    return info
