import os
import subprocess
import sys

import mujoco
import pytest

from habitree.common.errors import InputError
from habitree.robots import mujoco_utils as physics

RED_ABOVE_BLUE = """
<mujoco><worldbody>
  <camera name="front" pos="0 -2 0" xyaxes="1 0 0 0 0 1"/>
  <geom size="0.3" pos="0 0 0.4" rgba="1 0 0 1"/><geom size="0.3" pos="0 0 -0.4" rgba="0 0 1 1"/>
</worldbody></mujoco>"""


def build_scene():
    model = mujoco.MjModel.from_xml_string(RED_ABOVE_BLUE)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


def test_cameras_of_different_sizes_render_upright_images():
    model, data = build_scene()
    small, large = physics.Camera(model, "front", 40, 32), physics.Camera(model, "front", 800, 600)
    for camera, (height, width) in [(small, (32, 40)), (large, (600, 800)), (small, (32, 40))]:
        image = camera.render_image(data)
        assert image.shape == (height, width, 3)
        assert image[height // 4, width // 2].argmax() == 0
        assert image[3 * height // 4, width // 2].argmax() == 2


def test_missing_extra_error_names_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(InputError, match=r"pip install '\.\[sim\]'"):
        physics.require_mujoco("tabletop")


def test_only_rendering_fails_without_opengl():
    code = (
        "import ctypes.util; from tests.robots.test_mujoco_utils import *; "
        "ctypes.util.find_library = lambda name: None\n"
        "model, data = build_scene(); camera = physics.Camera(model, 'front'); print('ran'); camera.render_image(data)"
    )
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | {"MUJOCO_GL": ""}
    )
    assert process.stdout == "ran\n"
    assert "InputError: drawing a scene needs OSMesa or EGL" in process.stderr
