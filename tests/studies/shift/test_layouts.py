import dataclasses
import math

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from jaxrl.studies.shift import Family
from tests.studies.shift import slow

DRAWS = 200
SHAPES = [
    Family(game="KeyRandDistShift-v3", width=11, height=6, transposed=True),
    Family(width=3, height=12, routes=2),
]


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.game)
@hypothesis.given(ends=st.tuples(st.floats(0, 0.5), st.floats(0, 0.5)))
def test_every_world_is_solvable_and_as_dense_as_asked(shape, ends):
    family = dataclasses.replace(shape, density=sorted(ends))

    layouts = slow.draw_layouts(family, DRAWS)

    assert np.isfinite(slow.shortest_routes(layouts)).all()
    axis = int(family.transposed)
    lava = layouts.lava.swapaxes(1, 1 + axis)  # The band's first axis now runs across it.
    last = lava.shape[1] - 1
    assert not lava[:, [0, last]].any()
    assert np.isin(layouts.start[:, axis], [0, last]).all()
    assert (layouts.start[:, axis] + layouts.goal[:, axis] == last).all()
    low, high = (math.floor(round(end * lava[0, 1:last].size, 9)) for end in family.density)
    assert low <= lava.sum(axis=(1, 2)).min() and lava.sum(axis=(1, 2)).max() <= high
    if family.with_key:
        assert set(layouts.key[:, axis]) == set(range(1, last))
        assert set(layouts.key[:, 1 - axis]) == set(range(lava.shape[2]))


def test_an_impossible_density_is_refused_before_anything_is_drawn():
    Family(density=(41 / 48, 42 / 48))  # A straight route leaves 42 cells, and one must be spare.
    with pytest.raises(ValueError, match=r"density 0\.9 is impossible on a 8×8 grid.* 41 "):
        Family(density=(0.3, 0.9))


def test_a_hopeless_density_gets_an_error_and_no_hang():
    with pytest.raises(ValueError, match=r"0\.88 is too high.*2000 attempts"):
        slow.draw_layouts(dataclasses.replace(SHAPES[0], density=(0.88, 0.88)), DRAWS)


def test_an_exact_density_is_not_rounded_down():
    assert Family(width=12, height=10, density=(0.29, 0.29)).lava_count_cdf().argmax() == 29


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"game": "RandDistShift-v4"}, "did you mean"),
        ({"width": 2}, "width must be from 3"),
        ({"height": 10**6}, "height must be from 3"),
        ({"density": (0.4, 0.3)}, "low <= high"),
        ({"density": (math.nan, 0.3)}, "low <= high"),
        ({"routes": 0}, "routes"),
    ],
)
def test_bad_families_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Family(**settings)


def test_a_shift_turns_the_world_and_centres_the_density():
    assert Family().shifted(0.55) == Family(transposed=True, density=(0.5, 0.6))
    assert Family(transposed=True).shifted(0) == Family(density=(0, 0.05))
