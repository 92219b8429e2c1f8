import dataclasses

import numpy as np
import pytest
from PIL import Image

import jaxrl
from jaxrl.agents.networks.recurrent import ConvGru
from jaxrl.atari import PROTOCOLS
from jaxrl.evaluation.run import play_episodes
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.tasks import Task
from tests import toys

STICKY = dataclasses.replace(PROTOCOLS["sb3"], sticky_probability=0.25)
SMALL = {"samples": 2, "mv_samples": 6, "mv_return_samples": 4, "eval_horizons": "1,20"}


@pytest.fixture(scope="module")
def agent():
    meaning = jaxrl.ValueMeaning(
        gamma=0.9,
        horizons=(0, 1, 5, 20),
        tvf_gamma=0.95,
        reward_transform="sign",
        life_ends_sum=True,
    )
    return toys.small_agent("SpaceInvaders", protocol=STICKY, value_meaning=meaning)


def test_an_audit_resumes_and_ignores_workers_and_backend(agent, tmp_path):
    settings = {**SMALL, "max_steps": 150, "blunders": True}
    audit = jaxrl.audit_values(agent, output=tmp_path, workers=0, envs=4, **settings)
    assert jaxrl.load_result(tmp_path).summary["audit"] == audit.summary
    rows = audit.summary["rows"]
    assert [row["gamma"] for row in rows] == [0.95, 0.95, 0.9, 0.9, 0.9]
    assert rows[1]["true_points"] >= 5 * rows[1]["true"] > 0  # An invader is worth 5 or more.
    for name in ("errors", "predicted", "blunders"):
        assert np.asarray(Image.open(tmp_path / f"audit-{name}.png")).std() > 10

    lost, damaged, *_ = sorted(tmp_path.glob("multiverse/*/*policy.npz"))
    lost.unlink()
    damaged.write_bytes(b"PK")
    resumed = jaxrl.audit_values(agent, output=tmp_path, workers=0, envs=1, **settings)
    assert 0 < resumed.summary["steps_played"] <= 2 * 4 * 20
    assert resumed.summary["rows"] == rows
    assert resumed.summary["blunders"] == audit.summary["blunders"]

    # Neither a plainer run nor a smaller one takes anything out of the stored summary.
    for samples in (2, 1):
        plain = {"samples": samples, "max_steps": 150, "eval_horizons": [1, 20]}
        assert len(jaxrl.evaluate_agent(agent, output=tmp_path, **plain).scores) == samples
        stored = jaxrl.load_result(tmp_path)
        assert len(stored.scores) == 2 and stored.summary["audit"]["rows"] == rows

    pytest.importorskip("envpool")
    other = jaxrl.audit_values(agent, workers=2, envs=2, backend="envpool", max_steps=150, **SMALL)
    np.testing.assert_array_equal(other.true, audit.true)


def test_a_branch_of_a_recurrent_agent_with_the_originals_draws_is_the_original(agent):
    network = ConvGru(6, 8, (2, 2, 2))
    params, meaning = toys.random_params(network, (4, 84, 84)), jaxrl.ValueMeaning()
    agent = dataclasses.replace(agent, network=network, params=params, value_meaning=meaning)
    plan = toys.plan(agent, max_steps=90)
    with Engine(Execution(workers=0, envs=2)) as engine:

        def play(detail, **task):
            tasks = [Task(index=0, **task)]
            (played,) = engine.play(plan.agent, plan.make_lanes, tasks, count=1, detail=detail)
            return played

        (whole,) = play_episodes(plan, engine, [0])
        replay = {"forced": whole.actions.tolist(), "log": whole.log, "marks": {50}}
        (origin,) = play("rewards", seed=0, **replay).origins
        branch = play("values", seed=whole.seed, origin=origin).episode
        other = play("values", seed=whole.seed + 1, origin=origin).episode
    for name in ("state_hashes", "actions", "rewards", "values"):
        np.testing.assert_array_equal(getattr(branch, name), getattr(whole, name)[50:])
    assert other.state_hashes[0] == branch.state_hashes[0]
    assert other.state_hashes[-1] != branch.state_hashes[-1]


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"mv_samples": 11}, "only 10"),
        ({"mv_return_samples": 2, "blunders": True}, "at least 4"),
        ({"mv_return_samples": -1}, "mv_return_samples"),
        ({"rediscount": 1.5}, "discount"),
        ({"mv_return_samples": 4, "futures": 4}, "one setting"),
        ({"critic": lambda observations: observations.mean((1, 2))}, "further axis"),
        ({"critic": lambda observations, actions: observations.missing}, "AttributeError"),
    ],
)
def test_bad_requests(agent, settings, phrase):
    with pytest.raises(ValueError, match=phrase):
        jaxrl.audit_values(agent, workers=0, envs=1, max_steps=5, **SMALL | settings)


def test_an_agent_without_values_is_refused():
    with pytest.raises(ValueError, match="predicts no values"):
        jaxrl.audit_values(jaxrl.load_agent("random", "Pong"))
