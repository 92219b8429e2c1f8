import dataclasses

import numpy as np
import pytest

import jaxrl
from jaxrl.atari import PROTOCOLS
from jaxrl.audit.failures import Stakes
from jaxrl.audit.states import find_states, parse_states
from jaxrl.audit.store import FutureStore
from jaxrl.data.episode import Episode
from jaxrl.rollout.tasks import State
from tests import toys


def episode(length=100, *, lives=(), points=(), truncated=False, values=None):
    rewards = np.zeros(length)
    for step, reward in dict(points).items():
        rewards[step] = reward
    nothing = np.zeros(0)
    return Episode(
        index=0,
        seed=0,
        actions=np.zeros(length, np.int32),
        rewards=rewards,
        life_lost=np.isin(np.arange(length), lives),
        truncated=truncated,
        probabilities=nothing,
        state_hashes=nothing,
        values=values,
    )


@pytest.mark.parametrize(
    ("played", "expected"),
    [
        (episode(lives=[20], points={20: -5}), [(20, "life", 0), (99, "game", 21)]),
        (episode(lives=[20], truncated=True), [(20, "life", 0)]),
        (episode(points={5: -1, 6: -1, 40: 1, 99: -1}), [(5, "point", 0), (99, "point", 7)]),
        (episode(points={99: 1}), []),  # A game without lives that simply ends.
        (episode(points=dict.fromkeys(range(100), -7)), []),  # Skiing's clock.
    ],
)
def test_what_counts_as_a_failure(played, expected):
    assert [failure[1:] for failure in Stakes.of([played]).failures(played)] == expected


def test_a_drop_is_bad_news_and_not_a_reward_that_was_collected():
    values = np.repeat(np.float32([9, 2, 1]), [30, 40, 30])
    played = episode(points={29: 7}, lives=[5, 80], values=values, truncated=True)
    wanted = parse_states("Failures; drops, 0 : 3", 1)
    groups = find_states(
        wanted, [played], jaxrl.ValueMeaning(gamma=1.0), jaxrl.envs.env_spec("Pong")
    )
    steps = {name: [state.step for state in states] for name, states in groups.items()}
    assert steps == {"failures": [0, 50, 70], "drops": [66], "named": [3]}


@pytest.mark.parametrize(
    ("given", "message"),
    [("lives", "failures, drops"), ("1:2", "episodes 0 to 0"), ([(0, 100)], "no step 100")],
)
def test_a_state_that_does_not_exist_is_refused(given, message):
    with pytest.raises(jaxrl.InputError, match=message):
        find_states(
            parse_states(given, 1), [episode()], jaxrl.ValueMeaning(), jaxrl.envs.env_spec("Pong")
        )


def test_chosen_states_stay_out_of_the_averages_and_smaller_audits_play_nothing(tmp_path):
    sticky = dataclasses.replace(PROTOCOLS["sb3"], sticky_probability=0.25)
    meaning = jaxrl.ValueMeaning(gamma=0.9, horizons=(0, 1, 5, 20), life_ends_sum=True)
    agent = toys.small_agent(protocol=sticky, value_meaning=meaning, seed=1)
    shared = {"samples": 1, "max_steps": 130, "mv_samples": 4, "workers": 0, "envs": 4}
    small = {"mv_return_samples": 2, "eval_horizons": "1,12", **shared}
    large = {"mv_return_samples": 3, "eval_horizons": "1,20", **shared}
    jaxrl.audit_values(agent, output=tmp_path, mv_states=["failures", (0, 7)], **large)

    reused = jaxrl.audit_values(agent, output=tmp_path, mv_states="failures,0:7", **small)
    fresh = jaxrl.audit_values(agent, **small)
    assert reused.summary["steps_played"] == 0 < fresh.summary["steps_played"]
    assert reused.summary["rows"] == fresh.summary["rows"]
    for state in fresh.states:
        first, second = (
            FutureStore(a.result.folder / "multiverse", 2, 12).read(state) for a in (reused, fresh)
        )
        np.testing.assert_equal(vars(first), vars(second))
    failures, named = jaxrl.load_result(tmp_path).summary["audit"]["chosen"]
    assert failures["states"] and failures["rows"][0]["states"] == len(failures["states"])
    assert list(map(State._make, named["states"])) == [(0, 7)]
    assert named["predicted"][0][0] == pytest.approx(fresh.result.episodes[0].head_values[7, 1])
