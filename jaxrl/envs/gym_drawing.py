"""Draw a Gymnasium environment, on a machine with a screen or without one."""

import contextlib
import ctypes.util
import functools
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxrl.envs import gym_facts
from jaxrl.envs.options import require_extra
from jaxrl.errors import InputError, require


def draw(env: Any, name: str) -> np.ndarray:
    """The mode is set only for the picture, since some environments step otherwise in it."""
    inner = env.unwrapped
    require(
        "rgb_array" in inner.metadata.get("render_modes", ()),
        f"{name} cannot be drawn: it has no rgb_array among its render_modes",
    )
    if gym_facts.facts(gym_facts.simulator_name(inner)).package not in ("", "mujoco"):
        require_extra("classic-control", "pygame", f"drawing {name}")
    mode, inner.render_mode = inner.render_mode, "rgb_array"
    try:
        with _without_screen():
            picture = _draw_mujoco(env) if hasattr(inner, "mujoco_renderer") else env.render()
    finally:
        inner.render_mode = mode
    require(np.shape(picture)[2:] == (3,), f"{name}'s render gave no picture of shape [H, W, 3]")
    return np.array(picture, np.uint8, order="C")


def stop_drawing(env: Any) -> None:
    """Left to the garbage collector, MuJoCo would free whichever OpenGL context was current."""
    renderer = getattr(env.unwrapped, "mujoco_renderer", None)
    viewer = getattr(renderer, "viewer", None)
    if renderer is not None and viewer is not None:
        viewer.make_context_current()
        viewer.con.free()
        renderer.viewer, renderer._viewers = None, {}


@functools.cache
def opengl_backend() -> str | None:
    """The user's choice, or else one that needs no screen if there is none."""
    if "MUJOCO_GL" in os.environ or _has_screen():
        return os.environ.get("MUJOCO_GL")
    return "osmesa" if ctypes.util.find_library("OSMesa") else "egl"


def _draw_mujoco(env: Any) -> Any:
    viewer = env.unwrapped.mujoco_renderer.viewer
    if viewer is not None:
        viewer.make_context_current()  # Another lane's may be the current one.
        return env.render()
    try:
        if opengl_backend() in ("osmesa", "egl"):
            # PyOpenGL's import keeps its callers' frames, which would keep a viewer until exit.
            importlib.import_module(f"mujoco.{opengl_backend()}")
        return env.render()
    except Exception as error:
        raise InputError(
            f"MuJoCo cannot draw here ({error}). With no screen it needs OSMesa (apt install "
            "libosmesa6), or a GPU and MUJOCO_GL=egl"
        ) from error


def _has_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


@contextlib.contextmanager
def _without_screen() -> Iterator[None]:
    """MuJoCo and pygame read these when they first draw. The user's own settings stand."""
    wanted = {} if _has_screen() else {"MUJOCO_GL": opengl_backend(), "SDL_VIDEODRIVER": "dummy"}
    added = {name: value for name, value in wanted.items() if value and name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
