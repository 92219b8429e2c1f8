"""The DQN Replay loader against the original's, with its faults corrected."""

import gzip
import re

import numpy as np
import pytest

from jaxrl.data.dqn_replay import open_dqn_replay
from jaxrl.data.trajectories import demonstrations
from tests import references

CASE = re.compile(r"(first|episodes)(\d+)_stack(\d+)_(clean|confounded)_obs")


def selected(terminal, rule, count):
    if rule == "first":
        return range(min(count, len(terminal)))
    ends = np.flatnonzero(terminal)[: count + 1]
    return range(ends[0] + 1, ends[-1] + 1)


def originals_records(terminal, selection, stack):
    """The record of each sample that the original emits."""
    i = selection.start + stack
    while i < selection.stop:
        if not terminal[i]:
            yield i
        i += stack if terminal[i] else 1


@pytest.mark.parametrize("path", references.cases("imitation", "replay_loading*.npz"))
def test_samples_are_the_originals_with_terminals_and_without_padding(path, tmp_path):
    coverage = np.load(references.folder("imitation") / "digit_coverage.npz")["coverage"]
    golden = dict(np.load(path))
    for field in ("observation", "action", "reward", "terminal"):
        with gzip.open(tmp_path / f"$store$_{field}_ckpt.50.gz", "wb", 1) as file:
            np.save(file, golden[field])
    frames, terminal = golden["observation"], golden["terminal"]
    padding = ~frames.any(axis=(1, 2))
    cases = list(filter(None, map(CASE.fullmatch, golden)))
    assert cases

    for case in cases:
        name, count, stack = case[0].removesuffix("_obs"), int(case[2]), int(case[3])
        limit = {"max_records" if case[1] == "first" else "max_episodes": count}
        ours = demonstrations(open_dqn_replay(tmp_path).trajectories(**limit))
        stacks = ours.stacks(stack).astype(int)
        if case[4] == "confounded":
            ink = coverage[ours.previous_actions, None].astype(int)
            stacks = (stacks * (255 - ink) + 255 * ink + 127) // 255

        selection = selected(terminal, case[1], count)
        real = [i for i in selection if not padding[i]]
        np.testing.assert_array_equal(ours.frames, frames[real])
        np.testing.assert_array_equal(ours.actions, golden["action"][real])
        theirs = list(originals_records(terminal, selection, stack))
        assert len(theirs) == len(golden[f"{name}_obs"])
        compared = 0
        for row, i in enumerate(theirs):
            if not padding[i]:
                # Where the original shows padding, we repeat the episode's first frame.
                filled = padding[i - stack + 1 : i + 1].sum()
                want = golden[f"{name}_obs"][row][np.maximum(np.arange(stack), filled)]
                np.testing.assert_array_equal(stacks[real.index(i)], want)
                assert ours.actions[real.index(i)] == golden[f"{name}_actions"][row]
                compared += 1
        assert compared > len(theirs) / 2

        # The original's variance counts the black padding: mix it back in.
        share, mean = len(real) / len(selection), ours.frames.mean() / 255
        variance = share * ours.pixel_variance() + share * (1 - share) * mean**2
        assert variance == pytest.approx(golden[f"{name}_variance"], rel=1e-12)
