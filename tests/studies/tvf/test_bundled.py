import pytest

import jaxrl
from jaxrl.importers.load import bundled_agents


def test_tvf_breakout_is_dual_undiscounted_and_scores_45_with_sticky_actions():
    agent = jaxrl.load_agent("tvf-breakout")
    meaning, rules = agent.value_meaning, agent.protocol

    assert agent.network.dual and rules.sticky_probability == 0.25
    assert (meaning.head_gamma, meaning.life_ends_sum) == (1, False)
    assert meaning.horizons[-1] * rules.frame_skip >= rules.frame_cap
    assert jaxrl.evaluate_agent(agent, samples=64, seed=7, values=False).mean >= 45


@pytest.mark.parametrize(
    ("name", "protocol", "least"), [("ppo-breakout", "sb3", 300), ("tvf-boxing", "dopamine", 75)]
)
def test_the_other_trained_agents_are_strong_and_small(name, protocol, least):
    agent = jaxrl.load_agent(name)

    assert agent.protocol.name == protocol and bundled_agents()[name].stat().st_size < 7e6
    # The cap ends a game of Breakout in which the ball is caught in a loop.
    result = jaxrl.evaluate_agent(agent, samples=8, seed=7, values=False, max_steps=3000)
    assert result.mean >= least
