"""Every command on every family of environments."""

import json

import imageio.v2 as imageio
import numpy as np
import pytest

import jaxrl
from jaxrl import files
from jaxrl.data import episode_files, memories
from tests import toys
from tests.compiling import quick_compilation  # noqa: F401

OWN = """
import gymnasium as gym

def make_env(g=10.0):
    print("It prints.")
    return gym.wrappers.TransformReward(gym.make("Pendulum-v1", g=g), lambda reward: 2 * reward)
"""
FAMILIES = [
    "CartPole-v1",
    "Hopper-v5",
    "gymnax:Catch-bsuite",
    "procgen:coinrun",
    "mine.py:make_env",
]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN)


@pytest.mark.parametrize("env", FAMILIES)
def test_a_result_resumes_verifies_films_and_exports(cli, env):
    import minari

    def evaluate(folder, samples, *flags):
        flags = ("--env", env, "--max-steps", 12, "--samples", samples, "--json", *flags)
        ran = cli("evaluate", "random", folder, *flags)
        assert ran.code == 0, ran.err
        return json.loads(ran.out)

    evaluate("parts", 2, "--workers", 1)
    extended, whole = evaluate("parts", 5, "--workers", 1, "--envs", 1), evaluate("whole", 5)
    assert extended["episodes"] == whole["episodes"] and whole["format"] == 2
    assert extended["steps_played"] == sum(row["length"] for row in whole["episodes"][2:])
    result = jaxrl.load_result("whole")
    toys.same_episodes(jaxrl.load_result("parts").episodes, result.episodes)

    own = ("--env", env) if env.endswith("make_env") else ()
    if own:
        cli("verify", "whole").refused("--env")
    verified = json.loads(cli("verify", "whole", "--workers", 1, "--json", *own).out)
    assert (verified["episodes"], verified["difference"]) == (5, None)
    assert cli("video", "whole", "clip.mp4", "--episode", 1, "--steps", ":2", *own).code == 0
    first, _ = imageio.mimread("clip.mp4")
    assert first[70:550, 20:500].std() > 5

    assert cli("data", "export", "whole", "set-v0", "--to", "minari", *own).code == 0
    exported = minari.MinariDataset("set-v0/data")[3]
    np.testing.assert_array_equal(exported.actions, result.episodes[3].actions)
    np.testing.assert_array_equal(exported.rewards, result.episodes[3].rewards)
    assert exported.observations.shape[1:] == result.setup.env.observation.shape
    as_memory = cli("data", "export", "whole", "memory.npy", *own)
    if exported.actions.ndim > 1:
        as_memory.refused("--to minari")
    else:
        assert memories.load("memory.npy")["s"].shape[1:] == result.setup.env.observation.shape
    assert json.loads(cli("report", "whole", "--json").out)["scores"][0]["mean"] == whole["mean"]


def test_verify_finds_a_changed_reward(cli, tmp_path):
    cli("evaluate", "random", "r", "--env", "Pendulum-v1", "--samples", 2, "--max-steps", 9)
    (pack,) = tmp_path.glob("r/episodes-*.npz")
    arrays = files.read_arrays(pack)
    arrays["rewards"][9 * arrays["index"].tolist().index(1) + 4] += 1e-9
    files.write_arrays(pack, arrays)
    ran = cli("verify", "r")
    assert ran.code == 1 and "episode 1, step 4: the reward" in ran.out


def test_short_episodes_share_files_and_a_damaged_one_is_played_again(tmp_path, monkeypatch):
    monkeypatch.setattr(episode_files, "_PACK_STEPS", 1000)
    agent, settings = jaxrl.load_agent("random", env="CartPole-v1"), {"samples": 300, "workers": 1}
    episodes = list(jaxrl.evaluate_agent(agent, output="r", **settings).episodes)
    packs = sorted(tmp_path.glob("r/*.npz"))
    assert 5 <= len(packs) <= 9
    packs[2].write_bytes(packs[2].read_bytes()[:-100])
    mended = jaxrl.evaluate_agent(agent, output="r", **settings)
    assert 1000 <= mended.summary["steps_played"] < 1200 and "damaged" in mended.warnings[-1]
    toys.same_episodes(jaxrl.load_result("r").episodes, episodes)


def test_a_sweep_varies_any_environments_options(cli, tmp_path):
    common = ("--samples", 2, "--max-steps", 5, "--workers", 1, "--json")
    flags = ("--env", "Pendulum-v1", "mine.py:make_env", "--env-option", "g=2,9.5", *common)
    cells = json.loads(cli("sweep", "random", *flags).out)["cells"]
    assert [cell["varied"] for cell in cells] == [{"g": 2}, {"g": 9.5}] * 2
    agent = jaxrl.load_agent("random", env="Pendulum-v1", env_options={"g": 9.5})
    alone = jaxrl.evaluate_agent(agent, samples=2, max_steps=5).mean
    assert cells[0]["mean"] != cells[1]["mean"] == alone == cells[3]["mean"] / 2

    text = 'checkpoints = ["random"]\nenv = "Pendulum-v1"\n[env_options]\ng = [2, 9.5]\n'
    (tmp_path / "typed.toml").write_text(text)
    typed = json.loads(cli("sweep", "typed.toml", *common).out)["cells"]
    assert [cell["mean"] for cell in typed] == [cell["mean"] for cell in cells[:2]]


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (("evaluate", "eval", "random", "X", "--samples", 1), "X.eval.gz"),
        (("evaluate", "eval", "random", "X", "--samples", 1), "X.summary.dat"),
        (("evaluate", "video", "random", "clip.gif"), "clip [0].gif"),
        (("video", "random", "clip.mp4"), "clip.mp4"),
    ],
)
def test_a_command_replaces_only_a_file_that_it_wrote(cli, tmp_path, words, name):
    command = (*words, "--game", "Pong", "--max-steps", 2, "--workers", 1)
    (tmp_path / name).write_bytes(b"earlier results")
    cli(*command).refused(name, "did not write it")
    assert (tmp_path / name).read_bytes() == b"earlier results"
    (tmp_path / name).unlink()
    assert cli(*command).code == cli(*command).code == 0 and (tmp_path / name).exists()
