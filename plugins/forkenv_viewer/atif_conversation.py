"""An installed agent's run as ATIF's steps. Each request adds only what is new in it."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterator, Sequence
from typing import Any

from forkenv import Observation, Step
from forkenv.kit import Passage, jsonable, observed_request, request_passages
from forkenv_viewer.programs import reply_of

Json = dict[str, Any]


class Conversation:
    def __init__(self) -> None:
        self.steps: list[Json] = []
        self.tools: dict[str, Json] = {}
        self._known = collections.Counter[object]()
        self._in_request = collections.Counter[object]()
        self._unanswered: dict[str | None, Json] = {}
        """For each call without a result yet, the step that made it."""

    def add_reply(self, step: Step, facts: Json) -> None:
        """`facts` are the step's other keys, such as its metrics."""
        said = reply_of(step)
        turn = {"source": "agent", "message": "", **facts}
        if not said:  # An error, or the events of a stream.
            turn["extra"] |= {"asked": step.asked}
        for passage in said:
            self._say(turn, passage)
        self.steps.append(turn)
        self._known |= self._in_request + collections.Counter(map(_identity, said))

    def add_request(self, step: Step) -> None:
        sent = _passages(step.shown)
        true = _passages(step.observation) if step.fired else sent
        if [one.part for one in true] != [one.part for one in sent]:
            true = sent  # They cannot be paired.
        copied: Json | None = None
        for at in self._new_in(sent):
            passage = sent[at]
            extra = {} if true[at].text == passage.text else {"true": true[at].text}
            if passage.part in ("assistant", "thinking", "tool_calls"):
                if copied is None:
                    copied = {"source": "agent", "message": "", "is_copied_context": True}
                    self.steps.append(copied)
                self._say(copied, passage)
                if extra:
                    copied["extra"] = extra
                continue
            copied = None
            if passage.part == "tools":
                self._define(passage, extra)
            elif passage.part == "tool_results":
                self._answer(passage, extra)
            else:
                self._tell(passage.part, passage.text, extra | {"step": step.number})

    def _new_in(self, passages: Sequence[Passage]) -> Iterator[int]:
        """Counted, so that a second "Go on" is new although the first has been told."""
        self._in_request = collections.Counter()
        for at, key in enumerate(map(_identity, passages)):
            self._in_request[key] += 1
            if self._in_request[key] > self._known[key]:
                yield at
        self._known |= self._in_request

    def _say(self, turn: Json, passage: Passage) -> None:
        if passage.part == "tool_calls":
            call = {"tool_call_id": passage.call_id or "", "function_name": passage.tool or ""}
            turn.setdefault("tool_calls", []).append(call | {"arguments": passage.data})
            self._unanswered[passage.call_id] = turn
        else:
            key = "reasoning_content" if passage.part == "thinking" else "message"
            turn[key] = "\n\n".join(filter(None, [turn.get(key), passage.text]))

    def _answer(self, passage: Passage, extra: Json) -> None:
        if turn := self._unanswered.pop(passage.call_id, None):
            result: Json = {"source_call_id": passage.call_id, "content": passage.text}
            results = turn.setdefault("observation", {"results": []})["results"]
            results.append(result | {"extra": extra} if extra else result)
        else:  # The program or an intervention has rewritten an earlier result.
            self._tell("system", passage.text, extra | {"result_of": passage.call_id})

    def _define(self, passage: Passage, extra: Json) -> None:
        name = passage.tool or ""
        if name not in self.tools:
            about = {"name": name, "description": passage.text, "parameters": passage.data}
            self.tools[name] = {"type": "function", "function": about, **extra}
        else:
            self._tell("system", passage.text, extra | {"description_of": name})

    def _tell(self, source: str, text: str, extra: Json) -> None:
        self.steps.append({"source": source, "message": text, "extra": extra})


def _passages(observation: Observation) -> list[Passage]:
    return request_passages(observed_request(observation) or {})


def _identity(passage: Passage) -> object:
    if passage.part == "tools":  # Those of two namespaces may share a name.
        return passage.part, passage.tool, passage.text
    data = json.dumps(jsonable(passage.data), sort_keys=True)
    return passage.part, passage.call_id, passage.text, data
