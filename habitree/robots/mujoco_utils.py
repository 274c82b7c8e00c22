"""Utilities shared by the MuJoCo worlds. Importing this module imports neither MuJoCo nor NumPy."""

import atexit
import math
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from habitree.common.errors import InputError, make_missing_extra_error

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_HEADLESS_BACKENDS = {"osmesa": "OSMesa", "egl": "EGL"}  # MuJoCo backend name to system library
_NO_OPENGL_MESSAGE = "drawing a scene needs OSMesa or EGL: on Debian or Ubuntu, run `apt install libosmesa6`"


def require_mujoco(kind: str, *modules: str) -> None:
    """Import MuJoCo and other modules of the `sim` extra. A world calls this before importing code that needs them.

    Args:
        kind: Name of the world, for the error message.
        *modules: Additional modules to import.

    Raises:
        InputError: A module is not installed, or the backend in MUJOCO_GL cannot be loaded.
    """
    for module in ("mujoco", *modules):
        try:
            import_module(module)
        except ImportError as error:
            raise make_missing_extra_error("sim", f"a {kind} world needs the sim extra ({error})") from None
        except (RuntimeError, AttributeError) as error:  # MuJoCo loads the MUJOCO_GL backend on import
            raise InputError(
                f"{module} cannot start with MUJOCO_GL={os.environ.get('MUJOCO_GL', '')}: {error}"
            ) from None


def yaw_to_quaternion(yaw: float) -> tuple[float, float, float, float]:
    """Return the rotation by `yaw` about the z axis, in MuJoCo's order: w, x, y, z."""
    return math.cos(yaw / 2), 0.0, 0.0, math.sin(yaw / 2)


class Camera:
    """Offscreen renderer of a MuJoCo model. OpenGL is initialised on the first render.

    Args:
        model: The `MjModel`.
        view: Name of one of the model's cameras, or an `MjvCamera`.
        width: Image width in pixels.
        height: Image height in pixels.
    """

    def __init__(self, model: Any, view: Any, width: int = 640, height: int = 480) -> None:
        import mujoco

        if isinstance(view, str):
            name, view = view, mujoco.MjvCamera()
            view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(name).id
        self._model, self._view, self._width, self._height = model, view, width, height
        self._scene: Any = None

    def render_image(self, data: Any, decorate: Callable[[Any], None] | None = None) -> "NDArray[np.uint8]":
        """Render a simulation state.

        Args:
            data: The `MjData` to render.
            decorate: Callback that may add geoms to the `MjvScene` before rendering.

        Returns:
            An RGB image of shape (height, width, 3).

        Raises:
            InputError: No headless OpenGL backend is available.
        """
        import mujoco
        import numpy as np

        model, viewport = self._model, mujoco.MjrRect(0, 0, self._width, self._height)
        _get_gl_context().make_current()
        if self._scene is None:
            model.vis.global_.offwidth, model.vis.global_.offheight = self._width, self._height
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
            self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite + 5000)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjv_updateScene(
            model, data, mujoco.MjvOption(), None, self._view, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        if decorate:
            decorate(self._scene)
        pixels = np.empty((self._height, self._width, 3), np.uint8)
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(pixels, None, viewport, self._context)
        return pixels[::-1].copy()


@cache
def _get_gl_context() -> Any:
    """Return the process-wide OpenGL context, in which each camera has its own framebuffer."""
    module = _find_gl_backend()
    try:
        context = import_module(module).GLContext(1, 1)
    except Exception as error:  # PyOpenGL raises many exception types for a missing library or driver
        raise InputError(f"{_NO_OPENGL_MESSAGE} ({module}: {error})") from None
    atexit.register(context.free)
    return context


def _find_gl_backend() -> str:
    """Return the module of the first installed backend. MUJOCO_GL selects one by setting PYOPENGL_PLATFORM."""
    from ctypes.util import find_library

    if sys.platform != "linux":
        return "mujoco"
    for backend, library in _HEADLESS_BACKENDS.items():
        if os.environ.get("PYOPENGL_PLATFORM", backend) == backend and find_library(library):
            return f"mujoco.{backend}"
    raise InputError(_NO_OPENGL_MESSAGE)
