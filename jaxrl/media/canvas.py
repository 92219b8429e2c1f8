"""Quick drawing on an RGB array: text, boxes, lines and bands."""

import functools
import importlib.util
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
BACKGROUND, PANEL, GRID = (13, 16, 22), (23, 28, 38), (45, 53, 68)
TEXT, MUTED = (232, 236, 242), (143, 154, 172)
# From Okabe and Ito. Blue against warm, and light against dark, survive colour blindness.
PREDICTED, TRUE = (86, 180, 233), (213, 94, 0)
PREDICTED_OTHER, TRUE_OTHER, BAR = (0, 114, 178), (240, 228, 66), (92, 108, 138)

_SUBPIXEL_BITS = 4


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def bottom(self) -> int:
        return self.top + self.height

    def of(self, image: np.ndarray) -> np.ndarray:
        return image[self.top : self.bottom, self.left : self.right]


@functools.cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    # matplotlib ships DejaVu, and finding its folder does not need its slow import.
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    folder = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    return ImageFont.truetype(str(folder / f"DejaVuSans{'-Bold' * bold}.ttf"), size)


@functools.lru_cache(maxsize=2048)
def _ink(words: str, size: int, bold: bool) -> np.ndarray:
    font = _font(size, bold)
    image = Image.new("L", (round(font.getlength(words)) + 1, size * 3 // 2))
    ImageDraw.Draw(image).text((0, image.height // 2), words, 255, font, anchor="lm")
    return np.asarray(image, np.float32) / 255


def text(
    image: np.ndarray,
    words: str,
    x: int,
    y: int,
    *,
    size: int = 14,
    colour: Colour = MUTED,
    bold: bool = False,
    align: Literal["left", "centre", "right"] = "left",
) -> int:
    """Draw one line, centred on row `y` and clipped to the image. Returns its width."""
    ink = _ink(words, size, bold)
    height, width = ink.shape
    left = max(x - {"left": 0, "centre": width // 2, "right": width}[align], 0)
    under = Box(left, max(y - height // 2, 0), width, height).of(image)
    if under.size:
        ink = np.ascontiguousarray(ink[: under.shape[0], : under.shape[1]])
        under[:] = cv2.blendLinear(np.full_like(under, colour), under, ink, 1 - ink)
    return width


def fill(image: np.ndarray, box: Box, colour: Colour) -> None:
    if box.width > 0 and box.height > 0:
        cv2.rectangle(image, box, colour, cv2.FILLED)


def _fixed_point(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    points = np.stack([x, y], axis=1)[np.isfinite(y)]
    return (points.clip(-10_000, 10_000) * 2**_SUBPIXEL_BITS).astype(np.int32)


def line(image: np.ndarray, x: np.ndarray, y: np.ndarray, colour: Colour, width: int = 2) -> None:
    """A smooth line through the points where `y` is finite."""
    cv2.polylines(image, [_fixed_point(x, y)], False, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def band(
    image: np.ndarray, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: Colour
) -> None:
    outline = np.concatenate([_fixed_point(x, low), _fixed_point(x, high)[::-1]])
    if len(outline):
        cv2.fillPoly(image, [outline], colour, cv2.LINE_AA, _SUBPIXEL_BITS)


def faded(colour: Colour, strength: float) -> Colour:
    """`colour` as it would look, partly transparent, on a panel."""
    red, green, blue = (round(p + (c - p) * strength) for c, p in zip(colour, PANEL, strict=True))
    return red, green, blue


def paste(image: np.ndarray, box: Box, picture: np.ndarray) -> None:
    """Enlarge a grey or RGB picture to fill the box, keeping its pixels sharp."""
    if picture.ndim == 2:
        picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
    shrinks = box.width < picture.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_NEAREST
    box.of(image)[:] = cv2.resize(picture, (box.width, box.height), interpolation=method)
