"""Stretches in which an agent gets nowhere, although other play would score."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from jaxrl import stats
from jaxrl.data.diagnosis_summary import Cause, Evidence
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.avoiding import new_seeds
from jaxrl.diagnosis.branches import Branch, Brancher
from jaxrl.diagnosis.causes.found import Found, amount
from jaxrl.diagnosis.causes.survey import Survey
from jaxrl.diagnosis.controls import Action
from jaxrl.diagnosis.scenes import Note, Scene, branching_side, plain_side
from jaxrl.diagnosis.significance import p_positive
from jaxrl.media.words import counted
from jaxrl.rollout.tasks import State

STALL_STEPS, _FEWEST_STEPS = 300, 30
_FLAT = 0.05  # Real-valued rewards are flat if they vary by under this share of the largest.
_NUDGES = (4, 16)  # Steps for which an action is held, before the agent plays on.
_TO_FIND, _TO_CONFIRM = 6, 24  # Moments.
_LEVEL, _CLIP_STEPS, _PURPOSE = 0.01, 90, 3


class _Way(NamedTuple):
    action: Action | None  # None is a new random action at each step.
    hold: int


def find_stall(survey: Survey, player: Brancher) -> Found | None:
    """Choose a way out on half of the episodes that stall, and confirm it on the rest."""
    span = min(STALL_STEPS, player.agent.env.max_steps // 2)
    rewards = np.concatenate([episode.rewards for episode in survey.episodes.values()])
    flat = _FLAT * np.abs(rewards).max() if (rewards % 1).any() else 0.0
    starts = {i: [*_stalls(episode, span, flat)] for i, episode in survey.episodes.items()}
    stalled = [index for index in starts if starts[index]]
    if len(stalled) < 2 or span < _FEWEST_STEPS:
        return None
    finding, confirming = (
        _moments(
            [[State(i, step) for step in starts[i]] for i in half], count, player.deterministic
        )
        for half, count in ((stalled[::2], _TO_FIND), (stalled[1::2], _TO_CONFIRM))
    )
    player.study({index: survey.episodes[index] for index in stalled}, [*finding, *confirming])
    holds = [hold for hold in _NUDGES if hold < span] + [span]
    ways = [_Way(action, hold) for hold in holds for action in player.controls.choices]
    ways.append(_Way(None, span))
    own, *others = (_returns(each) for each in _play(player, finding, [None, *ways], span))
    gains = np.mean(others, axis=1) - own.mean()
    if gains.max() <= 0:
        return None
    way = ways[int(np.argmax(gains >= 0.8 * gains.max()))]  # The shortest that does nearly as well.

    stuck, freed = _play(player, confirming, [None, way], span)
    before, after = _returns(stuck), _returns(freed)
    p_value = p_positive(after - before)
    if p_value >= _LEVEL or after.mean() - before.mean() <= flat * span:
        return None
    name = "random play" if way.action is None else player.controls.name(way.action)
    remedy = name if way.action is None else f"{name} for {counted(way.hold, 'step')}"
    stalls = sum(map(len, starts.values()))
    evidence = Evidence(
        found_on=len(stalled[::2]),
        confirmed_on=len(stalled[1::2]),
        failures=stalls,
        failures_like_it=stalls,
        p_value=p_value,
        cost_points=float((after - before).mean() * stalls / len(survey.episodes)),
        without_repair=float(before.mean()),
        with_repair=float(after.mean()),
        gain_ci95=stats.sample_mean(after - before).ci95,
        actions=[name],
        steps=span,
    )
    text = (
        f"It stalls, in {len(stalled)} of {counted(len(survey.episodes), 'episode')}, and {remedy} "
        f"ends that: the next {span} steps then earn {amount(after.mean())}, against "
        f"{amount(before.mean())}."
    )
    best = int(np.argmax(after - before))
    return Found(
        Cause("stall", text, evidence), _scene(survey, confirming[best], freed[best], way, remedy)
    )


def _stalls(episode: Episode, span: int, flat: float) -> Iterator[int]:
    """The first steps of spans, none overlapping, with flat rewards and no failure."""
    ahead = {"size": span, "origin": -(span // 2)}
    spread = ndimage.maximum_filter1d(episode.rewards, **ahead) - ndimage.minimum_filter1d(
        episode.rewards, **ahead
    )
    fails = ndimage.maximum_filter1d(episode.life_lost, **ahead)
    free_from = 0
    for step in np.flatnonzero((spread <= flat) & ~fails).tolist():
        if free_from <= step <= episode.length - span:
            yield step
            free_from = step + span


def _moments(by_episode: Sequence[Sequence[State]], count: int, deterministic: bool) -> list[State]:
    """Some from each episode in turn. With luck, a moment that is used twice has two futures."""
    deepest = max(map(len, by_episode))
    order = [states[n] for n in range(deepest) for states in by_episode if n < len(states)]
    return (order if deterministic else order * count)[:count]


def _play(
    player: Brancher, moments: Sequence[State], ways: Sequence[_Way | None], span: int
) -> list[list[Episode]]:
    """For each way, what follows each moment. None leaves it to the agent."""
    choices, branches = player.controls.choices, []
    for way in ways:
        for number, moment in enumerate(moments):
            seed = new_seeds(player.episodes[moment.episode], moment.step, number + 1, _PURPOSE)[-1]
            forced: Sequence[Action] = ()
            if way and way.action is None:
                forced = [
                    choices[i]
                    for i in np.random.default_rng(seed).integers(len(choices), size=span)
                ]
            elif way and way.action is not None:
                forced = [way.action] * way.hold
            branches.append(Branch(moment, moment.step + span, forced, seed))
    played = player.branch(branches)
    return [played[first : first + len(moments)] for first in range(0, len(played), len(moments))]


def _returns(played: Sequence[Episode]) -> np.ndarray:
    return np.array([episode.score for episode in played])


def _scene(survey: Survey, moment: State, freed: Episode, way: _Way, remedy: str) -> Scene:
    episode, step = survey.episodes[moment.episode], moment.step
    more = {"new_luck": (step, freed.seed), "notes": [Note(step, step + way.hold - 1, remedy)]}
    return Scene(
        [
            plain_side("Stalled", episode, step, step + _CLIP_STEPS, fails=True),
            branching_side(
                "What ends it", episode, step, freed.actions[:_CLIP_STEPS], step, **more
            ),
        ],
        pause=0,
    )
