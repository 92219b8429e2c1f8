"""The recurrent agents of greydanus/baby-a3c."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.recurrent import ConvGru
from jaxrl.atari.protocol import PROTOCOLS
from jaxrl.atari.recipe import Recipe
from jaxrl.data.meaning import ValueMeaning
from jaxrl.importers import foreign, gym_rules
from jaxrl.importers.given import Given
from jaxrl.importers.layers import TorchLayers, width

_RECIPE = Recipe(
    rows=(35, 195),
    pool=False,
    colour="stretched_mean",
    colour_at="before_resize",
    resize="bilinear",
    height=80,
    width=80,
    stack=1,
)


def recognises(weights: dict[str, np.ndarray]) -> bool:
    return {"gru.weight_ih", "actor_linear.weight"} <= weights.keys()


def import_agent(weights: dict[str, np.ndarray], path: Path, given: Given) -> Agent:
    with foreign.reading_a_network():
        layers = TorchLayers(unread := foreign.Weights(weights))
        convs = {f"conv{n}": layers.conv(f"conv{n}") for n in range(1, 5)}
        gru = layers.under("gru.").gru(after_channels=width(convs["conv4"]))
        heads = {"policy": layers.dense("actor_linear"), "value": layers.dense("critic_linear")}
        unread.refuse_unread()
    named, notes = foreign.guess_game(path, given.game)
    game, protocol, assumed = named and named.game, PROTOCOLS["gym-v4"], tuple[str, ...]()
    if named and named.is_environment_id:
        rules = gym_rules.unwrapped(gym_rules.emulator_of(named))
        # Gym cut off the ids that skip at random after 10,000 steps.
        protocol = dataclasses.replace(rules, step_cap=rules.max_frame_skip and protocol.step_cap)
        notes += (f"Its rules are those of {named.spelling}: {gym_rules.describe(protocol)}.",)
    else:
        assumed = ("Nothing shows its environment id, so the rules of gym-v4 are assumed.",)
    agent = Agent(
        network=ConvGru(
            width(heads["policy"]), width(gru["hn"]), tuple(map(width, convs.values()))
        ),
        params={"params": {**convs, "gru": gru, **heads}},
        name=f"a3c-{game}" if game else "a3c",
        game=game,
        protocol=protocol,
        recipe=_RECIPE,
        value_meaning=ValueMeaning(gamma=0.99, reward_transform="clip", assumed=("gamma",)),
        notes=("A baby-a3c agent. It samples its actions.", *notes),
        assumed=assumed,
    )
    return foreign.from_atari_py_era(agent, given.game)
