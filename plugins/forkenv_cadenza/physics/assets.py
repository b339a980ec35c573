"""The robots' models and trained policies, which come from Google DeepMind's `playground` wheel."""

from __future__ import annotations

import hashlib
import importlib.util
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import attrs

from forkenv import RequirementError, spawn
from forkenv.kit import Scratch, cache_dir

# Later versions dropped the policies.
REQUIREMENT = "playground==0.0.4"
WHEEL = "playground-0.0.4-py3-none-any.whl"
WHEEL_SHA256 = "4c13ff2912b1defb1474c4a039b4794a1b0122e99444828c9061ac41c464b0ee"

_MODEL = "mujoco_playground/_src/locomotion/{0}/xmls/{0}_mjx_feetonly.xml"
_POLICY = "mujoco_playground/experimental/sim2sim/onnx/{0}_policy.onnx"
_SHA256 = {
    _MODEL.format("go1"): "c33da7ff33b33d305163b6b05fadde9430b8777ccf1db88fda2e58d9cfabf82a",
    _POLICY.format("go1"): "386cde6a1eac679e2f2a313ade2b395d9f26905b151ee3b019c2c4163d49b6f2",
    _MODEL.format("g1"): "fae73d06ae6957ab38e59c67cac5b3665db6de27cd741602dd93951e3f82b72c",
    _POLICY.format("g1"): "db2eb258494c1297c43d2b9ffa94cdbde97654c2a44cbab0b40fd4b990752a5b",
    "playground-0.0.4.dist-info/licenses/LICENSE": (
        "cfc7749b96f63bd31c3c42b5c471bf756814053e847c10f3eb003417bc523d30"
    ),
}
_BY_HAND = (
    f"Run `pip download --no-deps {REQUIREMENT} -d FOLDER` on any machine, and name that folder"
    " in the `assets` option."
)

Tree = Path | zipfile.Path


@attrs.frozen
class Assets:
    mjcf: str
    onnx: bytes


def load_assets(robot: str, folder: Path | None) -> Assets:
    """From `folder`, which holds the wheel or its contents; otherwise from the user's cache."""
    tree = _cache() if folder is None else _contents(folder)
    model, policy = tree / _MODEL.format(robot), tree / _POLICY.format(robot)
    if not (model.is_file() and policy.is_file()):
        raise RequirementError(f"{folder} holds neither {WHEEL} nor its contents. {_BY_HAND}")
    return Assets(model.read_text(encoding="utf-8"), policy.read_bytes())


def _contents(folder: Path) -> Tree:
    wheel = folder / WHEEL
    if not wheel.is_file():
        return folder
    if not _matches(wheel, WHEEL_SHA256):
        raise RequirementError(f"{wheel} is damaged: its SHA-256 is not {WHEEL_SHA256}. {_BY_HAND}")
    return zipfile.Path(wheel)


def _matches(file: Tree, sha256: str) -> bool:
    return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == sha256


def _cache() -> Path:
    cache = cache_dir("playground-0.0.4")
    if all(_matches(cache / name, sha256) for name, sha256 in _SHA256.items()):
        return cache
    print(f"forkenv: fetching the robots ({REQUIREMENT}, 14 MB) into {cache}", file=sys.stderr)
    scratch = Scratch()
    try:
        fetched = _fetch(scratch.path)
        for name in _SHA256:
            target = cache / name
            target.parent.mkdir(parents=True, exist_ok=True)
            # Each file appears whole, so processes that fetch at once need no lock.
            with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as partial:
                partial.write((fetched / name).read_bytes())
            Path(partial.name).replace(target)
    finally:
        scratch.remove()
    return cache


def _fetch(folder: Path) -> Tree:
    """Let the user's own installer do it: it knows their index, mirror and credentials."""
    pinned = folder / "requirements.txt"
    pinned.write_text(f"{REQUIREMENT} --hash=sha256:{WHEEL_SHA256}\n")
    download = ["-m", "pip", "download", "--dest", str(folder)]
    if importlib.util.find_spec("pip"):
        command = [sys.executable, *download]
    elif uv := shutil.which("uv"):
        command = [uv, "pip", "install", "--python", sys.executable, "--target", str(folder)]
    else:
        _run([sys.executable, "-m", "venv", str(folder / "venv")])
        command = [str(folder / "venv/bin/python"), *download]
    _run([*command, "--no-deps", "--only-binary", ":all:", "--require-hashes", "-r", str(pinned)])
    return _contents(folder)


def _run(command: list[str]) -> None:
    # Progress goes to standard error, since standard output may be a command's JSON.
    child = spawn(command, stdout=2)
    try:
        status = child.wait()
    finally:
        child.stop()
    if status:
        raise RequirementError(
            f"cannot fetch {REQUIREMENT} from your package index: `{' '.join(command[:3])}` ended"
            f" with status {status}. {_BY_HAND}"
        )
