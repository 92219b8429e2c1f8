import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxrl
from jaxrl import files
from jaxrl.atari import PROTOCOLS, Recipe
from jaxrl.evaluation import verify
from tests import toys

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1" / "result"
STEPS = 40


@pytest.fixture(scope="module")
def agent():
    return toys.small_agent(protocol=PROTOCOLS["dopamine"], temperature=1.0)


@pytest.fixture(scope="module")
def played(agent, tmp_path_factory):
    folder = tmp_path_factory.mktemp("played")
    return jaxrl.evaluate_agent(agent, samples=2, max_steps=STEPS, output=folder).folder


@pytest.fixture
def folder(played, tmp_path):
    return shutil.copytree(played, tmp_path / "result")


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def change(folder, name, at):
    path = folder / "episode-000001.npz"
    arrays = files.read_arrays(path)
    value = arrays[name][at]
    arrays[name][at] = not value if value.dtype == bool else int(value) ^ 1
    files.write_arrays(path, arrays)


def holds(new, old):
    """Whether `new` has all that `old` has."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_result_of_the_first_release(cli, tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "result")
    ran = cli("verify", folder)
    assert ran.code == 0 and "2 of 2 episodes" in ran.out and "observations" in ran.out
    after = summary(folder)
    assert after["verified"]["steps"] == after["steps"] and after["format"] == 2
    before = summary(RELEASED) | {"format": 2}
    before["peak_memory_bytes"] = before.pop("peak_worker_bytes")
    assert holds(after, before) and after["env"]["id"] == before["game"]


def test_later_runs_keep_the_outcome(cli, folder, agent):
    record = json.loads(cli("verify", folder, "--json").out)
    assert (record["episodes"], record["steps"], record["difference"]) == (2, 2 * STEPS, None)
    assert "1 of 2 episodes" in cli("verify", folder, "--samples", 1).out
    jaxrl.evaluate_agent(agent, samples=3, max_steps=STEPS, output=folder)
    assert summary(folder)["verified"] == record and len(summary(folder)["episodes"]) == 3


@pytest.mark.parametrize(
    ("name", "at", "step", "phrase"),
    [
        ("rewards", 17, 17, "the reward is 1 in the result, and 0 on ale-py"),
        ("lives", 9, 9, "number of lives"),
        ("life_lost", 0, 0, "life_lost"),
        ("state_hashes", 30, 30, "observation"),
        ("actions", 12, 12, "a frame's action"),
        ("frame_actions", 19, 4, "a frame's action"),
        ("frame_actions", 20, 5, "a frame's action"),
        ("step_frames", 3, 3, "number of frames"),
        ("noops", (), 0, "no-ops"),
        ("truncated", (), STEPS - 1, "game over in the result, and cut off by a cap on ale-py"),
        ("final_ram_crc32", (), STEPS - 1, "final RAM"),
    ],
)
def test_the_first_difference_is_named(cli, folder, name, at, step, phrase):
    change(folder, name, at)
    ran = cli("verify", folder)
    assert ran.code == 1 and f"episode 1, step {step}:" in ran.out and phrase in ran.out
    assert summary(folder)["verified"]["episodes"] == 1


def test_an_episode_that_stops_early(cli, folder):
    path = folder / "episode-000000.npz"
    arrays = files.read_arrays(path)
    files.write_arrays(
        path, {k: v[:-1] if v.shape[:1] == (STEPS,) else v for k, v in arrays.items()}
    )
    assert "and still going on ale-py" in cli("verify", folder).out


def test_a_difference_is_a_warning_until_it_is_mended(cli, folder, agent):
    def warned():
        return sum("differs from ale-py" in text for text in summary(folder)["warnings"])

    change(folder, "lives", 9)
    cli("verify", folder)
    cli("verify", folder, "--samples", 1)
    jaxrl.evaluate_agent(agent, samples=2, max_steps=STEPS, output=folder)
    assert warned() == 1
    change(folder, "lives", 9)
    assert cli("verify", folder).code == 0 and not warned()


def test_a_summary_with_other_scores(cli, folder):
    edited = summary(folder)
    edited["episodes"][0]["score"] += 10
    files.write_json(folder / "summary.json", edited)
    cli("verify", folder).refused("its mean is not")
    files.write_json(folder / "summary.json", edited | {"mean": edited["mean"] + 5})
    ran = cli("verify", folder)
    assert ran.code == 1 and "episode 0" in ran.out and "in summary.json" in ran.out


def test_in_several_processes(cli, folder, monkeypatch):
    monkeypatch.setattr(verify, "_STEPS_PER_JOB", 1)
    change(folder, "lives", 9)
    assert "episode 1, step 9" in cli("verify", folder, "--workers", 2).out


def test_a_folder_in_use_is_still_checked(cli, folder):
    with files.claim_folder(folder, jaxrl.load_result(folder).setup):
        ran = cli("verify", folder)
    assert ran.code == 0 and "not recorded" in ran.err and "verified" not in summary(folder)


def test_an_agent_with_its_own_preprocessing(cli, tmp_path):
    recipe = Recipe.from_function(lambda screens: screens[-1, ::5, ::4, 0])
    jaxrl.evaluate_agent(toys.small_agent(recipe=recipe), samples=2, max_steps=12, output=tmp_path)
    ran = cli("verify", tmp_path)
    assert ran.code == 0 and "Observations were not compared" in ran.out
    change(tmp_path, "final_ram_crc32", ())
    assert (
        "final RAM" in cli("verify", tmp_path).out and summary(tmp_path)["verified"]["difference"]
    )


def test_bad_input(cli, folder):
    cli("verify", folder / "nothing").refused("does not exist")
    cli("verify", folder, "--samples", 3).refused("from 1 to 2")
    (folder / "episode-000001.npz").unlink()
    cli("verify", folder).refused("episode-000001.npz")


def test_a_compressed_replay_is_the_same(played, agent):
    episode = jaxrl.load_result(played).episodes[0]
    plain, small = (jaxrl.replay(episode, agent, screens=True, compress=c) for c in (False, True))
    assert len(plain) == 5 and jaxrl.replay(episode).screens is None
    assert type(plain.observations) is type(plain.screens) is np.ndarray
    assert small.screens.shape == (STEPS, 210, 160, 3)
    assert small.observations.nbytes < plain.observations.nbytes / 4
    np.testing.assert_array_equal(small.observations, plain.observations)
    np.testing.assert_array_equal(small.screens, plain.screens)
    np.testing.assert_array_equal(small.predictions.logits, plain.predictions.logits)
