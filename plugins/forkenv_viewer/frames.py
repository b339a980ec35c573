"""A run's steps as the page shows them. A frame is what was seen at a step, and what came next."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import attrs

from forkenv import Observation, RecordError, Run, Step
from forkenv.kit import (
    VolatileRules,
    action_text,
    file_digest,
    jsonable,
    observed_request,
    request_passages,
    volatile_rules,
)
from forkenv_viewer import programs
from forkenv_viewer.marks import action_words, elements_of, marks_of
from forkenv_viewer.passages import Passages
from forkenv_viewer.texts import Texts

PHOTOGRAPHS = ("screen", "marked_screen", "camera")
_PICTURES = (*PHOTOGRAPHS, "depth")


def without_blanks(content: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in content.items() if value not in (None, [], {})}


class Frames:
    def __init__(self, run: Run, manifest: Mapping[str, Any]) -> None:
        self.texts = Texts()
        self.passages = Passages(self.texts)
        self.frames: list[dict[str, Any]] = []
        self._run = run
        rules = volatile_rules(run, manifest)
        self._volatile = VolatileRules.of(rules) if rules else None
        self.screen_is_volatile = any(rule.state is None for rule in rules)
        self._has_secrets = "${env:" in str(manifest)
        self._outline: Any = None
        self._steady_state: Any = None

    def add(self, step: Step) -> None:
        state, fired = step.state, step.fired
        steady = state
        if self._volatile and state is not None:
            steady = self._volatile.steady(step.blanked.get("state", state))
        if self.frames:
            self.frames[-1]["next"] = self._turn(step, steady)
        self._steady_state = steady
        true, self._outline = self._seen(step, shown=False)
        shown = self._seen(step, shown=True)[0] if fired else true
        frame = {
            "n": step.number,
            "actor": self._run.actor_of(step.number + 1),
            "true": true,
            "shown": shown if shown != true else None,
            "fired": fired,
            "responses": [self._response(edit) for edit in step.response_edits],
            "settling": None if step.settled else step.settling,
            "waitedFor": step.waited_for,
            "stuck": self._why_not_resumable(step),
        }
        if state is not None:
            frame["state"] = self.texts.add_json(state)
            if self._volatile:
                frame["steady"] = self.texts.add_json(steady)
        self.frames.append(without_blanks(frame))

    def _turn(self, step: Step, steady_state: Any) -> dict[str, Any]:
        asked, executed, notes = step.asked, step.executed, step.notes
        if "model" in notes:
            notes.pop("messages", None)  # The provider's own form of "text" and the actions.
        elements = elements_of(step, self._outline)
        turn: dict[str, Any] = {
            "actor": step.actor,
            "asked": _in_words(asked),
            "marks": marks_of(executed),
            "elements": [without_blanks(attrs.asdict(element)) for element in elements],
            "refused": [str(result["error"]) for result in step.results if not result["ok"]],
            "told": [told for told in map(_beside_the_outcome, step.results) if told],
            "reward": step.reward or None,
            "notes": notes,
            "hosts": step.hosts,
            "refusedHosts": step.refused_hosts,
        }
        if self._run.driver in programs.DRIVERS:
            turn["files"] = programs.changed_files(self._steady_state, steady_state)
            turn |= self._of_a_program(step, notes)
        if executed != asked:
            turn["executed"] = _in_words(executed) or ["nothing"]
            turn["fired"] = step.fired
        return without_blanks(jsonable(turn))

    def _of_a_program(self, step: Step, notes: Mapping[str, Any]) -> dict[str, Any]:
        asked = step.asked
        if said := programs.reply_of(step):
            return {
                "reply": self.passages.add(said),
                "asked": [action_text(action) for action in asked],
                "notes": {key: notes[key] for key in notes if key not in ("text", "thinking")},
            }
        if not all(action["type"] == "run" for action in asked):
            return {}
        commands = {"commands": [action["command"] for action in asked]}
        # The observation says how the last command ended.
        return commands if len(asked) > 1 else commands | {"told": []}

    def _seen(self, step: Step, shown: bool) -> tuple[dict[str, Any], Any]:
        """An observation, and its outline. Equal `look`s mean that only volatile parts differ."""
        try:
            observation = step.shown if shown else step.observation | self._run.inbox(step)
        except RecordError as error:
            return {"problem": str(error)}, None
        words = {name: value for name, value in observation.items() if name not in _PICTURES}
        seen: dict[str, Any] = {}
        listed = dict(words)
        if self._run.driver in programs.DRIVERS and isinstance(words.get("structured"), dict):
            seen["ending"] = programs.ending_words(listed.pop("structured"))
            if body := observed_request(words):
                seen["request"] = self.passages.add_request(body)
                # The ids of a session and its messages differ from run to run, and say nothing.
                said = [(one.part, one.tool, one.text, one.data) for one in request_passages(body)]
                words["structured"] = [body.get("model"), said]
        seen["texts"] = [self._text(*item) for item in listed.items()]
        digests: list[str] = []
        if len(words) < len(observation):
            try:
                seen["pictures"], digests = self._pictures(step, observation, shown)
            except RecordError as error:
                seen["problem"] = str(error)
            else:
                if not seen["pictures"]:
                    seen["problem"] = "Pictures were not recorded."
        compared = words | self._without_volatile_elements(step, words, shown)
        look = [self._volatile.steady(v) if self._volatile else v for v in compared.values()]
        look += digests
        seen["look"] = hashlib.sha256(ascii(look).encode()).hexdigest()[:10]
        return without_blanks(seen), words.get("accessibility")

    def _without_volatile_elements(
        self, step: Step, words: Observation, shown: bool
    ) -> Observation:
        """The driver wrote these from the true page, so they do not stand for an edited text."""
        blanked = {name: value for name, value in step.blanked.items() if name in words}
        if not (shown and blanked):
            return blanked
        true = step.observation
        return {name: value for name, value in blanked.items() if words[name] == true[name]}

    def _text(self, name: str, value: Any) -> tuple[str, int, bool]:
        if isinstance(value, str):
            return name, self.texts.add(value), False
        return name, self.texts.add_json(value), True

    def _pictures(
        self, step: Step, observation: Observation, shown: bool
    ) -> tuple[dict[str, str | int], list[str]]:
        """Each picture's file in the run, or the number of its address; and digests to compare."""
        pictures: dict[str, str | int] = {}
        digests = []
        for name in PHOTOGRAPHS:
            if name in observation and (file := step.picture(name, shown)):
                pictures[name] = file.relative_to(self._run.path).as_posix()
                was_edited = shown and file != step.picture(name)
                if was_edited or not self.screen_is_volatile:
                    digests.append(file_digest(file))
        if observation.get("depth") is not None:
            from forkenv_viewer.depth import depth_address  # Only robots pay for numpy.

            pictures["depth"] = self.texts.add(depth_address(observation["depth"]))
        return pictures, digests

    def _response(self, edit: Any) -> dict[str, Any]:
        response = {"url": edit.url, "status": edit.status, "isHtml": "html" in edit.content_type}
        if self._has_secrets:  # The record masks secrets in text, and a body is bytes.
            return response | {"withheld": True}
        for name, body in (("true", edit.original_body), ("edited", edit.body)):
            if body is not None:
                response[name] = self.texts.add(body.decode(edit.charset, "replace"))
        return response

    def _why_not_resumable(self, step: Step) -> str | None:
        try:
            return self._run.why_not_resumable(step)
        except RecordError as error:
            return str(error)


def _beside_the_outcome(result: Mapping[str, Any]) -> dict[str, Any]:
    """What an agent is told of an action, such as a user's reply or a download."""
    return {key: value for key, value in result.items() if key not in ("ok", "error")}


def _in_words(actions: list[dict[str, Any]]) -> list[str]:
    return [action_words(action) for action in actions]
