import subprocess
import sys

import pytest

import habitree


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("world: {robot: [0, 0]}", "world.robot: must be 0.28 m or more from the table"),
        ("world: {robot: [-0.8, -0.9]}", "from the bin"),
        ("world: {robot: [1, 2, 3]}", "expected two numbers"),
        ("world: {robot: [0, 500]}", "less than or equal to 5"),
        ("world: {human: [0.4, -0.8]}", "from the robot"),
        ("world: {human: }", "missing the position of human"),
        ("world: {bin: [-0.7, -0.5]}", "overlaps the table"),
        ("world: {bin: }", "throw needs a bin"),
        ("world: {boxes: {box1: [0.59, 0]}}", "must be on the table"),
        ("world: {boxes: {box1: [0, -0.2]}}", "or more from box1"),
        ("world: {boxes: {box4: [0, 0]}}", "unknown object 'box4'"),
        ("world: {spots: {box1: [0, 0]}}", "already names another element"),
        (
            "world: {table: [1.2, 1], robot: [0, -1], bin: [-1, -1], boxes: {box1: [0, 0]}}",
            "no collision-free base position",
        ),
        ("world: {walks: [{at: 1, to: [0, 0]}]}", "world.walks.to: must be 0.23 m or more from the table"),
        ("world: {slip: 2}", "less than or equal to 1"),
        ("world: {humans: {ann: slow}}", "unknown human 'ann'"),
        ("world: {belt: {speed: 8}}", "cannot be combined with `belt`"),
        ("objects: {box4: box}", "pick needs a box, but box4 is not one"),
        ("objects: {bob: human}", "supports one human"),
        ("objects: {other: robot}", "supports one robot"),
        ("facts: {on: {what: box}}", "senses this as on(box, support)"),
        ("actions: {wipe: {by: robot}}", "unknown tabletop skill 'wipe'"),
        ("actions: {wipe: {by: robot, skill: 'place(box1)'}}", "the skill is place(box, support)"),
        ("actions: {wipe: {by: human, skill: 'go_to(box1)'}}", "a human cannot go_to"),
    ],
)
def test_invalid_setting_is_reported(get_diagnostics, text, cause):
    assert any(cause in diagnostic for diagnostic in get_diagnostics(f"include: clean-table-physics\n{text}"))


def test_excessive_belt_speed_is_rejected(get_diagnostics):
    [diagnostic] = get_diagnostics("include: conveyor-physics\nworld: {belt: {speed: 50}}")
    assert "world.belt.speed: must be less than or equal to 20" in diagnostic


def test_loading_needs_no_mujoco_and_running_reports_missing_extra(monkeypatch):
    code = (
        "import habitree, sys; habitree.load('clean-table-physics'); habitree.load('conveyor-physics');"
        "print({'mujoco', 'mink', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
    monkeypatch.setitem(sys.modules, "mink", None)
    with pytest.raises(habitree.InputError, match="needs the sim extra"):
        habitree.load("clean-table-physics").executive()
