"""A run's checkpoints: `step_N.json`, and the folder `step_N` if the driver wrote files."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.plumbing.codec import PLAIN, Codec
from forkenv.plumbing.errors import RecordError
from forkenv.plumbing.files import link_tree, sha256, tree_digests, write_whole
from forkenv.proof.snapshot import Played, ResponseEdit, Saved, new_saved_folder
from forkenv.record.layout import CHECKPOINTS, checkpoint_name, dump, inside, read_part


@attrs.frozen
class Base:
    """A world at one step: `saved`, or else a seeded reset, and then `trail`."""

    saved: Saved | None
    trail: tuple[Played, ...]
    responses_seen: Mapping[str, int]


def write_checkpoint(run_dir: Path, step: int, base: Base, codec: Codec) -> tuple[str, int]:
    """Returns the digest of the checkpoint, and its size in bytes."""
    name, saved, size = checkpoint_name(step), base.saved, 0
    (run_dir / CHECKPOINTS).mkdir(mode=0o700, exist_ok=True)
    files = None
    if saved and saved.folder:
        link_tree(saved.folder.path, run_dir / name)
        files = tree_digests(saved.folder.path)
        size = sum((run_dir / name / file).lstat().st_size for file in files)
    trail = [
        {"step": p.step, "actions": list(p.actions), "edits": list(map(attrs.asdict, p.edits))}
        for p in base.trail
    ]
    world = {
        "saved": saved and {"step": saved.step, "value": PLAIN.decode(saved.value)},
        "trail": trail,
        "responses_seen": base.responses_seen,
    }
    data = dump({"files": files, "world": codec.encode(world)})
    write_whole(run_dir / f"{name}.json", data)
    return sha256(data), size + len(data)


def check_checkpoint(run_dir: Path, step: int, digest: str) -> dict[str, Any]:
    """A checkpoint's content, once it and its files are known to be as they were written."""
    name = checkpoint_name(step)
    data = read_part(run_dir, f"{name}.json")
    if sha256(data) != digest:
        raise RecordError(f"{run_dir / name}.json is damaged: its digest has changed")
    content: dict[str, Any] = json.loads(data)
    if files := content["files"]:
        folder = inside(run_dir, name)
        found = tree_digests(folder) if folder.is_dir() else {}
        for file in sorted(files.keys() | found.keys()):
            if files.get(file) != found.get(file):
                raise RecordError(f"{folder / file} is {'damaged' if file in found else 'missing'}")
    return content


def read_checkpoint(run_dir: Path, step: int, digest: str, codec: Codec) -> Base:
    content = check_checkpoint(run_dir, step, digest)
    world, saved = codec.decode(content["world"]), None
    if stored := world["saved"]:
        # Its own links, so that the restored world outlives this run's folder.
        folder = None if content["files"] is None else new_saved_folder()
        if folder and (source := inside(run_dir, checkpoint_name(step))).is_dir():
            link_tree(source, folder.path)
        saved = Saved(stored["step"], PLAIN.encode(stored["value"]), folder)
    trail = tuple(played_from(p["step"], p["actions"], p["edits"]) for p in world["trail"])
    return Base(saved, trail, world["responses_seen"])


def played_from(step: int, actions: list[Any], edits: list[Any]) -> Played:
    return Played(step, tuple(actions), tuple(ResponseEdit(**edit) for edit in edits))
