"""Look for every kind of cause, and keep what was found so as to resume."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from jaxrl import files
from jaxrl.data.diagnosis_summary import FORMAT, Cause, Evidence, RepairRow
from jaxrl.data.result import Result
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes import conditions
from jaxrl.diagnosis.causes.blindness import find_blind_spots
from jaxrl.diagnosis.causes.found import Found, Pointer, percent, scene_of
from jaxrl.diagnosis.causes.latency import measure_delay
from jaxrl.diagnosis.causes.repairs import find_repairs
from jaxrl.diagnosis.causes.stalls import find_stall
from jaxrl.diagnosis.causes.survey import FEWEST_EPISODES, Survey, take_survey
from jaxrl.diagnosis.settings import DEFAULT_SAMPLES
from jaxrl.diagnosis.variants import is_cloned_by_replay
from jaxrl.evaluation.plan import Plan
from jaxrl.progress import Progress
from jaxrl.settings import checked

_TRIALS_PER_SAMPLE, _STEPS_PER_SAMPLE = (4, 16), 4000
COST = 5  # About how many steps a search plays, for each step of its episodes.


class Causes(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    found: list[Found] = []  # The most costly first.
    repairs: list[RepairRow] = []
    untested: list[str] = []


def default_trials(lengths: np.ndarray) -> int:
    """Four episodes for each that is diagnosed, up to 32. Short ones are played more often."""
    each = np.clip(_STEPS_PER_SAMPLE // lengths.mean(), *_TRIALS_PER_SAMPLE)
    return int(each) * min(len(lengths), DEFAULT_SAMPLES)


def stored_causes(path: Path) -> Causes | None:
    """What an earlier run found. A damaged file is worked out again."""
    try:
        causes = checked(Causes, files.read_json(path))
    except (FileNotFoundError, ValueError):
        return None
    return causes if causes.format == FORMAT else None


def find_causes(
    plan: Plan, player: Brancher, trials: int, earlier: Result, *, progress: bool = False
) -> Causes:
    if trials < FEWEST_EPISODES:
        return Causes(
            untested=[f"No cause was sought, since that takes {FEWEST_EPISODES} or more --trials."]
        )
    before, expected = player.steps_played, COST * trials * earlier.lengths.mean()
    with Progress("causes", 1, show=progress) as bar:

        def show() -> None:
            played = player.steps_played - before
            bar.update(min(played / expected, 0.95), f"{played:,} steps")

        player.on_steps = show
        causes = causes_in(take_survey(plan, player, trials, earlier.episodes), plan, player)
    player.on_steps = lambda: None
    return causes


def causes_in(survey: Survey, plan: Plan, player: Brancher) -> Causes:
    """Costs in points come first. A condition's failures may well be those of another cause."""
    clones_quickly, untested = not is_cloned_by_replay(player), []
    delay = measure_delay(survey, player)
    repaired, rows = find_repairs(plan, survey, player, delay=delay, clones_quickly=clones_quickly)
    stall = find_stall(survey, player)
    if delay != 0 and not clones_quickly:
        untested.append(
            "The agent was not shown the game ahead, to test for a delay, because this environment "
            "is cloned by replaying it."
        )

    def by_cost(found: Iterator[Found] | list[Found]) -> list[Found]:
        return sorted(
            found,
            key=lambda f: -(f.cause.evidence.cost_points or f.cause.evidence.cost_failures or 0),
        )

    found = by_cost([*repaired, stall] if stall else repaired)
    found += by_cost(find_blind_spots(survey, player))
    if len({episode.actions.tobytes() for episode in survey.episodes.values()}) >= FEWEST_EPISODES:
        found += by_cost(_conditions(survey, player))
    elif survey.failures:
        untested.append("Too few episodes differ from each other to confirm a condition.")
    return Causes(found=found, repairs=rows, untested=untested)


def _conditions(survey: Survey, player: Brancher) -> Iterator[Found]:
    proposed = conditions.propose(survey, survey.events_of(survey.finding))
    left = np.ones(len(survey.events), bool)
    for condition, contrast in conditions.confirm(
        survey, survey.events_of(survey.confirming), proposed
    ):
        inside = conditions.holds([condition], survey.events, survey)[0] & left
        threats = "threats" if left.all() else "the remaining threats"
        left &= ~inside
        evidence = Evidence(
            found_on=len(survey.finding),
            confirmed_on=len(survey.confirming),
            failures=len(survey.failures),
            failures_like_it=int(survey.events.failed[inside].sum()),
            p_value=contrast.p_value,
            cost_failures=contrast.excess / len(survey.confirming),
            steps=survey.lag,
            risk=contrast.inside,
            risk_elsewhere=contrast.outside,
            **conditions.as_evidence(survey, condition),
        )
        text = (
            f"It fails more {evidence.where}: {percent(contrast.inside)} of {threats} then end in "
            f"a failure, against {percent(contrast.outside)} otherwise."
        )
        scene = scene_of(survey, player.stakes, inside, ("In this condition", "Otherwise"))
        step = max(len(scene.sides[0].actions) - survey.lag, 0)
        yield Found(Cause("condition", text, evidence), scene, pointer_to(survey, condition, step))


def pointer_to(survey: Survey, condition: conditions.Condition, step: int) -> Pointer | None:
    if condition.box:
        return Pointer(step=step, boxes=[survey.inputs.pixels(condition.box)])
    if (address := conditions.ram_address(survey, condition)) is None:
        return None
    values = survey.events.values[:, condition.feature]
    others = values[(values < condition.low) | (values >= condition.high)]
    quartiles = np.quantile(others, (0.5, 0.25, 0.75, 0, 1), method="nearest")
    return Pointer(step=step, address=address, values=[*dict.fromkeys(map(int, quartiles))])
