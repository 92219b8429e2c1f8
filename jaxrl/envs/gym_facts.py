"""What is known of each of Gymnasium's own simulators, by the name of its module."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from jaxrl.envs.spec import FailureRule

SCALES = ("mass_scale", "friction_scale", "gravity_scale")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Facts:
    """The defaults are what is safe to assume of any environment."""

    package: str = ""  # Its folder in `gymnasium.envs`.
    failure: FailureRule | None = None
    has_luck: bool = True  # Whether it may draw random numbers after the start.
    reusable: bool = False  # Whether `reset(seed)` leaves nothing of the episode before.
    # For each scale that applies, the attributes that it multiplies. MuJoCo's are in its model.
    scales: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    actions: tuple[str, ...] = ()
    continuous_actions: tuple[str, ...] = ()
    observations: tuple[str, ...] = ()


def _classic(**facts: Any) -> Facts:
    return Facts(package="classic_control", has_luck=False, reusable=True, **facts)


def _robot(failure: FailureRule, *scales: str) -> Facts:
    return Facts(
        package="mujoco",
        failure=failure,
        has_luck=False,
        reusable=True,
        scales=dict.fromkeys(scales, ()),
    )


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


_FALL, _NO_FAILURE = FailureRule("always", "fall"), FailureRule("never")
_LEG = "hip angle, hip speed, knee angle, knee speed, contact"
_KNOWN = {
    "cartpole": _classic(
        failure=_FALL,
        scales={
            "mass_scale": ("masscart", "masspole", "total_mass", "polemass_length"),
            "gravity_scale": ("gravity",),
        },
        actions=_names("push left, push right"),
        observations=_names("cart position, cart velocity, pole angle, pole angular velocity"),
    ),
    "mountain_car": _classic(
        failure=_NO_FAILURE,
        scales={"gravity_scale": ("gravity",)},
        actions=_names("push left, coast, push right"),
        observations=_names("position, velocity"),
    ),
    "continuous_mountain_car": _classic(
        failure=_NO_FAILURE,
        continuous_actions=("force",),
        observations=_names("position, velocity"),
    ),
    "pendulum": _classic(
        failure=_NO_FAILURE,
        scales={"mass_scale": ("m",), "gravity_scale": ("g",)},
        continuous_actions=("torque",),
        observations=_names("cos angle, sin angle, angular velocity"),
    ),
    "acrobot": _classic(
        failure=_NO_FAILURE,
        scales={"mass_scale": ("LINK_MASS_1", "LINK_MASS_2", "LINK_MOI")},
        actions=_names("torque -1, no torque, torque +1"),
        observations=_names(
            "cos angle 1, sin angle 1, cos angle 2, sin angle 2, angular velocity 1, "
            "angular velocity 2"
        ),
    ),
    "lunar_lander": Facts(
        package="box2d",
        failure=FailureRule("penalised", "crash"),
        reusable=True,
        scales={"gravity_scale": ("gravity",)},
        actions=_names("nothing, left engine, main engine, right engine"),
        continuous_actions=_names("main engine, side engines"),
        observations=_names(
            "x, y, x velocity, y velocity, angle, angular velocity, left leg contact, "
            "right leg contact"
        ),
    ),
    "bipedal_walker": Facts(
        package="box2d",
        failure=FailureRule("penalised", "fall"),
        has_luck=False,
        scales={"gravity_scale": ("world.gravity",)},
        continuous_actions=_names("leg 1 hip, leg 1 knee, leg 2 hip, leg 2 knee"),
        observations=(
            *_names("hull angle, hull angular velocity, x velocity, y velocity"),
            *(f"leg {leg} {name}" for leg in (1, 2) for name in _names(_LEG)),
            *(f"lidar {ray}" for ray in range(10)),
        ),
    ),
    "car_racing": Facts(
        package="box2d",
        failure=FailureRule("penalised", "run off the field"),
        has_luck=False,
        actions=_names("nothing, steer right, steer left, gas, brake"),
        continuous_actions=_names("steering, gas, brake"),
    ),
    "frozen_lake": Facts(
        package="toy_text",
        failure=FailureRule("unrewarded", "fall into a hole"),
        reusable=True,
        actions=_names("left, down, right, up"),
    ),
    "cliffwalking": Facts(
        package="toy_text",
        failure=_NO_FAILURE,
        reusable=True,
        actions=_names("up, right, down, left"),
    ),
    "taxi": Facts(
        package="toy_text",
        failure=_NO_FAILURE,
        reusable=True,
        actions=_names("south, north, east, west, pick up, drop off"),
    ),
    "blackjack": Facts(
        package="toy_text",
        failure=FailureRule("penalised", "lost hand"),
        reusable=True,
        actions=_names("stick, hit"),
    ),
    **dict.fromkeys(("hopper", "walker2d", "ant", "humanoid"), _robot(_FALL, *SCALES)),
    **dict.fromkeys(("half_cheetah", "humanoidstandup"), _robot(_NO_FAILURE, *SCALES)),
    **dict.fromkeys(
        ("inverted_pendulum", "inverted_double_pendulum"),
        _robot(_FALL, "mass_scale", "gravity_scale"),
    ),
    **dict.fromkeys(("swimmer", "reacher", "pusher"), _robot(_NO_FAILURE, "mass_scale")),
}


# The mean score of uniformly random actions, plus one standard deviation, over 16 to 32 episodes.
_CHANCE_SCORES = {
    **{"CartPole": 35, "MountainCar": -200, "MountainCarContinuous": -32, "Pendulum": -910},
    **{"Acrobot": -500, "LunarLander": -60, "LunarLanderContinuous": -105, "BipedalWalker": -84},
    **{"Taxi": -680, "FrozenLake": 0, "InvertedPendulum": 10, "InvertedDoublePendulum": 65},
    **{"Reacher": -39, "Pusher": -142, "Hopper": 25, "Walker2d": 6, "HalfCheetah": -210},
    **{"Swimmer": 6, "Ant": 40, "Humanoid": 145},
}


def chance_score(env_id: str) -> float | None:
    return _CHANCE_SCORES.get(env_id.rpartition("-v")[0])


def facts(simulator: str) -> Facts:
    return _KNOWN.get(re.sub(r"_v\d+$", "", simulator), Facts())


def simulator_name(unwrapped: Any) -> str:
    """Such as `hopper_v5`. It is empty for a subclass, or any other class that is not known."""
    folder, _, name = type(unwrapped).__module__.rpartition(".")
    return name if folder == f"gymnasium.envs.{facts(name).package}" else ""


def may_have_luck(unwrapped: Any) -> bool:
    known = facts(simulator_name(unwrapped))
    if known.package == "toy_text" and hasattr(unwrapped, "P"):  # Its table of transitions.
        branches = (len(outcomes) for state in unwrapped.P.values() for outcomes in state.values())
        return max(branches) > 1 or getattr(unwrapped, "fickle_passenger", False)
    return known.has_luck


def scale_physics(unwrapped: Any, scales: Mapping[str, float]) -> None:
    known = facts(simulator_name(unwrapped))
    if known.package == "mujoco":
        from jaxrl.envs.mujoco_model import scale_model

        scale_model(unwrapped.model, **scales)
    for name, scale in scales.items():
        for path in known.scales[name]:
            holder, _, attribute = path.rpartition(".")
            owner = getattr(unwrapped, holder) if holder else unwrapped
            setattr(owner, attribute, getattr(owner, attribute) * scale)
