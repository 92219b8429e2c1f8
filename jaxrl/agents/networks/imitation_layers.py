"""The encoders and decoders of the imitation study.

Pictures are float [B, C, 84, 84] in [0, 1], and feature maps are [B, h, w, D]. The sizes are those
of Park et al. 2021, except in the `Patch` pair, which is small enough to train on a CPU.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

BETA_SIDE = 64  # The β-VAE sees pictures of this height and width.

Dense = functools.partial(nn.Dense, kernel_init=nn.initializers.orthogonal())
_ORTHOGONAL = nn.initializers.orthogonal(2**0.5)
_Conv = functools.partial(nn.Conv, kernel_init=_ORTHOGONAL)
_Deconv = functools.partial(nn.ConvTranspose, kernel_init=_ORTHOGONAL)
_Pointwise = functools.partial(nn.Dense, kernel_init=_ORTHOGONAL)  # A 1×1 convolution.
_TORCH_DEFAULT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
_PATCH, _GAIN = 7, 4.0


def _torch_default(layer: type, fan_in: int, *args: object, name: str) -> nn.Module:
    """A layer whose weights and biases are uniform in ±1/√fan_in, as PyTorch's are."""

    def bias(key: jax.Array, shape: tuple[int, ...], dtype: type = jnp.float32) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    return layer(*args, kernel_init=_TORCH_DEFAULT, bias_init=bias, name=name)


def with_coordinates(x: jax.Array) -> jax.Array:
    """Coord-conv: append a row and a column channel, each from -1 to 1, to [B, H, W, C]."""
    batch, height, width, _ = x.shape
    grid = jnp.meshgrid(jnp.linspace(-1, 1, height), jnp.linspace(-1, 1, width), indexing="ij")
    return jnp.concatenate(
        [x, jnp.broadcast_to(jnp.stack(grid, -1), (batch, height, width, 2))], -1
    )


def nearest_codes(features: jax.Array, codebook: jax.Array) -> jax.Array:
    """The index [...] of the code [K, D] that is nearest to each vector [..., D]."""
    return jnp.argmin(jnp.sum(codebook**2, -1) - 2 * features @ codebook.T, -1)


def new_codebook(key: jax.Array, shape: tuple[int, int]) -> jax.Array:
    return jax.random.uniform(key, shape, minval=-1 / shape[0], maxval=1 / shape[0])


class ResidualStack(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for block in range(2):
            x = nn.relu(x)  # The skip carries this too, since the original's ReLU works in place.
            inner = nn.relu(_Conv(32, (3, 3), use_bias=False, name=f"block{block}_conv0")(x))
            x += _Pointwise(x.shape[-1], use_bias=False, name=f"block{block}_conv1")(inner)
        return nn.relu(x)


class Encoder(nn.Module):
    """To an 8×8×64 map."""

    @nn.compact
    def __call__(self, pictures: jax.Array) -> jax.Array:
        x = jnp.moveaxis(pictures, 1, -1)
        for layer, channels in enumerate((32, 64, 128)):
            x = nn.relu(_Conv(channels, (4, 4), 2, 1, name=f"conv{layer}")(x))
        x = _Conv(128, (3, 3), 1, 0, name="conv3")(x)
        return _Pointwise(64, name="out")(ResidualStack(name="residual")(x))


class Decoder(nn.Module):
    """From an 8×8 map to pictures with as many channels as `like`."""

    @nn.compact
    def __call__(self, x: jax.Array, like: jax.Array) -> jax.Array:
        x = ResidualStack(name="residual")(_Conv(128, (3, 3), name="conv")(x))
        # Flax pads the dilated input: by kernel - 1 - PyTorch's padding, plus any extra row.
        x = nn.relu(_Deconv(128, (3, 3), (1, 1), [(2, 2)] * 2, name="deconv0")(x))
        x = nn.relu(_Deconv(64, (4, 4), (2, 2), [(2, 3)] * 2, name="deconv1")(x))
        x = nn.relu(_Deconv(32, (4, 4), (2, 2), [(2, 2)] * 2, name="deconv2")(x))
        return jnp.moveaxis(
            _Deconv(like.shape[1], (4, 4), (2, 2), [(2, 2)] * 2, name="out")(x), -1, 1
        )


class BetaEncoder(nn.Module):
    """From the newest frame to μ and log σ², each [B, latents]."""

    divisor: int = 1
    latents: int = 50

    @nn.nowrap
    def seen(self, pictures: jax.Array) -> jax.Array:
        """What it encodes, and so what a decoder should give back."""
        shape = (len(pictures), 1, BETA_SIDE, BETA_SIDE)
        return jax.image.resize(pictures[:, -1:], shape, "bilinear", antialias=False)

    @nn.compact
    def __call__(self, pictures: jax.Array) -> list[jax.Array]:
        x = with_coordinates(jnp.moveaxis(self.seen(pictures), 1, -1))
        for layer, channels in enumerate((64, 128, 256, 512)):
            shape = (channels // self.divisor, (5, 5), 2, 0)
            conv = _torch_default(nn.Conv, 25 * x.shape[-1], *shape, name=f"conv{layer}")
            x = nn.leaky_relu(conv(x), 0.2)
        out = _torch_default(nn.Dense, x.shape[-1], 2 * self.latents, name="out")
        return jnp.split(out(x.reshape(len(x), -1)), 2, -1)


class BetaDecoder(nn.Module):
    """A spatial broadcast decoder, from latents [B, D] to one frame the size of `like`."""

    divisor: int = 1

    @nn.compact
    def __call__(self, z: jax.Array, like: jax.Array) -> jax.Array:
        x = jnp.broadcast_to(z[:, None, None], (len(z), *like.shape[2:], z.shape[1]))
        x = with_coordinates(x)
        for layer, channels in enumerate((512, 256, 256, 128, 64)):
            width = channels // self.divisor
            x = nn.relu(_torch_default(nn.Dense, x.shape[-1], width, name=f"conv{layer}")(x))
        x = _torch_default(nn.Dense, x.shape[-1], 1, name="out")(x)
        return jnp.moveaxis(nn.sigmoid(x), -1, 1)


def _background(module: nn.Module, pictures: jax.Array) -> jax.Array:
    """The mean of the pictures that `module` was initialised on. It does not learn."""
    return jax.lax.stop_gradient(module.param("background", lambda _: pictures.mean(axis=0)))


def _to_blocks(x: jax.Array, side: int) -> jax.Array:
    batch, height, width, _ = x.shape
    x = x.reshape(batch, height // side, side, width // side, -1)
    return x.swapaxes(2, 3).reshape(batch, height // side, width // side, -1)


def _from_blocks(x: jax.Array, side: int) -> jax.Array:
    batch, height, width, _ = x.shape
    x = x.reshape(batch, height, width, side, -1)
    return x.swapaxes(2, 3).reshape(batch, height * side, width * side, -1)


class PatchEncoder(nn.Module):
    """To a 6×6×16 map, each cell from its own 14×14 pixels.

    Strides equal kernels, so every layer is one matrix product. Taking away the background leaves
    only what moves, which a short run would otherwise spend most of its updates finding.
    """

    @nn.compact
    def __call__(self, pictures: jax.Array) -> jax.Array:
        x = jnp.moveaxis(_GAIN * (pictures - _background(self, pictures)), 1, -1)
        x = nn.relu(_Pointwise(32, name="conv0")(_to_blocks(x, _PATCH)))
        x = nn.relu(_Pointwise(64, name="conv1")(_to_blocks(x, 2)))
        return _Pointwise(16, name="out")(x)


class PatchDecoder(nn.Module):
    """The mirror of `PatchEncoder`. Only initialisation reads the values of `like`."""

    @nn.compact
    def __call__(self, x: jax.Array, like: jax.Array) -> jax.Array:
        x = nn.relu(_Pointwise(64, name="conv")(x))
        x = _from_blocks(nn.relu(_Pointwise(4 * 32, name="deconv")(x)), 2)
        out = nn.Dense(_PATCH**2 * like.shape[1], kernel_init=nn.initializers.zeros, name="out")
        return jnp.moveaxis(_from_blocks(out(x), _PATCH), -1, 1) / _GAIN + _background(self, like)


class PatchBetaEncoder(nn.Module):
    latents: int = 50

    @nn.nowrap
    def seen(self, pictures: jax.Array) -> jax.Array:
        return pictures[:, -1:]

    @nn.compact
    def __call__(self, pictures: jax.Array) -> list[jax.Array]:
        x = PatchEncoder(name="patches")(self.seen(pictures)).reshape(len(pictures), -1)
        x = nn.relu(Dense(128, name="dense")(x))
        return jnp.split(Dense(2 * self.latents, name="out")(x), 2, -1)


class PatchBetaDecoder(nn.Module):
    @nn.compact
    def __call__(self, z: jax.Array, like: jax.Array) -> jax.Array:
        x = Dense(6 * 6 * 16, name="map")(nn.relu(Dense(128, name="dense")(z)))
        return PatchDecoder(name="patches")(x.reshape(-1, 6, 6, 16), like)
