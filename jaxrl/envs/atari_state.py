"""Any moment of a stored Atari episode, as a state of the pure environment."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
import xxhash

from jaxrl.atari.environment import State, make
from jaxrl.atari.lanes import AtariLanes
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError, require
from jaxrl.lanes import Step

if TYPE_CHECKING:
    from jaxrl.data.episode import Episode


def state_at(episode: "Episode", step: int) -> State:
    """The game just before action `step` of an episode, rebuilt from its action log.

    Stepped with the episode's later actions, the state repeats the episode.

    Args:
        episode: From a result. It needs no weights.
        step: From 0, the start, to `episode.length`, the end.

    Returns:
        A state for `jaxrl.atari.make(*state.rules)`.

    Example:
        >>> import jaxrl
        >>> result = jaxrl.evaluate_agent(jaxrl.load_agent("demo-breakout"), samples=1, step_cap=50)
        >>> state = jaxrl.state_at(result.episodes[0], 20)
        >>> env = jaxrl.atari.make(*state.rules)
        >>> env.render(env.step(state, 1)).shape
        (210, 160, 3)
    """
    setup = episode.setup
    if setup is None:
        raise InputError("this episode does not say which game it is of")
    env = setup.env
    if not isinstance(env, AtariSpec):
        raise InputError(f"state_at gives states of Atari games, and this episode is of {env.id}")
    require(
        isinstance(step, int | np.integer) and 0 <= step <= episode.length,
        f"step must be from 0 to {episode.length}, got {step}",
    )
    setup.check_fingerprint()
    rules = make(env.id, env.protocol, env.recipe).rules
    lanes, lane = AtariLanes(*rules, 1, backend="native"), np.zeros(1, int)
    lanes.start(0, episode.seed, episode.log)
    latest = Step(np.zeros(1), *np.zeros((3, 1), bool))
    for action in episode.actions[:step, None]:
        latest = lanes.step(lane, action)
    lanes.restore(0, lanes.snapshot(0), episode.seed)  # What follows is drawn from the seed.
    snapshot = lanes.snapshot(0)
    state = State(
        observation=jnp.asarray(snapshot["observation"]),
        reward=jnp.float32(latest.rewards[0]),
        terminated=jnp.bool(latest.terminated[0]),
        truncated=jnp.bool(latest.truncated[0]),
        life_lost=jnp.bool(latest.life_lost[0]),
        lives=jnp.int32(lanes.lives(0)),
        ram=jnp.asarray(lanes.ram(0)),
        hidden=jnp.asarray(snapshot["state"]),
        rules=rules,
        score=jnp.float32(episode.rewards[:step].sum()),
        length=jnp.int32(step),
        final_observation=jnp.array(snapshot["observation"]),
    )
    frames = snapshot["frame_actions"]
    require(
        np.array_equal(frames, episode.log["frame_actions"][: len(frames)])
        and (step == 0 or latest.rewards[0] == episode.rewards[step - 1])
        and (
            step == episode.length
            or xxhash.xxh3_64_intdigest(snapshot["observation"]) == episode.state_hashes[step]
        ),
        "the action log does not replay: it is damaged, or from another ROM or emulator version",
    )
    return state
