"""A MuJoCo model's physics, names and exact state."""

import contextlib
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

STATE = mujoco.mjtState.mjSTATE_INTEGRATION  # It includes the solver's warm start.
# A step reads these before it simulates, so it gets what the last step left. They are a substep
# behind the state, and computing them anew would change the next reward.
LEFT_OVER = ("xpos", "xipos")


def scale_model(
    model: Any, *, mass_scale: float = 1.0, friction_scale: float = 1.0, gravity_scale: float = 1.0
) -> None:
    model.geom_friction[:] *= friction_scale
    model.pair_friction[:] *= friction_scale
    model.opt.gravity[:] *= gravity_scale
    if mass_scale != 1:
        model.body_mass[:] *= mass_scale
        model.body_inertia[:] *= mass_scale
        mujoco.mj_setConst(model, mujoco.MjData(model))


def get_state(model: Any, data: Any) -> dict[str, np.ndarray]:
    state = np.empty(mujoco.mj_stateSize(model, STATE))
    mujoco.mj_getState(model, data, state, STATE)
    return {"state": state} | {name: getattr(data, name).copy() for name in LEFT_OVER}


def set_state(model: Any, data: Any, saved: Any) -> None:
    mujoco.mj_setState(model, data, np.asarray(saved["state"]), STATE)
    for name in LEFT_OVER:
        getattr(data, name)[:] = saved[name]


def aim_camera(env: Any, *, plain: bool) -> None:
    """Follow the robot, over a floor with no edge. Software OpenGL needs a `plain` picture."""
    model = env.model
    tracking = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
    if tracking >= 0 and env.camera_id is None and env.camera_name is None:
        env.mujoco_renderer.camera_id = tracking
        for index in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE):
            size, material = model.geom_size[index, :2], model.geom_matid[index]
            if size.all() and material >= 0 and not model.mat_texuniform[material]:
                model.mat_texrepeat[material] /= size
            size[:] = 0  # A plane's size says only how much of it is drawn.
    if plain:
        model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
        model.mat_reflectance[:] = 0


def place_bodies(model: Any, data: Any) -> None:
    """Compute where everything is, to draw it."""
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_camlight(model, data)


@contextlib.contextmanager
def no_warnings() -> Iterator[None]:
    """MuJoCo warns of Gymnasium's own models, and leaves a log in the current folder."""
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)
