"""Arbitrary ROMs and states never crash or hang the console. test_sanitizers.py runs these too."""

import contextlib
import dataclasses

import numpy as np
import pytest

from jaxrl import InputError, native
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from jaxrl.atari.cartridges import cartridge
from jaxrl.atari.console import open_game, open_rom
from jaxrl.atari.games import games, rom_path
from jaxrl.atari.native_lanes import open_environment, setup_key
from tests.console.twins import isas, needs_native

pytestmark = needs_native
each_length = pytest.mark.parametrize("rounds", [1, pytest.param(12, marks=pytest.mark.slow)])
# One game for each kind of cartridge and controller.
KINDS = {(facts.mapper, facts.controller): g for g in games() if (facts := cartridge(g).hardware)}
each_kind = pytest.mark.parametrize("game", KINDS.values())
JAMS = [0x02, 0x12, 0x22, 0x32, 0x42, 0x52, 0x62, 0x72, 0x92, 0xB2, 0xD2, 0xF2]
RULES = dataclasses.replace(PROTOCOLS["dqn_zoo"], sticky_probability=0.25, max_frame_skip=5)


@pytest.fixture(autouse=True)
def next_isa():
    best, ways = native.extension().current_isa(), isas()
    yield lambda count: native.extension().set_isa(ways[count % len(ways)])
    native.extension().set_isa(best)


def damaged(data, rng, count, within=None):
    """A copy with random bytes in it. Extreme values find more faults, so they are commoner."""
    data = np.frombuffer(data, np.uint8).copy()
    values = np.where(rng.random(count) < 0.5, rng.choice([0, 1, 127, 128, 255], count), -1)
    places = rng.choice(len(data) if within is None else within, count)
    data[places] = np.where(values < 0, rng.integers(256, size=count), values)
    return data


@each_length
@each_kind
def test_any_rom_runs_alike_on_the_fast_and_the_plain_path(game, rounds, next_isa):
    rng, real = np.random.default_rng(0), rom_path(game).read_bytes()
    hardware = dataclasses.asdict(cartridge(game).hardware)
    screens = np.zeros((2, *cartridge("kung_fu_master").screen_shape), np.uint8)
    for attempt, count in enumerate([3, 30, 4 * len(real)] * rounds):
        next_isa(attempt + attempt // 3)
        rom = damaged(real, rng, count)
        if attempt % 2 == 0:  # Or nearly all random programs would halt at once.
            rom[np.isin(rom, JAMS) & (rom != np.frombuffer(real, np.uint8))] = 0x85
        opened = open_rom("kung_fu_master", rom.tobytes(), **hardware)  # It has no menu to pass.
        fast, plain = (native.extension().Console(opened) for _ in range(2))
        for action in rng.integers(18, size=6).tolist():
            assert fast.act(action) == plain.act(action, plainly=True)
            fast.copy_screen(screens[0])
            plain.copy_screen(screens[1])
            assert fast.ram.tobytes() == plain.ram.tobytes(), attempt
            assert screens[0].tobytes() == screens[1].tobytes(), attempt


def test_a_rom_that_never_shows_its_mode_is_refused():
    with pytest.raises(ValueError, match="never reaches mode"):
        open_rom("breakout", bytes(2048))


@pytest.mark.parametrize("size", [0, 1, 2047, 4097, 1 << 20])
def test_a_rom_of_the_wrong_size_is_refused(size):
    with pytest.raises(ValueError, match=f"{size} bytes"):
        open_rom("pong", bytes(size))


@each_length
@each_kind
def test_any_console_state_is_refused_or_runs(game, rounds, next_isa):
    rng, console = np.random.default_rng(0), native.extension().Console(open_game(game))
    console.play(bytes([1, 3] * 20))
    clone, ran = console.clone(), []
    without_screens = len(clone) - 2 * np.prod(cartridge(game).screen_shape)
    for attempt in range(40 * rounds):
        next_isa(attempt)
        state = damaged(clone, rng, rng.choice([1, 4, 12, 1000]), without_screens)
        try:
            console.restore(state.tobytes())
        except ValueError:
            continue
        ran.append(console.play(rng.integers(18, size=3, dtype=np.uint8).tobytes()))
    assert 0 < len(ran) < 40 * rounds


def episode_states(lanes, count):
    """Damaged copies of a lane's snapshot. Most of the damage falls on its counters."""
    rng = np.random.default_rng(0)
    lanes.start(0, 0)
    before = lanes.snapshot(0)["state"]
    lanes.step(np.array([0]), np.array([1]))
    snapshot = lanes.snapshot(0)
    changed = np.flatnonzero(before != snapshot["state"])
    near = np.unique((changed[changed < 6000, None] + np.arange(-8, 9)).clip(0))
    for _ in range(count):
        within = near if rng.random() < 0.7 else np.arange(6000)
        yield snapshot | {"state": damaged(snapshot["state"], rng, rng.choice([1, 3, 20]), within)}


@each_length
@pytest.mark.parametrize("recipe", ["envpool", "tvf", "ram"])
def test_any_snapshot_is_refused_or_runs(recipe, rounds):
    lanes, ran = AtariLanes("breakout", RULES, RECIPES[recipe], 1, backend="native"), 0
    for snapshot in episode_states(lanes, 100 * rounds):
        with contextlib.suppress(InputError):
            lanes.restore(0, snapshot, 1)
            lanes.step(np.array([0]), np.array([2]))
            ran += 1
    assert 0 < ran < 100 * rounds


@each_length
@pytest.mark.parametrize("call", ["step", "step_and_reset"])
def test_any_state_of_the_pure_environment_runs_or_is_refused(call, rounds):
    rules, extension = ("breakout", RULES, RECIPES["tvf"]), native.extension()
    key, count = setup_key(*rules), 100 * rounds
    extension.register_environment(key, open_environment(*rules))
    snapshots = list(episode_states(AtariLanes(*rules, 1, backend="native"), count))
    states, seen = (np.stack([each[k] for each in snapshots]) for k in ("state", "observation"))
    states[-1] = np.random.default_rng(0).integers(256, size=states.shape[1])
    status, ram, ran = np.zeros(7, np.int32), np.zeros(128, np.uint8), []
    for index, (state, stack) in enumerate(zip(states, seen, strict=True)):
        action, outputs = np.int32([index % 9 - 2]), [state, stack, status, ram, stack.copy()]
        with contextlib.suppress(ValueError):
            extension.run_atari(key, "screen", [state], [np.zeros((210, 160), np.uint8)])
            extension.run_atari(key, call, [state, stack, action], outputs)
            extension.run_atari(key, "reseed", [state, np.ones(2, np.uint32)], [state])
            ran.append(index)
    assert ran and count - 1 not in ran
