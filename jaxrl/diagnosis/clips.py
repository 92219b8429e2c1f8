"""Film a scene: as a short video with its sides next to each other, and as a strip of frames."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import imageio.v3 as iio
import numpy as np

from jaxrl import files
from jaxrl.diagnosis.controls import Controls
from jaxrl.diagnosis.scenes import Scene, Side
from jaxrl.envs import EnvSpec, atari_insides
from jaxrl.envs.atari import AtariSpec
from jaxrl.media import canvas
from jaxrl.media.canvas import Box
from jaxrl.media.video import VideoWriter

FPS = 15
_PAUSE_FRAMES, _SLOW_STEPS, _SLOW_FRAMES = 18, 10, 3  # It slows down after the pause.
_GAP, _TOP = 8, 64  # All words go above the screens: a player's controls cover the bottom.
_TITLE_ROW, _CAPTION_ROW = 18, 45
_LARGEST = 420  # Of a screen's height and width, in pixels.
_FAILED, _SAVED = (230, 159, 0), canvas.PREDICTED
_STRIP_FRAMES, _STRIP_WIDTH, _INK = 7, 240, (31, 41, 51)
_ONE_LANE = np.zeros(1, np.intp)


class Footage(NamedTuple):
    """Row i is the moment before step `side.start` + i. One more moment follows the last action."""

    side: Side
    screens: list[np.ndarray]
    observations: list[np.ndarray]

    @property
    def background(self) -> np.ndarray:
        """The observation without the things that move."""
        return np.median(self.observations, axis=0).astype(np.float32)


class Camera:
    """A context manager with one lane to replay on."""

    def __init__(self, env: EnvSpec) -> None:
        self._env = env
        self._lanes = (
            atari_insides.filming_lanes(env) if isinstance(env, AtariSpec) else env.open(1)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._lanes.close()

    def shoot(self, scene: Scene) -> list[Footage]:
        """Sides that begin alike are played and drawn once, as far as they agree."""
        footage: list[Footage] = []
        lanes, snapshot, first = self._lanes, None, scene.sides[0]
        for side in scene.sides:
            shared = _steps_in_common(first, side) - side.start if footage else -1
            if shared >= 0:
                lanes.restore(0, snapshot, side.seed)
            else:
                lanes.start(0, side.seed)
                for action in side.actions[: side.start]:
                    self._play(action)
                snapshot = snapshot if footage else lanes.snapshot(0)
            shot = Footage(side, [], [])
            for index, step in enumerate(range(side.start, len(side.actions) + 1)):
                shot.screens.append(footage[0].screens[index] if index <= shared else self._draw())
                shot.observations.append(lanes.observations[0].copy())
                if side.new_luck and side.new_luck[0] == step:
                    lanes.restore(0, lanes.snapshot(0), side.new_luck[1])
                if step < len(side.actions):
                    self._play(side.actions[step])
            footage.append(shot)
        return footage

    def _play(self, action: Any) -> None:
        self._lanes.step(_ONE_LANE, np.array([action], self._env.actions.array.dtype))

    def _draw(self) -> np.ndarray:
        if isinstance(self._env, AtariSpec):
            return atari_insides.steady_picture(self._lanes)
        return self._lanes.render(0)


def _steps_in_common(first: Side, second: Side) -> int:
    """It is -1 if their clips do not start together."""
    if (first.seed, first.start) != (second.seed, second.start):
        return -1
    pairs = enumerate(zip(first.actions, second.actions, strict=False))
    ends = [len(first.actions), len(second.actions)]
    ends += [side.new_luck[0] for side in (first, second) if side.new_luck]
    return min(next((step for step, (a, b) in pairs if a != b), ends[0]), *ends)


def write_clip(path: Path, scene: Scene, footage: Sequence[Footage], controls: Controls) -> None:
    """The strip is a PNG file beside the video."""
    with VideoWriter(path, fps=FPS) as video:
        for frame in _frames(scene, footage, controls):
            video.write(frame)
    with files.atomic_path(path.with_suffix(".png")) as temporary:
        iio.imwrite(temporary, _strip(scene, footage), compress_level=3)


def _caption(side: Side, index: int, controls: Controls) -> tuple[str, bool]:
    """The words above a screen, and whether they are a note."""
    step = min(side.start + index, len(side.actions))
    for note in side.notes:
        if note.first <= step <= note.last:
            return note.text, True
    is_named = step < len(side.actions) and isinstance(side.actions[step], int)
    return f"step {step:,}   {controls.name(side.actions[step]) if is_named else ''}", False


def _fitted(image: np.ndarray, words: str, box: Box, row: int, size: int, **style: Any) -> None:
    """Text that is made smaller, down to a limit, to fit above its own screen."""
    size = max(min(size, int(1.75 * box.width / max(len(words), 1))), 10)
    canvas.text(image[:, box.left : box.right], words, 0, row, size=size, **style)


def _frames(scene: Scene, footage: Sequence[Footage], controls: Controls) -> Iterator[np.ndarray]:
    shape = footage[0].screens[0].shape[:2]
    height, width = (round(side * _LARGEST / max(shape)) for side in shape)
    boxes = [Box(_GAP + i * (width + _GAP), _TOP, width, height) for i in range(len(footage))]
    background = np.full(
        (boxes[-1].bottom + _GAP, boxes[-1].right + _GAP, 3), canvas.BACKGROUND, np.uint8
    )
    colours = [_FAILED if side.fails else _SAVED for side in scene.sides]
    for box, side, colour in zip(boxes, scene.sides, colours, strict=True):
        _fitted(background, side.title, box, _TITLE_ROW, 19, colour=colour, bold=True)

    count = max(len(shot.screens) for shot in footage)
    for index in range(count):
        image = background.copy()
        for box, (side, screens, _), colour in zip(boxes, footage, colours, strict=True):
            canvas.paste(image, box, screens[min(index, len(screens) - 1)])
            words, is_note = _caption(side, index, controls)
            _fitted(image, words, box, _CAPTION_ROW, 17, colour=colour if is_note else canvas.TEXT)
            if is_note:
                canvas.fill(image, Box(box.left, box.top - 4, box.width, 4), colour)
        slow = scene.pause is not None and 0 < index - scene.pause <= _SLOW_STEPS
        paused = index in (scene.pause, count - 1)
        yield from [image] * (_PAUSE_FRAMES if paused else _SLOW_FRAMES if slow else 1)


def _strip(scene: Scene, footage: Sequence[Footage]) -> np.ndarray:
    """A row for each side. Most frames lie between the pause and the end of the first side."""
    shape, last = footage[0].screens[0].shape, len(footage[0].screens) - 1
    first = max(last - 24, 0) if scene.pause is None else min(scene.pause, last)
    end = max(len(shot.screens) for shot in footage) - 1
    indices = sorted(
        {*np.linspace(first, last, _STRIP_FRAMES - 1).round().astype(int), min(last + 8, end)}
    )
    height, words = round(_STRIP_WIDTH * shape[0] / shape[1]), 56
    size = len(footage) * (height + words), len(indices) * (_STRIP_WIDTH + _GAP) - _GAP
    image = np.full((*size, 3), 255, np.uint8)
    for row, (side, screens, _) in enumerate(footage):
        top = row * (height + words)
        canvas.text(image, side.title, 0, top + 18, size=20, colour=_INK, bold=True)
        for column, index in enumerate(index for index in indices if index < len(screens)):
            box = Box(column * (_STRIP_WIDTH + _GAP), top + words, _STRIP_WIDTH, height)
            canvas.paste(image, box, screens[index])
            step = side.start + index
            notes = (note.text for note in side.notes if note.first <= step <= note.last)
            _fitted(image, next(notes, f"step {step:,}"), box, top + 43, 16, colour=_INK)
    return image
