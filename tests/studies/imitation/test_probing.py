import dataclasses

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.agents.agent import Agent
from jaxrl.atari.digits import BITMAP, digits_named
from jaxrl.atari.recipe import RECIPES, Recipe
from jaxrl.studies.imitation.probing import accuracy, probe
from tests.studies.imitation import toy


class Scripted(nn.Module):
    """Reads the digit when the square is in one of `copies_at`, and the square otherwise."""

    copies_at: tuple[int, ...]
    shift: int = 0

    def __call__(self, observations):
        frames = observations[:, -1]
        glyphs = digits_named(BITMAP).coverage[:6, 58:70, 12:20] == 255
        digit = ((frames[:, None, 58:70, 12:20] == 255) == glyphs).all(axis=(2, 3)).argmax(axis=1)
        place = frames[:, 20, 14::28].argmax(axis=1)
        copying = jnp.isin(place, jnp.array(self.copies_at))
        action = jnp.where(copying, (digit + self.shift) % 6, jnp.asarray(toy.ACTIONS)[place])
        return nn.one_hot(action, 6)


def scripted(*args):
    recipe = Recipe(stack=2, action_digits=BITMAP)
    return Agent(network=Scripted(*args), params={}, recipe=recipe, game="pong")


DATASET = toy.dataset(toy.episodes(5, 30))  # More than one batch, and not a whole number of them.


def test_a_policy_built_to_copy_gets_one():
    agent, samples = scripted((0, 1, 2)), DATASET.samples
    found = probe(agent, DATASET)
    assert (found.follows, found.changes, found.frames) == (1, 1, 150)
    assert found.follows_by_action == (1,) * 6
    repeats = np.mean(samples.actions == samples.previous_actions)
    assert accuracy(agent, DATASET, np.arange(150)) == repeats


def test_a_policy_that_is_blind_to_the_digit_gets_zero():
    found = probe(scripted(()), DATASET)
    assert (found.follows, found.changes, found.follows_by_action) == (0, 0, (0,) * 6)
    assert accuracy(scripted(()), DATASET, np.arange(150)) == 1


def test_a_policy_that_copies_on_some_frames_gets_their_share():
    share = np.mean(DATASET.samples.actions == toy.ACTIONS[1])
    assert probe(scripted((1,)), DATASET).follows == pytest.approx(share, abs=0.02)


def test_reacting_to_the_digit_is_told_apart_from_following_it():
    found = probe(scripted((0, 1, 2), 1), DATASET)
    assert (found.follows, found.changes) == (0, 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"game": "qbert"}, "plays qbert, but the demonstrations are of pong"),
        ({"recipe": RECIPES["sb3"]}, "other pixels"),
    ],
)
def test_an_agent_that_does_not_fit_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        probe(dataclasses.replace(scripted(()), **changes), DATASET)
