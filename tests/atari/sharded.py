"""Run by test_sharding.py, in a process that has four CPU devices."""

import re

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxrl.atari import calls, make

ENV = make("Breakout", "dqn_zoo", auto_reset=True, episodic_life=True, reward_clip=True)
SEEDS = np.arange(8, dtype=np.int32).reshape(4, 2)


def play(weight, seeds):
    """A gradient, and pictures, from a rollout under nested `vmap`."""

    def game(weight, seed):
        def advance(state, action):
            state = ENV.step(state, action)
            # Small whole numbers, whose float32 sum is the same in any order.
            return state, weight * (state.observation.sum(dtype=jnp.int32) % 9973)

        state, losses = jax.lax.scan(advance, ENV.reseed(ENV.reset(seed), 3), jnp.arange(3))
        return losses.sum(), ENV.render(state)

    def loss(weight):
        losses, screens = jax.vmap(jax.vmap(game, (None, 0)), (None, 0))(weight, seeds)
        return losses.sum(), screens

    return jax.grad(loss, has_aux=True)(weight)


def check(name, function, mesh, want, games_per_call):
    with jax.set_mesh(mesh):
        seeds = jax.device_put(SEEDS, NamedSharding(mesh, P("a", "b")))
        compiled = jax.jit(function).lower(1.0, seeds).compile()
        gradient, screens = compiled(1.0, seeds)
    np.testing.assert_array_equal(gradient, want[0], err_msg=name)
    np.testing.assert_array_equal(screens, want[1], err_msg=name)
    batches = re.findall(r"= \(?u8\[(\d+),(\d+),.*custom_call_target", compiled.as_text())
    assert {int(a) * int(b) for a, b in batches} == {games_per_call}, (name, batches)


def main():
    def mesh(*types):
        return jax.make_mesh((2, 2), ("a", "b"), axis_types=types)

    want = jax.jit(play)(1.0, SEEDS)
    automatic, explicit = mesh(AxisType.Auto, AxisType.Auto), mesh(*[AxisType.Explicit] * 2)
    manual = jax.shard_map(play, in_specs=(P(), P("a", "b")), out_specs=(P(), P("a", "b")))
    check("shard_map", manual, explicit, want, 2)
    check("automatic", play, automatic, want, 2)
    check("explicit", play, explicit, want, 2)

    calls.through_xla = calls.through_host  # As on a GPU.
    jax.clear_caches()
    check("shard_map, by callback", manual, explicit, want, 2)
    check("explicit, by callback", play, explicit, want, 8)  # One call for all.


if __name__ == "__main__":
    main()
