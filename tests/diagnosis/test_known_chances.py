"""A small game in which every last chance is known exactly."""

import dataclasses
import functools
import itertools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxrl import Agent, ValueMeaning
from jaxrl.audit.failures import Failure, Stakes
from jaxrl.data.diagnosis_summary import Survival
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.controls import Controls
from jaxrl.diagnosis.foresight import beyond_the_usual, usual_opening, value_fall
from jaxrl.diagnosis.investigation import Investigation, describe_failures
from jaxrl.diagnosis.significance import wilson_interval
from jaxrl.diagnosis.survival import verdict
from jaxrl.lanes import Lanes, Step
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.tasks import Task
from jaxrl.settings import to_plain

WAIT, JUMP, PAUSE = range(3)
PIT, LENGTH = 100, 250


@dataclasses.dataclass(frozen=True)
class Track:
    """A runner moves a place a step. A life is counted lost `delay` places after a missed jump."""

    delay: int = 7
    run_up: int = 1  # The jump must be held over this many places, up to and including the pit.
    narrow: bool = False  # Jumping at the place before spoils it.
    next_pit: int | None = None  # A life is lost here if the first pit was cleared.
    pauses: bool = False  # PAUSE stops the runner until the next PAUSE.
    wind_up: bool = False  # The jump needs two steps of PAUSE just before it, in place of a run-up.
    gusty: bool = False  # A jump works only on the seed that the episode began with.
    counts_pause: int = 0  # If set, a pause ends by itself after this many steps.


class Runner(Lanes):
    num_actions = 3

    def __init__(self, track, num_lanes, threads=1):
        self._track = track
        self.observations = np.zeros((num_lanes, 2), np.uint8)  # The place, and whether doomed.
        self._hidden = np.zeros((num_lanes, 5), int)  # See `step`.

    def start(self, lane, seed, log=None):
        self.observations[lane], self._hidden[lane] = 0, (0, 0, 0, seed, seed)

    def step(self, lanes, actions):
        track, (place, doomed) = self._track, self.observations[lanes].T.astype(int)
        jumps, pause, wound, first_seed, seed = self._hidden[lanes].T
        pressed = (actions == PAUSE) & track.pauses
        pause = np.where(pressed, track.counts_pause or 10**6, np.maximum(pause - 1, 0))
        moves = pause == 0
        jumps = np.where(actions == JUMP, jumps + 1, 0)
        cleared = jumps == track.run_up if track.narrow else jumps >= track.run_up
        wound = np.where(actions == PAUSE, wound + 1, wound)
        wound = np.where(actions == WAIT, 0, wound)
        cleared &= (wound >= 2) | (not track.wind_up)
        cleared &= (seed == first_seed) | (not track.gusty)
        doomed |= moves & (place == PIT) & ~cleared
        lost = moves & np.where(doomed, place == PIT + track.delay, place == track.next_pit)
        self.observations[lanes] = np.stack([place + moves, doomed], axis=1)
        self._hidden[lanes] = np.stack([jumps, pause, wound, first_seed, seed], axis=1)
        return Step(np.zeros(len(lanes)), lost, np.zeros(len(lanes), bool), place == LENGTH)

    def snapshot(self, lane):
        return self.observations[lane].copy(), self._hidden[lane].copy()

    def restore(self, lane, snapshot, seed):
        self.observations[lane], self._hidden[lane] = snapshot
        self._hidden[lane, 4] = seed

    def render(self, lane):
        return self.observations[lane]


class Jumper(nn.Module):
    """Jumps at the pit with some chance. Its value is 1 up to a place, and 0 from there on."""

    def __call__(self, observations):
        place = observations[:, 0]
        chance, gives_up = (self.get_variable("params", name) for name in ("chance", "gives_up"))
        jump = jnp.where(place == PIT, chance, 0.0)
        logits = jnp.log(jnp.stack([1 - jump, jump, 0 * jump], axis=1) + 1e-30)
        return logits, (place < gives_up).astype(jnp.float32)


MEANING = ValueMeaning(gamma=1.0, life_ends_sum=True)


@pytest.fixture(scope="module")
def engine():
    with Engine(Execution(workers=0, envs=64)) as engine:
        yield engine


@pytest.fixture
def diagnose(engine, tmp_path):
    def run(
        track, *, chance=0.0, gives_up=255, epsilon=0.0, length=LENGTH, engine=engine, **settings
    ):
        params = {"params": {"chance": np.float32(chance), "gives_up": np.float32(gives_up)}}
        agent = Agent(network=Jumper(), params=params, input_shape=(2,), value_meaning=MEANING)
        agent = dataclasses.replace(agent, epsilon=epsilon)
        make_lanes, stakes = functools.partial(Runner, track), Stakes(lives=True, penalties=True)
        for seed in itertools.count():  # The first episode in which it falls.
            task = Task(index=0, seed=seed, max_steps=length)
            ((episode, _),) = engine.play(agent, make_lanes, [task], count=1, detail="values")
            if episode.life_lost[PIT + track.delay]:
                break
        rules = {"stakes": stakes, "controls": Controls("WJP", range(3)), "can_wait": True}
        run.player = Brancher(agent=agent, make_lanes=make_lanes, engine=engine, **rules)
        settings = {"look_back": 60, "budget": 10**6, "futures": 32, "folder": tmp_path} | settings
        study = Investigation(episodes=[episode], player=run.player, **settings)
        (row,) = describe_failures(study.run(stakes.failures(episode)), [episode], MEANING)
        return to_plain(row)

    return run


@pytest.mark.parametrize(
    "track",
    [
        Track(delay=0),
        Track(delay=7, run_up=3),
        Track(delay=7, run_up=5, narrow=True),
        Track(delay=37),  # The first pass skips this step, and finds an earlier rescue.
        Track(delay=37, narrow=True),  # The first pass finds nothing.
        Track(delay=7, next_pit=PIT + 7 + 51),
    ],
)
def test_the_last_chance_is_found_exactly(diagnose, track):
    row = diagnose(track)
    last_chance = PIT - track.run_up + 1
    assert (row["step"], row["last_chance"]) == (PIT + track.delay, last_chance)
    assert row["rescue"] == [JUMP] * track.run_up + [WAIT] * (track.delay + 50)
    assert row["hold"] == track.run_up and row["exhaustive"]
    assert (row["survival_with_rescue"], row["survival_without"]) == (1, 0)


def test_a_rescue_may_take_two_actions(diagnose):
    row = diagnose(Track(wind_up=True))
    assert (row["last_chance"], row["rescue"][: row["hold"]]) == (PIT - 2, [PAUSE] * 2 + [JUMP] * 2)


def test_a_change_that_works_on_one_seed_alone_is_no_rescue(diagnose):
    row = diagnose(Track(gusty=True))
    assert row["fluke"] and row["rescue"] is None and "survival_with_rescue" not in row


def test_a_failure_that_follows_a_random_action_is_named(diagnose):
    assert diagnose(Track(), chance=1.0, epsilon=0.1)["random_action"] == PIT
    assert "random_action" not in diagnose(Track(), epsilon=0.1, futures=1)


def test_a_later_failure_does_not_count_against_this_one(diagnose):
    row = diagnose(Track(next_pit=PIT + 30), chance=0.9)
    assert row["cause"] == "luck"


@pytest.mark.parametrize(
    "track",
    [
        Track(run_up=17),  # Longer than any change.
        Track(next_pit=PIT + 7 + 50),  # Clearing the pit only puts the failure off.
        Track(run_up=17, pauses=True),  # Never serving.
        Track(run_up=17, pauses=True, counts_pause=52),  # Serving late.
    ],
)
def test_an_unavoidable_failure_gets_no_rescue(diagnose, track):
    row = diagnose(track, look_back=20)
    assert row["last_chance"] is None and row["rescue"] is None and row["exhaustive"]


def test_a_search_that_was_stopped_says_so(diagnose):
    short_of_budget = diagnose(Track(delay=37, narrow=True), budget=2000)
    assert short_of_budget["last_chance"] is None and not short_of_budget["exhaustive"]
    assert diagnose.player.steps_played < 2000 + 500 + 2 * 32 * 70
    near_the_cap = diagnose(Track(), length=PIT + 7 + 50)
    assert near_the_cap["last_chance"] is None and near_the_cap["cut_off"]


@pytest.mark.parametrize(("chance", "cause"), [(0.1, "habit"), (0.5, "habit"), (0.9, "luck")])
def test_futures_survive_as_often_as_the_agent_jumps(diagnose, chance, cause):
    row = diagnose(Track(), chance=chance)
    assert [each["step"] for each in row["survival"]] == [PIT - 30, PIT - 10, PIT]
    survived = sum(each["survived"] for each in row["survival"])
    assert scipy.stats.binomtest(survived, 16 + 32 + 16, chance).pvalue > 0.01
    assert row["cause"] == cause


def test_habit_is_judged_against_the_agents_usual_risk():
    half = [Survival(90, 8, 16, wilson_interval(8, 16))]
    failure = Failure(0, 107, "life", 0)
    assert verdict(half, failure, failures_per_step=1 / 1000) == "habit"
    assert verdict(half, failure, failures_per_step=1 / 40) == "unclear"


def test_a_fall_that_every_episode_opens_with_is_no_foresight():
    values = np.where(np.arange(60) < 3, 3.0, 1.0)
    errors = np.append(values[1:], 0) - values
    failure = Failure(0, 59, "life", 0)
    assert value_fall(values, errors, failure, 55, noise=0.1).step == 3
    usual = usual_opening([np.column_stack([values, errors])] * 3)
    assert value_fall(*beyond_the_usual(values, errors, usual), failure, 55, noise=0.1).step is None


@pytest.mark.parametrize("successes", [0, 5, 16])
def test_intervals_are_wilsons(successes):
    expected = scipy.stats.binomtest(successes, 16).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson_interval(successes, 16), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("gives_up", "fell", "saw"),
    [(PIT, PIT, "in_time"), (PIT + 1, PIT + 1, "too_late"), (255, None, "never")],
)
def test_the_values_fall_is_set_against_the_last_chance(diagnose, gives_up, fell, saw):
    row = diagnose(Track(), gives_up=gives_up, futures=1)
    assert (row["value_fell"], row["value_drop"], row["saw_it_coming"]) == (fell, 1, saw)


@pytest.mark.parametrize(
    ("levels", "rewards", "gamma", "fell"),
    [
        ({0: 1, 20: 0.1}, {}, 1, 20),  # Long before the last chance.
        ({0: 1, 120: 0.1, 149: 1}, {}, 1, 120),  # A last flicker of hope.
        ({0: 1, 50: 0.1, 52: 1, 147: 0.1}, {}, 1, 147),  # A moment's doubt.
        ({0: 3, 50: 1}, {49: 2}, 1, None),  # An expected reward is collected.
        ({0: 1}, {}, 0.98, None),  # Too high, so every TD error is negative, but it never moves.
    ],
)
def test_when_a_value_fell(levels, rewards, gamma, fell):
    values, paid = np.zeros((2, 150))
    for step, level in levels.items():
        values[step:] = level
    paid[list(rewards)] = list(rewards.values())
    errors = paid + gamma * np.append(values[1:], 0) - values
    fall = value_fall(values, errors, Failure(0, 149, "life", 0), 145, noise=0.1)
    assert fall == (fell, pytest.approx(1))


def test_findings_resume_and_do_not_depend_on_lanes(diagnose, tmp_path):
    again = functools.partial(diagnose, Track(delay=20), chance=0.5, futures=8)
    first = again()
    assert again() == first and diagnose.player.steps_played == 0
    (stored,) = tmp_path.glob("*/*.json")
    stored.write_text('{"rescue": 3}')
    with Engine(Execution(workers=0, envs=7)) as other:
        assert again(engine=other) == first
    assert diagnose.player.steps_played > 0
