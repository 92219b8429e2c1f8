"""The original TVF code's checkpoints, episodes, network outputs and output files."""

import dataclasses
import gzip
import json
import pickle
import shlex
import zlib

import jax
import numpy as np
import pytest

import jaxrl
from jaxrl.agents.actions import action_probabilities
from jaxrl.atari import AtariLanes
from jaxrl.rollout.networks import predict_episode
from tests import references

each_run = pytest.mark.parametrize("params", references.cases("upstream", "*/params.txt"))


@each_run
def test_every_observation_and_reward(params):
    references.folder("upstream")
    agent, want = jaxrl.load_agent(params.parent), np.load(params.parent / "episode.npz")
    assert agent.protocol.action_codes(agent.game) == tuple(want["action_set"])
    noops = int(want["noops"])
    protocol = dataclasses.replace(agent.protocol, min_noops=noops, max_noops=noops)
    lanes = AtariLanes(agent.game, protocol, agent.recipe, 1)
    lanes.start(0, int(want["ale_seed"]))  # The sticky frames are ours to draw, from ALE's seed.
    checksums, steps = [zlib.crc32(lanes.observations[0].tobytes())], []
    for action in want["actions"][:, None]:
        steps.append(lanes.step([0], action))
        checksums.append(zlib.crc32(lanes.observations[0].tobytes()))
    rewards, _, terminated, truncated = map(np.concatenate, zip(*steps, strict=True))
    np.testing.assert_array_equal(checksums, want["obs_crc32"])
    np.testing.assert_array_equal(rewards, want["raw_rewards"])
    np.testing.assert_allclose(agent.value_meaning.transform(rewards), want["rewards"], rtol=1e-6)
    np.testing.assert_array_equal(terminated | truncated, want["dones"])
    # The original plays one more frame after game over, which does nothing.
    frames = want["frame_executed"][: -1 if terminated[-1] else None]
    np.testing.assert_array_equal(lanes.log(0)["frame_actions"], frames)


@each_run
def test_network_outputs(params):
    references.folder("upstream")
    agent, want = jaxrl.load_agent(params.parent), np.load(params.parent / "model.npz")
    observations, meaning = np.load(params.parent / "episode.npz")["obs"], agent.value_meaning

    @jax.jit
    def forward(weights):
        _, value_net = agent.network.apply(weights, observations, method="towers")
        return agent.apply(weights, observations, agent.initial_carry(12))[0], value_net.value

    def close(got, expected):
        np.testing.assert_allclose(got, expected, atol=1e-4, rtol=0)

    prediction, value_head = forward(agent.params)
    close(prediction.logits, want["logits"])
    close(value_head, want["value"][:, 0])
    in_play = predict_episode(agent, observations, seed=0)
    close(in_play.logits, want["logits"])
    jax.tree.map(close, in_play[1:], prediction[1:])
    assert meaning.reward_scale == want["reward_scale"]
    for temperature, logs in zip(
        want["temperatures"], want["log_policy_by_temperature"], strict=True
    ):
        got = action_probabilities(
            np.asarray(prediction.logits), temperature=temperature, epsilon=0
        )
        close(got, np.exp(logs))
    if "tvf_value" not in want:
        assert prediction.horizon_values is None
        return close(prediction.value, want["value"][:, 0])
    assert meaning.horizons == tuple(want["horizons"])
    close(prediction.horizon_values, want["tvf_value"][..., 0])
    close(prediction.value, want["tvf_value"][:, -1, 0] if meaning.untrained else value_head)
    between = jaxrl.returns.interpolate(
        prediction.horizon_values, want["horizons"], want["query_horizons"]
    )
    return close(between, want["tvf_at_query"])


def listings():
    path = references.ROOT / "upstream" / "eval_listing.json"
    cases = json.loads(path.read_text()) if path.exists() else {"absent": None}
    return [pytest.param(case, id=name) for name, case in cases.items()]


@pytest.mark.parametrize("listing", listings())
def test_the_originals_two_files(cli, tmp_path, listing):
    run = references.folder("upstream") / listing["checkpoint"]
    flags = ["--max_frames", 30, *shlex.split(listing["flags"]), "--eval_horizons", "heads"]
    ran = cli("evaluate", "eval", run, tmp_path / "X.out", *flags, "--workers", 1)
    assert ran.code == 0, ran.err
    data = gzip.decompress((tmp_path / "X.eval.gz").read_bytes())
    assert b"numpy._core" not in data  # NumPy 1 has no such module.
    episodes = pickle.loads(data)
    summary = pickle.loads((tmp_path / "X.summary.dat").read_bytes())
    assert len(episodes) == listing["episodes"] and summary.keys() == listing["summary"].keys()
    assert summary["episode_scores"] == [episode["raw_rewards"].sum() for episode in episodes]

    first, length = episodes[0], summary["episode_lengths"][0]
    assert first.keys() - {"horizons"} == listing["first_episode"].keys()
    for key, want in listing["first_episode"].items():
        if "dtype" in want:
            assert first[key].dtype == want["dtype"], key
            assert first[key].shape == (length, *want["shape"][1:]), key
        else:
            assert type(first[key]).__name__ == want["type"]
    assert first["reward_scale"] == listing["first_episode"]["reward_scale"]["value"]
    samples = [s for episode in episodes for s in episode["mv_return_sample"] if s is not None]
    wanted = listing["first_episode"]["mv_return_sample"]["entries_not_none"]
    found = {(str(sample.dtype), sample.shape) for sample in samples}
    assert found == {(entry["dtype"], tuple(entry["shape"])) for entry in wanted}
