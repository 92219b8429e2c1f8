"""Simple changes to an agent that win score back. Only a gain names a cause."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl import stats
from jaxrl.data.diagnosis_summary import Cause, CauseKind, Evidence, RepairRow
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes.found import Found, amount
from jaxrl.diagnosis.causes.survey import PATIENCE, Survey, distinct_tasks
from jaxrl.diagnosis.controls import finite_bounds
from jaxrl.diagnosis.scenes import STEPS_AFTER, STEPS_BEFORE, Scene, failing_side, plain_side
from jaxrl.diagnosis.significance import p_positive
from jaxrl.diagnosis.variants import Variant, finite, play_variants
from jaxrl.envs import Box
from jaxrl.evaluation.plan import Plan
from jaxrl.media.words import counted, listing
from jaxrl.rollout.tasks import Task

# A repair is tried again if its first trial is this promising. It is confirmed at `_LEVEL`, which
# is shared between two looks: the second, with more episodes, is for those that came close.
_PROMISING, _LEVEL, _MORE_EPISODES = 0.25, 0.01, 3
_LEAST_GAIN = 0.05  # As a share of the score.
_SELDOM = 0.25  # Of an even share of the steps.
# A dimension's deviation, as a share of its range, is narrow below this and half of the others'.
_NARROW, _CONSTANT = 0.1, 1e-6
_AMPLITUDES = (0.5, 1.0, 2.0)  # Deviations to amplify it to, in halves of its range.
_USUAL_DELAY = 2  # It is tried on an agent whose own could not be measured.
_MOST_DIMENSIONS, _MOST_FOLLOWED = 2, 3


@dataclasses.dataclass(frozen=True)
class Repair:
    kind: CauseKind
    fault: str  # A sentence without its end, such as `It never plays LEFT`.
    name: str  # The subject of another, such as `levelling its actions`.
    variant: Variant
    evidence: dict[str, Any] = dataclasses.field(default_factory=dict)


def find_repairs(
    plan: Plan, survey: Survey, player: Brancher, *, delay: int | None, clones_quickly: bool
) -> tuple[list[Found], list[RepairRow]]:
    """Try every repair on half of the episodes, and the best of each kind on others."""
    own = [survey.episodes[index] for index in survey.finding]
    repairs = [*_for_delay(player, delay, clones_quickly), *_for_outputs(player, own)]
    played = _play(
        player, [(repair.variant, [*map(plan.task, survey.finding)]) for repair in repairs]
    )
    rows: list[RepairRow] = []
    best: dict[CauseKind, tuple[float, Repair]] = {}
    for repair, episodes in zip(repairs, played, strict=True):
        gains = _scores(episodes) - _scores(own)
        gain = stats.sample_mean(gains)
        rows.append(RepairRow(repair.kind, repair.name, len(own), gain.mean, gain.ci95))
        is_promising = p_positive(gains) < _PROMISING or (gains > 0).all()
        if is_promising and gain.mean > best.get(repair.kind, (0.0, None))[0]:
            best[repair.kind] = gain.mean, repair
    confirmed = (_confirm(repair, plan, survey, player) for _, repair in best.values())
    return [found for found in confirmed if found], rows


def _play(player: Brancher, jobs: Sequence[tuple[Variant, Sequence[Task]]]) -> list[list[Episode]]:
    return [[r.episode for r in job] for job in play_variants(player, jobs, patience=PATIENCE)]


def _scores(episodes: Sequence[Episode]) -> np.ndarray:
    return np.array([episode.score for episode in episodes])


def _confirm(repair: Repair, plan: Plan, survey: Survey, player: Brancher) -> Found | None:
    own = [survey.episodes[index] for index in survey.confirming]
    (repaired,) = _play(player, [(repair.variant, [*map(plan.task, survey.confirming)])])
    p_value = p_positive(_scores(repaired) - _scores(own))
    if _LEVEL / 2 <= p_value < _PROMISING:
        tasks = distinct_tasks(plan, _MORE_EPISODES * len(own), max(survey.episodes) + 1)
        more_own, more_repaired = _play(player, [(Variant(), tasks), (repair.variant, tasks)])
        own, repaired = own + more_own, repaired + more_repaired
        p_value = p_positive(_scores(repaired) - _scores(own))
    before, after = _scores(own).mean(), _scores(repaired).mean()
    if p_value >= _LEVEL / 2 or after - before < _LEAST_GAIN * abs(before):
        return None

    def failures_per_step(episodes: Sequence[Episode]) -> float:
        return sum(len(player.stakes.failures(e)) for e in episodes) / sum(
            e.length for e in episodes
        )

    rate, failures = failures_per_step(own), len(survey.failures)
    spared = max(1 - failures_per_step(repaired) / rate, 0.0) if rate else 0.0
    evidence = Evidence(
        found_on=len(survey.finding),
        confirmed_on=len(own),
        failures=failures,
        failures_like_it=round(spared * failures),
        p_value=p_value,
        cost_points=float(after - before),
        without_repair=float(before),
        with_repair=float(after),
        gain_ci95=stats.sample_mean(_scores(repaired) - _scores(own)).ci95,
        **repair.evidence,
    )
    text = (
        f"{repair.fault}: {repair.name} raises its score from {amount(before)} to {amount(after)}."
    )
    return Found(Cause(repair.kind, text, evidence), _scene(own, repaired, player))


def _scene(own: Sequence[Episode], repaired: Sequence[Episode], player: Brancher) -> Scene:
    """The earliest failure that the repaired agent, from the same start, plays on past."""
    firsts = []
    for episode, other in zip(own, repaired, strict=True):
        for failure in player.stakes.failures(episode)[:1]:
            if not player.stakes.failed(other)[: failure.step + STEPS_AFTER].any():
                firsts.append((failure, episode, other))
    if not firsts:
        best, stop = int(np.argmax(_scores(repaired) - _scores(own))), 3 * STEPS_BEFORE
        sides = (
            plain_side("As it is", own[best], 0, stop, fails=True),
            plain_side("Repaired", repaired[best], 0, stop),
        )
        return Scene(list(sides))
    failure, episode, other = min(firsts, key=lambda each: each[0].step)
    start = max(failure.step - STEPS_BEFORE, 0)
    return Scene(
        [
            failing_side("As it is", episode, failure, player.stakes, start),
            plain_side("Repaired", other, start, failure.step + STEPS_AFTER),
        ]
    )


def _for_delay(player: Brancher, delay: int | None, clones_quickly: bool) -> Iterator[Repair]:
    """An agent that reacts at once may gain from foresight too, but that is no delay."""
    if delay == 0:
        return
    steps, evidence = delay or _USUAL_DELAY, {"steps": delay}
    late = f"It reacts {counted(delay, 'step')} late" if delay else "It reacts late"
    for ahead in dict.fromkeys((steps, max(steps - 1, 1))) if clones_quickly else ():
        name = f"showing it the game {counted(ahead, 'step')} ahead"
        yield Repair("delay", late, name, Variant(ahead=ahead), evidence)
    if player.agent.is_recurrent:
        name = f"letting its memory read each observation {counted(steps, 'more time')}"
        yield Repair("delay", late, name, Variant(rereads=steps), evidence)


def _for_outputs(player: Brancher, episodes: Sequence[Episode]) -> Iterator[Repair]:
    agent = player.agent
    logits = finite(np.concatenate([episode.logits for episode in episodes]))
    actions = np.concatenate([episode.actions for episode in episodes])
    if isinstance(agent.env.actions, Box):
        yield from _for_dimensions(player, agent.env.actions, logits, actions)
    else:
        yield from _for_actions(player, logits, actions)

    if agent.epsilon:
        fault = f"Its random actions (ε = {agent.epsilon:g}) cost it"
        yield Repair("exploration", fault, "playing without them", Variant(rule={"epsilon": 0.0}))
    if agent.temperature:
        fault, name = "Sampling its actions costs it", "always taking its first choice"
        yield Repair("exploration", fault, name, Variant(rule={"temperature": 0.0}))


def _for_actions(player: Brancher, logits: np.ndarray, actions: np.ndarray) -> Iterator[Repair]:
    """Take away each action's mean logit, or only lift the rare ones' means to the others'."""
    count, means = logits.shape[1], logits.mean(axis=0)
    shares = np.bincount(actions, minlength=count) / len(actions)
    chosen = (shares - player.agent.epsilon / count).clip(0)
    rare = chosen < _SELDOM / count
    if not rare.any() or rare.all():
        return
    lifted = np.where(rare, means[~rare].mean() - means, 0.0)
    for shift, name in ((-means, "evening out its actions' mean outputs"), (lifted, "raising {}")):
        # The rare actions that the repair brings into play, with the greatest change first.
        favoured = np.bincount((logits + shift).argmax(axis=1), minlength=count) / len(actions)
        rises = np.where(rare, favoured - chosen, -1.0)
        named = [a for a in np.argsort(-rises).tolist() if rises[a] > max(rises.max(), 0) / 4]
        named = named or np.flatnonzero(rare).tolist()
        names, share = [player.controls.names[action] for action in named], shares[named].sum()
        which = " or ".join(names) if len(names) <= 2 else f"any of {listing(names, 4)}"
        fault = (
            f"It seldom plays {which} ({share:.1%} of steps)"
            if share
            else f"It never plays {which}"
        )
        name = name.format("the outputs of its rarest actions")
        yield Repair("action", fault, name, Variant(shift=shift), {"actions": names})


class _Way(NamedTuple):
    """Set a dimension's output to `weight` times the output `source`, plus `level`."""

    words: str
    source: int
    weight: float
    level: float


def _for_dimensions(
    player: Brancher, box: Box, logits: np.ndarray, actions: np.ndarray
) -> Iterator[Repair]:
    """Repairs for the continuous dimensions that barely vary."""
    low, high = finite_bounds(box)
    used = actions.std(axis=0) / (high - low)
    for dimension in np.argsort(used)[:_MOST_DIMENSIONS].tolist():
        others = [other for other in np.argsort(-used).tolist() if other != dimension]
        if used[dimension] >= _NARROW or (
            others and 2 * used[dimension] >= np.median(used[others])
        ):
            continue
        name = player.controls.names[dimension]
        fault = (
            f"It {'barely' if used[dimension] > _CONSTANT else 'never'} varies the action {name}"
        )
        bounds = (
            (-1.0, 1.0)
            if player.agent.bounds in ("stretch", "tanh")
            else (low[dimension], high[dimension])
        )
        for words, source, weight, level in _ways(player, logits, dimension, others, bounds):
            mixing, shift = np.eye(logits.shape[1]), np.zeros(logits.shape[1])
            mixing[dimension, dimension] = 0.0
            mixing[source, dimension], shift[dimension] = weight, level
            variant = Variant(mixing=mixing, shift=shift)
            yield Repair("action", fault, words, variant, {"actions": [name]})


def _ways(
    player: Brancher,
    logits: np.ndarray,
    dimension: int,
    others: Sequence[int],
    bounds: tuple[float, float],
) -> Iterator[_Way]:
    """Hold it, centre or amplify it, or tie it to another dimension."""
    means, spreads = logits.mean(axis=0), logits.std(axis=0)
    centre, half = (bounds[0] + bounds[1]) / 2, (bounds[1] - bounds[0]) / 2
    for side, sign in (("plus", 1), ("minus", -1)):
        yield _Way(f"holding it at {side} half strength", dimension, 0.0, centre + sign * half / 2)
    if spreads[dimension] > _CONSTANT * half:
        yield _Way("centring it", dimension, 1.0, centre - means[dimension])
        # A large mean is an offset to be removed, and a small one is part of what was weakened.
        is_offset = abs(means[dimension] - centre) > half / 2
        for size in _AMPLITUDES:
            gain = size * half / spreads[dimension]
            words = f"{'centring and ' if is_offset else ''}amplifying it {gain:,.1f} times"
            yield _Way(
                words, dimension, gain, centre - gain * (means[dimension] if is_offset else centre)
            )
    for other in others[:_MOST_FOLLOWED]:
        for word, sign in (("with", 1), ("against", -1)):
            gain = sign * half / 2 / max(spreads[other], _CONSTANT)
            words = f"moving it {word} {player.controls.names[other]}"
            yield _Way(words, other, gain, centre - gain * means[other])
