"""An agent that searches before each action, with a learned model or the world's own rules."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.agents.agent import Agent
from jaxrl.studies.shift import worlds
from jaxrl.studies.shift.family import Family
from jaxrl.studies.shift.layouts import NO_KEY, Layout
from jaxrl.studies.shift.planning.fitting import imagine
from jaxrl.studies.shift.planning.search import Outcome, search
from jaxrl.studies.shift.planning.set_model import SetModel


@dataclasses.dataclass(frozen=True, kw_only=True)
class Planner:
    """A network in an `Agent`'s sense. Its logits are 1 for the action that it chose, or else 0.

    Attributes:
        family: A world with no key and no colour distraction, so an observation is a whole state.
        q_network: Values the states, real and imagined.
        gamma: The discount of those values.
        model: A learned model, or None for the true simulator.
        budget: Model calls per action.
        random: Expand edges in a random order, not best first.
        skips_visited: Go no further from a cell that this search has already reached.
    """

    family: Family
    q_network: Any
    gamma: float
    model: SetModel | None
    budget: int
    random: bool
    skips_visited: bool = False

    def agent(self, greedy: Agent, model_params: Any = None) -> Agent:
        """The planner that has the Q weights and the ε of a model-free agent."""
        params = {"q": greedy.params, "model": model_params}
        changes: Any = {"network": self, "params": params, "needs_keys": True}
        return dataclasses.replace(greedy, **changes, value_meaning=None)

    def apply(self, params: Any, observations: jax.Array, key: jax.Array) -> jax.Array:
        def q_values(observation: jax.Array) -> jax.Array:
            return self.q_network.apply(params["q"], observation[None])[0].logits[0]

        def predict(observation: jax.Array, action: jax.Array) -> Outcome:
            if self.model is None:
                return simulate(self.family, observation, action)
            return imagine(self.model, params["model"], observation, action)

        actions = self.family.num_actions
        priorities = jax.random.uniform(key, (self.budget + 1, actions)) if self.random else None

        def choose(observation: jax.Array) -> jax.Array:
            options: Any = {"budget": self.budget, "gamma": self.gamma, "priorities": priorities}
            place_of = _players_cell if self.skips_visited else None
            return search(observation, predict, q_values, **options, place_of=place_of)[0]

        return jax.nn.one_hot(jax.vmap(choose)(observations), actions)


def _players_cell(observation: jax.Array) -> jax.Array:
    return jnp.argmax(observation[..., 0] == worlds.PLAYER)


def simulate(family: Family, observation: jax.Array, action: jax.Array) -> Outcome:
    """The true next observation, reward and ending. Like a learned model, it sees no clock."""
    objects = observation[..., 0]

    def find(code: int) -> jax.Array:
        return jnp.stack(jnp.divmod(jnp.argmax(objects == code), family.height))

    x, y = position = find(worlds.PLAYER)
    layout = Layout(
        lava=objects == worlds.LAVA,
        start=position,
        heading=observation[x, y, 2].astype(jnp.int32),
        goal=find(worlds.GOAL),
        key=jnp.full(2, NO_KEY),
        complete=jnp.array(True),
    )
    state, reward = worlds.step(family, worlds.begin(layout), action)
    return worlds.observe(family, state), reward, state.terminated
