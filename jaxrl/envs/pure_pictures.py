"""Pictures of games that have none of their own."""

from typing import Any

import numpy as np

from jaxrl.errors import require
from jaxrl.media import canvas

_SIDE = 320
_MAX_BARS = 64
# Black, then Okabe and Ito's colours and three more, for MinAtar's ten channels.
_CHANNELS = np.array(
    [
        *((0, 0, 0), (86, 180, 233), (240, 228, 66), (110, 110, 110), (213, 94, 0)),
        *((0, 158, 115), (204, 121, 167), (0, 114, 178), (230, 159, 0), (255, 255, 255)),
        (136, 68, 187),
    ],
    np.uint8,
)


def checked(picture: Any) -> np.ndarray:
    picture = np.array(picture)
    require(
        picture.dtype == np.uint8 and picture.shape[2:] == (3,),
        f"render must give uint8 [H, W, 3], not {picture.dtype} {list(picture.shape)}",
    )
    return picture


def of_observation(observation: np.ndarray) -> np.ndarray:
    """RGB as it is; a grid [H, W, C] with a colour for each channel; or a bar for each number."""
    if observation.dtype == np.uint8 and observation.shape[2:] == (3,) and observation.max() > 1:
        return _enlarged(observation)
    if observation.ndim not in (2, 3):
        return _bars(observation.ravel()[:_MAX_BARS].astype(float))
    strengths = np.abs(np.atleast_3d(observation).astype(float))
    last_set = ((strengths > 0) * np.arange(strengths.shape[2])).max(axis=2)
    brightness = strengths.max(axis=2, keepdims=True) / max(strengths.max(), 1)
    colours = _CHANNELS[1 + last_set % (len(_CHANNELS) - 1)]
    return _enlarged((colours * brightness).astype(np.uint8))


def of_tiles(exponents: np.ndarray) -> np.ndarray:
    """A board [H, W] of 2048, whose empty cells are 0."""
    side = _SIDE // max(exponents.shape)
    picture = np.zeros((side * exponents.shape[0], side * exponents.shape[1], 3), np.uint8)
    for (row, column), exponent in np.ndenumerate(exponents):
        box = canvas.Box(column * side + 2, row * side + 2, side - 4, side - 4)
        canvas.fill(picture, box, canvas.faded(canvas.TRUE, min(exponent / 11, 1)))
        if exponent:
            x, y, words = box.left + side // 2, box.top + side // 2, str(2 ** int(exponent))
            canvas.text(picture, words, x, y, size=20, colour=canvas.TEXT, align="centre")
    return picture


def _enlarged(picture: np.ndarray) -> np.ndarray:
    times = max(_SIDE // max(picture.shape[:2]), 1)
    return picture.repeat(times, axis=0).repeat(times, axis=1)


def _bars(numbers: np.ndarray) -> np.ndarray:
    """Nothing is known of their range, so a bar's length is x / (1 + |x|)."""
    picture = np.full((_SIDE, _SIDE, 3), canvas.PANEL, np.uint8)
    height, middle = min(_SIDE // len(numbers), 40), _SIDE // 2
    for row, number in enumerate(np.nan_to_num(numbers)):
        length = round(middle * number / (1 + abs(number)))
        box = canvas.Box(middle + min(length, 0), row * height + 1, abs(length) + 1, height - 2)
        canvas.fill(picture, box, canvas.BAR)
        if height >= 14:
            canvas.text(picture, f"{number:.3g}", 4, box.top + height // 2, colour=canvas.TEXT)
    return picture
