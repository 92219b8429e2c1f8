"""What the engine, audits and training rely on, in every family of environments."""

import dataclasses
import json
import pickle

import cloudpickle
import gymnasium
import pytest

from jaxrl.envs import EnvSpec, env_spec
from jaxrl.settings import to_plain
from tests.envs import homemade, walks
from tests.envs.playing import episode, play, skip_without_procgen

MAX_STEPS, BRANCH_STEP = 24, 3
SEEDS = (5, 2**63 - 1, 12)


def case(name, env, needs=None, backend="auto", **options):
    return pytest.param((env, needs, backend, options), id=name)


CASES = [
    case("atari", "Breakout", sticky_probability=0.25),
    case("classic", "CartPole-v1"),
    case("classic-float32-state", "MountainCarContinuous-v0"),
    case("features", "Pendulum-v1", time_feature="remaining", zeros=2, frame_stack=3),
    case("toy-text", "FrozenLake8x8-v1"),
    case("toy-text-no-luck", "CliffWalking-v1"),
    case("box2d", "LunarLander-v3", "Box2D"),
    case("box2d-no-reuse", "BipedalWalker-v3", "Box2D"),
    case("mujoco-quick", "Hopper-v5", "mujoco", mass_scale=1.5),
    case("mujoco-quick-contacts", "Ant-v5", "mujoco"),
    case("mujoco-plain", "Humanoid-v4", "mujoco", backend="gymnasium"),
    case("mujoco-other", "Reacher-v4", "mujoco"),
    case("own", homemade.limited()),
    case("own-generator", homemade.limited(homemade.OwnGenerator, edge=12)),
    case("own-dict", homemade.limited(homemade.Goal)),
    case("own-picture", homemade.limited(homemade.Picture), frame_stack=2),
    case(
        "own-wrapped",
        lambda: gymnasium.wrappers.StickyAction(gymnasium.make("Acrobot-v1"), 0.5),
    ),
    case("procgen", "procgen:starpilot", "envpool", time_channel=50, action_mark=True),
    case("gymnax", "gymnax:CartPole-v1", "gymnax"),
    case("gymnax-box", "gymnax:Pendulum-v1", "gymnax"),
    case("pgx", "pgx:minatar-breakout", "pgx"),
    case("jax-functions", walks.walk),
]


@pytest.fixture(scope="module", params=CASES)
def opened(request):
    env, needs, backend, options = request.param
    if needs == "envpool":
        skip_without_procgen()
    elif needs:
        pytest.importorskip(needs)
    spec = env_spec(env, **options).capped(MAX_STEPS)
    with spec.open(3, backend=backend) as lanes:
        yield spec, lanes, {seed: episode(spec, lanes, 0, seed) for seed in SEEDS}


def test_lanes_are_as_the_spec_describes(opened):
    spec, lanes, episodes = opened
    assert lanes.observations.shape == (3, *spec.observation.shape)
    assert lanes.observations.dtype == spec.observation.dtype
    assert lanes.num_actions == spec.actions.size == len(spec.action_names)
    for _, *steps, last in episodes.values():
        assert len(steps) < spec.max_steps
        assert last.terminated != last.truncated


def test_a_seed_repeats_whatever_the_lane_played_before(opened):
    spec, lanes, episodes = opened
    assert spec.repeats
    for lane, seed in ((1, SEEDS[1]), (0, SEEDS[0])):
        assert episode(spec, lanes, lane, seed) == episodes[seed]


def test_lanes_are_independent_and_an_ended_game_is_inert(opened):
    spec, lanes, episodes = opened
    for lane, seed in enumerate(SEEDS):
        lanes.start(lane, seed)
    together = play(spec, lanes, [2, 0])
    assert together == [episodes[SEEDS[2]][1:], episodes[SEEDS[0]][1:]]
    # The lane that waited has not moved, and those that ended stay so while it plays.
    assert lanes.observations[1].tobytes() == episodes[SEEDS[1]][0].observation
    assert play(spec, lanes, [1]) == [episodes[SEEDS[1]][1:]]
    for lane, seed in enumerate(SEEDS):
        assert lanes.observations[lane].tobytes() == episodes[seed][-1].observation


def branch_point(spec, lanes, seed):
    lanes.start(0, seed)
    play(spec, lanes, [0], steps=BRANCH_STEP)
    return pickle.loads(pickle.dumps(lanes.snapshot(0)))


def test_a_restored_clone_repeats_exactly(opened):
    spec, lanes, episodes = opened
    seed = SEEDS[0]
    snapshot, future = branch_point(spec, lanes, seed), episodes[seed][BRANCH_STEP + 1 :]
    assert future
    assert play(spec, lanes, [0], first=BRANCH_STEP) == [future]  # Cloning changed nothing.
    for lane in (2, 0):
        lanes.restore(lane, snapshot, seed)
        assert lanes.observations[lane].tobytes() == episodes[seed][BRANCH_STEP].observation
        assert play(spec, lanes, [lane], first=BRANCH_STEP) == [future]


def test_another_seed_gives_new_luck_exactly_where_there_is_any(opened):
    spec, lanes, _ = opened
    snapshot = branch_point(spec, lanes, SEEDS[0])
    for lane, seed in enumerate(SEEDS):
        lanes.restore(lane, snapshot, seed)
    assert len({row.tobytes() for row in lanes.observations}) == 1
    futures = play(spec, lanes, [0, 1, 2], first=BRANCH_STEP)

    def future(seed):  # These actions change often, as a sticky one needs if it is to show.
        lanes.restore(1, snapshot, seed)
        return play(spec, lanes, [1], first=6)

    if spec.has_luck:
        first = future(0)
        assert any(future(seed) != first for seed in range(1, 32))
    else:
        assert futures[0] == futures[1] == futures[2]

    # A clone of a branch repeats that branch.
    lanes.restore(0, snapshot, SEEDS[2])
    play(spec, lanes, [0], first=BRANCH_STEP, steps=1)
    lanes.restore(1, lanes.snapshot(0), SEEDS[2])
    assert play(spec, lanes, [1], first=BRANCH_STEP + 1) == [futures[2][1:]]


def test_a_spec_is_stored_whole_and_sent_whole(opened):
    spec, _, _ = opened
    stored = EnvSpec.from_plain(json.loads(json.dumps(to_plain(spec), allow_nan=False)))
    code = [f.name for f in dataclasses.fields(spec) if not f.metadata.get("stored", True)]
    assert stored == dataclasses.replace(spec, **dict.fromkeys(code))
    assert hash(spec) == hash(dataclasses.replace(spec))
    assert cloudpickle.loads(cloudpickle.dumps(spec)).fingerprint() == spec.fingerprint()


def test_each_variation_starts_from_the_present_value(opened):
    spec, _, _ = opened
    for name, (own, other, *_) in spec.variations().items():
        assert spec.with_options({name: other}) != spec.with_options({name: own})
        if spec.family != "atari":  # Its default mode has two spellings.
            assert spec.with_options({name: own}) == spec
