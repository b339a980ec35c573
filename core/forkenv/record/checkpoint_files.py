"""A run's checkpoints: `step_N.json`, and the folder `step_N` if the driver wrote files.

Files that a driver puts in its directory's `shared` folder are stored once for the whole run,
under their digests. A checkpoint that is written in the background holds a lock on
`step_N.pending`, and renames that to `step_N.sha256` when it is complete.

`step_N.json` has the driver's value and any steps to replay, whole or as a delta, and the digests
of its files. `kept/SHA256` has what a sandbox ran on: its image, its runsc and its open libraries.
Those are read, and checked, only where the computer lacks them.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from forkenv.plumbing.codec import Codec
from forkenv.plumbing.errors import RecordError
from forkenv.plumbing.files import (
    content_digest,
    file_digest,
    link_or_copy,
    open_private,
    sha256,
    tree_digests,
    write_whole,
)
from forkenv.plumbing.process import Scratch, light_scratch
from forkenv.record import deltas
from forkenv.record.digests import Digests
from forkenv.record.kept import KEPT, keep_in_run, kept_in, named_to_keep
from forkenv.record.layout import CHECKPOINTS, checkpoint_name, dump, inside, read_part
from forkenv.record.line import CheckpointName

SHARED = "shared"
"""In a checkpoint's directory, a folder of files whose names always mean the same content."""


class CheckpointWriter:
    """Writes one run's checkpoints, one at a time."""

    def __init__(self, run_dir: Path, codec: Codec, stands_alone: bool = True) -> None:
        self._run_dir, self._stands_alone = run_dir, stands_alone
        self._codec = codec
        self._series = deltas.Series()
        self._base_digest = ""
        self._shared_digests: dict[str, str] = {}

    def write(self, step: int, plain: Any, folder: Scratch | None) -> tuple[str, int]:
        """Returns the digest of the checkpoint, and the size in bytes of all that it stands for."""
        name = checkpoint_name(step)
        (self._run_dir / CHECKPOINTS).mkdir(mode=0o700, exist_ok=True)
        content: dict[str, Any] = {"files": None}
        file_bytes = 0
        if folder:
            source = folder.path
            content = {"files": self._keep_own(source, self._run_dir / name)}
            file_bytes = sum((source / file).lstat().st_size for file in content["files"])
            if shared := self._keep_shared(source / SHARED):
                content["shared"] = shared
            if self._stands_alone:
                for digest, file in named_to_keep(source).items():
                    keep_in_run(self._run_dir, digest, file)
        world = self._codec.encode(plain)
        if found := self._series.delta_for(step, world):
            base_step, change = found
            whole = {"step": base_step, "sha256": self._base_digest}
            data = dump(content | {"base": whole, "delta": change})
        else:
            data = dump(content | {"world": world})
            self._base_digest = sha256(data)
        write_whole(self._run_dir / f"{name}.json", data)
        return sha256(data), file_bytes + self._series.base_bytes

    def promise(
        self, step: int, plain: Any, folder: Scratch | None, filling: Future[None]
    ) -> Callable[[], None]:
        """Tell readers to wait for a checkpoint. Returns the function that writes it."""
        import fcntl  # Readers need a shared lock on a file that they may not write.

        (self._run_dir / CHECKPOINTS).mkdir(mode=0o700, exist_ok=True)
        pending = self._run_dir / f"{checkpoint_name(step)}.pending"
        lock = open(pending, "xb", buffering=0, opener=open_private)  # noqa: SIM115
        fcntl.flock(lock, fcntl.LOCK_EX)

        def fulfil() -> None:
            with lock:
                try:
                    filling.result()
                    lock.write(self.write(step, plain, folder)[0].encode())
                    pending.rename(pending.with_suffix(".sha256"))
                finally:
                    fcntl.flock(lock, fcntl.LOCK_UN)  # Closing would leave it to a forked child.

        return fulfil

    def _keep_own(self, source: Path, target: Path) -> dict[str, str]:
        apart = [SHARED] * _holds_shared_files(source / SHARED) + [KEPT] * bool(
            named_to_keep(source)
        )

        def stored_apart(folder: str, _: object) -> list[str]:
            return apart if folder == str(source) else []

        shutil.copytree(source, target, True, stored_apart, link_or_copy, dirs_exist_ok=True)
        return tree_digests(target)

    def _keep_shared(self, source: Path) -> dict[str, str]:
        if not _holds_shared_files(source):
            return {}
        store = self._run_dir / CHECKPOINTS / SHARED
        store.mkdir(mode=0o700, exist_ok=True)
        digests = {}
        for file in sorted(source.iterdir()):
            if file.name not in self._shared_digests:
                digest = file_digest(file)
                if not (store / digest).exists():
                    link_or_copy(file, store / digest)
                self._shared_digests[file.name] = digest
            digests[file.name] = self._shared_digests[file.name]
        return digests


class CheckpointReader:
    """Reads one run's checkpoints. Nothing is handed out unless it is as it was written."""

    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._sound_shared: set[str] = set()
        self._digests = Digests()

    def digest(self, checkpoint: CheckpointName) -> str | None:
        """None if it was never completed. Waits for one that is being written."""
        if checkpoint.sha256:
            return checkpoint.sha256
        name = checkpoint_name(checkpoint.step)
        with _waiting_for(inside(self._run_dir, f"{name}.pending")):
            if not inside(self._run_dir, f"{name}.sha256").exists():
                return None
        return read_part(self._run_dir, f"{name}.sha256").decode(errors="replace")

    def check(self, checkpoint: CheckpointName) -> dict[str, Any]:
        """A checkpoint's content, once it and its files are known to be sound."""
        digest = self.digest(checkpoint)
        if digest is None:
            raise RecordError(
                f"{self._run_dir / checkpoint_name(checkpoint.step)} was not completed: it was"
                " still being written when the run stopped"
            )
        content = self._content(checkpoint.step, digest)
        if whole := content.get("base"):
            old = self._content(whole["step"], whole["sha256"])["world"]
            content["world"] = deltas.apply(old, content["delta"])
        if files := content["files"]:
            self._check_own(inside(self._run_dir, checkpoint_name(checkpoint.step)), files)
        for shared_digest in content.get("shared", {}).values():
            self._check_shared(shared_digest)
        return content

    def read(self, checkpoint: CheckpointName, codec: Codec) -> tuple[Any, Scratch | None]:
        """What was written. The folder has links of its own, and so outlives this run's."""
        content = self.check(checkpoint)
        folder = None if content["files"] is None else light_scratch()
        if folder:
            self._link_files(checkpoint.step, content.get("shared", {}), folder.path)
            for digest, file in kept_in(self._run_dir).items():
                (link := inside(folder.path, f"{KEPT}/{digest}")).parent.mkdir(exist_ok=True)
                link.symlink_to(file.absolute())
        return codec.decode(content["world"]), folder

    def _content(self, step: int, digest: str) -> dict[str, Any]:
        name = f"{checkpoint_name(step)}.json"
        data = read_part(self._run_dir, name)
        if sha256(data) != digest:
            raise RecordError(f"{self._run_dir / name} is damaged: its digest has changed")
        content: dict[str, Any] = json.loads(data)
        return content

    def _check_own(self, folder: Path, expected: dict[str, str]) -> None:
        found = self._digests.below(folder) if folder.is_dir() else {}
        for file in sorted(expected.keys() | found.keys()):
            if expected.get(file) != found.get(file):
                raise RecordError(f"{folder / file} is {'damaged' if file in found else 'missing'}")

    def _check_shared(self, digest: str) -> None:
        if digest not in self._sound_shared:
            file = self._shared_file(digest)
            if not file.is_file():
                raise RecordError(f"{file} is missing")
            if content_digest(file) != digest:
                raise RecordError(f"{file} is damaged")
            self._sound_shared.add(digest)

    def _shared_file(self, digest: str) -> Path:
        return inside(self._run_dir, f"{CHECKPOINTS}/{SHARED}/{digest}")

    def _link_files(self, step: int, shared: dict[str, str], target: Path) -> None:
        source = inside(self._run_dir, checkpoint_name(step))
        if source.is_dir():
            shutil.copytree(source, target, True, None, link_or_copy, dirs_exist_ok=True)
        for name, digest in shared.items():
            if not _is_digest_name(name):
                raise RecordError(f"{source}.json names the file {name!r}, which is not read")
            link = inside(target, f"{SHARED}/{name}")
            link.parent.mkdir(exist_ok=True)
            link_or_copy(self._shared_file(digest), link)


def _holds_shared_files(path: Path) -> bool:
    """Only files that are named by a digest of their content are shared."""
    if path.is_symlink() or not path.is_dir():
        return False
    entries = list(os.scandir(path))
    return bool(entries) and all(
        entry.is_file(follow_symlinks=False) and _is_digest_name(entry.name) for entry in entries
    )


def _is_digest_name(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{32,}(\.\w+)?", name))


@contextlib.contextmanager
def _waiting_for(pending: Path) -> Iterator[None]:
    import fcntl

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(FileNotFoundError):  # It is complete.
            fcntl.flock(stack.enter_context(pending.open("rb")), fcntl.LOCK_SH)
        yield
