"""A batch's folder as the page shows it. `forkenv blame` writes such a folder too."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forkenv_viewer.frames import without_blanks

Entry = dict[str, Any]

_OUTCOME_KEYS = ("task", "seed", "condition", "status", "run_dir")
_SUMMARY_KEYS = ("conditions", "differences", "episodes")
_BLAME_KEYS = ("run_id", "step", "rates", "episodes")
_BLAME_EPISODE = re.compile(r"step-\d+\.\d+")
_RUN_AGAIN = "Run the same command again to finish it and write its figures."


class Study:
    """`name` is the folder's path as the page gives it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self._folder = folder
        self._notices: list[str] = []
        files = sorted(folder.glob("outcomes/[!.]*.json"))
        outcomes = {file.stem: self._read(file, _OUTCOME_KEYS) for file in files}
        self._outcomes = {stem: outcome for stem, outcome in outcomes.items() if outcome}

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
        if any(_BLAME_EPISODE.fullmatch(stem) for stem in self._outcomes):
            found = {"kind": "blame", "blame": self._current("blame.json", _BLAME_KEYS)}
        else:
            found = {"kind": "batch", "summary": self._current("summary.json", _SUMMARY_KEYS)}
        return without_blanks({"path": self.name, **found, "notices": self._notices})

    def _current(self, name: str, keys: tuple[str, ...]) -> dict[str, Any] | None:
        """The figures, without their list of episodes; None unless they can be believed."""
        file = self._folder / name
        if not file.exists():
            self._notices.append(f"This was stopped, or is still running. {_RUN_AGAIN}")
            return None
        if not (figures := self._read(file, keys)):
            self._notices[-1] += f" {_RUN_AGAIN}"
            return None
        counted = {episode.get("run_dir") for episode in figures.pop("episodes")}
        later = [one for one in self._outcomes.values() if one["run_dir"] not in counted]
        if later and name == "blame.json":
            self._notices.append(f"Its figures leave out {len(later)} of the episodes here.")
        elif later:
            self._notices.append(
                f"summary.json is out of date: it lacks {len(later)} of the"
                f" {len(self._outcomes)} episodes here, so it is not shown. {_RUN_AGAIN}"
            )
            return None
        return figures

    def _read(self, file: Path, keys: tuple[str, ...]) -> dict[str, Any] | None:
        try:
            if file.is_symlink():
                raise ValueError("it is a link, and may lead anywhere")
            content: dict[str, Any] = json.loads(file.read_bytes(), parse_constant=lambda _: None)
            _check(content, keys)
        except (ValueError, OSError) as error:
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


def _apply(outcome: Mapping[str, Any], entry: Entry) -> None:
    if "parent" in entry:
        entry["agentSeed"] = str(outcome["seed"])
    if "id" not in entry:  # There is no run that could tell.
        entry |= {"task": outcome["task"], "seed": str(outcome["seed"])}
        entry |= without_blanks({key: outcome.get(key) for key in ("reward", "measures")})
    entry["condition"] = outcome["condition"]
    if outcome.get("error"):
        entry |= {"status": "error", "cause": str(outcome["error"])}
    elif "status" not in entry:
        entry |= {"status": outcome["status"], "cause": "Its run folder is gone."}
    if entry["status"] != outcome["status"]:
        entry["counted"] = outcome["status"]
