"""What a clip shows, in a form that can be stored and filmed later."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from jaxrl.audit.failures import Failure, Stakes
from jaxrl.data.diagnosis_summary import Action
from jaxrl.data.episode import Episode

STEPS_BEFORE, STEPS_AFTER = 45, 20  # Of a failure, in a clip that has no last chance.
_KINDS = {
    "life": "life lost",
    "game": "game lost",
    "point": "point conceded",
    "return": "return lost",
}


class Note(msgspec.Struct, frozen=True):
    """Words that take the place of the step's caption."""

    first: int
    last: int
    text: str


class Side(msgspec.Struct, frozen=True, kw_only=True):
    title: str
    seed: int
    actions: list[Action]  # From the start of the episode to the end of the clip.
    start: int  # The first step that is shown.
    fails: bool = False
    notes: list[Note] = []
    new_luck: tuple[int, int] | None = None  # A step, and the seed that takes over at it.


class Scene(msgspec.Struct, frozen=True):
    sides: list[Side]  # They are shown beside each other, from their starts.
    pause: int | None = None  # The clip stops this many steps in, and then goes slowly.


def loss(kind: str, stakes: Stakes) -> str:
    """What to call one failure, such as `life lost` or `fall`."""
    return _KINDS.get(kind, stakes.name)


def failing_side(
    title: str,
    episode: Episode,
    failure: Failure,
    stakes: Stakes,
    start: int,
    notes: Sequence[Note] = (),
) -> Side:
    """It ends before the failure's own step, after which the screen may show the next life."""
    last = Note(failure.step, 2**31, f"step {failure.step:,}   {loss(failure.kind, stakes)}")
    actions = episode.actions[: failure.step].tolist()
    return Side(
        title=title,
        seed=episode.seed,
        actions=actions,
        start=start,
        fails=True,
        notes=[last, *notes],
    )


def plain_side(title: str, episode: Episode, start: int, stop: int, **more: Any) -> Side:
    start = min(start, episode.length - 1)
    return Side(
        title=title, seed=episode.seed, actions=episode.actions[:stop].tolist(), start=start, **more
    )


def branching_side(
    title: str, episode: Episode, step: int, later: Any, start: int, **more: Any
) -> Side:
    """The episode up to `step`, and then other actions."""
    actions = [*episode.actions[:step].tolist(), *np.asarray(later).tolist()]
    return Side(title=title, seed=episode.seed, actions=actions, start=start, **more)
