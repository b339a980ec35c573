"""The process in which a task's `verifier.py` runs. Its helpers call back into the episode's."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import shutil
import sys
import traceback
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from forkenv.kit import Channel, Peer, Scratch, brief, load_source
from forkenv_gym_anything import vlm

Table = dict[str, Any]
PathLike = str | os.PathLike[str]

# What verifiers import from PyPI, by module. They catch the ImportError, and then score 0.
_LIBRARIES = {
    **{name: name for name in ("astropy", "dbfread", "ezdxf", "lxml", "nibabel", "numpy")},
    **{name: name for name in ("openpyxl", "pandas", "pypdf", "requests", "scipy", "shapely")},
    **{name: name for name in ("icalendar", "statsmodels", "trimesh", "vitaldb", "xlrd")},
    "Bio": "biopython",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "docx": "python-docx",
    "nrrd": "pynrrd",
    "odf": "odfpy",
    "pdfminer": "pdfminer.six",
    "pptx": "python-pptx",
    "shapefile": "pyshp",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "PyYAML",
}
_PROGRAMS = ("ffmpeg", "ffprobe", "mediainfo", "pdftotext", "tesseract", "tshark")


class _Missing:
    """The libraries and programs that a verifier sought in vain, as words for an error."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = tuple(folders)
        self.names: set[str] = set()
        sys.meta_path.append(self)
        sys.addaudithook(self._note_program)

    def _note_program(self, event: str, arguments: tuple[Any, ...]) -> None:
        program = os.fsdecode(arguments[0]) if event == "subprocess.Popen" else ""
        if program in _PROGRAMS and not shutil.which(program):
            self.names.add(f"the program {program}")

    def find_spec(self, name: str, *_: object) -> None:
        """As the last of the import system's finders, it is asked only for what is absent."""
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        importer = next((file for file in files if not file.startswith("<frozen")), "")
        if name in _LIBRARIES and importer.startswith(self._folders):
            self.names.add(f"{_LIBRARIES[name]} from PyPI")


class _Episode:
    """Gym Anything's helpers, with its names for their parameters."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer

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
        return self._peer.call(name, *arguments)

    def verify(
        self, source: str, name: str, folders: list[str], traj: Table, env: Table, task: Table
    ) -> Table:
        traj["step_frames"] = {int(step): path for step, path in traj["step_frames"].items()}
        returned = self._load(source, name, folders)(traj, env | self._helpers(), task)
        if not isinstance(returned, Mapping) or "passed" not in returned:
            raise TypeError(f'it returned {brief(returned)}, and not a dict with "passed"')
        passed = bool(returned["passed"])
        return {
            "passed": passed,
            "missing": sorted(self._missing.names),
            "percent": float(returned.get("score", 100 if passed else 0)),
            "remarks": [str(returned[key]) for key in ("feedback", "error") if returned.get(key)],
        }

    def _helpers(self) -> Table:
        ours = (self.exec_capture, self.copy_from_env, self.copy_to_env, self.query_vlm)
        return vlm.HELPERS | {function.__name__: function for function in ours}

    def _load(self, source: str, name: str, folders: list[str]) -> Callable[..., Any]:
        sys.path[:0] = folders
        self._missing = _Missing(folders)
        _offer_as_module(vlm.HELPERS | {"query_vlm": self.query_vlm})
        module = (
            load_source(Path(source)) if os.path.isabs(source) else importlib.import_module(source)
        )
        if not hasattr(module, name):
            raise LookupError(f'{Path(source).name} has no "{name}"')
        function: Callable[..., Any] = getattr(module, name)
        return function


class _Rehearsal(_Episode):
    """An episode in which nothing happened, and that has no world to ask."""

    asked_the_world = False

    def rehearse(self, source: str, name: str, folders: list[str], task: Table) -> Table:
        is_stub = self._passes_unseen(self._load(source, name, folders), task)
        return {"is_stub": is_stub, "missing": sorted(self._missing.names)}

    def _passes_unseen(self, function: Callable[..., Any], task: Table) -> bool:
        scratch = Scratch()
        env = {"env_id": "", "episode_dir": str(scratch.path), **self._helpers()}
        # A verifier that stumbles over an empty episode has looked at it.
        with contextlib.suppress(Exception, SystemExit):
            passed = function(vlm.trajectory_of([], {}, scratch.path), env, task)["passed"]
            return bool(passed) and not self.asked_the_world
        return False

    def _call(self, name: str, *arguments: Any) -> Any:
        self.asked_the_world = True
        raise SystemExit  # Verifiers catch `Exception`, and some then wait and try again.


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
    peer.handlers["rehearse"] = _Rehearsal(peer).rehearse
    peer.serve_one()


if __name__ == "__main__":
    main(*sys.argv[1:])
