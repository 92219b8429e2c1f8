import dataclasses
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


@pytest.mark.parametrize("name", ["baselines", "OpenAI Baselines", "wrap_deepmind"])
def test_the_recipe_of_openai_baselines_is_found_by_its_usual_names(name):
    agent = jaxrl.load_agent("random", "Pong", env_options={"recipe": name})

    assert agent.recipe == dataclasses.replace(jaxrl.atari.RECIPES["sb3"], padding="repeat")


def test_the_random_agent_covers_the_bounds_of_continuous_actions():
    agent = jaxrl.load_agent("random", env="Pendulum-v1")

    actions = jaxrl.evaluate_agent(agent, samples=1, workers=0).episodes[0].actions

    assert -2 <= actions.min() < -1.9 and 1.9 < actions.max() <= 2


def test_what_the_user_says_overrides_the_file_and_is_no_longer_assumed(cli, tmp_path):
    path = write_flax(tmp_path / "pong.cleanrl_model", flax_dqn())
    flags = "--gamma 0.9 --env-option frame-skip=3 --action-map noop,fire,2,3 --temperature 0.5"

    assert cli("convert", path, tmp_path / "ours", *flags.split()).code == 0

    agent = jaxrl.load_agent(tmp_path / "ours.safetensors")
    assert (agent.value_meaning.gamma, agent.protocol.frame_skip, agent.temperature) == (
        0.9,
        3,
        0.5,
    )
    assert agent.value_meaning.assumed == ("reward_transform", "life_ends_sum")
    assert agent.playable.tolist() == [True] * 4 + [False] * 2
    cli("convert", path, "--frame-skip", "2", "--env-option", "frame_skip=3").refused("twice")
