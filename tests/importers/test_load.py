import zipfile

import pytest

import jaxrl
from jaxrl.importers.load import find_checkpoint
from tests.importers.foreign_files import flax_dqn, write_flax


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["best_model.zip", "Pong-v4.zip", "rl_model_9_steps.zip"], "Pong-v4.zip"),
        (["best_model.zip", "rl_model_9_steps.zip"], "best_model.zip"),
        (["a2c_seed1_90_steps.zip", "a2c_seed1_100_steps.zip"], "a2c_seed1_100_steps.zip"),
        (["model.9.tar", "model.10.tar"], "model.10.tar"),
        (["checkpoint-009M-params.pt", "checkpoint-010M-params.pt"], "checkpoint-010M-params.pt"),
        (["dqn_90000.pt", "dqn_100000.pt"], "dqn_100000.pt"),
        (["rl_model_90_steps.zip", "rl_model_100_steps.zip"], "rl_model_100_steps.zip"),
        (["dqn_atari.cleanrl_model", "code.zip", "._x.cleanrl_model"], "dqn_atari.cleanrl_model"),
    ],
)
def test_a_run_folder_gives_its_final_model(tmp_path, names, chosen):
    for name in names:
        (tmp_path / name).touch()

    assert find_checkpoint(tmp_path).name == chosen


@pytest.mark.parametrize(
    "names",
    [
        ("dqn.zip", "ppo.zip"),
        ("ppo_seed1_10000000_steps.zip", "ppo_seed2_1000_steps.zip"),
        ("ppo_seed1_1000_steps.zip", "ppo_seed2_1000_steps.zip"),
        ("ppo_1_1000_steps.zip", "ppo_2_1000_steps.zip"),
        ("checkpoint_seed1.safetensors", "checkpoint_seed2.safetensors"),
        ("checkpoint_a_5.safetensors", "checkpoint_b_9.safetensors"),
        ("ppo_1.zip", "ppo_2.zip"),
        ("ppo_s12345.zip", "ppo_s54321.zip"),
        ("Hopper-v3.zip", "Hopper-v4.zip"),
    ],
)
def test_a_folder_of_different_agents_or_seeds_is_ambiguous(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()

    with pytest.raises(ValueError, match=f"several agents, such as {' and '.join(names)}"):
        find_checkpoint(tmp_path)


@pytest.mark.parametrize(
    ("name", "game"),
    [
        ("dqn_ms_pacman_10m.zip", "ms_pacman"),
        ("PongNoFrameskip-v4-dqn_atari-seed1/dqn_atari.pt", "pong"),
        ("models--cleanrl--Qbert-v5-dqn-seed1/snapshots/0f3a/dqn.bin", "qbert"),
        ("my_tennis_project/a/model", None),
    ],
)
def test_content_decides_the_kind_and_the_path_the_game(tmp_path, name, game):
    agent = jaxrl.load_agent(write_flax(tmp_path / name, flax_dqn()))

    assert agent.game == game
    assert any("from the file's path" in note for note in agent.notes) == bool(game)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"notes.txt": ""}, "not a Stable-Baselines3 model"),
        ({"data": "{}", "parameter_list": "[]"}, "Stable Baselines 2"),
        ({"data": "{", "policy.pth": ""}, "not valid JSON"),
        ({"data": "[" + "[]," * 600_000 + "0]", "policy.pth": ""}, "too large"),
        (dict.fromkeys(("a/data", "a/policy.pth", "b/data", "b/policy.pth"), ""), "holds 2"),
    ],
)
def test_other_archives_are_named_for_what_they_are(tmp_path, members, cause):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)

    with pytest.raises(ValueError, match=cause):
        jaxrl.load_agent(tmp_path / "model.zip")
