import dataclasses
import json
import shutil
import subprocess
import sys

import ale_py
import imageio_ffmpeg
import minari
import numpy as np
import pytest
import xxhash
from PIL import Image

import jaxrl
from jaxrl.atari import PROTOCOLS, RECIPES
from jaxrl.atari.games import load_emulator
from jaxrl.data import memories
from jaxrl.data.trajectories import NO_FRAME, replayed

same = np.testing.assert_array_equal


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Sticky Seaquest, with a cap that one episode reaches and the other does not."""
    agent = jaxrl.load_agent("random", game="seaquest")
    return jaxrl.evaluate_agent(
        dataclasses.replace(agent, recipe=RECIPES["envpool"]),
        samples=2,
        protocol=dataclasses.replace(PROTOCOLS["dopamine"], step_cap=460),
        output=tmp_path_factory.mktemp("results") / "seaquest",
        workers=0,
    )


@pytest.fixture
def maze(tmp_path):
    memory = memories.empty(6, (8, 8, 3))
    frames = np.arange(7, dtype=np.uint8)[:, None, None, None] * 40
    memory["s"], memory["s_"], memory["r"] = frames[:-1], frames[1:], 0.5
    memory["done"], memory["env"] = [0, 1, 0, 0, 1, 0], [0, 0, 3, 3, 3, 3]
    memory["pos"] = [(x, x % 2) for x in range(6)]
    memories.save(tmp_path / "maze", memory)
    return tmp_path / "maze"


def test_sticky_seaquest_loads_in_minari_and_sums_to_the_scores(cli, result, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    output = tmp_path / "seaquest" / "random-v0"
    assert cli("data", "export", result.folder, output, "--to", "minari", "--stack", 4).code == 0

    dataset = minari.load_dataset("seaquest/random-v0")

    assert list(minari.list_local_datasets()) == [dataset.spec.dataset_id] == ["seaquest/random-v0"]
    assert [episode.rewards.sum() for episode in dataset] == result.scores.tolist()
    assert result.scores.any() and {e.truncated for e in result.episodes} == {True, False}
    for got, stored in zip(dataset, result.episodes, strict=True):
        same(got.actions, stored.actions)
        same([xxhash.xxh3_64_intdigest(o) for o in got.observations[:-1]], stored.state_hashes)
        assert got.terminations.sum() == got.terminations[-1] == (not stored.truncated)
        assert got.truncations.sum() == got.truncations[-1] == stored.truncated
        same(got.infos["life_lost"][1:], np.diff([4, *stored.log["lives"]]) * ~got.terminations < 0)

    # A bare emulator, given the executed actions, earns the same points at the same steps.
    executed = got.infos["executed_actions"][1:]
    assert 0.1 < np.mean(executed[:, 0] != got.actions) < 0.4
    ale = load_emulator("seaquest")
    ale.reset_game()
    earned = [sum(ale.act(ale_py.Action(a)) for a in row if a != NO_FRAME) for row in executed]
    same(earned, got.rewards)
    cli("data", "export", result.folder, output, "--to", "minari", "--overwrite").refused("exists")


def test_executed_actions_leave_out_the_protocols_own_frames(cli, tmp_path):
    agent = jaxrl.load_agent("random", game="breakout")
    played = jaxrl.evaluate_agent(agent, samples=1, protocol="sb3", max_steps=70, workers=0)

    (trajectory,) = replayed(played)

    assert trajectory.life_lost.any()
    same(trajectory.executed_actions, np.repeat(trajectory.actions[:, None], 4, axis=1))
    assert cli("data", "export", played.folder, tmp_path / "m").code == 0
    assert memories.load(tmp_path / "m")["s"].shape == (70, 84, 84, 1)  # Though it played blind.


def test_a_result_becomes_a_memory_and_a_video(cli, result, tmp_path):
    flags = ("--samples", 1, "--env_index", 5)
    assert cli("data", "export", result.folder, tmp_path / "m", *flags).code == 0
    film = ("--max-len", 3, "--episodes", 1, "--fps", 2)
    assert cli("data", "video", result.folder, tmp_path / "a.gif", *film).code == 0

    memory = memories.load(tmp_path / "m")
    assert memory["s"].shape == (result.lengths[0], 84, 84, 1) and set(memory["env"]) == {5}
    assert memories.check(memory) == []
    same(memories.episode_returns(memory), result.scores[:1])
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 3 + 2
    about = json.loads(cli("data", "info", result.folder, "--json").out)
    assert (about["records"], about["score"]["mean"]) == (result.lengths.sum(), result.mean)
    inside = result.folder / "summary.json"
    cli("data", "export", result.folder, inside, "--overwrite").refused("never overwritten")


def test_check_replays_a_result(cli, result, tmp_path):
    folder = shutil.copytree(result.folder, tmp_path / "copy")
    path = sorted(folder.glob("*.npz"))[1]
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"rewards": np.roll(arrays["rewards"], 1)})

    ran = cli("data", "check", folder)

    assert ran.code == 1 and ran.out.count("fault:") == 1 and "fault: episode 1" in ran.out


def test_info_and_check(cli, maze, tmp_path):
    assert json.loads(cli("data", "info", maze, "--json").out) == {
        "format": 1,
        "kind": "memory",
        "records": 6,
        "episodes": 2,
        "observation": {"shape": [8, 8, 3], "dtype": "uint8"},
        "length": {"mean": 2.5, "min": 2, "max": 3},
        "score": {"mean": 1.25, "min": 1.0, "max": 1.5},
        "unfinished": 1,
        "transitions_by_env": {"0": 2, "3": 4},
        "positions": True,
    }
    assert cli("data", "check", maze).code == 0
    memories.save(tmp_path / "backwards", memories.load(maze)[::-1])
    ran = cli("data", "check", tmp_path / "backwards")
    assert ran.code == 1 and "env changes inside an episode" in ran.out


@pytest.mark.parametrize("size", [0, 1])
def test_a_memory_with_no_finished_episode(cli, maze, tmp_path, size):
    memories.save(tmp_path / "short", memories.load(maze)[:size])

    about = json.loads(cli("data", "info", tmp_path / "short", "--json").out)

    assert (about["records"], about["episodes"], about["score"]) == (size, 0, None)
    assert cli("data", "check", tmp_path / "short").code == 0
    cli("data", "video", tmp_path / "short", tmp_path / "a.gif").refused("no finished episode")
    cli("data", "mix", tmp_path / "short", tmp_path / "out").refused("no whole episode")


@pytest.mark.parametrize(
    ("env", "flags", "shape"),
    [
        ("FrozenLake-v1", ["--env-arg", "is_slippery=False"], ()),
        ("Blackjack-v1", [], (45,)),
        ("RandDistShift-v3", ["--env-arg", "fixed_layout=true"], (8, 8, 3)),
        ("ALE/Pong-v5", ["--size", 84, "--grey", "--max-episode-steps", 20], (84, 84, 1)),
    ],
)
def test_collect(cli, tmp_path, env, flags, shape):
    output = tmp_path / "raw" / "play"
    assert cli("data", "collect", env, output, "--steps", 30, *flags).code == 0

    memory = memories.load(output)
    assert len(memory) >= 30 and memory["done"][-1] and memory["s"].shape[1:] == shape
    assert memories.check(memory) == []
    assert (memory["pos"] >= 0).all() == env.startswith("RandDistShift")


def test_collect_numbers_its_environments_and_mix_keeps_the_numbers(cli, tmp_path):
    a, b, mixed = (tmp_path / name for name in "abc")
    cli("data", "collect", "CartPole-v1", "CartPole-v1", a, "--steps", 100)
    cli("data", "collect", "CartPole-v1", b, "--steps", 200, "--env-index", 2)

    assert cli("data", "mix", a, b, mixed, "--fractions", "1,0.5").code == 0

    want = np.concatenate([np.load(a), memories.prefix(np.load(b), -(-len(np.load(b)) // 2))])
    same(np.load(mixed), want)
    assert set(want["env"]) == {0, 1, 2}
    cli("data", "collect", "CartPole-v1", "FrozenLake-v1", tmp_path / "d").refused("cannot join")
    cli("data", "collect", "Cartpole-v1", tmp_path / "d").refused("CartPole")
    cli("data", "collect", "CartPole-v1", tmp_path / "d", "--env-arg", "x=1").refused("'x'")
    cli("data", "video", a, tmp_path / "d.gif").refused("only images")
    assert sorted(tmp_path.iterdir()) == [a, b, mixed]


def test_video_and_gallery(cli, maze, tmp_path):
    assert cli("data", "video", maze, tmp_path / "a.mp4", "--fps", 5).code == 0
    assert cli("data", "gallery", maze, tmp_path / "a.png").code == 0

    # The longer episode's four frames, and a second's pause.
    assert imageio_ffmpeg.count_frames_and_secs(str(tmp_path / "a.mp4"))[0] == 4 + 5
    with Image.open(tmp_path / "a.png") as picture:
        areas = {colour: count for count, colour in picture.convert("RGB").getcolors(2**16)}
    assert all(areas[(grey,) * 3] > 5000 for grey in range(40, 241, 40))
    cli("data", "video", maze, tmp_path / "b.mp4", "--episodes", 2).refused("no episode 2")


def test_an_input_is_never_overwritten(cli, maze, tmp_path):
    before, link, other = maze.read_bytes(), tmp_path / "link.png", tmp_path / "other"
    link.symlink_to(maze)
    other.write_text("mine")

    for command in ("mix", "export", "video", "gallery"):
        cli("data", command, maze, maze, "--overwrite").refused("never overwritten")
        cli("data", command, maze, link, "--overwrite").refused("never overwritten")
        cli("data", command, maze, other).refused("--overwrite")

    assert (maze.read_bytes(), other.read_text()) == (before, "mine")
    assert cli("data", "mix", maze, other, "--overwrite").code == 0
    assert len(memories.load(other)) == 5


def retyped(memory, **changes):
    layout = {name: memory.dtype[name] for name in memory.dtype.names} | changes
    return np.zeros(3, [(name, kind) for name, kind in layout.items() if kind is not None])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: retyped(m, pos=None, env=None), "no field pos, env"),
        (lambda m: retyped(m, s_=("u1", (4, 4, 3))), "but s_ is uint8 (4, 4, 3)"),
        (lambda m: retyped(m, a=("f4", (2,))), "a must be int32"),
        (lambda m: retyped(m, s="O"), "Python objects"),
        (lambda m: np.array([{}, None]), "Python objects"),
        (lambda m: m.reshape(2, 3), "one row of records"),
        (lambda m: np.zeros(4), "not a memory"),
    ],
)
def test_other_arrays_are_refused(cli, maze, tmp_path, spoil, message):
    np.save(tmp_path / "bad.npy", spoil(np.load(maze)))
    cli("data", "info", tmp_path / "bad.npy").refused("bad.npy", message)


@pytest.mark.parametrize(("keep", "message"), [(-1, "5 of 6"), (50, "header"), (0, "header")])
def test_a_truncated_file_is_refused(cli, maze, keep, message):
    maze.write_bytes(maze.read_bytes()[:keep])
    cli("data", "check", maze).refused(message)


def test_info_loads_no_heavy_library(maze):
    script = (
        "import sys; from jaxrl.cli.main import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'jax', 'matplotlib', 'gymnasium'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, "data", "info", maze], check=True)
