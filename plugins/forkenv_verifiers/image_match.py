"""The `image_match` verifier."""

from __future__ import annotations

import io
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import attrs
from PIL import Image, ImageOps

from forkenv import Absent, Between, Ending, InputError, Verdict, Verifier, VerifierError, World
from forkenv.kit import Region
from forkenv_verifiers.similarity import WINDOW, structural_similarity, worst_area

_UNREADABLE = (OSError, ValueError, Image.DecompressionBombError)


@attrs.frozen
class ImageMatch(Verifier):
    """Whether the last screen, or a picture file in the world, looks like `target`."""

    target: Path
    path: str | None = None
    """A picture file in the world, to compare in place of the screen."""
    modality: Literal["screen", "camera"] = "screen"
    region: Region | None = None
    """The part to compare. The target may be the whole picture, or only this part."""
    pass_mark: Annotated[float, Between(0, 1)] = 0.95
    score_by: Literal["worst_area", "average"] = "worst_area"
    """An average hardly notices a small change, so it may pass an agent that did nothing."""
    uncompared: ClassVar[Literal["verdict"]] = "verdict"

    def only_reads(self) -> bool:
        return True

    def requires(self) -> Collection[str]:
        return ["shell"] if self.path else ["visual_observation"]

    def preflight(self, has_hook: Callable[[str], bool]) -> None:
        if min(self._target().size) < WINDOW:
            raise InputError(f"the pictures to compare must be at least {WINDOW} pixels a side")

    def read(self, ending: Ending) -> Verdict | Absent:
        found = self._file(ending.world, self.path) if self.path else self._seen(ending.world)
        if isinstance(found, Absent):
            return found
        if self.path or self.modality != "screen":
            return self.compare(found)
        rules = ending.world.manifest["environment"].get("volatile", ())
        return self.compare(found, [rule["screen"] for rule in rules if "screen" in rule])

    def compare(self, found: Image.Image, ignored: Sequence[Region] = ()) -> Verdict:
        target, part = self._target(), self._cropped(found)
        if part is None or part.size != target.size:
            wanted = f"the region {list(self.region)}" if self.region else _size(target)
            compared = self.path or f"the {self.modality}"
            mismatch = f"{compared} is {_size(found)}, and the target is {wanted}"
            if self.path:  # The agent made the file, whereas the task chose the screen's size.
                return Verdict(False, detail=mismatch)
            raise VerifierError(mismatch)
        left, top = self.region[:2] if self.region else (0, 0)
        for x, y, width, height in ignored:
            for picture in (part, target):
                picture.paste("black", (x - left, y - top, x - left + width, y - top + height))
        if self.score_by == "average":
            similarity, where = structural_similarity(part, target), ""
        else:
            similarity, (x, y) = worst_area(part, target)
            where = f" around ({left + x}, {top + y})" if similarity < 1 else ""
        detail = f"the similarity is {similarity:.4f}{where}, and the pass mark {self.pass_mark:g}"
        return Verdict(similarity >= self.pass_mark, min(similarity, 1), detail)

    def _seen(self, world: World) -> Image.Image:
        if self.modality == "camera":
            return Image.fromarray(world.observe(("camera",))["camera"])
        screen: Image.Image = world.observe(("screen",))["screen"].image().copy()
        return screen

    def _file(self, world: World, path: str) -> Image.Image | Absent:
        try:
            data = world.read_file(path)
        except FileNotFoundError:
            return Absent(f"there is no file {path}")
        except (PermissionError, IsADirectoryError, NotADirectoryError):
            return Absent(f"{path} cannot be read")
        try:
            return _decoded(data)
        except _UNREADABLE:
            return Absent(f"{path} is not a picture")

    def _target(self) -> Image.Image:
        try:
            target = _decoded(self.target.read_bytes())
        except _UNREADABLE as error:
            raise InputError(f"cannot read the picture {self.target}: {error}") from None
        if self.region is None or target.size == self.region[2:]:
            return target
        part = self._cropped(target)
        if part is None:
            raise InputError(
                f"{self.target} is {_size(target)}: it neither has the size of the region"
                f" {list(self.region)} nor contains it"
            )
        return part

    def _cropped(self, picture: Image.Image) -> Image.Image | None:
        """None if the region reaches outside the picture."""
        if self.region is None:
            return picture
        x, y, width, height = self.region
        if x + width > picture.width or y + height > picture.height:
            return None
        return picture.crop((x, y, x + width, y + height))


def _decoded(data: bytes) -> Image.Image:
    """As a viewer shows it: the right way up, and on white where it is transparent."""
    formats = ["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM"]
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=formats))
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def _size(picture: Image.Image) -> str:
    return f"{picture.width}x{picture.height}"
