"""Write a page for a run, a batch or any folder of runs. It opens from disk, with no network."""

from __future__ import annotations

import argparse
import base64
import hashlib
import json
import os
import re
import string
import sys
import webbrowser
from importlib import resources
from pathlib import Path
from typing import Any

from forkenv import ForkenvError, InputError, Run, load_run
from forkenv.kit import write_whole
from forkenv_viewer.content import RunContent


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="RUN_OR_BATCH", help="every run below is shown"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: view.html in that folder"
    )
    parser.add_argument("--open", action="store_true", help="open the page in your browser")


def run(arguments: argparse.Namespace) -> int:
    page = write_page(arguments.folder, arguments.out)
    print(page)
    if arguments.open:
        webbrowser.open(page.as_uri())
    return 0


def write_page(folder: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Write the page, and return its path. It refers to the runs' frames where they lie."""
    root = Path(os.path.abspath(folder))
    page = Path(os.path.abspath(out or root / "view.html"))
    contents = [RunContent(found, page.parent) for found in _runs_below(root)]
    summary, batch = root / "summary.json", None
    if summary.is_file() and not summary.is_symlink() and (root / "batch.json").exists():
        batch = json.loads(summary.read_bytes())
    runs = [c.summary() | {"name": c.run.path.relative_to(root).as_posix()} for c in contents]
    index = {"title": root.name, "runs": runs, "batch": batch}
    blocks = {"index": index} | {f"run-{n}": c.steps() for n, c in enumerate(contents)}
    script, style, skeleton = map(_asset, ("page.js", "page.css", "page.html"))
    html = string.Template(skeleton).substitute(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=style,
        data="\n".join(_data_block(name, value) for name, value in blocks.items()),
    )
    page.parent.mkdir(parents=True, exist_ok=True)
    write_whole(page, html.encode())
    return page


def _runs_below(root: Path) -> list[Run]:
    if (root / "run.json").exists():
        load_run(root)  # The run that was named must open.
    runs = []
    for folder, children, files in os.walk(root):
        if "run.json" in files:
            children[:] = set(children) - {"frames", "checkpoints"}
            try:
                found = load_run(folder)
                _ = found.result, found.steps.last
                runs.append(found)
            except ForkenvError as error:
                print(f"left out: {error}", file=sys.stderr)
    if not runs:
        raise InputError(f"there is no run in {root}")
    # Numbers in names are padded, so that seed 2 comes before seed 10.
    return sorted(runs, key=lambda found: re.sub(r"\d+", lambda n: n[0].zfill(20), str(found.path)))


def _data_block(name: str, value: Any) -> str:
    # Without "<", nothing that was recorded can end the element or start another.
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="{name}">{text}</script>'


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")
