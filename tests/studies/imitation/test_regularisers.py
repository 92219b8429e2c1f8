import functools

import jax
import numpy as np

from jaxrl.studies.imitation import regularisers


def run(function, *args, **options):
    compiled = jax.jit(functools.partial(function, **options))
    return np.asarray(compiled(jax.random.key(0), *args))


def test_dropout_drops_single_features_and_keeps_the_mean():
    out = run(regularisers.dropout, np.ones((64, 4, 4, 8), np.float32), 0.25)
    np.testing.assert_allclose(np.unique(out), [0, 4 / 3])
    assert abs((out == 0).mean() - 0.25) < 0.02
    assert abs((out[..., :2] == 0).all(axis=-1).mean() - 0.25**2) < 0.03


def test_dropblock_drops_whole_squares_in_every_channel():
    out = run(regularisers.drop_blocks, np.ones((256, 8, 8, 2), np.float32), 0.3)
    assert (out[..., 0] == out[..., 1]).all() and abs(out.mean() - 1) < 1e-4
    dropped = out[..., 0] == 0

    def windows(x, outside):
        padded = np.pad(x, [(0, 0), (1, 1), (1, 1)], constant_values=outside)
        return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))

    centres = windows(dropped, True).all(axis=(-1, -2))
    np.testing.assert_array_equal(windows(centres, False).any(axis=(-1, -2)), dropped)
    assert abs(dropped[:, 1:-1, 1:-1].mean() - (1 - (1 - 0.3 / 9) ** 9)) < 0.03


def test_oreo_drops_equal_codes_together_and_others_independently():
    rng = np.random.default_rng(0)
    features = rng.uniform(1, 2, (400, 4, 4, 3)).astype(np.float32)
    codes = np.tile(rng.permutation(16) % 5, (400, 1))
    out = run(regularisers.drop_codes, features, codes, 0.25, num_codes=5)
    kept = (out != 0).all(axis=-1)
    np.testing.assert_allclose(out, features * kept[..., None] / 0.75, rtol=1e-6)
    agreement = (kept.reshape(400, 16, 1) == kept.reshape(400, 1, 16)).mean(axis=0)
    same = codes[0, :, None] == codes[0]
    assert (agreement[same] == 1).all()
    np.testing.assert_allclose(agreement[~same], 0.25**2 + 0.75**2, atol=0.08)
    assert abs(kept.mean() - 0.75) < 0.04


def test_cutout_zeroes_one_square_of_side_10_to_30_in_every_frame():
    out = run(regularisers.cutout, np.full((200, 2, 84, 84), 9, np.uint8))
    assert (out[:, 0] == out[:, 1]).all() and set(np.unique(out)) == {0, 9}
    sides = set()
    for frame in out[:, 0]:
        rows, columns = np.nonzero(frame == 0)
        side = np.ptp(rows) + 1
        assert np.ptp(columns) + 1 == side and len(rows) == side**2
        sides.add(side)
    assert sides == set(range(10, 31))
    reached = (out == 0).any(axis=(0, 1))
    assert reached.any(axis=0).all() and reached.any(axis=1).all()


def test_random_shift_crops_the_edge_padded_picture_at_every_offset():
    picture = np.random.default_rng(0).integers(256, size=(2, 12, 12), dtype=np.uint8)
    padded = np.pad(picture, [(0, 0), (4, 4), (4, 4)], mode="edge")
    crops = {padded[:, i : i + 12, j : j + 12].tobytes() for i in range(9) for j in range(9)}
    out = run(regularisers.random_shift, np.tile(picture, (1000, 1, 1, 1)))
    assert {sample.tobytes() for sample in out} == crops
