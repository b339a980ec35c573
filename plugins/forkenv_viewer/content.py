"""All that the page holds of one run: an entry for its lists, and the content that it opens."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv import ForkenvError, RecordError, Result, Run, load_run
from forkenv.kit import brief, jsonable
from forkenv_viewer.frames import Frames, without_blanks

_COMPARISONS = ("contains", "says", "matches", "at_least", "at_most")


@attrs.frozen
class RunContent:
    entry: dict[str, Any]
    json: str


def read_run(folder: Path) -> RunContent:
    """A run that is damaged still has both, and they say what is wrong."""
    try:
        entry, content = _read(load_run(folder))
    except (ForkenvError, OSError, RecursionError, LookupError) as error:
        entry, content = {"status": "damaged", "problems": 1}, {"problems": [str(error)]}
    content["problems"] = [text.replace(f"{folder}/", "") for text in content["problems"]]
    return RunContent(without_blanks(entry), json.dumps(content, separators=(",", ":")))


def recorded_result(run: Run) -> tuple[Result | None, bool]:
    """The result if it can be read, and whether it and the log are whole."""
    try:
        result = run.result
    except RecordError:
        return None, False
    try:
        if result and (run.steps or result.steps):
            run.step()  # It raises if the log was cut short.
    except RecordError:
        return result, False
    return result, True


def _read(run: Run) -> tuple[dict[str, Any], dict[str, Any]]:
    manifest, problems = run.manifest, run.problems()
    result, is_whole = recorded_result(run)
    frames = Frames(run, manifest)
    try:
        for step in run.steps:
            frames.add(step)
    except RecordError:  # It is among the problems.
        is_whole = False
    status = result.status if result else "killed"  # Or it still runs, as the caller finds out.
    entry = {
        "id": run.id,
        "task": run.task_id,
        "condition": run.condition,
        "seed": str(run.seed),  # JavaScript would round a long one.
        "agent": _agent(frames.frames),
        "status": status if is_whole else "damaged",
        "problems": len(problems) or None,
        "first": run.steps.first,
        "last": frames.frames[-1]["n"] if frames.frames else None,
        "parent": attrs.asdict(run.parent) if run.parent else None,
    }
    content = {
        "instruction": run.instruction,
        "trueInstruction": None
        if run.true_instruction == run.instruction
        else run.true_instruction,
        "driver": run.driver,
        "machine": _machine(manifest),
        "proof": run.header.proof,
        "problems": problems,
        "frames": frames.frames,
        "screenIsVolatile": frames.screen_is_volatile,
        "texts": frames.texts.stored,
        "passages": frames.passages.stored,
        "actors": _actors(run, manifest),
        "declaredState": _declared_state(manifest.get("environment", {})),
        "declaredAgent": manifest.get("agent", {}).get("type"),
        "manifestFolder": str(Path(dict(run.header.origins)[()]).parent),
        "ground": _ground(run, manifest),
    }
    if result:
        entry |= jsonable({"reward": result.reward, "measures": result.measures})
        # An episode that broke or was closed never had the chance to fire them all.
        is_over = status not in ("error", "closed")
        entry |= {"cause": result.error, "neverFired": result.never_fired if is_over else None}
        checks = _explained(result.checks, manifest.get("task", {}).get("verify", []))
        content["result"] = jsonable(attrs.asdict(result) | {"checks": checks})
    return entry, content


def _declared_state(environment: Mapping[str, Any]) -> list[str]:
    """The keys of the state that the manifest fills. The last two are a browser's."""
    probes = [*environment.get("state_commands", ()), *environment.get("state_folders", ())]
    return [*probes, "server", "custom"]


def _machine(manifest: Mapping[str, Any]) -> str | None:
    machine = manifest.get("environment", {}).get("machine", "local")
    name = machine.get("type") if isinstance(machine, Mapping) else machine
    return None if name == "local" else name


def _agent(frames: list[dict[str, Any]]) -> str | None:
    """The first that played; with several actors, that of each."""
    first: dict[str | None, str] = {}
    for turn in (frame.get("next", {}) for frame in frames):
        notes = turn.get("notes", {})
        for name in (notes.get("model"), notes.get("agent")):
            if name and isinstance(name, str):
                first.setdefault(turn.get("actor"), name)
    return ", ".join(dict.fromkeys(first[actor] for actor in sorted(first, key=str))) or None


def _actors(run: Run, manifest: Mapping[str, Any]) -> list[dict[str, str | None]]:
    """Each one's own instruction, and all that it was told if an intervention changed that."""
    actors = []
    for table in manifest.get("actors", ()):
        own, told = table.get("instruction", ""), run.actor_instructions.get(table["name"])
        is_true = told == f"{run.true_instruction}\n\n{own}".strip()
        actors.append({"name": table["name"], "own": own, "told": None if is_true else told})
    return actors


def _explained(checks: list[dict[str, Any]], tables: list[Any]) -> list[dict[str, Any]]:
    """A check that its author did not name is called by what it asks for."""
    if len(checks) != len(tables):
        return checks
    return [
        check if "name" in table else check | {"name": _question(table, check["passed"])}
        for check, table in zip(checks, tables, strict=True)
    ]


def _question(table: Mapping[str, Any], passed: bool) -> str:
    if table == {"type": "driver"}:
        return "the driver's own verdict"
    words = [str(table["type"])]
    for key, value in table.items():
        if key in ("path", "run", "function"):
            words.insert(1, str(value))
        elif key == "equals" and passed:  # The detail gives the value.
            words.append("is as expected")
        elif key in _COMPARISONS and passed:  # The detail of a failure gives the comparison.
            words.append(f"{key.replace('_', ' ')} {brief(value, 60)}")
    return " ".join(words)


def _ground(run: Run, manifest: Mapping[str, Any]) -> Any:
    """What a robot's map shows beside its path."""
    if run.driver != "cadenza":
        return None
    options = manifest["environment"].get("options", {})
    return jsonable({key: options.get(key) for key in ("scene", "goal", "xml_path")})
