"""Where two snapshots differ, leaving out what is declared volatile."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import attrs

from forkenv.contract.frame import Frame
from forkenv.contract.values import Volatile
from forkenv.plumbing.codec import is_numpy
from forkenv.plumbing.errors import brief
from forkenv.proof.snapshot import Snapshot

if TYPE_CHECKING:
    from PIL.Image import Image

_LISTED = 8


@attrs.frozen
class ScreenDifference:
    region: tuple[int, int, int, int]
    saved: Image
    found: Image
    changed: Image

    def picture(self) -> Image:
        """Saved, found, and the differing pixels in red, side by side."""
        from PIL import Image, ImageDraw

        marked = Image.blend(self.changed.convert("RGB"), self.saved.crop(self._box), 0.3)
        marked.paste("red", mask=self.changed)
        x, y, width, height = self.region
        ImageDraw.Draw(marked).rectangle((x - 3, y - 3, x + width + 2, y + height + 2), None, "red")
        panels = {"saved": self.saved, "restored": self.found, "difference": marked}
        pitch = marked.width + 8
        picture = Image.new("RGB", (3 * pitch - 8, marked.height + 24), "white")
        for index, (title, panel) in enumerate(panels.items()):
            picture.paste(panel, (index * pitch, 24))
            ImageDraw.Draw(picture).text((index * pitch + 4, 3), title, "black", font_size=15)
        return picture

    @property
    def _box(self) -> tuple[int, int, int, int]:
        return (0, 0, *self.changed.size)


@attrs.define
class Comparison:
    """`fields` maps each differing path to what differs there."""

    volatile: Sequence[Volatile] = ()
    fields: dict[str, str] = attrs.field(factory=dict)
    screen: ScreenDifference | None = None
    compared: list[str] = attrs.field(factory=list)
    ignored: list[str] = attrs.field(factory=list)

    @classmethod
    def of(cls, saved: Snapshot, found: Snapshot, volatile: Sequence[Volatile]) -> Comparison:
        self = cls(volatile, ignored=[f"volatile {item}" for item in volatile])
        if saved.state is not None:
            self.add("state", saved.state, found.state)
        for name, value in saved.observation.items():
            if not saved.settled:
                self.ignored.append(f"{name}, which was taken unsettled")
            elif value is None:
                self.ignored.append(f"{name}, which was not recorded")
            elif name not in found.observation:
                self.ignored.append(f"{name}, which is not observed now")
            else:
                self.add(name, value, found.observation[name])
        return self

    def add(self, name: str, saved: Any, found: Any) -> None:
        if isinstance(saved, Frame):
            looked = self._add_screen(saved, found)
        else:
            has_paths = name in ("state", "structured")
            patterns = [v.state.split(".") for v in self.volatile if v.state and has_paths]
            leaves = list(self._leaves(saved, found, name, patterns))
            self.fields.update((path, difference) for path, difference in leaves if difference)
            looked = bool(leaves) and not (isinstance(saved, Mapping) and not saved)
        if looked:
            self.compared.append(name)

    def __str__(self) -> str:
        lines = [f"{path}: {difference}" for path, difference in self.fields.items()]
        more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
        return "; ".join(lines[:_LISTED] + more)

    def _leaves(
        self, saved: Any, found: Any, path: str, patterns: list[list[str]]
    ) -> Iterator[tuple[str, str | None]]:
        """Each value that is compared, with its difference if it has one."""
        if [] in patterns:
            return
        if not (_is_branch(saved) and type(saved) is type(found)):
            yield path, self._difference(saved, found)
            return
        left, right = (v if isinstance(v, dict) else dict(enumerate(v)) for v in (saved, found))
        if not left and not right:
            yield path, None
        for key in left | right:
            deeper = [rest for first, *rest in patterns if fnmatchcase(str(key), first)]
            if key in left and key in right:
                yield from self._leaves(left[key], right[key], f"{path}.{key}", deeper)
            elif [] not in deeper:
                was, now = (
                    brief(side[key]) if key in side else "nothing" for side in (left, right)
                )
                yield f"{path}.{key}", f"saved {was}, found {now}"

    def _difference(self, saved: Any, found: Any) -> str | None:
        if isinstance(saved, str) and isinstance(found, str):
            for pattern in filter(None, (item.text for item in self.volatile)):
                saved, found = (
                    re.sub(pattern, "\N{HORIZONTAL ELLIPSIS}", v) for v in (saved, found)
                )
            pairs = enumerate(zip_longest(saved, found))
            start = 0 if saved == found else max(0, next(i for i, (a, b) in pairs if a != b) - 40)
            saved, found = saved[start:], found[start:]
        if same(saved, found):
            return None
        if is_numpy(saved) and is_numpy(found) and saved.ndim and saved.shape == found.shape:
            return f"{int((saved != found).sum())} of {saved.size} values differ"
        return f"saved {brief(saved)}, found {brief(found)}"

    def _add_screen(self, saved: Frame, found: Frame) -> bool:
        from PIL import Image, ImageChops

        size = max(saved.size[0], found.size[0]), max(saved.size[1], found.size[1])
        watched = Image.new("L", size, 255)
        for x, y, width, height in filter(None, (item.screen for item in self.volatile)):
            watched.paste(0, (x, y, x + width, y + height))
        if saved is not found:
            was, now = saved.image(), found.image()
            delta = ImageChops.difference(was, now) if was.size == now.size else None
            if delta is None:
                self.screen = ScreenDifference((0, 0, *size), was, now, watched)
                self.fields["screen"] = f"saved at size {was.size}, found at {now.size}"
            elif delta.getbbox():
                any_channel = (
                    delta.point([0, *[255] * 255] * 3).convert("L").point([0, *[255] * 255])
                )
                changed = ImageChops.darker(any_channel, watched)
                if box := changed.getbbox():
                    region = box[0], box[1], box[2] - box[0], box[3] - box[1]
                    self.screen = ScreenDifference(region, was, now, changed)
                    self.fields["screen"] = f"pixels differ in the region {list(region)}"
        return watched.getbbox() is not None


def same(left: Any, right: Any) -> bool:
    """Equality for plain values, arrays and frames. NaN equals NaN, and True is not 1."""
    if left is right:
        return True
    if isinstance(left, Frame) and isinstance(right, Frame):
        return left.size == right.size and left.image().tobytes() == right.image().tobytes()
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(v, right[k]) for k, v in left.items())
    if _is_branch(left) and type(left) is type(right):
        return len(left) == len(right) and all(map(same, left, right))
    if is_numpy(left) or is_numpy(right):
        import numpy

        alike = numpy.shape(left) == numpy.shape(right)
        return alike and bool(numpy.all((left == right) | ((left != left) & (right != right))))
    if isinstance(left, bool) != isinstance(right, bool):
        return False
    return bool(left == right or (left != left and right != right))


def _is_branch(value: object) -> bool:
    return isinstance(value, dict | list | tuple)
