"""The unknown cells of a prior map, in the forms that SLAM tools save."""

import zlib

import numpy as np
import pytest
from PIL import Image

from habitree.common.errors import InputError
from habitree.robots.turtlebot.arenas import ConfigurationSpace
from habitree.robots.turtlebot.base import Pose
from habitree.robots.turtlebot.occupancy_grid import FREE, OCCUPIED, UNKNOWN, OccupancyGrid
from habitree.robots.turtlebot.unknown_space import clear_artefacts

WHITE, GREY, BLACK = 254, 205, 0
SYMBOLS = {".": FREE, "#": OCCUPIED, "?": UNKNOWN}


def parse_cells(text):
    return np.array([[SYMBOLS[symbol] for symbol in row] for row in text.split()], np.int8)


@pytest.mark.parametrize(
    ("cell_text", "radius", "expected"),
    [
        ("??#??...", 0.17, "??#....."),
        ("#???...", 0.17, "#......"),
        ("#???...", 0.1, "#???..."),
        ("#????...", 0.17, "#????..."),
        ("..... .??.. ..... ....?", 0.17, "..... ..... ..... ....?"),
        ("..... .???. .???. .....", 0.17, "..... .???. .???. ....."),
        ("... .#. ...", 0.17, "... .#. ..."),
    ],
)
def test_only_rims_and_specks_become_free(cell_text, radius, expected):
    cleared = clear_artefacts(OccupancyGrid(parse_cells(cell_text), 0.05, Pose(0, 0)), radius)
    assert np.array_equal(cleared.cells, parse_cells(expected))


@pytest.fixture
def drive_in_map(tmp_path, write_file, load_scenario):
    """Return a function that drives between two points of a prior map image, and returns the trajectory."""

    def drive_in_map(pixels, start, goal, image_name="floor.pgm"):
        Image.fromarray(pixels[::-1]).save(tmp_path / image_name)
        keys = "resolution: 0.05\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.25"
        write_file(f"image: {image_name}\n{keys}", "floor.yaml")
        executive = load_scenario(f"""
        mission: travel
        procedures: {{travel: {{do: ["go_to{goal}"]}}}}
        world: {{kind: turtlebot, map: floor.yaml, knows_map: true, starts: {list(start)}, named: {{b: {list(goal)}}}}}
        """).executive()
        points = []
        while not executive.summary.missions_done and len(points) < 2000:
            executive.tick()
            points.append(executive.context.world.simulator.true_pose.point)
            executive.clock.sleep()
        assert points[-1] == pytest.approx(goal, abs=0.1)
        return np.array(points)

    return drive_in_map


@pytest.mark.parametrize("image_name", ["floor.pgm", "floor.jpg"])
def test_path_stays_in_mapped_corridors_without_walls(drive_in_map, image_name):
    pixels = np.full((90, 230), GREY, np.uint8)
    pixels[10:30, 10:200] = pixels[10:80, 10:30] = pixels[60:80, 10:220] = WHITE
    points = drive_in_map(pixels, (2.0, 1.0), (10.5, 3.5), image_name)
    assert points[points[:, 1] < 1.5, 0].max() < 2.3  # it never tries the dead end, which points at the goal
    assert (pixels[(points[:, 1] / 0.05).astype(int), (points[:, 0] / 0.05).astype(int)] == WHITE).all()


@pytest.mark.parametrize("rim_width", [1, 2, 3])
def test_rim_does_not_narrow_doorway(drive_in_map, rim_width):
    pixels = np.full((50, 80), WHITE, np.uint8)
    pixels[:, 39 - rim_width : 41 + rim_width] = GREY
    pixels[:19, 39:41] = pixels[31:, 39:41] = BLACK
    pixels[19 + rim_width : 31 - rim_width] = WHITE
    assert len(drive_in_map(pixels, (1.0, 0.7), (3.0, 0.7))) < 300


def test_unmapped_space_between_rooms_is_impassable(drive_in_map):
    pixels = np.full((40, 90), WHITE, np.uint8)
    pixels[:, 40:46] = GREY
    with pytest.raises(InputError, match="is unreachable"):
        drive_in_map(pixels, (1.0, 1.0), (3.5, 1.0))


@pytest.mark.parametrize(("free_thresh", "grey_cell", "margin"), [(0.196, UNKNOWN, 10), (0.25, FREE, 0)])
def test_stored_identity_of_noisy_map_depends_on_thresholds_only(
    tmp_path, write_file, load_scenario, free_thresh, grey_cell, margin
):
    pixels = np.full((70, 100), GREY, np.uint8)
    pixels[10:60, 10:90] = BLACK
    pixels[12:58, 12:88] = WHITE
    pixels[12, 12:88] = pixels[30, 50] = GREY  # a rim and a speck
    Image.fromarray(pixels[::-1]).save(tmp_path / "floor.pgm")
    keys = f"resolution: 0.05\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: {free_thresh}"
    write_file(f"image: floor.pgm\n{keys}", "floor.yaml")
    settings = load_scenario("include: navigation\nworld: {map: floor.yaml}").world
    cells = np.select([pixels == WHITE, pixels == BLACK], [FREE, OCCUPIED], grey_cell).astype(np.int8)
    cells, offset = cells[margin : 70 - margin, margin : 100 - margin], 0.05 * margin
    assert settings.ground == (0.57, offset, offset, 5 - offset, 3.5 - offset)
    assert settings.compute_arena_checksum() == zlib.crc32(cells.tobytes())
    start = ConfigurationSpace(
        OccupancyGrid(cells, 0.05, Pose(offset, offset)), settings.profile.radius
    ).find_max_clearance_point()
    assert settings.phases[0].starts[0].point == start
