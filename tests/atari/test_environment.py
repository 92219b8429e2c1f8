import dataclasses
import gzip
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import serialization

import jaxrl
from jaxrl import InputError
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes, calls, make
from jaxrl.atari.games import load_emulator
from tests.console.twins import needs_native

pytestmark = needs_native
RULES = dataclasses.replace(
    PROTOCOLS["dqn_zoo"], sticky_probability=0.25, fire="frame", restart_each_life=True
)
ACTIONS = np.random.default_rng(0).integers(4, size=600).astype(np.int32)
FIXTURES = Path(__file__).parents[1] / "fixtures"
SEEN = ("observation", "reward", "life_lost", "terminated", "truncated", "lives", "ram")


@pytest.fixture(scope="module")
def env():
    return make("Breakout", RULES, "tvf")


def assert_equal(left, right):
    np.testing.assert_equal(*jax.device_get([jax.tree.leaves(left), jax.tree.leaves(right)]))


def rollout(env, state, actions):
    def advance(state, action):
        state = env.step(state, action)
        return state, [getattr(state, name) for name in SEEN]

    return jax.lax.scan(advance, state, actions)


@pytest.mark.parametrize("seed", [3, 2**62 + 2**31 + 9])
def test_scan_equals_a_python_loop_and_the_lanes_on_ale_py(env, seed):
    last, trace = rollout(env, env.reset(seed), ACTIONS)
    trace = jax.device_get(trace)
    lanes, state = AtariLanes("breakout", RULES, RECIPES["tvf"], 1, backend="ale"), env.reset(seed)
    lanes.start(0, seed)
    np.testing.assert_array_equal(state.observation, lanes.observations[0])
    for t, action in enumerate(ACTIONS):
        state, step = env.step(state, action), lanes.step(np.array([0]), np.array([action]))
        want = [lanes.observations[0], *(part[0] for part in step), lanes.lives(0), lanes.ram(0)]
        np.testing.assert_equal([part[t] for part in trace], want)
        if step.terminated[0]:
            break
    assert state.terminated and t < len(ACTIONS) - 5
    # From there on it is inert.
    assert_equal(last, dataclasses.replace(state, reward=jnp.float32(0)))
    assert not trace[1][t + 1 :].any() and trace[3][t:].all()


def test_a_multiverse_equals_separate_runs(env):
    state, _ = rollout(env, env.reset(0), ACTIONS[:10])

    @jax.jit
    def future(seed):
        return rollout(env, env.reseed(state, seed), ACTIONS[10:40])[0]

    together = jax.device_get(jax.vmap(future)(jnp.arange(64)))
    for seed in range(64):
        assert_equal(future(seed), jax.tree.map(lambda x, seed=seed: x[seed], together))
    assert len({ram.tobytes() for ram in together.ram}) > 8  # The futures differ.
    assert_equal(future(0), rollout(env, state, ACTIONS[10:40])[0])
    nested = jax.vmap(jax.vmap(future))(jnp.arange(6).reshape(2, 3))
    np.testing.assert_array_equal(nested.hidden.reshape(6, -1), together.hidden[:6])


def test_a_used_state_can_be_stepped_again_and_under_cond(env):
    state = env.reset(1)
    kept, moved = jax.device_get(state), env.step(state, 2)
    assert_equal(env.step(state, 2), moved)
    assert_equal(state, kept)

    def maybe(go):
        return jax.lax.cond(go, lambda: env.step(state, 2), lambda: state)

    assert_equal(jax.jit(maybe)(True), moved)
    both = jax.vmap(maybe)(jnp.array([False, True]))
    np.testing.assert_array_equal(both.hidden, [state.hidden, moved.hidden])


@pytest.mark.parametrize("action", [-1, 4, jnp.int32(99), jnp.uint32(2**32 - 1)])
def test_an_action_out_of_range_is_refused_or_if_traced_is_action_0(env, action):
    state = env.reset(0)
    with pytest.raises(InputError, match=f"actions are 0 to 3, got {action}"):
        env.step(state, action)
    assert_equal(jax.jit(env.step)(state, action), env.step(state, 0))


def test_it_runs_without_jit(env):
    with jax.disable_jit():
        state = env.step(env.reset(0), 1)
    assert_equal(state, env.step(env.reset(0), 1))


def test_what_a_trainer_needs_follows_from_the_plain_game():
    plain = make("SpaceInvaders", "dopamine")
    env = make("SpaceInvaders", "dopamine", auto_reset=True, episodic_life=True, reward_clip=True)
    actions = np.tile(ACTIONS, 2)

    def trace(env):
        def advance(state, action):
            state = env.step(state, action)
            return state, state.replace(hidden=None)

        return jax.device_get(jax.lax.scan(advance, env.reset(0), actions)[1])

    got, want = trace(env), trace(plain)
    end = want.terminated.argmax()
    game = slice(end + 1)
    assert want.reward.max() > 1 and want.life_lost.sum() == 2 and end < len(actions) - 100
    np.testing.assert_array_equal(got.reward[game], want.reward[game] > 0)
    np.testing.assert_array_equal(got.done[game], (want.terminated | want.life_lost)[game])
    np.testing.assert_array_equal(got.game_ended[game], want.terminated[game])
    np.testing.assert_array_equal(got.score[game], want.reward[game].cumsum())
    np.testing.assert_array_equal(got.length[: end + 3], [*range(1, end + 2), 1, 2])
    np.testing.assert_array_equal(got.final_observation[game], want.observation[game])
    assert got.score[end + 1] == 0 and not got.observation[end, :3].any()
    assert (want.score[-1], want.length[-1]) == (got.score[end], got.length[end])
    assert got.observation[0] in env.observation_space and env.action_space.n == 6


def test_seeds_can_be_keys_or_traced_integers(env):
    assert_equal(env.reset(jax.random.key(4)), env.reset(jax.random.PRNGKey(4)))
    assert_equal(jax.jit(env.reset)(-7), env.reset(-7))
    states = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 8))
    assert len({hidden.tobytes() for hidden in np.asarray(states.hidden)}) == 8


def test_automatic_resets_start_new_episodes():
    rules = dataclasses.replace(RULES, step_cap=10)
    env, plain = make("Breakout", rules, auto_reset=True), make("Breakout", rules)
    _, trace = rollout(env, env.reset(0), ACTIONS[:100])
    trace = dict(zip(SEEN, jax.device_get(trace), strict=True))
    assert np.flatnonzero(trace["truncated"]).tolist() == list(range(9, 100, 10))
    np.testing.assert_array_equal(
        trace["ram"][:9], rollout(plain, plain.reset(0), ACTIONS[:9])[1][-1]
    )
    firsts = trace["observation"][9::10]
    assert not firsts[:, :3].any() and firsts[:, 3].any()  # Each is a new stack.
    assert len({ram.tobytes() for ram in trace["ram"][9::10]}) > 5


@pytest.mark.parametrize("game", ["pong", "air_raid"])
def test_render_gives_ale_pys_screen(game):
    env, ale = (
        make(game, dataclasses.replace(PROTOCOLS["dopamine"], frame_skip=5)),
        load_emulator(game),
    )
    ale.reset_game()
    for _ in range(5):
        ale.act(0)
    np.testing.assert_array_equal(env.render(env.step(env.reset(0), 0)), ale.getScreenRGB())


def test_the_host_callback_of_other_devices_gives_the_same(monkeypatch):
    def run():
        env = make("Breakout", dataclasses.replace(RULES, step_cap=4), auto_reset=True)

        def one(seed):
            state, _ = rollout(env, env.reseed(env.reset(seed), seed + 1), ACTIONS[:6])
            return state, env.render(state)

        return jax.device_get(jax.jit(jax.vmap(jax.vmap(one)))(jnp.arange(4).reshape(2, 2)))

    want, used = run(), []

    def through_host(*arguments, **settings):
        used.append(settings["name"])
        return calls.through_host(*arguments, **settings)

    monkeypatch.setattr(calls, "through_xla", through_host)
    jax.clear_caches()
    try:
        assert_equal(run(), want)
    finally:
        jax.clear_caches()
    assert set(used) == {"reset", "reseed", "step_and_reset", "screen"}


def test_an_environment_is_a_value(env):
    again = pickle.loads(pickle.dumps(make("ALE/Breakout-v5", RULES, RECIPES["tvf"])))
    assert again == env and hash(again) == hash(env) and env != make("Breakout")
    assert (env.num_actions, env.observation_shape) == (4, (5, 84, 84))


def test_mistakes_are_named(env):
    state = env.reset(0)
    floats = dataclasses.replace(state, observation=state.observation / 255)
    for call, cause in [
        (lambda: env.step(make("Pong", RULES, "tvf").reset(0), 0), "another game"),
        (lambda: env.step(jax.vmap(env.reset)(jnp.arange(2)), 0), "use jax.vmap"),
        (lambda: env.step(state, 1.0), "one integer"),
        (lambda: env.step(state, jnp.arange(2)), "one integer"),
        (lambda: env.step(floats, 0), "observation must stay uint8"),
        (lambda: env.reset(jnp.arange(3)), "use jax.vmap"),
        (lambda: env.reset(1.5), "a seed is"),
        (lambda: make("Breakout", "dopamin"), "did you mean"),
        (lambda: make("Breakout", dataclasses.replace(RULES, mode=3)), "no mode 3"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_a_damaged_state_stops_the_program(env):
    zeros = jax.tree.map(jnp.zeros_like, env.reset(0))
    for call in (
        lambda: env.step(zeros, 1),
        lambda: env.reseed(zeros, 1),
        lambda: env.render(zeros),
    ):
        with pytest.raises(jax.errors.JaxRuntimeError, match="the state is damaged"):
            jax.block_until_ready(call())


def stored_moment():
    """Under the rules that the fixtures were stored with."""
    protocol = dataclasses.replace(jaxrl.atari.PROTOCOLS["dopamine"], correct_score_wraps=False)
    env = make("Breakout", protocol, "ram")
    return env, rollout(env, env.reset(5), ACTIONS[:60])[0]


def test_a_state_that_flax_stored_plays_on():
    """If this fails, the C++ layout has changed, and stored states need a migration."""
    env, state = stored_moment()
    stored = gzip.decompress((FIXTURES / "atari-state-1.msgpack.gz").read_bytes())
    for data in (stored, serialization.to_bytes(state)):
        loaded = serialization.from_bytes(env.reset(0), data)
        assert_equal(loaded, state)
        assert_equal(rollout(env, loaded, ACTIONS[:60]), rollout(env, state, ACTIONS[:60]))


def test_a_state_that_release_0_2_0_pickled_plays_on():
    _, state = stored_moment()
    loaded = pickle.loads(gzip.decompress((FIXTURES / "atari-state-0.2.0.pickle.gz").read_bytes()))
    env = make(*loaded.rules)
    last, trace = rollout(env, loaded, ACTIONS[:60])
    assert_equal(trace, rollout(make(*state.rules), state, ACTIONS[:60])[1])
    assert jnp.isnan(last.score) and last.length == 120


def test_any_moment_of_a_stored_episode(tmp_path):
    agent = jaxrl.load_agent("random", game="Breakout")
    jaxrl.evaluate_agent(agent, samples=1, protocol=RULES, output=tmp_path, backend="ale")
    episode = jaxrl.load_result(tmp_path).episodes[0]
    state = jaxrl.state_at(episode, 30)
    env = make(*state.rules)
    assert_equal(state, rollout(env, env.reset(episode.seed), episode.actions[:30])[0])
    last, trace = rollout(env, state, episode.actions[30:])
    np.testing.assert_array_equal(trace[1], episode.rewards[30:])
    assert_equal(last, jaxrl.state_at(episode, episode.length))
    with pytest.raises(InputError, match="step must be from 0"):
        jaxrl.state_at(episode, episode.length + 1)
    with pytest.raises(InputError, match="does not replay"):
        jaxrl.state_at(dataclasses.replace(episode, actions=episode.actions[::-1] % 3), 30)
