"""A task's `evaluator`: what it says, and the score that OSWorld would give by it."""

from __future__ import annotations

import inspect
import logging
import statistics
from typing import Any, Literal

import attrs

from forkenv import Verdict, VerifierError, World
from forkenv.kit import brief, structure
from forkenv_osworld.context import Context
from forkenv_osworld.evaluation import getters
from forkenv_osworld.evaluation.metrics import METRICS, RULE_KEYS
from forkenv_osworld.sdk.client import Fetched
from forkenv_osworld.steps import CannotRun, Unsuccessful, run_step

log = logging.getLogger(__name__)

Table = dict[str, Any]
Tables = Table | tuple[Table | None, ...]


@attrs.frozen
class Instruction:
    """A set-up step, as a task file writes it."""

    type: str
    parameters: Table = attrs.field(factory=dict)


@attrs.frozen
class Check:
    metric: str
    getters: tuple[Table, ...]
    """The result's, then the expected value's if there is one."""
    options: Table

    @property
    def is_native(self) -> bool:
        """Whether we have the metric, and know each of its options."""
        ours = METRICS.get(self.metric)
        return bool(ours and self.options.keys() <= inspect.signature(ours).parameters.keys())

    def require_something_to_check(self) -> None:
        """Rules that are empty or misspelt would give every episode the same score."""
        keys, expected = RULE_KEYS.get(self.metric), self.getters[-1]
        if keys and expected["type"] == "rule":
            rules = expected.get("rules")
            if not (isinstance(rules, dict) and any(rules.get(key) for key in keys)):
                raise ValueError(
                    f"{self.metric} has nothing to check: give its rules {' or '.join(keys)}"
                )

    def score(self, context: Context) -> tuple[float, str]:
        result, *expected = self.getters
        try:
            values = [getters.get(context, result)]
        except FileNotFoundError as error:  # How the SDK's getters say that the work is not there.
            return 0.0, f"{self.metric}: {error}"
        for getter in expected:
            values.append(value := getters.get(context, getter))
            if _is_missing(value):
                raise VerifierError(
                    f"{self.metric} has nothing to compare with: {brief(getter)} is missing"
                )
        if self.is_native and not any(isinstance(value, Fetched) for value in values):
            score = float(METRICS[self.metric](*values, **self.options))
        else:
            score = context.start_sdk().run_metric(self.metric, values, self.options)
        found = brief(values[0]).replace(f"{context.folder}/", "")
        return score, f"{self.metric} gave {score:g} for {found}"


@attrs.frozen
class Evaluator:
    func: str | tuple[str, ...]
    result: Tables = ()
    expected: Tables = ()
    options: Tables = ()
    conj: Literal["and", "or"] = "and"
    postconfig: tuple[Instruction, ...] = ()

    def __attrs_post_init__(self) -> None:
        if not self.func:
            raise ValueError("func names no metric")
        self.checks()

    @property
    def is_infeasible(self) -> bool:
        return self.func == "infeasible"

    def checks(self) -> list[Check]:
        if self.is_infeasible:
            return []
        metrics = (self.func,) if isinstance(self.func, str) else self.func
        columns = []
        for key in ("result", "expected", "options"):
            value = getattr(self, key) or (None,) * len(metrics)
            columns.append(value if isinstance(value, tuple) else (value,))
            if len(columns[-1]) != len(metrics):
                raise ValueError(f"func has {len(metrics)} entries, and {key} {len(columns[-1])}")
        checks = []
        for metric, result, expected, options in zip(metrics, *columns, strict=True):
            sources = (result or {}, *filter(None, [expected]))
            if not all(isinstance(source.get("type"), str) for source in sources):
                raise ValueError(f'{metric} needs a result, and each getter needs a "type"')
            checks.append(check := Check(metric, sources, options or {}))
            try:
                if check.is_native:
                    inspect.signature(METRICS[metric]).bind(*sources, **check.options)
            except TypeError as error:
                raise ValueError(f"{metric} does not fit result and expected: {error}") from None
            check.require_something_to_check()
        return checks


def _is_missing(value: Any) -> bool:
    if isinstance(value, Fetched):
        return value.text == "None"
    return value is None or (isinstance(value, list) and None in value)


def without_comments(evaluator: Table) -> Table:
    """JSON has no comments, so authors write keys such as "_note", which OSWorld never reads."""
    known = attrs.fields_dict(Evaluator)
    unread = [key for key in evaluator if key not in known]
    if unexpected := [key for key in unread if not key.startswith("_")]:
        log.warning("An evaluator has keys that OSWorld does not read: %s", ", ".join(unexpected))
    return {key: value for key, value in evaluator.items() if key in known}


def evaluate(world: World, success: bool | None, evaluator: Table) -> Verdict:
    """A `python` verifier. `done` with `success = false` is OSWorld's FAIL."""
    spec, gave_up = structure(evaluator, Evaluator), success is False
    if spec.is_infeasible or gave_up:
        task = "infeasible" if spec.is_infeasible else "feasible"
        agent = "gave up" if gave_up else "did not give up"
        return Verdict(
            spec.is_infeasible and gave_up, detail=f"the task is {task}; the agent {agent}"
        )
    with Context.of(world.as_agent) as context:
        return _judge(spec, context)


def _judge(spec: Evaluator, context: Context) -> Verdict:
    scores, notes = [], []
    for step in spec.postconfig:
        try:
            run_step(context, step.type, step.parameters)
        except CannotRun as error:
            raise VerifierError(f"postconfig: {error}") from None
        except Unsuccessful as error:
            notes.append(f"postconfig: {error}")
    deciding_score = 0 if spec.conj == "and" else 1
    for check in spec.checks():
        score, note = check.score(context)
        scores.append(score)
        notes.append(note)
        if score == deciding_score:  # OSWorld looks no further, and gives that score.
            scores = [score]
            break
    score = statistics.fmean(scores) if spec.conj == "and" else max(scores)
    return Verdict(score >= 1, min(score, 1), "; ".join(notes))
