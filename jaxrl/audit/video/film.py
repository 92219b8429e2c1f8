"""Compose and write the video of a stored episode. It needs neither the agent nor a display."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxrl import files
from jaxrl.audit.store import audited_futures
from jaxrl.audit.targets import has_trained_heads, other_discounts
from jaxrl.audit.video.chart import HorizonChart
from jaxrl.audit.video.history import ValueHistory
from jaxrl.audit.video.panels import Actions, ContinuousActions, Layers, ScoreChart, Vector
from jaxrl.data.result import Result
from jaxrl.envs import Discrete
from jaxrl.errors import require
from jaxrl.media import canvas
from jaxrl.media.canvas import Box
from jaxrl.media.video import SUFFIXES, VideoWriter, check_video
from jaxrl.progress import Progress

WIDTH, HEIGHT = 1280, 720
_SCREEN = Box(20, 70, 480, 630)
_WHOLE = slice(None)


def check_video_name(output: Path, fps: float) -> Path:
    """OUTPUT with its extension, which is .mp4 if it has none."""
    require(output.name not in ("", ".."), f"{output} is a folder; a video is a file")
    path = output if output.suffix else output.with_suffix(SUFFIXES[0])
    check_video(path, fps)
    return path


def check_video_place(output: Path, exact_name: bool) -> None:
    """Refuse a place that cannot be written. Unless it is exact, the name awaits the score."""
    files.check_writable(output, files.is_signed if exact_name else lambda path: True)


def write_video(
    result: Result,
    index: int,
    output: Path,
    *,
    fps: float = 30,
    rediscount: Sequence[float] = (),
    steps: slice = _WHOLE,
    numbered: bool = False,
    exact_name: bool = False,
    progress: bool = False,
) -> Path:
    """Film episode `index`, one frame per step, as `OUTPUT [score].mp4`. Returns that name.

    With `exact_name`, the file is OUTPUT itself.
    """
    count = len(result.episodes)
    require(0 <= index < count, f"there is no episode {index}; the result has 0 to {count - 1}")
    length = int(result.lengths[index])
    shown = range(length)[steps]
    require(shown, f"episode {index} has steps 0 to {length - 1}, and none was asked for")
    number = f" {index}" if numbered else ""
    path = output.with_name(f"{output.stem}{number} [{result.scores[index]:.0f}]{output.suffix}")
    path = output if exact_name else path
    files.check_writable(path)
    with (
        VideoWriter(path, fps=fps) as video,
        Progress("video", len(shown), show=progress) as bar,
    ):
        for frame in frames(result, index, rediscount, steps):
            video.write(frame)
            bar.update(video.num_frames)
    return path


def frames(
    result: Result, index: int, rediscount: Sequence[float] = (), steps: slice = _WHOLE
) -> Iterator[np.ndarray]:
    """RGB frames, each showing the moment before an action. They share one buffer."""
    episode, setup = result.episodes[index], result.setup
    meaning, box = setup.value_meaning, Box(520, 70, 740, 376)
    chart: HorizonChart | ValueHistory | ScoreChart
    if meaning is None or episode.values is None:
        require(not rediscount, "rediscounting needs value predictions, and there are none")
        chart = ScoreChart(box, episode)
    else:
        others = [g for g in other_discounts(meaning, rediscount) if g != meaning.head_gamma]
        futures = audited_futures(result, index, chosen=True)
        if has_trained_heads(meaning):
            chart = HorizonChart(box, episode, meaning, futures, others[0] if others else None)
        else:
            chart = ValueHistory(box, episode, meaning, futures)
    env, actions_box, inputs_box = (
        setup.env.replayable(),
        Box(520, 458, 364, 242),
        Box(896, 458, 364, 242),
    )
    actions: Actions | ContinuousActions
    if isinstance(env.actions, Discrete):
        actions = Actions(actions_box, env.action_names, episode)
    else:
        actions = ContinuousActions(actions_box, env.action_names, episode, env.actions)
    inputs: Layers | Vector
    if len(env.observation.shape) == 1:
        inputs = Vector(inputs_box, env.observation.shape[0], env.observation_names)
    else:
        is_own = env == setup.env
        heading = "The agent's input layers" if is_own else "RAM (the agent's input is not stored)"
        inputs = Layers(inputs_box, env.observation.shape, heading)

    background = np.full((HEIGHT, WIDTH, 3), canvas.BACKGROUND, np.uint8)
    heading_area, name = background[:, :600], " ".join(result.parts.played.agent.name.split())[:60]
    left = 36 + canvas.text(heading_area, env.title, 20, 35, size=24, colour=canvas.TEXT, bold=True)
    canvas.text(heading_area, f"{name}, episode {index}", left, 38, size=15)
    scores = np.cumsum(episode.rewards) - episode.rewards
    digits = 0 if (episode.rewards % 1 == 0).all() else 1
    readouts = {
        "score": [f"{score:z,.{digits}f}" for score in scores],
        "step": [f"{step:,}" for step in range(episode.length)],
        **env.readouts(episode),
    }
    ends = [
        x + 8 + canvas.text(background, label, x, 38, size=15)
        for label, x in zip(readouts, (640, 836, 990, 1110), strict=False)
    ]
    for panel in (chart, actions, inputs):
        panel.draw_background(background)

    image, shown = background.copy(), range(episode.length)[steps]
    replayed = dataclasses.replace(episode, setup=dataclasses.replace(setup, env=env))
    for step, moment in enumerate(replayed.moments(screens=True)):
        if step not in shown:  # Reading on to the end checks the replay against its log.
            continue
        np.copyto(image, background)
        assert moment.screen is not None
        canvas.paste(image, _fitted(moment.screen), moment.screen)
        chart.draw(image, step)
        actions.draw(image, step)
        inputs.draw(image, moment.observation)
        for texts, x in zip(readouts.values(), ends, strict=True):
            canvas.text(image, texts[step], x, 36, size=22, colour=canvas.TEXT, bold=True)
        yield image


def _fitted(screen: np.ndarray) -> Box:
    rows, columns = screen.shape[:2]
    scale = min(_SCREEN.width / columns, _SCREEN.height / rows)
    return _SCREEN._replace(width=round(scale * columns), height=round(scale * rows))
