"""A user's own function from screens to a picture, in place of the camera."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrl.atari.palette import NTSC, PAL
from jaxrl.errors import InputError, require

_TRIAL_SHAPE = (2, 210, 160, 3)


class Preprocessing(str):
    """A function's fingerprint, which also holds the function until it is written to a file.

    So a recipe is still plain data, and equals its stored copy. Code cannot be hashed with all that
    it refers to, so the fingerprint is of the function's pictures of fixed screens.
    """

    function: Callable[[np.ndarray], Any]
    shape: tuple[int, int, int]  # Of a picture: [c, H, W].

    def __eq__(self, other: object) -> bool:
        """Two that hold different functions must also agree on the console's colours."""
        if not isinstance(other, Preprocessing) or other.function is self.function:
            return str.__eq__(self, other)
        return str.__eq__(self, other) and self.of_every_colour() == other.of_every_colour()

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def of_every_colour(self) -> str:
        """A hash of the pictures that the function now makes of screens in the console's colours.

        The fingerprint's screens are noise, in which a function that seeks a colour finds nothing.
        """
        digest = hashlib.sha256()
        for screens in _mosaics():
            try:
                digest.update(_picture(self.function, screens.copy()).tobytes())
            except InputError:  # No game shows such a screen, so the function need not cope.
                digest.update(b"failed")
        return digest.hexdigest()


@functools.cache
def _mosaics() -> list[np.ndarray]:
    """Pairs of screens. Each colour is scattered all over, in single pixels and in blocks."""
    noise = np.frombuffer(hashlib.shake_128(b"colours").digest(2 * 210 * 160), np.uint8)
    specks = noise.reshape(_TRIAL_SHAPE[:3]) & 0xFE
    blocks = specks[:, ::5, ::4].repeat(5, axis=1).repeat(4, axis=2)
    return [palette[indices] for palette in (NTSC, PAL) for indices in (specks, blocks)]


def with_fingerprint(function: Callable[[np.ndarray], Any]) -> Preprocessing:
    noise = hashlib.shake_128(b"screens").digest(int(np.prod(_TRIAL_SHAPE)))
    speckled = np.frombuffer(noise, np.uint8).reshape(_TRIAL_SHAPE)
    # Resizing turns noise into an even grey, so the second pair of screens is made of blocks.
    blocks = speckled[:, ::10, ::8].repeat(10, axis=1).repeat(8, axis=2)
    first, second, again = (_picture(function, s.copy()) for s in (speckled, blocks, speckled))
    require(
        np.array_equal(first, again),
        "the preprocessing gave two pictures of the same screens; it must keep no state and draw "
        "no random numbers, and the recipe does the stacking",
    )
    found = Preprocessing(hashlib.sha256(first.tobytes() + second.tobytes()).hexdigest())
    found.function, found.shape = function, first.shape
    return found


def _picture(function: Callable[[np.ndarray], Any], screens: np.ndarray) -> np.ndarray:
    """The function's picture as uint8 [c, H, W]."""
    try:
        picture = np.asarray(function(screens))
    except Exception as error:  # It is anyone's code, failing in any way.
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(
            f"the preprocessing failed on screens of shape {screens.shape}: {cause}"
        ) from error
    require(
        picture.size and (picture.ndim == 2 or picture.shape[2:] in ((1,), (3,))),
        f"the preprocessing must return one picture, [H, W] or [H, W, 3], not {picture.shape}",
    )
    if picture.dtype != np.uint8:
        require(
            picture.dtype.kind in "biuf" and np.isin(picture, np.arange(256)).all(),
            "the preprocessing must return whole numbers from 0 to 255; to scale them, give the "
            "agent divide_by=255",
        )
    return np.atleast_3d(picture).transpose(2, 0, 1).astype(np.uint8)


class OwnCamera:
    """Keeps one picture per lane up to date with `screens`, as `Camera` does."""

    def __init__(self, fingerprint: str, screens: np.ndarray, palette: np.ndarray | None) -> None:
        if not isinstance(fingerprint, Preprocessing):
            raise InputError(
                "the agent has its own preprocessing, and a result stores only its fingerprint; "
                "to see the observations, give the agent's recipe or another"
            )
        require(
            with_fingerprint(fingerprint.function) == fingerprint,
            "the preprocessing has changed since Recipe.from_function was called; call it again",
        )
        self._function, self._screens, self._palette = fingerprint.function, screens, palette
        self.black = np.zeros(fingerprint.shape, np.uint8)
        self.pictures = np.zeros((len(screens), *fingerprint.shape), np.uint8)

    def update(self, lanes: list[int]) -> None:
        """Bring the pictures of `lanes` up to date."""
        from jaxrl.atari.backends.camera import to_rgb

        for lane in lanes:
            picture = _picture(self._function, to_rgb(self._screens[lane].copy(), self._palette))
            require(
                picture.shape == self.black.shape,
                f"the preprocessing gave a picture of shape {picture.shape} for a screen of "
                f"{self._screens.shape[2]} rows, but {self.black.shape} for one of 210",
            )
            self.pictures[lane] = picture
