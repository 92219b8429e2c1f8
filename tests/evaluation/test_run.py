import dataclasses
import errno
import filecmp
import gc
import importlib.util
import shutil
import tracemalloc

import jax
import numpy as np
import pytest
import xxhash

import jaxrl
from jaxrl import files
from jaxrl.agents.networks.recurrent import ConvGru
from jaxrl.atari import PROTOCOLS
from jaxrl.data.result import TemporaryFolder
from jaxrl.evaluation.plan import Plan
from jaxrl.rollout.engine import Engine
from tests import toys

QUICK = {"workers": 0, "envs": 2, "max_steps": 40}


@pytest.fixture(scope="module")
def agent():
    return toys.small_agent()


@pytest.fixture(scope="module")
def result(agent):
    return jaxrl.evaluate_agent(agent, samples=4, **QUICK)


def test_a_folder_resumes_extends_and_mends_itself(agent, result, tmp_path):
    jaxrl.evaluate_agent(agent, samples=3, output=tmp_path, **QUICK)
    damaged = tmp_path / "episode-000001.npz"
    damaged.write_bytes(damaged.read_bytes()[:-200])
    with pytest.raises(ValueError, match="episode-000001"):
        jaxrl.load_result(tmp_path).episodes[1]
    extended = jaxrl.evaluate_agent(agent, samples=4, output=tmp_path, **QUICK)
    assert extended.summary["steps_played"] == 80
    assert "episode-000001.npz was damaged" in extended.warnings[-1]
    toys.same_episodes(jaxrl.load_result(tmp_path).episodes, result.episodes)

    for other in ({"seed": 2}, {"temperature": 0.5}, {"protocol": "dopamine"}):
        with pytest.raises(ValueError, match=f"other settings.*{next(iter(other))}"):
            jaxrl.evaluate_agent(agent, samples=4, output=tmp_path, **QUICK, **other)
    with pytest.raises(ValueError, match="agent_sha256"):
        jaxrl.evaluate_agent(toys.small_agent(seed=1), output=tmp_path, **QUICK)
    rescaled = dataclasses.replace(agent, network=agent.network.clone(scaling="unit"))
    with pytest.raises(ValueError, match="network_sha256"):
        jaxrl.evaluate_agent(rescaled, output=tmp_path, **QUICK)
    with files.claim_folder(tmp_path, files.read_json(tmp_path / "settings.json")):  # noqa: SIM117
        with pytest.raises(ValueError, match="in use by another run"):
            jaxrl.evaluate_agent(agent, samples=4, output=tmp_path, **QUICK)


@pytest.mark.parametrize(
    ("other", "phrase"), [({"seed": 2}, "another seed"), ({"epsilon": 0.5}, "agent or settings")]
)
def test_an_episode_from_another_folder_is_refused(agent, result, tmp_path, other, phrase):
    shutil.copytree(result.folder, tmp_path, dirs_exist_ok=True)
    foreign = jaxrl.evaluate_agent(agent, samples=1, **QUICK, **other)
    shutil.copy(foreign.folder / "episode-000000.npz", tmp_path)
    with pytest.raises(ValueError, match=f"episode-000000.npz was played with .*{phrase}"):
        jaxrl.evaluate_agent(agent, samples=4, output=tmp_path, **QUICK)
    assert filecmp.cmp(foreign.folder / "episode-000000.npz", tmp_path / "episode-000000.npz")
    if "seed" in other:
        with pytest.raises(ValueError, match=phrase):
            jaxrl.load_result(tmp_path).episodes[0]


def test_the_device_is_recorded_and_kept(agent, result, tmp_path, monkeypatch):
    assert result.summary["device"] == jax.default_backend()
    jaxrl.evaluate_agent(agent, samples=1, output=tmp_path, device="cpu", **QUICK)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")  # Taking it would fail.
    assert (
        jaxrl.evaluate_agent(agent, samples=2, output=tmp_path, **QUICK).summary["device"] == "cpu"
    )

    path = tmp_path / "episode-000001.npz"
    files.write_arrays(path, {**files.read_arrays(path), "device": "gpu"})
    mixed = jaxrl.evaluate_agent(agent, samples=3, output=tmp_path, device="cpu", **QUICK)
    assert mixed.summary["device"] == "cpu and gpu"
    assert any("2 on a CPU and 1 on a GPU" in warning for warning in mixed.warnings)


def test_single_rules_are_keywords(agent):
    played = jaxrl.evaluate_agent(agent, samples=1, sticky_probability=0.5, max_noops=0, **QUICK)
    assert played.setup.env.protocol.sticky_probability == 0.5 and played.episodes[0].noops == 0
    with pytest.raises(ValueError, match="did you mean 'sticky_probability'"):
        jaxrl.evaluate_agent(agent, sticky_prob=0.5)
    with pytest.raises(ValueError, match="frame_skip"):
        jaxrl.evaluate_agent(agent, frame_skip="four")


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_million_samples_start_at_once(agent, monkeypatch, temperature):
    """No work and no memory is spent on an episode before its turn."""

    def stop(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(Engine, "prepare", stop)
    tracemalloc.start()
    with pytest.raises(KeyboardInterrupt):
        jaxrl.evaluate_agent(agent, samples=10**6, temperature=temperature)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6


def test_a_full_disk_loses_no_finished_episode(agent, result, tmp_path, monkeypatch):
    def save(file, **arrays):
        if arrays["index"] == 2:
            file.write(b"half a file")
            raise OSError(errno.ENOSPC, "No space left on device")
        real_save(file, **arrays)

    real_save = np.savez
    with monkeypatch.context() as patch, pytest.raises(OSError, match="episode-000002"):
        patch.setattr(np, "savez", save)
        jaxrl.evaluate_agent(agent, samples=4, output=tmp_path, **QUICK)
    assert len(list(tmp_path.glob("*.npz"))) == 2
    with pytest.raises(ValueError, match="unfinished"):
        jaxrl.load_result(tmp_path)
    resumed = jaxrl.evaluate_agent(agent, samples=4, output=tmp_path, **QUICK)
    toys.same_episodes(resumed.episodes, result.episodes)


@pytest.mark.parametrize("recurrent", [False, True])
def test_replay_rebuilds_observations_and_predictions(agent, result, recurrent):
    if recurrent:
        network = ConvGru(4, 8, (2, 2, 2))
        params, meaning = toys.random_params(network, (4, 84, 84)), jaxrl.ValueMeaning()
        agent = dataclasses.replace(agent, network=network, params=params, value_meaning=meaning)
        result = jaxrl.evaluate_agent(agent, samples=3, **QUICK)
    episode = result.episodes[2]  # Its lane had been used before.
    replayed = jaxrl.replay(episode, agent)
    hashes = [xxhash.xxh3_64_intdigest(row.tobytes()) for row in replayed.observations]
    assert hashes == episode.state_hashes.tolist()
    np.testing.assert_array_equal(replayed.rewards, episode.rewards)
    np.testing.assert_allclose(replayed.predictions.value, episode.values, atol=1e-5)
    assert np.ptp(episode.values) > 1e-3


def test_values_between_the_heads(result):
    episode = result.episodes[0]
    heads = episode.head_values  # At horizons 0, 1, 5 and 20.
    want = [0 * heads[:, 0], heads[:, 1], (heads[:, 1] + heads[:, 2]) / 2, heads[:, 3]]
    np.testing.assert_allclose(episode.values_at([0, 1, 3, 99]), np.transpose(want), atol=1e-6)
    assert episode.values_at().shape == (40, 10)


def test_copied_episodes_are_those_that_playing_would_give(agent, monkeypatch):
    protocol = dataclasses.replace(PROTOCOLS["envpool"], max_noops=3)
    settings = {"samples": 8, "temperature": 0, "protocol": protocol, **QUICK}
    copied = jaxrl.evaluate_agent(agent, **settings)
    assert (copied.summary["episodes_copied"], copied.summary["steps_played"]) == (5, 3 * 40)
    monkeypatch.setattr(Plan, "is_deterministic", False)
    toys.same_episodes(copied.episodes, jaxrl.evaluate_agent(agent, **settings).episodes)


def test_a_temporary_result_cleans_up_after_itself():
    folder = TemporaryFolder()
    path = folder.path
    assert path.is_dir()
    del folder
    gc.collect()
    assert not path.exists()


def test_envpool_is_optional(agent, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "envpool" else find(n))
    assert jaxrl.evaluate_agent(agent, samples=1, **QUICK).summary["backend"] == "native"
    with pytest.raises(ValueError, match="pip install envpool"):
        jaxrl.evaluate_agent(agent, backend="envpool")
