import pickle
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.envs import Box, EnvSpec, env_spec, from_functions
from jaxrl.errors import InputError
from jaxrl.settings import to_plain, with_unstored
from tests.envs import walks

SEED, ONE = 2**40 + 5, np.zeros(1, np.intp)


def key(number):
    return jax.random.fold_in(jax.random.wrap_key_data(np.uint32([2**8, 5])), number)


def play(spec, actions):
    """(observation, reward, terminated, truncated) of each step, to the episode's end."""
    with spec.open(1) as lanes:
        lanes.start(0, SEED)
        for action in actions:
            step = lanes.step(ONE, np.array([action]))
            yield (
                lanes.observations[0].copy(),
                step.rewards[0],
                step.terminated[0],
                step.truncated[0],
            )
            if step.terminated[0] or step.truncated[0]:
                return


@pytest.mark.parametrize(
    ("name", "changes", "action", "last_flags"),
    [
        ("CartPole-v1", {"force_mag": 5}, 1, (True, False)),
        ("Pendulum-v1", {"max_steps_in_episode": 7}, [0.5], (False, True)),
    ],
)
def test_gymnax_plays_as_its_own_step_does(name, changes, action, last_flags):
    env, params = pytest.importorskip("gymnax").make(name)
    params = params.replace(**changes)
    _, state = env.reset(key(0), params)

    steps = list(play(env_spec(f"gymnax:{name}", **changes), [action] * 50))

    for number, (observation, reward, *flags) in enumerate(steps, 1):
        _, state, paid, *ended, info = env.step(key(number), state, jnp.array(action), params)
        np.testing.assert_allclose(observation, info["final_observation"], atol=1e-5)
        assert (reward, flags) == (pytest.approx(float(paid), abs=1e-5), ended)
    assert steps[-1][2:] == last_flags


def test_pgx_plays_as_its_own_step_does_with_the_documented_keys():
    env = pytest.importorskip("pgx").make("minatar-breakout")
    state, step = jax.jit(env.init)(key(0)), jax.jit(env.step)
    actions = np.random.default_rng(0).integers(3, size=200)

    steps = list(play(env_spec("pgx:MinAtar-Breakout"), actions))

    for number, (observation, *rest) in enumerate(steps, 1):
        state = step(state, actions[number - 1], key(number))
        np.testing.assert_array_equal(observation, state.observation)
        assert rest == [state.rewards[0], state.terminated, False]
    assert state.terminated


def test_a_state_keeps_its_wider_type_and_a_dict_observation_is_flattened():
    state, _ = walks.reset(key(0))
    for number, (observation, reward, *_) in enumerate(play(walks.walk(), [0, 2, 0]), 1):
        state, _, paid, _ = walks.step(state, [0, 2, 0][number - 1], key(number))
        np.testing.assert_allclose(observation, [state["position"], state["wind"]], atol=1e-6)
        assert reward == pytest.approx(float(paid), abs=1e-6)


def test_a_seed_gives_the_same_episode_whatever_the_callers_settings():
    def rewards():
        spec = from_functions(walks.reset, walks.step, actions=3, max_steps=3)
        return [step[1] for step in play(spec, [1] * 3)]

    with jax.enable_x64(True), jax.threefry_partitionable(False):
        changed = rewards()
    assert changed == [step[1] for step in play(walks.walk(), [1] * 3)]


def test_a_snapshot_is_plain_arrays_and_one_of_another_game_is_refused():
    with walks.walk().open(2) as lanes:
        lanes.start(0, 1)
        snapshot = lanes.snapshot(0)
        assert all(part.dtype.kind in "biuf" for part in snapshot.values())
        with pytest.raises(InputError, match="not one of walk"):
            lanes.restore(1, snapshot | {"state0": np.zeros(3)}, 1)


def test_an_environment_has_luck_if_its_step_uses_the_key():
    def ignores_its_draw(state, action, key):
        return jax.jit(lambda state, draw: (state, state, 1.0, False))(
            state, jax.random.normal(key)
        )

    calm = from_functions(lambda key: (0, 0), ignores_its_draw, actions=2, max_steps=5)
    assert walks.walk().has_luck and not calm.has_luck


def test_options_are_kept_and_a_stored_spec_plays_again():
    pytest.importorskip("gymnax")
    sea = env_spec("gymnax:DeepSea-bsuite", size=3, deterministic=True)
    assert (sea.observation.shape, sea.max_steps, sea.options) == ((3, 3), 3, {"size": 3})
    assert sea.with_options({"max_steps_in_episode": 2}).max_steps == 2
    assert sea.capped(1).with_options({"max_steps_in_episode": 2}).max_steps == 1

    spec = env_spec("gymnax:CartPole-v1", force_mag=5).capped(4)
    stored = EnvSpec.from_plain(to_plain(spec))
    assert stored == spec and stored.simulator() is spec.simulator()
    assert [step[3] for step in play(stored, [0, 1] * 9)] == [False, False, False, True]


def test_own_functions_are_known_by_what_they_compute_and_are_never_stored():
    def shifted(offsets):
        def step(state, action, key):
            return state + offsets, state, 1.0, False

        return from_functions(lambda key: (offsets, offsets), step, actions=2, max_steps=5)

    offsets, other = np.ones((2, 5000), np.float32)
    other[2500] = 2
    assert shifted(offsets).fingerprint() == shifted(offsets.copy()).fingerprint()
    assert shifted(offsets).fingerprint() != shifted(other).fingerprint()
    assert pickle.loads(pickle.dumps(walks.walk())).fingerprint() == walks.walk().fingerprint()
    with pytest.raises(InputError, match=r"--env FILE\.py:FUNCTION"):
        EnvSpec.from_plain(to_plain(walks.walk())).open(1)


def test_a_functions_keywords_are_stored_so_that_its_name_alone_makes_it_again():
    def make_env(pay=1.0):
        def step(state, action, key):
            return state, state, pay, False

        return from_functions(lambda key: (0, 0), step, actions=2, max_steps=9)

    spec = env_spec(make_env, pay=2.0, max_steps=3)
    reopened = with_unstored(EnvSpec.from_plain(to_plain(spec)), env_spec(make_env))

    assert reopened.fingerprint() == spec.fingerprint() != make_env().fingerprint()
    assert reopened.with_options({"pay": 1.0}).fingerprint() == make_env().fingerprint()
    assert reopened.with_options({"pay": 4}).rules == "up to 3 steps, pay 4"
    with pytest.raises(InputError, match="no option pay"):
        make_env().with_options({"pay": 4})


@pytest.mark.parametrize(
    ("name", "options", "phrase"),
    [
        ("pgx:tic_tac_toe", {}, "has 2 players"),
        ("pgx:minatar-breakuot", {}, "did you mean 'minatar-breakout'"),
        ("pgx:minatar-breakout", {"sticky_action_prob": 2}, "from 0 to 1"),
        ("gymnax:CartPole-v1", {"gravty": 1}, "did you mean 'gravity'"),
        ("gymnax:CartPole-v1", {"gravity": "low"}, "gravity: expected a finite number"),
        ("gymnax:CartPole-v1", {"max_steps": 0}, "max_steps must be from 1"),
    ],
)
def test_what_a_library_cannot_play_is_refused(name, options, phrase):
    pytest.importorskip(name.partition(":")[0])
    with pytest.raises(InputError, match=phrase):
        env_spec(name, **options)


@pytest.mark.parametrize("library", ["gymnax", "pgx"])
def test_a_missing_library_gets_its_install_command(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{library}\]'"):
        env_spec(f"{library}:anything")


@pytest.mark.parametrize(
    ("step", "settings", "phrase"),
    [
        (lambda x, a, key: (x, x, 1.0), {}, r"step must return \(state, observation, reward"),
        (lambda x, a, key: (x, x, 1.0, False, {}), {}, "one number for each"),
        (lambda x, a, key: (x, x, False, 1.0), {}, "must give bools"),
        (lambda x, a, key: (x[:1], x, 1.0, False), {}, "must keep its shapes"),
        (lambda x, a, key: (x, x[:1], 1.0, False), {}, "observation of shape"),
        (lambda x, a, key: (x, x, 1.0 if a else 0.0, False), {}, "step fails under jit"),
        (lambda x, a, key: (x, x, 1.0, False), {"legal": lambda x: x}, "each of 3 actions"),
        (lambda x, a, key: (x, x, 1.0, False), {"actions": 0}, "at least one action"),
    ],
)
def test_functions_of_the_wrong_form_are_refused(step, settings, phrase):
    def reset(key):
        return jnp.zeros(2), jnp.zeros(2)

    with pytest.raises(InputError, match=phrase):
        from_functions(reset, step, **{"actions": 3, "max_steps": 5} | settings)


def test_a_reward_that_is_not_a_number_stops_play():
    spec = from_functions(
        lambda key: (0.0, 0.0),
        lambda x, action, key: (x, x, action[0] / x, False),
        actions=Box.between(-1, 1),
        max_steps=5,
    )
    with pytest.raises(InputError, match="NaN or infinite"):
        list(play(spec, [[0.0]]))


def test_a_grid_is_drawn_with_a_colour_for_each_channel():
    pytest.importorskip("pgx")
    with env_spec("pgx:minatar-breakout").open(1) as lanes:
        lanes.start(0, SEED)
        cells, seen = lanes.render(0)[16::32, 16::32], lanes.observations[0]
    np.testing.assert_array_equal(cells.any(axis=2), seen.any(axis=2))
    assert len(np.unique(cells[seen[..., 3]], axis=0)) == 1
    assert (cells[seen[..., 0]] != cells[seen[..., 3]][0]).any()
