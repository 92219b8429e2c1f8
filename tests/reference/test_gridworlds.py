"""The worlds against episodes and layout statistics recorded from Conscious-Planning."""

import collections
import functools
import json

import jax
import numpy as np
import pytest

from jaxrl.studies.shift import Family, observe, optimal_q, step
from jaxrl.studies.shift.layouts import Layout
from jaxrl.studies.shift.worlds import begin
from tests import references
from tests.compiling import quick_compilation  # noqa: F401
from tests.studies.shift import slow

DRAWS, STANDARD_ERRORS = 6000, 4.5


def game_of(path):
    version = path.stem.split("_")[-1]
    return f"{'Key' if '_key_' in path.stem else ''}RandDistShift-{version}"


def episodes_of(path):
    episodes = collections.defaultdict(dict)
    with np.load(path) as arrays:
        for name in arrays:
            number, field = name.split("_", 1)
            episodes[number][field] = arrays[name]
    for number, episode in episodes.items():
        setup = episode["setup"].astype(np.int32)
        width, height = episode["lava"].shape
        # The orientation only decides how layouts are drawn, and these are given.
        family = Family(game=game_of(path), width=width, height=height)
        layout = Layout(episode["lava"], setup[:2], setup[2], setup[3:5], setup[5:7], np.True_)
        yield number, family, layout, episode


@functools.partial(jax.jit, static_argnums=0)
def play(family, layout, actions):
    def one(state, action):
        after, reward = step(family, state, action)
        return after, (observe(family, state), reward, after.terminated, after.truncated)

    return jax.lax.scan(one, begin(layout), actions)[1]


@pytest.mark.parametrize("path", references.cases("gridworlds", "episodes_*.npz"))
def test_episodes_match_exactly(path):
    references.folder("gridworlds")
    for number, family, layout, episode in episodes_of(path):
        length = len(episode["actions"])
        actions = np.pad(episode["actions"], (0, family.max_steps + 1 - length))

        seen, rewards, terminated, truncated = jax.device_get(play(family, layout, actions))

        np.testing.assert_array_equal(seen[: length + 1], episode["obs"], number, strict=True)
        np.testing.assert_array_equal(rewards[:length], episode["rewards"], number, strict=True)
        np.testing.assert_array_equal((terminated | truncated)[:length], episode["dones"], number)
        # A real ending on the very last step is a termination too.
        cell = tuple(np.argwhere(episode["obs"][-1, ..., 0] == 10)[0])
        won = cell == tuple(layout.goal) and episode["rewards"][-1] > 0
        assert terminated[length - 1] == (won or layout.lava[cell]), number
        assert truncated[length - 1] != terminated[length - 1], number
        assert not rewards[length:].any() and (seen[length:] == seen[length]).all(), number


def test_optimal_q_values_match():
    solve, checked = jax.jit(optimal_q, static_argnums=0), 0
    for path in sorted(references.folder("gridworlds").glob("episodes_*.npz")):
        for number, family, layout, episode in episodes_of(path):
            if "q_star" in episode:
                got = np.asarray(solve(family, layout))[0]
                np.testing.assert_allclose(got, episode["q_star"], 0, 1e-6, err_msg=number)
                checked += 1
    assert checked


def generator_settings():
    path = references.ROOT / "gridworlds" / "layout_stats.json"
    cases = json.loads(path.read_text()) if path.exists() else []
    name = "{family}-{size}-{density[0]}-{transposed}".format_map
    return [pytest.param(case, id=name(case)) for case in cases] or [None]


def assert_same_shares(ours, theirs, their_draws, what):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    pooled = (ours * DRAWS + theirs * their_draws) / (DRAWS + their_draws)
    error = np.sqrt(pooled * (1 - pooled) * (1 / DRAWS + 1 / their_draws))
    assert (abs(ours - theirs) <= STANDARD_ERRORS * error).all(), what


@pytest.mark.parametrize("case", generator_settings())
def test_layout_statistics_match(case):
    references.folder("gridworlds")
    size, draws = case["size"], case["draws"]
    family = Family(
        game="KeyRandDistShift-v3" if case["family"] == "key" else "RandDistShift-v3",
        width=size,
        height=size,
        density=case["density"],
        transposed=case["transposed"],
    )

    layouts = slow.draw_layouts(family, DRAWS)

    routes = slow.shortest_routes(layouts)
    assert layouts.complete.all() and np.isfinite(routes).all()
    error = np.sqrt(routes.var() / DRAWS + case["shortest_moves_std"] ** 2 / draws)
    assert abs(routes.mean() - case["shortest_moves_mean"]) <= STANDARD_ERRORS * error
    assert_same_shares(layouts.lava.mean(axis=0), case["lava_frequency"], draws, "lava")
    headings = np.bincount(layouts.heading) / DRAWS
    assert_same_shares(headings, np.divide(case["heading_counts"], draws), draws, "heading")
    for name in ("start", "goal", "key")[: 2 + family.with_key]:
        counts = np.zeros((size, size))
        np.add.at(counts, tuple(getattr(layouts, name).T), 1)
        assert_same_shares(counts / DRAWS, np.divide(case[f"{name}_counts"], draws), draws, name)
    for name, values in (("lava_count", layouts.lava.sum(axis=(1, 2))), ("shortest_moves", routes)):
        for value in {*values.astype(int), *map(int, case[f"{name}_hist"])}:
            theirs = case[f"{name}_hist"].get(str(value), 0) / draws
            assert_same_shares(np.mean(values == value), theirs, draws, (name, value))
