"""A frame's images share the buffer's pixels, and must still behave as copies."""

import copy
import io
import pickle
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

from forkenv import Frame
from forkenv.kit import FrameBuffer

SIZE = 120, 90


def paint(buffer, region, shade):
    _, _, width, height = region
    buffer.update(region, bytes([shade, 0, 9, 0]) * width * height, width * 4)


@pytest.mark.parametrize("seed", range(5))
def test_no_image_and_no_frame_changes_whichever_are_kept(seed):
    dice, buffer, screen = random.Random(seed), FrameBuffer(SIZE), Image.new("RGB", SIZE)
    kept = []
    for shade in range(250):
        x, y = dice.randrange(100), dice.randrange(80)
        region = (0, 0, *SIZE) if dice.random() < 0.1 else (x, y, 20, 10)
        paint(buffer, region, shade)
        left, top, width, height = region
        screen.paste((9, 0, shade), (left, top, left + width, top + height))
        if dice.random() < 0.7:
            frame = buffer.frame()
            kept.append((dice.choice([frame, frame.image()]), screen.tobytes()))
        kept = [one for one in kept if dice.random() < 0.7]
        for picture, pixels in kept:
            image = picture if isinstance(picture, Image.Image) else picture.image()
            assert image.tobytes() == pixels


@pytest.mark.parametrize(
    "draw",
    [
        lambda image: ImageDraw.Draw(image).point((0, 0), "red"),
        lambda image: image.paste("red", (0, 0, 1, 1)),
        lambda image: image.putpixel((0, 0), (255, 0, 0)),
        lambda image: image.load().__setitem__((0, 0), (255, 0, 0)),
        lambda image: image.putdata([(255, 0, 0)]),
        lambda image: image.frombytes(b"\xff\0\0" * SIZE[0] * SIZE[1]),
    ],
)
def test_drawing_on_an_image_changes_no_other(draw):
    frame = FrameBuffer(SIZE).frame()
    drawn_on, other = frame.image(), frame.image()
    draw(drawn_on)
    assert drawn_on.load()[0, 0] == (255, 0, 0)
    assert (other.getbbox(), frame.image().getbbox()) == (None, None)


def test_an_image_compares_copies_and_converts_as_any_other():
    image, plain = FrameBuffer(SIZE).frame().image(), Image.new("RGB", SIZE)
    assert image == plain and plain == image and image != Image.new("RGB", SIZE, "red")
    assert pickle.loads(pickle.dumps(image)) == copy.deepcopy(image) == plain
    assert np.asarray(image).shape == (90, 120, 3)


@pytest.mark.parametrize("size", [(1, 1), (7, 3), (640, 401)])
def test_a_frames_png_holds_its_pixels(size):
    image = Image.frombytes("RGB", size, random.Random(0).randbytes(3 * size[0] * size[1]))
    png = Frame.of(image).png()
    Image.open(io.BytesIO(png)).verify()
    assert Image.open(io.BytesIO(png)).tobytes() == image.tobytes()
