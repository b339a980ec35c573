"""A batch's folder as the page shows it. `forkenv blame` writes such a folder too."""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from forkenv import PluginError
from forkenv.kit import load_plugin
from forkenv_viewer.discovery import being_written
from forkenv_viewer.frames import without_blanks

Entry = dict[str, Any]

_OUTCOME_KEYS = ("task", "seed", "condition", "status", "run_dir")
_SUMMARY_KEYS = ("conditions", "differences", "episodes")
_BLAME_KEYS = ("run_id", "step", "rates", "episodes")
_BLAME_EPISODE = re.compile(r"step-\d+\.\d+")
_RUN_AGAIN = "Run the same command again to finish it."


class Study:
    """`name` is the folder's path as the page gives it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self._folder = folder
        self._notices: list[str] = []
        self._header = self._read(folder / "batch.json", ("facts",)) or {}
        files = sorted(folder.glob("outcomes/[!.]*.json"))
        outcomes = {file.stem: self._read(file, _OUTCOME_KEYS) for file in files}
        self._outcomes = {stem: outcome for stem, outcome in outcomes.items() if outcome}

    def run_folders(self) -> list[Path]:
        """Those of its outcomes, as far as they are still there."""
        names = {posixpath.basename(outcome["run_dir"]) for outcome in self._outcomes.values()}
        folders = (self._folder / "runs" / name for name in sorted(names - {".."}))
        return [one for one in folders if (one / "run.json").exists() and not one.is_symlink()]

    def facts_and_outcomes(self) -> tuple[Any, list[Entry]]:
        return self._header.get("facts", {}), list(self._outcomes.values())

    @property
    def is_blame(self) -> bool:
        return any(_BLAME_EPISODE.fullmatch(stem) for stem in self._outcomes)

    def claim(self, entries: dict[str, Entry]) -> None:
        """Tell each of its runs' entries what the batch knows, and add those that left no run."""
        for outcome in self._outcomes.values():
            path = self._path_of(outcome["run_dir"])
            _apply(outcome, entries.setdefault(path, {}))
            entries[path]["study"] = self.name
        runs_folder = self._path_of("runs")
        for path, entry in entries.items():
            if "study" not in entry and posixpath.dirname(path) == runs_folder:
                entry |= {"study": self.name, "uncounted": self._why_uncounted(path)}

    def content(self) -> dict[str, Any]:
        found: dict[str, Any]
        if self.is_blame:
            found = {"kind": "blame", "blame": self._blame()}
        else:
            found = {"kind": "batch", "summary": self._summary()}
        if isinstance(options := self._header.get("agent_options"), list):
            found["options"] = list(map(str, options))
        return without_blanks({"path": self.name, **found, "notices": self._notices})

    def _blame(self) -> Entry | None:
        if not (self._folder / "blame.json").exists():
            self._notices.append(self._why_unfinished("It has no result yet"))
            return None
        figures, lacking = self._stored("blame.json", _BLAME_KEYS)
        if figures and lacking:
            self._notices.append(f"Its figures leave out {lacking} of the episodes here.")
        return figures

    def _summary(self) -> Entry | None:
        """The batch's own if that covers every outcome, or else worked out by the batch's code."""
        summary, lacking = self._stored("summary.json", _SUMMARY_KEYS)
        if summary is None or lacking:
            try:
                summarise = load_plugin("statistics", "summarise")
                summary = summarise(self._header.get("plan", {}), list(self._outcomes.values()))
            except (PluginError, ValueError) as error:
                self._notices.append(f"Its figures cannot be worked out: {error}")
                return None
            del summary["episodes"]
            if "plan" not in self._header:
                self._notices.append(self._why_unfinished("Episodes may be missing"))
        if missing := sum(row.get("missing", 0) for row in summary["conditions"]):
            planned = missing + len(self._outcomes)
            self._notices.append(
                self._why_unfinished(f"It lacks {missing} of its {planned} episodes")
            )
        return summary

    def _why_unfinished(self, lack: str) -> str:
        if being_written([self._folder / ".lock"]):
            return f"{lack}: it was still running when the page was made."
        return f"{lack}: it was stopped, or runs on another machine. {_RUN_AGAIN}"

    def _stored(self, name: str, keys: tuple[str, ...]) -> tuple[Entry | None, int]:
        """The figures without their list of episodes, and how many outcomes that list lacks."""
        file = self._folder / name
        if not file.exists() or not (figures := self._read(file, keys)):
            return None, 0
        counted = {str(episode.get("run_dir")) for episode in figures.pop("episodes")}
        return figures, sum(one["run_dir"] not in counted for one in self._outcomes.values())

    def _read(self, file: Path, keys: tuple[str, ...]) -> dict[str, Any] | None:
        try:
            if file.is_symlink():
                raise ValueError("it is a link, and may lead anywhere")
            content: dict[str, Any] = json.loads(file.read_bytes(), parse_constant=lambda _: None)
            _check(content, keys)
        except (ValueError, OSError, RecursionError) as error:
            name = os.path.relpath(file, self._folder)
            self._notices.append(f"{name} is damaged ({error}).")
            return None
        return content

    def _path_of(self, run_dir: str) -> str:
        return posixpath.normpath(posixpath.join(self.name, run_dir))

    def _why_uncounted(self, path: str) -> str:
        """A later attempt's folder has the first one's name, and ".2", ".3" and so on."""
        name = posixpath.basename(path)
        first, _, number = name.rpartition(".")
        attempt = 1
        if name not in self._outcomes and first in self._outcomes and number.isdecimal():
            name, attempt = first, int(number)
        if outcome := self._outcomes.get(name):
            counted = posixpath.basename(outcome["run_dir"]).removeprefix(name).lstrip(".")
            if counted.isdecimal() and attempt < int(counted):
                return "earlier attempt"
        return "no outcome"


def agent_comparisons(studies: Sequence[Study]) -> list[Entry]:
    """Each batch against the first before it from which only its agent differs."""
    batches = [study for study in studies if not study.is_blame]
    comparisons = []
    for number, batch in enumerate(batches):
        for baseline in batches[:number]:
            # A batch that is damaged says so itself, and without the extra there are no figures.
            with contextlib.suppress(PluginError, ValueError):
                both = [baseline.facts_and_outcomes(), batch.facts_and_outcomes()]
                if found := load_plugin("statistics", "compare")(both):
                    comparisons.append(found | {"study": batch.name, "baseline": baseline.name})
                    break
    return comparisons


def _check(content: Any, keys: tuple[str, ...]) -> None:
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    for key in keys:
        if key not in content:
            raise ValueError(f'it has no "{key}"')
        value = content[key]
        is_table = isinstance(value, list) and all(isinstance(row, dict) for row in value)
        if key in ("conditions", "differences", "episodes", "rates") and not is_table:
            raise ValueError(f'"{key}" is not a list of objects')
        if key in ("task", "condition", "status", "run_dir") and not isinstance(value, str):
            raise ValueError(f'"{key}" is not text')
    rows = content["conditions"] if "conditions" in keys else ()
    if any(type(row.get("missing", 0)) is not int for row in rows):
        raise ValueError('"missing" is not a number')


def _apply(outcome: Mapping[str, Any], entry: Entry) -> None:
    if "parent" in entry:
        entry["agentSeed"] = str(outcome["seed"])
    if "id" not in entry:  # There is no run that could tell.
        entry |= {"task": outcome["task"], "seed": str(outcome["seed"])}
        entry |= without_blanks({key: outcome.get(key) for key in ("reward", "measures")})
    entry["condition"] = outcome["condition"]
    if outcome.get("error"):
        entry |= {"status": "error", "cause": str(outcome["error"])}
        entry.pop("neverFired", None)
    elif "status" not in entry:
        entry |= {"status": outcome["status"], "cause": "Its run folder is gone."}
    if entry["status"] != outcome["status"]:
        entry["counted"] = outcome["status"]
