"""The process in which a task's `verifier.py` runs. Its helpers call back into the episode's."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from forkenv.kit import Channel, Peer, brief, load_source
from forkenv_gym_anything import vlm

Table = dict[str, Any]
PathLike = str | os.PathLike[str]


class _Watched(dict[str, Any]):
    """A dict that notes which keys were asked for."""

    def __init__(self, values: Table) -> None:
        super().__init__(values)
        self.asked: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.asked.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().get(key, default)


class _Episode:
    """Gym Anything's helpers, with its names for their parameters."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self.was_asked = False

    def exec_capture(self, cmd: str) -> Any:
        return self._call("exec_capture", cmd)

    def copy_from_env(self, container_src: PathLike, host_dst: PathLike) -> None:
        self._call("copy_from_env", os.fspath(container_src), os.path.abspath(host_dst))

    def copy_to_env(self, host_src: PathLike, container_dst: PathLike) -> None:
        self._call("copy_to_env", os.path.abspath(host_src), os.fspath(container_dst))

    def query_vlm(
        self,
        prompt: str,
        images: Sequence[PathLike | None] | None = None,
        image: PathLike | None = None,
        max_tokens: int = 2048,
        temperature: float = 0.1,
        top_p: float = 0.95,
        config: Table | None = None,
    ) -> Table:
        """`config` is passed over: the user chooses the model."""
        pictures = [os.path.abspath(path) for path in (image, *(images or ())) if path]
        sampling = {"max_tokens": max_tokens, "temperature": temperature, "top_p": top_p}
        text = self._call("ask_model", prompt, list(filter(os.path.exists, pictures)), sampling)
        return {"success": True, "response": text, "parsed": vlm.parse_vlm_json(text), "error": ""}

    def _call(self, name: str, *arguments: Any) -> Any:
        self.was_asked = True
        return self._peer.call(name, *arguments)

    def verify(
        self, source: str, name: str, folders: list[str], traj: Table, env: Table, task: Table
    ) -> Table:
        sys.path[:0] = folders
        model_helpers = vlm.HELPERS | {"query_vlm": self.query_vlm}
        _offer_as_module(model_helpers)
        module = (
            load_source(Path(source)) if os.path.isabs(source) else importlib.import_module(source)
        )
        traj["step_frames"] = {int(step): path for step, path in traj["step_frames"].items()}
        reaching_in = (self.exec_capture, self.copy_from_env, self.copy_to_env)
        watched_traj = _Watched(traj)
        watched_env = _Watched(env | model_helpers | {f.__name__: f for f in reaching_in})
        returned = getattr(module, name)(watched_traj, watched_env, task)
        if not isinstance(returned, Mapping) or "passed" not in returned:
            raise TypeError(f'it returned {brief(returned)}, and not a dict with "passed"')
        passed = bool(returned["passed"])
        return {
            "passed": passed,
            "percent": float(returned.get("score", 100 if passed else 0)),
            "remarks": [str(returned[key]) for key in ("feedback", "error") if returned.get(key)],
            "looked": bool(
                self.was_asked or watched_traj.asked or "episode_dir" in watched_env.asked
            ),
        }


def _offer_as_module(helpers: Table) -> None:
    """`gym_anything.vlm` is ours even if theirs is installed, which scores a failed model as 0."""
    if importlib.util.find_spec("gym_anything") is None:
        sys.modules["gym_anything"] = types.ModuleType("gym_anything")
        sys.modules["gym_anything"].__path__ = []
    module = sys.modules["gym_anything.vlm"] = types.ModuleType("gym_anything.vlm")
    vars(importlib.import_module("gym_anything"))["vlm"] = module
    vars(module).update(helpers)


def main(descriptor: str) -> None:
    sys.stdout = sys.stderr  # Unbuffered, since this process is killed once it has answered.
    peer = Peer(Channel(int(descriptor)))
    peer.handlers["verify"] = _Episode(peer).verify
    peer.serve_one()


if __name__ == "__main__":
    main(*sys.argv[1:])
