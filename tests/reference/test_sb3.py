"""Agents that Stable-Baselines3 trained, against what the library itself saw, output and scored."""

import re
import zlib

import jax
import numpy as np
import pytest

import jaxrl
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes, resolve_game
from jaxrl.importers import sb3, sb3_file, torch_file
from jaxrl.importers.given import Given
from jaxrl.importers.zoo_settings import find_settings
from jaxrl.rollout.networks import predict_episode
from tests import references

each_agent = pytest.mark.parametrize("golden_path", references.cases("sb3", "*/golden.npz"))


@pytest.fixture
def agent(golden_path):
    references.folder("sb3")
    return jaxrl.load_agent(golden_path.parent)


@each_agent
def test_every_observation_and_frame_matches(agent, golden_path):
    golden = dict(np.load(golden_path))
    luck = {
        "noop_draws": golden["noops"].reshape(1),
        "step_skips": np.full(len(golden["actions"]), agent.protocol.frame_skip),
        "frame_actions": golden["frame_actions"],
    }
    lanes = AtariLanes(agent.game, agent.protocol, agent.recipe, 1)
    lanes.start(0, 0, luck)
    checksums, steps = [], []

    for action in golden["actions"]:
        checksums.append(zlib.crc32(lanes.observations[0].tobytes()))
        steps.append(lanes.step(np.array([0]), np.array([action])))

    assert checksums == golden["obs_crc32"].tolist()
    np.testing.assert_array_equal(lanes.log(0)["frame_actions"], golden["frame_actions"])
    assert [step.life_lost[0] for step in steps[:-1]] == golden["life_ended"][:-1].tolist()
    assert sum(step.rewards[0] for step in steps) == golden["frame_rewards"].sum()
    assert steps[-1].terminated[0] or steps[-1].truncated[0]


@each_agent
@pytest.mark.parametrize("reuse", [False, True])
def test_outputs_match(agent, golden_path, reuse):
    golden = np.load(golden_path)
    if reuse:
        got = predict_episode(agent, golden["obs"], seed=0)
    else:
        got, _ = jax.jit(agent.apply)(agent.params, golden["obs"], ())

    close = {"atol": 1e-4, "rtol": 0}
    if "q_values" in golden:
        np.testing.assert_allclose(got.logits, golden["q_values"], **close)
    else:
        np.testing.assert_allclose(jax.nn.log_softmax(got.logits), golden["log_policy"], **close)
        np.testing.assert_allclose(got.value, golden["values"].ravel(), **close)


@each_agent
@pytest.mark.slow
def test_score_is_within_three_combined_standard_errors(agent, golden_path):
    readme = (references.folder("sb3") / "README.md").read_text(encoding="utf-8")
    figure = re.search(rf"`{golden_path.parent.name}/[^#]*?\*\*(-?[\d.]+) ± ([\d.]+)\*\*", readme)
    if figure is None:
        pytest.skip("the README gives no score for this agent")
    mean, stderr = map(float, figure.groups())

    result = jaxrl.evaluate_agent(agent, samples=96, workers=0, values=False)

    print(f"{result.mean:.2f} ± {result.summary['stderr']:.2f} against {mean} ± {stderr}")
    assert abs(result.mean - mean) <= 3 * np.hypot(stderr, result.summary["stderr"])


def test_real_zoo_settings_are_understood():
    """Their models are not published with them, so one from elsewhere stands in."""
    runs = sorted(references.folder("rl-zoo").glob("*/*/*/args.yml"))
    model = next(references.folder("sb3").glob("*/*.zip"))
    file = sb3_file.Sb3File(torch_file.open_zip(model.read_bytes()))

    for args in runs:
        path = args.parents[1] / "best_model.zip"
        found = sb3.infer(file, path, Given(), find_settings(path.parent)).settings

        assert found["env"].id == resolve_game(args.parent.name) and "rl-zoo" in found["notes"][1]
        assert (found["env"].protocol, found["env"].recipe) == (PROTOCOLS["sb3"], RECIPES["sb3"])
    assert runs
