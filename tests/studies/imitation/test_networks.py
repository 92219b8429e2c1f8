import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.agents.networks import imitation_layers as layers
from jaxrl.agents.networks.imitation import Head


def shaped(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


PICTURES, SMALL = shaped(2, 1, 84, 84), shaped(2, 1, 64, 64)


def traced(module, *inputs):
    return jax.eval_shape(module.init_with_output, jax.random.key(0), *inputs)


def random_params(module, *inputs):
    rng = np.random.default_rng(0)

    def draw(leaf):
        fan_in = np.prod(leaf.shape[:-1]) if leaf.ndim > 1 else 100
        return (rng.normal(size=leaf.shape) * (2 / fan_in) ** 0.5).astype(np.float32)

    return jax.tree.map(draw, traced(module, *inputs)[1])


@pytest.mark.parametrize(
    ("module", "inputs", "shape", "count"),
    [
        (layers.Encoder(), [PICTURES], (2, 8, 8, 64), 402_336),
        (layers.Decoder(), [shaped(2, 8, 8, 64), PICTURES], (2, 1, 84, 84), 467_809),
        (layers.BetaEncoder(4), [PICTURES], (2, 50), 283_140),
        (layers.BetaDecoder(4), [shaped(2, 50), SMALL], (2, 1, 64, 64), 21_825),
        (Head(6), [shaped(2, 8, 8, 64)], (2, 6), 4097 * 256 + 257 * 256 + 257 * 6),
    ],
    ids=["encoder", "decoder", "beta-encoder", "beta-decoder", "head"],
)
def test_sizes_are_the_originals(module, inputs, shape, count):
    outputs, params = traced(module, *inputs)
    assert {output.shape for output in jax.tree.leaves(outputs)} == {shape}
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == count


def test_coordinates_are_the_row_and_then_the_column():
    x = np.asarray(jax.jit(layers.with_coordinates)(np.full((1, 3, 5, 1), 7.0)))[0]
    assert (x[..., 0] == 7).all()
    np.testing.assert_allclose(x[..., 1].T, [[-1, 0, 1]] * 5, atol=1e-6)
    np.testing.assert_allclose(x[..., 2], [[-1, -0.5, 0, 0.5, 1]] * 3, atol=1e-6)


def test_the_skip_carries_the_rectified_input():
    x = np.random.default_rng(1).normal(size=(1, 3, 3, 4)).astype(np.float32)
    params = random_params(layers.ResidualStack(), x)
    want = x[0]
    for block in range(2):
        first, second = (params["params"][f"block{block}_conv{n}"]["kernel"] for n in range(2))
        h = np.maximum(want, 0)
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(h, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1)
        )
        want = h + np.maximum(np.einsum("hwcij,ijcd->hwd", windows, first), 0) @ second
    got = jax.jit(layers.ResidualStack().apply)(params, x)
    np.testing.assert_allclose(got[0], np.maximum(want, 0), atol=1e-5)


def test_each_patch_cell_sees_only_its_own_pixels():
    pictures = np.zeros((2, 1, 84, 84), np.float32)
    pictures[1, 0, 14:28, 56:70] = 1
    encoder = layers.PatchEncoder()
    before, after = jax.jit(encoder.apply)(random_params(encoder, pictures), pictures)
    assert np.argwhere(jnp.any(before != after, axis=-1)).tolist() == [[1, 4]]


@pytest.mark.slow
def test_the_original_sized_layers_compute_what_torch_does():
    torch = pytest.importorskip("torch")
    f = torch.nn.functional

    def conv(x, layer, stride=1, padding=0):
        kernel = layer["kernel"].reshape(
            (1, 1) * (layer["kernel"].ndim == 2) + layer["kernel"].shape
        )
        bias = torch.tensor(layer["bias"]) if "bias" in layer else None
        return f.conv2d(x, torch.tensor(kernel).permute(3, 2, 0, 1), bias, stride, padding)

    def deconv(x, layer, *sizes):
        kernel = torch.tensor(layer["kernel"]).flip(0, 1).permute(2, 3, 0, 1)
        return f.conv_transpose2d(x, kernel, torch.tensor(layer["bias"]), *sizes)

    def residual(x, stack):
        for block in ("block0", "block1"):
            inner = conv(x.relu(), stack[f"{block}_conv0"], 1, 1).relu()
            x = x.relu() + conv(inner, stack[f"{block}_conv1"])
        return x.relu()

    pictures = np.random.default_rng(2).random((2, 1, 84, 84), np.float32)
    p, x = random_params(layers.Encoder(), pictures)["params"], torch.tensor(pictures)
    features = layers.Encoder().apply({"params": p}, pictures)
    for n in range(3):
        x = conv(x, p[f"conv{n}"], 2, 1).relu()
    x = conv(residual(conv(x, p["conv3"]), p["residual"]), p["out"])
    np.testing.assert_allclose(features, x.permute(0, 2, 3, 1), rtol=1e-4, atol=1e-4)

    p = random_params(layers.Decoder(), features, pictures)["params"]
    x = deconv(residual(conv(x, p["conv"], 1, 1), p["residual"]), p["deconv0"]).relu()
    x = deconv(deconv(x, p["deconv1"], 2, 1, 1).relu(), p["deconv2"], 2, 1).relu()
    decoded = layers.Decoder().apply({"params": p}, features, pictures)
    np.testing.assert_allclose(decoded, deconv(x, p["out"], 2, 1), rtol=1e-3, atol=1e-3)

    resized = f.interpolate(torch.tensor(pictures), (64, 64), mode="bilinear")
    np.testing.assert_allclose(layers.BetaEncoder().seen(pictures), resized, atol=1e-5)
