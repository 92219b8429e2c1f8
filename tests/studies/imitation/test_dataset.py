import dataclasses

import numpy as np
import pytest

import jaxrl
from jaxrl.atari.protocol import PROTOCOLS, Protocol
from jaxrl.studies.imitation.dataset import load_dataset
from tests.studies.imitation import toy


@pytest.fixture(scope="module")
def result():
    protocol = Protocol(sticky_probability=0.25, step_cap=20)
    agent = jaxrl.load_agent("random", "pong")
    return jaxrl.evaluate_agent(agent, samples=3, protocol=protocol, workers=0, envs=1)


@pytest.fixture
def logs(tmp_path):
    return toy.write_dqn_replay(tmp_path / "Pong" / "1" / "replay_logs", toy.episodes(4, 10))


@pytest.mark.parametrize("view", ["clean", "confounded"])
@pytest.mark.parametrize("stack", [1, 5])
def test_training_sees_exactly_what_a_playing_agent_would(result, stack, view):
    dataset = load_dataset(result.folder, episodes=2)
    recipe = dataset.recipe(stack, view)
    played = [list(episode.moments(recipe))[:-1] for episode in result.episodes[:2]]
    want = [moment.observation for moments in played for moment in moments]
    np.testing.assert_array_equal(dataset.observations(np.arange(40), recipe), want)
    assert (np.array(want) == 255).any() == (view == "confounded")


def test_a_result_gives_its_actions_rules_and_scores(result):
    dataset = load_dataset(result.folder / "summary.json", steps=25, game="ALE/Pong-v5")
    actions = np.concatenate([episode.actions for episode in result.episodes])
    np.testing.assert_array_equal(dataset.samples.actions, actions[:25])
    assert dataset.protocol == result.setup.env.protocol
    assert dataset.expert_scores == tuple(result.scores[:2])


def test_dqn_replay_is_found_from_any_of_its_folders(logs):
    found = [load_dataset(path) for path in (logs, *logs.parents[:2], next(logs.iterdir()))]
    assert all(dataset.identity == found[0].identity for dataset in found)
    assert (found[0].game, len(found[0]), found[0].protocol) == ("pong", 40, PROTOCOLS["dopamine"])
    assert len(load_dataset(logs, episodes=2)) == 20
    assert len(load_dataset(logs, steps=20)) == 14  # Six of the records are padding.


@pytest.mark.parametrize(
    ("count", "length", "share", "held_out"),
    [(10, 10, 0.17, 20), (1, 50, 0.1, 5), (2, 50, 0.1, 10), (1, 2, 0.001, 1), (1, 2, 0.9, 1)],
)
def test_whole_episodes_are_held_out_where_that_is_near_the_share(count, length, share, held_out):
    trained, kept = toy.dataset(toy.episodes(count, length)).split(share)
    assert len(kept) == held_out
    assert [*trained, *kept] == list(range(count * length))


def test_a_missing_field_is_named(logs):
    (logs / "$store$_action_ckpt.50.gz").unlink()
    with pytest.raises(ValueError, match="has no action file"):
        load_dataset(logs)


def test_an_empty_dataset_is_refused(logs, tmp_path):
    with pytest.raises(ValueError, match="is empty"):
        load_dataset(logs, steps=3)
    with pytest.raises(ValueError, match="empty dataset was asked for: 0 episodes"):
        load_dataset(logs, episodes=0)
    with pytest.raises(ValueError, match="holds no demonstrations"):
        load_dataset(tmp_path)


def test_the_wrong_game_is_refused(result, logs, tmp_path):
    for path in (result.folder, logs):
        with pytest.raises(ValueError, match="demonstrations of pong, not qbert"):
            load_dataset(path, game="Qbert")
    unnamed = logs.rename(tmp_path / "logs")
    with pytest.raises(ValueError, match="name one with --game"):
        load_dataset(unnamed)
    with pytest.raises(ValueError, match="not of breakout: it has action 5"):
        load_dataset(unnamed, game="Breakout")


def test_frames_of_another_size_are_refused():
    (whole,) = toy.episodes(1)
    with pytest.raises(ValueError, match="84×84 frames, got 84×64"):
        toy.dataset([dataclasses.replace(whole, observations=whole.observations[..., :64])])


def test_ones_own_digits_are_drawn_and_recorded(logs, tmp_path):
    coverage = np.zeros((6, 84, 84), np.uint8)
    coverage[range(6), 0, range(6)] = 255
    np.savez(tmp_path / "digits.npz", coverage=coverage)
    dataset = load_dataset(logs, digits=tmp_path / "digits.npz")
    drawn = dataset.observations(np.arange(40), dataset.recipe(1, "confounded"))
    np.testing.assert_array_equal(drawn[:, 0, 0].argmax(axis=1), dataset.samples.previous_actions)
    assert dataset.identity != load_dataset(logs).identity

    for arrays, cause in (
        ({"coverage": coverage[:4]}, "has 4 actions, and pong has 6"),
        ({"coverage": coverage[:, :80]}, "for 80×84 pictures"),
        ({"table": coverage}, "no array called coverage"),
    ):
        np.savez(tmp_path / "digits.npz", **arrays)
        with pytest.raises(ValueError, match=cause):
            load_dataset(logs, digits=tmp_path / "digits.npz")
