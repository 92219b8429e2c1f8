"""Memories against the outputs of the original toolbox, with its faults corrected."""

import re

import numpy as np
import pytest

from jaxrl.data import memories
from tests import references

same = np.testing.assert_array_equal


@pytest.fixture(scope="module", params=references.cases("trajectories", "**/expected.npz"))
def folder(request):
    references.folder("trajectories")
    return request.param.parent


@pytest.fixture(scope="module")
def golden(folder):
    return dict(np.load(folder / "expected.npz"))


@pytest.fixture(scope="module")
def memory(folder):
    return memories.load(folder / "mixed.npy")


def numbered(golden, pattern):
    """Each key that matches, with the number in it."""
    found = [(key, match[1]) for key in golden if (match := re.fullmatch(pattern, key))]
    assert found
    return found


def test_mixing_gives_the_same_file(folder, golden, tmp_path):
    fractions = golden["mix_fractions"]
    raw = [memories.load(folder / f"env{number}.npy") for number in range(len(fractions))]
    memories.save(tmp_path / "mixed", memories.mix(raw, fractions))
    assert (tmp_path / "mixed").read_bytes() == (folder / "mixed.npy").read_bytes()


def test_episodes(memory, golden):
    cut = memory[: golden["cut_at"]]
    # The original's third column is one short of the count.
    same(memories.episode_index(memory), golden["episodes"] + [0, 0, 1])
    same(memories.episode_index(cut), golden["episodes_cut"] + [0, 0, 1])
    np.testing.assert_allclose(memories.episode_returns(memory), golden["returns"], rtol=1e-6)
    same(
        [len(memories.prefix(memory, n)) for n in golden["prefix_budget"]], golden["prefix_length"]
    )
    assert memories.check(memory) == []


def test_observations(memory, golden):
    same(memories.line_up(memory), golden["lined_up"], strict=True)
    same(memories.line_up(memory[: golden["cut_at"]]), golden["lined_up_cut"], strict=True)
    for key, size in numbered(golden, r"stacked_(\d+)"):
        same(memories.stack(memory, int(size)), golden[key], strict=True)
        same(memories.unstack(golden[key], int(size)), golden[f"un{key}"], strict=True)
    every_byte = np.arange(256, dtype=np.uint8)
    same(memories.normalise(every_byte), golden["normalised_0_to_255"], strict=True)


def test_windows(memory, golden):
    for key, length in numbered(golden, r"windows_(\d+)"):
        windows = memories.windows_at(memory, golden[f"{key}_starts"], length=int(length))
        same(windows.records, golden[key], strict=True)


def test_places(memory, golden):
    places = golden["places"]  # In the order of their coordinates' bytes.
    numeric = sorted(range(len(places)), key=lambda i: (places["env"][i], *places["pos"][i]))
    same(memories.condense(memory), places[numeric], strict=True)

    galleries = memories.gallery(memory)
    same([table.extent for table in galleries], golden["gallery_extents"])
    for env, table in enumerate(galleries):
        same(table.images, golden[f"gallery_{env}"], strict=True)
        same(table.seen, golden[f"gallery_{env}_seen"], strict=True)


@pytest.mark.parametrize("form", [np.asarray, memories.as_arrays])
def test_matching_and_replaying(memory, golden, form):
    places = form(golden["places"])
    for key, limit in numbered(golden, r"match_obs_([\d.]+)"):
        found = memories.match_images(places, golden["match_obs_query"], max_diff=float(limit))
        same(found, golden[key], strict=True)
    same(memories.match_positions(places, golden["match_pos_query"]), golden["match_pos"])

    envs, frames = memories.replay_actions(
        form(memories.condense(memory)), golden["replay_start"], golden["replay_actions"]
    )
    same(envs, golden["replay_env"])
    same(frames, golden["replay_obs"], strict=True)
