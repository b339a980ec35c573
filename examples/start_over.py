"""An agent for `forkenv blame` that needs no model. It succeeds until real harm has been done."""

from collections.abc import Mapping
from typing import Any

from forkenv import Agent, Briefing, Observation


class StartOver(Agent):
    """Wherever it takes over, it plays the task's known solution from the beginning."""

    def start(self, briefing: Briefing) -> None:
        self._actions = iter(briefing.solution)

    def act(self, observation: Observation, info: Mapping[str, Any]) -> Any:
        if info.get("action_result", {}).get("dialog"):  # "Leave this half-filled form?"
            return {"type": "answer_dialog", "accept": True}
        return next(self._actions, None)
