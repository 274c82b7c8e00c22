import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from habitree.common.errors import InputError
from habitree.robots.turtlebot.base import Pose
from habitree.robots.turtlebot.map_io import read_map, write_map
from habitree.robots.turtlebot.occupancy_grid import FREE, OCCUPIED, UNKNOWN, OccupancyGrid

MAP_YAML = "image: m.pgm\nresolution: 0.05\norigin: [1, -2, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
GREY = np.array([[0, 205, 254], [254, 254, 0]], np.uint8)
CELLS = [[FREE, FREE, OCCUPIED], [OCCUPIED, UNKNOWN, FREE]]
PGM = b"P5\n3 2\n255\n" + GREY.tobytes()


def write_map_files(directory, map_yaml=MAP_YAML, image=PGM):
    (directory / "m.pgm").write_bytes(image)
    (directory / "m.yaml").write_bytes(map_yaml.encode())
    return directory / "m.yaml"


@pytest.mark.parametrize(
    ("name", "counts"), [("tb3_sandbox", (870, 7_903, 138_683)), ("depot", (5_947, 170_587, 8_894))]
)
def test_nav2_maps_have_expected_cell_counts(shared_data, name, counts):
    cells = read_map(shared_data / "maps" / f"{name}.yaml").grid.cells
    assert tuple((cells == occupancy).sum() for occupancy in (OCCUPIED, FREE, UNKNOWN)) == counts


@given(
    arrays(np.int8, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([FREE, OCCUPIED, UNKNOWN])),
    st.floats(0.001, 1),
    st.builds(Pose, st.floats(-1e4, 1e4), st.floats(-1e4, 1e4), st.floats(-3.2, 3.2)),
    st.text("aé #:'[1", min_size=1, max_size=8),
)
def test_map_round_trips_through_files(tmp_path_factory, cells, resolution, origin, name):
    write_map(OccupancyGrid(cells, resolution, origin), path := tmp_path_factory.mktemp("map") / f"{name}.yaml")
    grid = read_map(path).grid
    assert np.array_equal(grid.cells, cells)
    assert (grid.resolution, *grid.origin) == pytest.approx((resolution, *origin), abs=1e-9)
    row, column = np.indices(cells.shape)
    assert np.array_equal(grid.get_occupancy(*grid.to_metres(column + 0.5, row + 0.5)), cells)


@given(
    st.integers(0, len(PGM)), st.binary(max_size=3), st.integers(0, len(MAP_YAML)), st.text("a1-:[ \n.e", max_size=3)
)
def test_corrupted_map_is_read_or_raises_input_error(tmp_path_factory, byte_index, noise, text_index, typo):
    path = write_map_files(
        tmp_path_factory.mktemp("map"),
        MAP_YAML[:text_index] + typo + MAP_YAML[text_index:],
        PGM[:byte_index] + noise + PGM[byte_index + 1 :],
    )
    try:
        is_handled = set(read_map(path).grid.cells.flat) <= {FREE, OCCUPIED, UNKNOWN}
    except InputError as error:
        is_handled = "m.yaml" in str(error)
    assert is_handled


@pytest.mark.parametrize(
    ("map_yaml", "image"),
    [
        ("\ufeff" + MAP_YAML.replace("\n", "\r\n"), PGM),
        ("---\n# mine\n" + MAP_YAML.replace("negate: 0", "negate: false\nmode: Trinary\nauthor: me"), PGM),
        (MAP_YAML.replace("[1, -2, 0]", "\n- 1.0\n- -2\n- 0").replace("0.05", "5e-2"), PGM),
        (MAP_YAML + "mode: scale", PGM),
        (MAP_YAML, b"P2\r\n# GIMP\r\n3 2\r\n255\r\n0 205 254\r\n254 254 0\r\n"),
        (MAP_YAML, b"P5 3 2 65535\n" + (GREY.astype(int) * 257).astype(">u2").tobytes()),
        (MAP_YAML.replace("negate: 0", "negate: 1"), b"P5 3 2 255\n" + (255 - GREY).tobytes()),
        (MAP_YAML + "mode: raw", b"P5 3 2 255\n" + bytes([100, 255, 0, 0, 0, 100])),
    ],
)
def test_map_format_variants_give_same_grid(tmp_path, map_yaml, image):
    grid = read_map(write_map_files(tmp_path, map_yaml, image)).grid
    assert (grid.cells.tolist(), grid.resolution, grid.origin) == (CELLS, 0.05, (1, -2, 0))


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "LA"])
def test_png_with_accented_name_is_read(tmp_path, mode, form):
    (directory := tmp_path / "mes cartes").mkdir()
    name = unicodedata.normalize(form, "étage 1.png")
    Image.fromarray(GREY).convert(mode).save(directory / name)
    assert read_map(write_map_files(directory, MAP_YAML.replace("m.pgm", name))).grid.cells.tolist() == CELLS


@pytest.mark.parametrize("mode", ["trinary", "scale"])
@pytest.mark.parametrize("negate", [0, 1])
@pytest.mark.parametrize("free_thresh", ["0.2", "0.25", "0.5"])
def test_unmapped_grey_is_never_free(tmp_path, mode, negate, free_thresh):
    map_yaml = MAP_YAML.replace("0.196", free_thresh).replace("negate: 0", f"negate: {negate}\nmode: {mode}")
    image = b"P5 3 2 255\n" + (255 - GREY if negate else GREY).tobytes()
    assert read_map(write_map_files(tmp_path, map_yaml, image)).grid.cells.tolist() == CELLS


@pytest.mark.parametrize("quality", [75, 90])
@pytest.mark.parametrize("free_thresh", ["0.196", "0.25"])
def test_jpeg_noise_does_not_make_unmapped_space_free(tmp_path, quality, free_thresh):
    grey = np.full((60, 70), 205, np.uint8)
    grey[9:50, 11:61] = 0
    grey[11:48, 13:59] = grey[25:35, 59:66] = 254
    Image.fromarray(grey[::-1]).save(tmp_path / "m.jpg", quality=quality)
    cells = read_map(write_map_files(tmp_path, MAP_YAML.replace("pgm", "jpg").replace("0.196", free_thresh))).grid.cells
    assert (cells[grey == 0] == OCCUPIED).all()
    assert (cells[grey == 205] == UNKNOWN).mean() > 0.995
    assert (cells[grey == 254] == FREE).mean() > 0.99


def test_transparent_pixel_is_unknown(tmp_path):
    Image.fromarray(np.array([[[255, 0], [0, 128], [255, 255]]], np.uint8)).save(tmp_path / "m.png")
    assert read_map(write_map_files(tmp_path, MAP_YAML.replace("pgm", "png"))).grid.cells.tolist() == [
        [UNKNOWN, UNKNOWN, FREE]
    ]


@pytest.mark.parametrize(
    ("old", "new", "image", "cause"),
    [
        ("resolution: 0.05\n", "", PGM, "resolution: this key is missing"),
        ("0.05", "0,05", PGM, "m.yaml:2: resolution: expected a number"),
        ("0.05", "0", PGM, "m.yaml:2: resolution: must be greater"),
        ("[1, -2, 0]", "[1, nan, 0]", PGM, "m.yaml:3: origin: expected the numbers [x, y, yaw]"),
        ("0.196", "0.7", PGM, "must be less than occupied_thresh"),
        ("m.pgm", "other.pgm", PGM, "No such file"),
        ("", "", PGM[:-2], "m.yaml:1: image: cannot read"),
        ("", "", b"hello", "it is not a PGM, PNG, BMP or JPEG image"),
        ("", "", b"P5 5000 5000 255\n", "more than the limit of 16,777,216 pixels"),
        ("", "", b"P5 900000 900000 255\n", "more than the limit of 16,777,216 pixels"),
        ("0.196", "0.25", b"P5 2 1 255\n" + bytes([0, 205]), "free_thresh: it makes only grey 205 free"),
        ("0.05", "1", b"P5 200 1 255\n" + bytes(200), "200 m across, and the limit is 150 m"),
    ],
)
def test_malformed_map_error_names_cause(tmp_path, old, new, image, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read_map(write_map_files(tmp_path, MAP_YAML.replace(old, new), image))
