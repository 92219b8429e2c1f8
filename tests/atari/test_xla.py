import dataclasses

import jax
import numpy as np
import pytest

from jaxrl import InputError
from jaxrl.atari import PROTOCOLS, VectorEnv, xla
from jaxrl.planes import Sender, stacked, stored
from tests.compiling import quick_compilation  # noqa: F401
from tests.console.twins import needs_native

ACTIONS = np.random.default_rng(0).integers(4, size=(150, 4), dtype=np.int32)
SHORT = dataclasses.replace(PROTOCOLS["envpool"], step_cap=70)


@pytest.fixture(params=["direct", "callback"])
def route(request, monkeypatch):
    if request.param == "callback":  # As on a GPU.
        monkeypatch.setattr(xla, "is_direct", lambda envs: False)


def assert_same(got, want):
    assert all(map(np.array_equal, got[:4], want[:4]))
    for key in ("reward", "lives", "terminated", "elapsed_step"):
        np.testing.assert_array_equal(got[4][key], want[4][key])


@pytest.mark.parametrize("recipe", ["envpool", "tvf"])
def test_a_scan_equals_plain_steps(recipe, route):
    options = {"protocol": SHORT, "recipe": recipe, "episodic_life": True, "reward_clip": True}
    envs, plain = (VectorEnv("Breakout", 4, **options) for _ in "ab")
    handle, _, _, step = envs.xla()
    envs.reset(), plain.reset()
    got = jax.device_get(jax.lax.scan(step, handle, ACTIONS)[1])
    want = jax.tree.map(lambda *steps: np.stack(steps), *map(plain.step, ACTIONS))
    assert_same(got, want)
    assert got[1].any() and got[2].any() and got[3].any()


def test_the_games_go_on_after_a_reset_or_a_restore_and_with_an_old_handle(route):
    envs, plain = (VectorEnv("Seaquest", 4) for _ in "ab")
    first, recv, send, step = envs.xla()
    envs.reset(), plain.reset()
    handle, saved = first, envs.clone()
    for t, actions in enumerate(ACTIONS[:40]):
        for each in (envs, plain):
            if t == 10:
                each.reset(seed=9)
            if t == 20:
                each.restore(saved)
        if t % 2:
            handle, got = recv(send(handle, actions[::-1], np.arange(4)[::-1]))
        else:
            handle, got = step(first if t == 30 else handle, actions)
        assert_same(got, plain.step(actions))


def test_mistakes_are_named(route):
    envs = VectorEnv("Breakout", 4)
    handle, _, _, step = envs.xla()
    with pytest.raises(InputError, match="4 integer actions"):
        step(handle, ACTIONS[0, :3])
    with pytest.raises(InputError, match="cannot copy them"):
        jax.vmap(step, (None, 0))(handle, ACTIONS[:2])
    envs.reset()
    with pytest.raises(Exception, match="actions are 0 to 3, got 4"):
        jax.block_until_ready(step(handle, ACTIONS[0] * 0 + 4))


@needs_native
@pytest.mark.parametrize("recipe", ["envpool", "dqn_zoo", "sb3"])
def test_little_more_than_the_newest_frame_is_sent(recipe):
    envs = VectorEnv("Breakout", 16, recipe=recipe, episodic_life=True)
    sender, parcels = Sender(envs.reset()[0].shape), 0
    slots = jax.numpy.zeros_like(sender.slots)
    for actions in np.random.default_rng(0).integers(4, size=(100, 16)):
        stacks = envs.step(actions)[0]
        slots, parcels = jax.jit(stored)(slots, sender.take(stacks)), parcels + 1
        while sender.has_more:
            slots, parcels = jax.jit(stored)(slots, sender.next_parcel()), parcels + 1
        assert np.array_equal(jax.jit(stacked)(slots, sender.sources), stacks)
    assert parcels * sender.parcel_size < 1.3 * 100 * 16
