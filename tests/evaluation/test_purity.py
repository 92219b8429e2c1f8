"""An episode is a function of the agent, the protocol, the seed and its index, and nothing else."""

import importlib.util

import pytest

from jaxrl.evaluation.run import play_episodes
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from tests import toys

GAMES = ["Seaquest", "Assault", "Qbert", "YarsRevenge", "Berzerk", "DoubleDunk"]


@pytest.fixture(scope="module")
def engines():
    with (
        Engine(Execution(workers=0, envs=1)) as one_lane,
        Engine(Execution(workers=2, envs=2)) as workers,
    ):
        yield one_lane, workers


# CI takes each game either with or without sticky actions.
@pytest.mark.parametrize(
    ("game", "sticky"),
    [
        pytest.param(game, sticky, marks=[pytest.mark.slow] * (bool(sticky) == number % 2))
        for number, game in enumerate(GAMES)
        for sticky in (0.0, 0.25)
    ],
)
def test_the_same_seed_gives_the_same_episodes(engines, game, sticky):
    agent = toys.small_agent(game)

    def episodes(engine, order, backend="ale"):
        plan = toys.plan(agent, seed=0, sticky_probability=sticky, max_steps=80, backend=backend)
        return sorted(play_episodes(plan, engine, order), key=lambda episode: episode.index)

    one_lane, workers = engines
    want = episodes(one_lane, [0, 1, 2])
    assert len({episode.state_hashes.tobytes() for episode in want}) == 3
    toys.same_episodes(episodes(one_lane, [1, 0]), want[:2])
    toys.same_episodes(episodes(workers, [2, 1, 0], "auto"), want)
    toys.same_episodes(episodes(workers, [2, 1, 0]), want)
    if importlib.util.find_spec("envpool"):
        toys.same_episodes(episodes(workers, [2, 1], "envpool"), want[1:])
