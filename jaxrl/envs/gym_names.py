"""Names for the dimensions of a Gymnasium environment's actions and observations."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gymnasium import spaces

from jaxrl.envs.gym_making import make
from jaxrl.envs.spaces import Box
from jaxrl.errors import InputError

if TYPE_CHECKING:
    from jaxrl.envs.gym import GymSpec

_SLIDES = {
    "rootx": "x",
    "rootz": "height",
    "slider1": "x",
    "slider2": "y",
    "slider": "cart position",
}
_HINGES = {"rooty": "torso", "free_body_rot": "torso", "hinge": "pole"}


def action_names(spec: "GymSpec") -> Sequence[str]:
    """A robot's motors are named for their joints. Empty where they are not known."""
    if spec.facts.package == "mujoco":
        # A stored result opens without its simulator.
        with contextlib.suppress(InputError), contextlib.closing(make(spec)) as env:
            model = env.unwrapped.model
            return [_joint_name(model, joint) for joint in model.actuator_trnid[:, 0]]
    return spec.facts.continuous_actions if isinstance(spec.actions, Box) else spec.facts.actions


def observation_names(spec: "GymSpec") -> list[str]:
    """Of a vector, before the features. What has no better name is numbered."""
    (size,), names = spec.raw_observation.shape, list(spec.facts.observations)
    with contextlib.suppress(InputError), contextlib.closing(make(spec)) as env:
        if isinstance(env.observation_space, spaces.Dict):
            names = _part_names(env.observation_space)
        elif env.observation_space != env.unwrapped.observation_space:
            names = []
        elif spec.facts.package == "mujoco":
            names = _joint_observations(env.unwrapped, spec.simulator)
    return (names + [f"observation[{index}]" for index in range(len(names), size)])[:size]


def _part_names(space: Any, name: str = "") -> list[str]:
    """A name for each entry of a flattened space, such as `goal[2]`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return [
            found
            for key, part in parts
            for found in _part_names(part, f"{name}.{key}" if name else str(key))
        ]
    size = spaces.flatdim(space)
    return [name] if size == 1 else [f"{name}[{index}]" for index in range(size)]


def _joint_name(model: Any, index: int) -> str:
    return model.joint(index).name.removesuffix("_joint") or f"joint {index}"


def _joint_observations(env: Any, simulator: str) -> list[str]:
    """Most robots' observations start with their joints' positions, and then their velocities."""
    import mujoco

    if simulator.startswith(("reacher", "pusher", "inverted_double")):
        return []
    model, positions, velocities = env.model, [], []
    for index, kind in enumerate(model.jnt_type):
        name = _joint_name(model, index)
        if kind == mujoco.mjtJoint.mjJNT_FREE:
            positions += ["x", "y", "height", *(f"orientation {part}" for part in "wxyz")]
            velocities += [f"{axis}{how} velocity" for how in ("", " angular") for axis in "xyz"]
        elif kind == mujoco.mjtJoint.mjJNT_SLIDE:
            positions.append(_SLIDES.get(name, name))
            moving = positions[-1].replace("height", "z").removesuffix(" position")
            velocities.append(f"{moving} velocity")
        elif kind == mujoco.mjtJoint.mjJNT_HINGE:
            positions.append(f"{_HINGES.get(name, name)} angle")
            velocities.append(f"{_HINGES.get(name, name)} velocity")
        else:
            return []
    if getattr(env, "_exclude_current_positions_from_observation", True):
        positions = [name for name in positions if name not in ("x", "y")]
    return positions + velocities
