"""A confirmed cause with what illustrates it, in a form that can be stored."""

import msgspec
import numpy as np

from jaxrl.audit.failures import Stakes
from jaxrl.data.diagnosis_summary import Cause, Risk
from jaxrl.diagnosis.causes.survey import Survey
from jaxrl.diagnosis.scenes import STEPS_AFTER, STEPS_BEFORE, Scene, failing_side, plain_side


class Pointer(msgspec.Struct, frozen=True, kw_only=True):
    """Where on the screen a cause lies. It is drawn at one step of the clip's first side."""

    step: int
    boxes: list[tuple[int, int, int, int]] = []  # In the pixels of the agent's input.
    address: int | None = None  # Of a byte of RAM, which shows as the pixels that it moves.
    values: list[int] = []  # Others that the byte takes.


class Found(msgspec.Struct, frozen=True):
    cause: Cause
    scene: Scene
    pointer: Pointer | None = None


def amount(points: float) -> str:
    return (
        f"{points:z,.0f}"
        if abs(points) >= 100
        else f"{points:z,.1f}"
        if abs(points) >= 1
        else f"{points:z.2g}"
    )


def percent(risk: Risk) -> str:
    return f"{risk.share:.0%}" if risk.share >= 0.01 or not risk.failures else f"{risk.share:.1%}"


def scene_of(survey: Survey, stakes: Stakes, inside: np.ndarray, titles: tuple[str, str]) -> Scene:
    """A failure among the events that are `inside`, beside a threat outside that was survived."""
    events, sides = survey.events, []
    for title, wanted in zip(
        titles, (inside & events.failed, ~inside & ~events.failed), strict=True
    ):
        for row in np.flatnonzero(wanted)[:1].tolist():
            episode, step = survey.episodes[int(events.episodes[row])], int(events.steps[row])
            start = max(step - max(STEPS_BEFORE, survey.lag + STEPS_AFTER), 0)
            if events.failed[row]:
                (failure,) = (f for f in survey.failures if f[:2] == (episode.index, step))
                sides.append(
                    failing_side(title, episode, failure, stakes, max(start, failure.earliest))
                )
            else:
                sides.append(plain_side(title, episode, start, step + STEPS_AFTER))
    episode = next(iter(survey.episodes.values()))
    return Scene(sides or [plain_side("What happened", episode, 0, 2 * STEPS_BEFORE)])
