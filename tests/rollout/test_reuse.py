import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from jaxrl import native
from jaxrl.agents.networks.actor_critic import ActorCritic
from jaxrl.agents.networks.encoders import Impala, Nature
from jaxrl.agents.networks.heads import PolicyAndValue, QNetwork
from jaxrl.agents.networks.recurrent import ConvGru
from jaxrl.agents.networks.small import Small
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from jaxrl.rollout.reuse import winograd, with_reuse
from tests import toys
from tests.instruction_sets import each_isa

pytestmark = pytest.mark.skipif(not native.extension(), reason=str(native.absence()))

LANES, NATURE = 5, Nature(96, (8, 16, 20))
EVERY_LANE = np.ones(LANES, bool)


def changing_pictures(shape, steps=12, lanes=LANES):
    """All black at first. Then nothing, single pixels or whole pictures change."""
    rng, pictures = np.random.default_rng(1), np.zeros((lanes, *shape), np.uint8)
    for step in range(steps):
        yield pictures.copy()
        for _ in range(step % 4 * lanes):
            pictures[tuple(rng.integers(pictures.shape))] = rng.integers(256)
        if step % 5 == 2:
            pictures[rng.integers(lanes)] = rng.integers(256, size=shape)


def check(forward, params, shape, *rest, left_to_xla=0, inputs=None):
    """The kernel gives what XLA does, while lanes sit out some steps and must catch up.

    `inputs` is how many arrays must come from XLA to the kernel, counting the pictures.
    """
    rng, pictures = np.random.default_rng(2), list(changing_pictures(shape))
    network = with_reuse(forward, params, pictures[0], *rest)
    weights, whole = network.prepare(params), jax.jit(forward)
    arguments = weights, network.new_cache(), EVERY_LANE, pictures[0], *rest
    traced = jax.jit(network.apply, donate_argnums=1).trace(*arguments)
    text, apply = str(traced.jaxpr), traced.lower().compile()
    assert text.count("dot_general") + text.count("conv_general_dilated") == left_to_xla
    assert inputs in (None, text.count("jaxrl_network_watch"))
    wanted = [jax.tree.leaves(whole(params, each, *rest)) for each in pictures]
    assert not np.allclose(wanted[0][0], wanted[-1][0], atol=1e-3)
    for _ in each_isa():
        cache = network.new_cache()
        for each, leaves in zip(pictures, wanted, strict=True):
            active = rng.random(LANES) < 0.7
            found, cache = apply(weights, cache, active, each, *rest)
            for ours, theirs in zip(jax.tree.leaves(found), leaves, strict=True):
                ours, theirs = np.asarray(ours), np.asarray(theirs)
                assert np.isfinite(ours).all()
                np.testing.assert_allclose(ours[active], theirs[active], rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize(
    ("shape", "network"),
    [
        ((4, 84, 84), ActorCritic(Nature(128), 3, 2)),
        ((3, 53, 42), ActorCritic(NATURE, 3, 2, dual=True, normalise=True, scaling="unit")),
        ((4, 48, 48), ActorCritic(Small(32), 3, 2, normalise=True, value_is_last_head=True)),
        ((3, 21, 18), ActorCritic(Impala(32, (16, 24), 1), 3, normalise=True, head_bias=False)),
        ((2, 20, 15), QNetwork(Impala(16, (8,), 2, "same"), 3, atoms=(-1.0, 0.0, 0.5, 2.0))),
        ((2, 40, 40), PolicyAndValue(NATURE, 3, policy_units=(8,), activation="tanh")),
        ((1, 33, 40), ConvGru(3, 24, (32, 8, 16))),
    ],
    ids=["nature", "dual", "small", "impala", "c51", "hidden", "gru"],
)
def test_every_product_of_our_networks_runs_in_the_kernel_and_equals_flax(shape, network):
    rng = np.random.default_rng(3)
    params = jax.tree.map(np.array, toys.random_params(network, shape))
    if "statistics" in params:
        params["statistics"]["var"] = np.abs(params["statistics"]["var"]) + 0.01
    carry = jax.tree.map(
        lambda x: rng.normal(size=x.shape).astype("f"), network.initial_carry(LANES)
    )
    check(network.apply, params, shape, carry)


def seeded(*shapes):
    rng = np.random.default_rng(4)
    return [(rng.normal(size=shape) / np.prod(shape) ** 0.3).astype("f") for shape in shapes]


def conv(x, kernel, strides=(1, 1), padding="VALID", **options):
    return jax.lax.conv_general_dilated(x, kernel, strides, padding, **options)


def as_torch_does(params, pixels):
    """Channels first, with batch normalisation, pooling, and an activation that XLA must do."""
    first, gain, bias, second, dense = params
    x = conv(pixels / 255 - 0.5, first, (2, 1), [(2, 0), (1, 1)])
    x = nn.relu(gain[:, None, None] * x + bias[:, None, None])
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 3), (1, 1, 2, 2), "SAME")
    x = nn.softplus(conv(nn.leaky_relu(x - 0.1), second))
    return jax.jit(lambda x: jnp.einsum("bi,oi->bo", x.reshape(len(x), -1), dense))(x)


def test_a_network_written_another_way():
    params = seeded((5, 3, 3, 4), 5, 5, (17, 5, 2, 2), (4, 17 * 3 * 5))
    check(as_torch_does, params, (3, 15, 13), inputs=2)


def last_axis_norm(x, gain):
    mean, var = x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
    return (x - mean) / jnp.sqrt(var + 0.1) * gain


class Modern(nn.Module):
    """Norms and activations in several spellings: after a layer, and before a residual block."""

    @nn.compact
    def __call__(self, pixels, carry=()):
        x = nn.relu(nn.LayerNorm(0.1)(nn.Conv(20, (4, 4), 2)(jnp.moveaxis(pixels, 1, -1) / 255)))
        x = nn.gelu(nn.Conv(16, (2, 2))(x))
        inner = nn.Conv(32, (3, 3))(nn.gelu(nn.RMSNorm(0.1)(x), approximate=False))
        x = x + nn.Conv(16, (3, 3))(nn.leaky_relu(inner, 0.2))
        x = nn.max_pool(nn.silu(x), (2, 2), (2, 2)) + nn.max_pool(x, (2, 2), (2, 2))
        x = nn.tanh(nn.LayerNorm(0.1, use_fast_variance=False)(nn.Dense(70)(x.reshape(len(x), -1))))
        return nn.Dense(3)(jnp.where(x < 0.1, 0.5, 2.0) * nn.hard_swish(x) * (x - 0.1))

    def initial_carry(self, size):
        return ()


def test_norms_and_activations_stay_in_the_kernel():
    check(Modern().apply, toys.random_params(Modern(), (3, 16, 12)), (3, 16, 12), inputs=1)


def norms_over(axes):
    def forward(params, pixels):
        first, gain, second, dense = params
        x = conv(pixels / 255, first)  # Of 6 channels, rows and columns.
        x = nn.relu(last_axis_norm(x.transpose(axes), gain)).transpose(np.argsort(axes))
        x = jnp.moveaxis(conv(x, second), 1, -1)
        x = x.mean(-1, keepdims=True) * gain[:5] - jnp.abs(x)
        return (x.sum(-1, keepdims=True) + gain[:5]).reshape(len(x), -1) @ dense

    return forward


@pytest.mark.parametrize(("axes", "inputs"), [((0, 2, 3, 1), 1), ((0, 1, 2, 3), 2)])
def test_a_norm_is_the_kernels_only_if_it_is_over_the_channels(axes, inputs):
    params = seeded((6, 2, 2, 2), 6, (5, 6, 2, 2), (125, 3))
    check(norms_over(axes), params, (2, 7, 7), inputs=inputs)


def three_by_threes(params, pixels):
    """Sides that tiles fill or not, uneven padding, and channels that are no multiple of 16."""
    x = conv(pixels / 255, params[0], padding="SAME")
    x = x + conv(nn.relu(x), params[1], padding="SAME")
    x = nn.relu(conv(x, params[2], padding=[(2, 0), (0, 0)]))
    return conv(x, params[3], padding="SAME")


def test_3x3_convolutions_go_by_tiles_where_that_saves_work(monkeypatch):
    found, tiles_of = [], winograd.tiles_of
    monkeypatch.setattr(winograd, "tiles_of", lambda x: found.append(tiles_of(x)) or found[-1])
    params = seeded((48, 2, 3, 3), (48, 48, 3, 3), (21, 48, 3, 3), (3, 21, 3, 3))
    check(three_by_threes, [each / 3 for each in params], (2, 11, 14), inputs=1)
    assert sorted(len(tiles.sites) for tiles in found if tiles) == [4 * 4, 4 * 5]


@jax.jit
def elu(x):
    return jnp.where(x > 0, x, 0.5 * jnp.expm1(x))


def shared_and_cropped(params, pixels):
    x = conv(pixels[:, :, 1::2, :-1] / 100, params[0])
    y = conv(nn.elu(x) / params[2][:, None, None], params[1], padding="SAME")
    return x, elu(y + x), 1 - y, jnp.minimum(x, 0.2)[:, ::-1]


def test_results_that_are_used_twice_and_a_function_that_only_shares_a_name():
    check(shared_and_cropped, seeded((4, 2, 2, 2), (4, 4, 3, 3), 4), (2, 14, 9))


def unusual(params, pixels):
    x = conv(pixels / 255, params[0], rhs_dilation=(2, 1))
    x = conv(conv(x, params[1], feature_group_count=2), params[2], padding=[(-1, 0), (0, 0)])
    across_lanes = x.reshape(LANES, -1)[:, :LANES].T[:, :, None] @ params[3]
    return across_lanes.sum(axis=2).T


def test_other_convolutions_are_left_to_xla_and_a_first_axis_need_not_be_the_lanes():
    params = seeded((4, 2, 2, 2), (4, 2, 2, 2), (3, 4, 2, 2), (1, 3))
    check(unusual, params, (2, 9, 8), left_to_xla=3)


def compiled(forward, params, pictures):
    network = with_reuse(forward, params, pictures)
    return network, jax.jit(network.apply, donate_argnums=1)


@pytest.mark.parametrize(
    ("shape", "lanes", "encoder"),
    [
        ((4, 44, 44), 100, Nature(1088, (32, 64, 64))),
        ((2, 22, 24), 10, Impala(16, (16,), 1)),
        ((4, 24, 24), 10, Small(40)),
    ],
    ids=["nature", "tiles", "norm"],
)
def test_no_bit_depends_on_earlier_pictures_the_batch_or_the_width_of_vectors(
    shape, lanes, encoder
):
    module = ActorCritic(encoder, 3, 2)
    params, pictures = toys.random_params(module, shape), list(changing_pictures(shape, 5, lanes))
    many, apply_many = compiled(module.apply, params, pictures[0])
    one, apply_one = compiled(module.apply, params, pictures[0][:1])
    weights, weights_of_one, results = many.prepare(params), one.prepare(params), {}
    for isa in each_isa():
        cache = many.new_cache()
        for each in pictures:
            kept, cache = apply_many(weights, cache, np.ones(lanes, bool), each)
        results[isa] = np.column_stack(kept[0])
        for lane in range(0, lanes, 9):
            alone, _ = apply_one(weights_of_one, one.new_cache(), EVERY_LANE[:1], each[[lane]])
            np.testing.assert_array_equal(results[isa][lane], np.column_stack(alone[0])[0])
    if "avx512" in results:
        np.testing.assert_array_equal(results["avx512"], results["avx2"])


def test_only_what_changed_is_computed_again():
    # Against the rules, the weights change and the cache stays, which shows what was redone.
    pictures, ones = np.ones((LANES, 1, 8, 8), np.uint8), np.ones((1, 1, 2, 4), np.float32)
    network, apply = compiled(lambda w, x: conv(x.astype("f"), w, (2, 4)), ones, pictures)
    _, cache = apply(network.prepare(ones), network.new_cache(), EVERY_LANE, pictures.copy())
    pictures[1:3, 0, 5, 6] = 3
    found, _ = apply(network.prepare(10 * ones), cache, np.arange(LANES) != 2, pictures)
    wanted = np.full((LANES, 1, 4, 2), 8.0)
    wanted[1, 0, 2, 1] = 100
    np.testing.assert_array_equal(found, wanted)


def test_elu_is_as_exact_as_float32_allows_and_nan_is_not_hidden():
    x = np.append(-np.geomspace(1e-8, 200, 999), [0, 3, np.nan]).astype("f").reshape(1, -1, 1)
    one = np.ones((1, 1), np.float32)
    network, apply = compiled(lambda w, x: (nn.elu(x @ w), nn.relu(x @ w)), one, x)
    for _ in each_isa():
        (elus, relus), _ = apply(network.prepare(one), network.new_cache(), EVERY_LANE[:1], x)
        np.testing.assert_allclose(elus, np.where(x > 0, x, np.expm1(x.astype("d"))), rtol=3e-7)
        np.testing.assert_array_equal(relus, np.maximum(x, 0))


def test_other_functions_are_nearly_as_exact():
    sizes = np.geomspace(1e-8, 200, 999)
    x = np.concatenate([-sizes, sizes, [0, np.inf, -np.inf, np.nan]]).astype("f").reshape(1, -1, 1)
    exact = {
        jnp.exp: np.exp,
        jnp.tanh: np.tanh,
        jax.lax.logistic: scipy.special.expit,
        jax.lax.erf: scipy.special.erf,
        jax.lax.erfc: scipy.special.erfc,
        jax.lax.rsqrt: lambda x: 1 / np.sqrt(x),
    }
    one = np.ones((1, 1), np.float32)
    network, apply = compiled(lambda w, x: [function(x @ w) for function in exact], one, x)
    arguments = network.prepare(one), network.new_cache(), EVERY_LANE[:1], x
    assert not re.search("exp|tanh|logistic|erf|sqrt", str(apply.trace(*arguments).jaxpr))
    for _ in each_isa():
        found, _ = apply(network.prepare(one), network.new_cache(), EVERY_LANE[:1], x)
        for values, (function, oracle) in zip(found, exact.items(), strict=True):
            with np.errstate(all="ignore"):
                wanted = oracle(x.astype("d")).astype("f")
            least = 1e-9 if function is jax.lax.erfc else 2e-38
            np.testing.assert_allclose(values, wanted, rtol=1e-6, atol=least)


@pytest.mark.parametrize("broken", ["pixel", "weight", "bound"])
def test_nan_comes_through_wherever_it_does_in_xla(broken):
    def forward(params, x):
        y = jnp.maximum(conv(x, params["weight"]), params["bound"])
        y = jnp.minimum(y, params["bound"] + 1)
        return jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")

    x = np.zeros((4, 1, 2, 2), np.float32)
    params = {"weight": np.ones((1, 1, 1, 1), np.float32), "bound": np.float32(0)}
    if broken == "pixel":
        x.reshape(4, 4)[np.diag_indices(4)] = np.nan  # At each place in the window.
    else:
        params[broken] = params[broken] * np.nan  # This weight is only ever multiplied by zero.
    network, apply = compiled(forward, params, x)
    assert network.uses_kernel and np.isnan(forward(params, x)).all()
    for _ in each_isa():
        found, _ = apply(network.prepare(params), network.new_cache(), EVERY_LANE[:4], x)
        assert np.isnan(found).all()


def test_without_the_extension_xla_does_everything(monkeypatch):
    monkeypatch.setattr(native, "extension", lambda: None)
    params, pictures = seeded((4, 2, 2, 2), (4, 4, 3, 3), 4), np.ones((LANES, 2, 6, 6), np.uint8)
    network, apply = compiled(shared_and_cropped, params, pictures)
    found, cache = apply(network.prepare(params), network.new_cache(), EVERY_LANE, pictures)
    assert not network.uses_kernel and cache == ()
    np.testing.assert_allclose(found, jax.jit(shared_and_cropped)(params, pictures), rtol=1e-5)


@pytest.mark.parametrize("backend", ["native", "ale"])
def test_observations_reach_the_kernel_without_a_copy(backend):
    with AtariLanes("Pong", PROTOCOLS["envpool"], RECIPES["envpool"], 2, backend=backend) as lanes:
        adopted = jax.device_put(lanes.observations, jax.local_devices(backend="cpu")[0])
        assert adopted.unsafe_buffer_pointer() == lanes.observations.ctypes.data
