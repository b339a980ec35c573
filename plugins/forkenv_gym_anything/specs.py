"""What Gym Anything's `env` and `task` files say, as far as it bears on an episode."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import attrs

from forkenv import Between, ManifestError, RequirementError
from forkenv.kit import Size, jsonable, structure

T = TypeVar("T")
Table = dict[str, Any]
Seconds = Annotated[float, Between(0.001)]
Wait = Annotated[float, Between(0, 3600)]
_WAIT_VARIABLE = "GYM_ANYTHING_POST_TASK_SETTLE_SEC"
_USUAL_WAIT_S = 15
_LARGEST_FILE = 16 << 20
_MOST_VALUES = 500_000
_SUFFIXES = (".yaml", ".yml", ".json")


@attrs.frozen
class Mount:
    source: str
    target: str
    mode: Literal["ro", "rw"] = "ro"


@attrs.frozen
class Resources:
    cpu: float | None = None
    mem_gb: float | None = None
    gpu: int | None = None
    net: bool | None = None


@attrs.frozen
class Permissions:
    sudo: bool = False
    sudo_nopasswd: bool = False
    shell: str = "/bin/bash"
    groups: tuple[str, ...] = ()
    primary_group: str | None = None
    home_dir: str | None = None
    home_permissions: str = "755"
    system_user: bool = False
    env_vars: dict[str, str] = attrs.field(factory=dict)
    create_home: Any = None
    login_shell: Any = None
    network_access: Any = None
    max_processes: Any = None
    max_memory: Any = None


@attrs.frozen
class Account:
    """An entry of `user_accounts`."""

    name: str
    password: str | None = None
    uid: int | None = None
    permissions: Permissions = Permissions()


@attrs.frozen
class Channel:
    """An entry of `observation` or `action`."""

    type: str
    resolution: Size | None = None
    fps: Any = None
    inline: Any = None
    sample_rate: Any = None
    channels: Any = None
    chunk_duration_ms: Any = None
    events: Any = None
    encoding: Any = None


@attrs.frozen
class EnvSpec:
    id: str = ""
    base: str | None = None
    image: str | None = None
    dockerfile: str | None = None
    entrypoint: str | None = None
    apptainer: Table | None = None
    os_type: str | None = None
    resources: Resources = Resources()
    mounts: tuple[Mount, ...] = ()
    user_accounts: tuple[Table, ...] = ()
    observation: tuple[Channel, ...] = ()
    action: tuple[Channel, ...] = ()
    security: Table = attrs.field(factory=dict)
    hooks: dict[str, str | None] = attrs.field(factory=dict)
    reset_script: str | None = None
    apks: tuple[str, ...] = ()
    multi_agent: Table | None = None


@attrs.frozen
class OpeningAction:
    """An entry of `init_pyautogui`."""

    type: Literal["keys", "text", "click", "wait"]
    keys: tuple[str, ...] = ()
    text: str = ""
    interval: float = 0.0
    x: int = 640
    y: int = 400
    seconds: float = 1.0

    def as_action(self) -> Table:
        ours: dict[str, Table] = {
            "keys": {"type": "key", "keys": self.keys},
            "text": {"type": "type", "text": self.text},
            "click": {"type": "click", "x": self.x, "y": self.y},
            "wait": {"type": "wait", "seconds": self.seconds},
        }
        return ours[self.type]


@attrs.frozen
class Init:
    init_script: str | None = None
    init_pyautogui: tuple[OpeningAction, ...] | None = None
    timeout_sec: Seconds = 600
    max_steps: Annotated[int, Between(1)] = 2000
    reward_type: Literal["sparse", "dense", "partial", "rubric", "continuous"] = "sparse"
    reward_shaping: str | None = None


@attrs.frozen
class TaskHooks:
    pre_task: str | None = None
    post_task: str | None = None
    pre_task_timeout: Seconds = 600
    fail_on_error: bool = True


@attrs.frozen
class Success:
    mode: str = "program"
    spec: Table | str = attrs.field(factory=dict)

    @property
    def program(self) -> str | None:
        """Under "multi" the program has a table of its own."""
        spec: Any = self.spec
        while isinstance(spec, dict):
            spec = spec.get("program") or spec.get("target")
        return spec if isinstance(spec, str) else None

    def settings(self, mode: str) -> Table:
        """The keys for one mode, which may stand in `spec` itself or in a table within it."""
        if isinstance(self.spec, str):
            return {"checklist": self.spec} if self.mode == "vlm_checklist" else {}
        nested = self.spec.get(mode, {})
        return self.spec | (nested if isinstance(nested, dict) else {"checklist": nested})


@attrs.frozen
class Ours:
    actions: tuple[Table, ...] = ()


@attrs.frozen
class TaskSpec:
    id: str = ""
    description: str | None = None
    natural_language: str | Table | None = None
    deps: tuple[str, ...] | None = None
    init: Init = Init()
    hooks: TaskHooks = TaskHooks()
    success: Success = Success()
    metadata: Table = attrs.field(factory=dict)
    post_task_settle_sec: Wait | None = None
    forkenv: Ours = Ours()

    def __attrs_post_init__(self) -> None:
        structure(self.metadata.get("post_task_settle_sec", 0), float)

    @property
    def wait_after_post_task_s(self) -> float:
        """In Gym Anything's order. Exports often go on in the background, where nothing shows."""
        if chosen := os.environ.get(_WAIT_VARIABLE):
            try:
                seconds: float = structure(float(chosen), Wait)
            except ValueError:
                raise RequirementError(
                    f"{_WAIT_VARIABLE} must be 0 to 3600, and is {chosen!r}"
                ) from None
            return seconds
        if self.post_task_settle_sec is not None:
            return self.post_task_settle_sec
        return max(0.0, float(self.metadata.get("post_task_settle_sec", _USUAL_WAIT_S)))

    @property
    def instruction(self) -> str:
        words = self.natural_language
        prompt = words.get("prompt") if isinstance(words, dict) else words
        return str(self.description or prompt or "")


def find(folder: Path, stem: str) -> Path | None:
    """The file `stem` in one of the forms that Gym Anything reads, in its order."""
    files = (folder / f"{stem}{suffix}" for suffix in _SUFFIXES)
    return next(filter(Path.is_file, files), None)


def read(file: Path, cls: type[T]) -> tuple[T, Table]:
    """The spec, and the file's data."""
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE >> 20} MiB")
        content = file.read_bytes()
        data = json.loads(content) if file.suffix == ".json" else _from_yaml(content)
        raw = structure(data, Table)
        return known_part(raw, cls), raw
    except (OSError, ValueError, RecursionError) as error:
        raise ManifestError(f"{file}: {error}") from None


def known_part(raw: Table, cls: type[T]) -> T:
    """Like Gym Anything, pass over the keys that `cls` does not have."""
    known = attrs.fields_dict(cls)  # type: ignore[arg-type]
    return structure({key: raw[key] for key in raw if key in known}, cls)


def _from_yaml(content: bytes) -> Any:
    try:
        import yaml
    except ImportError:
        raise RequirementError('YAML needs PyYAML: pip install "forkenv[gym-anything]"') from None
    try:
        data = yaml.safe_load(content)
    except yaml.YAMLError as error:
        raise ValueError(error) from None
    _check_expansion(data)
    return jsonable(data)


def _check_expansion(data: Any) -> None:
    """With aliases, a few lines of YAML can stand for billions of values."""
    unseen = [data]
    for _ in range(_MOST_VALUES):
        if not unseen:
            return
        value = unseen.pop()
        if isinstance(value, dict | list | tuple):
            unseen += value.values() if isinstance(value, dict) else value
        if len(unseen) > _MOST_VALUES:
            break
    raise ValueError(f"it holds more than {_MOST_VALUES:,} values")
