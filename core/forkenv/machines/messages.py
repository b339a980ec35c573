"""The hooks' values on their way into and out of a sandbox.

A checkpoint holds a running guest of the release that saved it. So these forms only ever grow.
"""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from forkenv.contract.events import Button, Input, Key, Move, Scroll, Text
from forkenv.contract.frame import Frame
from forkenv.contract.values import (
    ActionResult,
    CommandResult,
    Covered,
    Extent,
    Region,
    Response,
    Settling,
    Verdict,
    Volatile,
)
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.structuring import structure, unstructure

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_LOGS, _LONGEST_LOG = 256, 16 << 20
SHELL_HOOKS = ("execute", "read_file", "write_file")
"""A machine gives these to a driver that lacks them."""
WANTS_SETUP = {"wants": "setup"}
"""What `reset` gives, in place of an instruction, if the driver waits for the set-up."""
REPLY_LIMIT = 256 << 20
_EVENTS = {kind.__name__: kind for kind in (Move, Button, Scroll, Key, Text)}
_RESULTS: dict[str, type] = {
    kind.__name__: kind for kind in (ActionResult, CommandResult, Covered, Settling, Verdict)
}
_MOST_PIXELS = 1 << 26


def arguments_to_plain(arguments: Mapping[str, Any], types: Mapping[str, type]) -> dict[str, Any]:
    """The arguments of any hook but `reset`. `types` are the classes of the actions."""
    plain = dict(arguments)
    if "action" in plain:
        plain["action"] = _action_to_plain(plain["action"], types)
    if "target" in plain:
        plain["target"] = PLAIN.encode(plain["target"])
    if "rules" in plain:
        plain["rules"] = unstructure(plain["rules"])
    return plain


def arguments_from_plain(plain: Mapping[str, Any], types: Mapping[str, type]) -> dict[str, Any]:
    arguments = dict(plain)
    if "action" in plain:
        arguments["action"] = _action_from_plain(plain["action"], types)
    if "target" in plain:
        arguments["target"] = PLAIN.decode(plain["target"])
    for name in plain.keys() & {"rules", "volatile"}:
        arguments[name] = structure(plain[name], tuple[Volatile, ...])
    if "observe" in plain:
        arguments["observe"] = tuple(plain["observe"])
    return arguments


def _action_to_plain(action: Any, types: Mapping[str, type]) -> dict[str, Any]:
    if isinstance(action, Input):
        return {"events": [[type(one).__name__, *attrs.astuple(one)] for one in action.events]}
    name = next(name for name, kind in types.items() if kind is type(action))
    return {"type": name, "fields": PLAIN.encode(unstructure(action))}


def _action_from_plain(plain: Mapping[str, Any], types: Mapping[str, type]) -> Any:
    if "events" in plain:
        return Input(tuple(_EVENTS[kind](*fields) for kind, *fields in plain["events"]))
    return structure(PLAIN.decode(plain["fields"]), types[plain["type"]])


def result_to_plain(value: Any) -> dict[str, Any]:
    """What any hook but `observe` returned."""
    if isinstance(value, bytes):
        return {"bytes": value}
    if isinstance(value, ActionResult):  # These may be numpy's own numbers.
        reward = None if value.reward is None else float(value.reward)
        value = attrs.evolve(
            value, ok=bool(value.ok), reward=reward, terminated=bool(value.terminated)
        )
    for name, kind in _RESULTS.items():
        if isinstance(value, kind):
            fields = {field.name: getattr(value, field.name) for field in attrs.fields(kind)}
            return {"class": name, "fields": PLAIN.encode(fields)}
    return {"plain": PLAIN.encode(value)}


def result_from_plain(plain: Mapping[str, Any]) -> Any:
    """Raises almost anything for what is malformed."""
    if "bytes" in plain:
        return plain["bytes"]
    if "class" in plain:
        return structure(PLAIN.decode(plain["fields"]), _RESULTS[plain["class"]])
    return PLAIN.decode(plain["plain"])


def response_to_plain(response: Response) -> dict[str, Any]:
    return attrs.asdict(response)


def response_from_plain(plain: Mapping[str, Any]) -> Response:
    fields = dict(plain)
    if not isinstance(body := fields.pop("body"), bytes):
        raise ValueError("a response's body is not bytes")
    texts = structure([fields[key] for key in ("url", "content_type", "charset")], list[str])
    return Response(texts[0], structure(fields["status"], int), texts[1], body, texts[2])


class ScreenSender:
    """Sends only what has changed since the last frame, because a sandbox's sockets are slow."""

    def __init__(self) -> None:
        self._frame: Frame | None = None
        self._image: Image | None = None

    def to_plain(self, frame: Frame) -> dict[str, Any]:
        from PIL import ImageChops

        if frame is self._frame:
            return {"same": True}
        self._frame, before, self._image = frame, self._image, None
        if frame.has_png:
            return {"png": frame.png()}
        self._image = image = frame.image()
        box: tuple[int, int, int, int] | None = (0, 0, *image.size)
        if before is not None and before.size == image.size:
            box = ImageChops.difference(before, image).getbbox()
        if box is None:
            return {"same": True}
        region = box[0], box[1], box[2] - box[0], box[3] - box[1]
        return {"size": image.size, "region": region, "pixels": image.crop(box).tobytes()}


class ScreenReceiver:
    def __init__(self) -> None:
        self._frame: Frame | None = None

    def from_plain(self, plain: Mapping[str, Any]) -> Frame:
        """Decodes at once, so that a malformed picture fails here. Raises almost anything."""
        if "png" in plain:
            self._frame = _checked_png(plain["png"])
        elif "same" not in plain:
            self._frame = Frame.of(self._patched(plain))
        if self._frame is None:
            raise ValueError("a screen is said to be unchanged, but there was none before")
        return self._frame

    def _patched(self, plain: Mapping[str, Any]) -> Image:
        from PIL import Image

        size = _checked_size(plain["size"])
        x, y, width, height = structure(plain["region"], Region)  # type: ignore[arg-type, var-annotated]
        patch = Image.frombytes("RGB", _checked_size((width, height)), plain["pixels"])
        if patch.size == size:
            return patch
        if self._frame is None or self._frame.size != size:
            raise ValueError("a part of a screen came without the whole")
        image = self._frame.image()
        image.paste(patch, (x, y))
        return image


def _checked_png(png: bytes) -> Frame:
    from PIL import Image

    with Image.open(io.BytesIO(png), formats=["PNG"]) as opened:
        size = _checked_size(opened.size)
        image = opened.convert("RGB")
    return Frame(size, image.copy, png)


def _checked_size(size: Any) -> tuple[int, int]:
    width, height = structure(size, tuple[Extent, Extent])
    if width * height > _MOST_PIXELS:
        raise ValueError(f"a screen of {width}x{height} is too large")
    return width, height


def logs_from_plain(earlier: Mapping[str, bytes], plain: Any) -> dict[str, bytes]:
    """With `earlier` before them. Each name becomes that of a file."""
    if len(plain) > _MOST_LOGS or not all(re.fullmatch(r"\w[\w.-]{0,99}", name) for name in plain):
        raise ValueError("these are not the names of logs")
    added = {name: (earlier.get(name, b"") + plain[name])[-_LONGEST_LOG:] for name in plain}
    return {**earlier, **added}
