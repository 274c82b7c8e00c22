"""Reading and writing of ROS map files (YAML and an image). Only the unmapped grey differs from Nav2's map server."""

import io
import os
import unicodedata
import warnings
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import yaml
from PIL import Image, UnidentifiedImageError
from pydantic import BeforeValidator, ConfigDict, Field

from habitree.common.atomic_write import write_atomically
from habitree.common.errors import Diagnostic, InputError, Location
from habitree.domains.formats.text_files import read_text
from habitree.domains.formats.yaml.document import Document, Section
from habitree.robots.turtlebot.coordinates import OriginField
from habitree.robots.turtlebot.occupancy_grid import FREE, MAX_CELLS, MAX_SIDE, OCCUPIED, UNKNOWN, Array, OccupancyGrid

IMAGE_FORMATS = ("PPM", "PNG", "BMP", "JPEG")  # Pillow's PPM includes PGM and PBM
UNMAPPED_GREY = 205
GREY_TOLERANCE, JPEG_GREY_TOLERANCE = 2, 24  # JPEG's noise is large, so its tolerance is half the way to free, 254
_SIZE_LIMIT_MESSAGE = f"it has more than the limit of {MAX_CELLS:,} pixels"


class MapSection(Section):
    """The schema of a map's YAML file."""

    model_config = ConfigDict(extra="ignore")  # as the map server does

    image: str
    resolution: float = Field(ge=0.001, le=1)
    origin: OriginField
    negate: bool
    occupied_thresh: float = Field(ge=0, le=1)
    free_thresh: float = Field(ge=0, le=1)
    mode: Annotated[Literal["trinary", "scale", "raw"], BeforeValidator(lambda text: str(text).lower())] = "trinary"


class LoadedMap(NamedTuple):
    """Two interpretations of one map file.

    Attributes:
        grid: The cells to navigate in.
        thresholded_grid: The cells by the file's thresholds alone, as in Nav2. They identify the map in a memory.
    """

    grid: OccupancyGrid
    thresholded_grid: OccupancyGrid


def read_map(path: Path, reference_location: Location | None = None, files: list[Path] | None = None) -> LoadedMap:
    """Read a map. Cells between the thresholds are unknown, as is UNMAPPED_GREY whatever `free_thresh` is.

    Args:
        path: The YAML file.
        reference_location: The location to report if `path` cannot be opened.
        files: A list to which the paths of the YAML file and of the image are appended.

    Returns:
        The map's cells, with and without the rule for UNMAPPED_GREY.

    Raises:
        InputError: A file is missing, malformed or too large, or all the floor is UNMAPPED_GREY.
    """
    if path.suffix.lower() in (".pgm", ".png", ".bmp", ".jpg", ".jpeg"):
        raise InputError(
            Diagnostic(f"{path.name} is the map's image; name the YAML file that goes with it", reference_location)
        )
    read_text(path, reference_location)  # so that a missing file is reported at the line that names it
    document = Document([path.absolute()])
    section = document.validate_section(MapSection)
    if section and section.free_thresh >= section.occupied_thresh:
        document.report_error(
            ("free_thresh",), f"must be less than occupied_thresh, which is {section.occupied_thresh:g}"
        )
    document.raise_diagnostics()
    assert section is not None
    image_path = _find_image(path.parent, section.image)
    try:
        grey, is_opaque, tolerance = _read_pixels(image_path)
    except (OSError, ValueError, SyntaxError) as error:  # Pillow raises each of them for a damaged file
        cause = "it is not a PGM, PNG, BMP or JPEG image" if isinstance(error, UnidentifiedImageError) else error
        document.report_error(
            ("image",), f"cannot read {str(image_path)!r}: {getattr(cause, 'strerror', None) or cause}"
        )
    document.raise_diagnostics()
    cells = _threshold_pixels(grey, is_opaque, section)
    thresholded_grid = OccupancyGrid(cells[::-1].copy(), section.resolution, section.origin)
    if section.mode != "raw":
        is_unmapped = (cells == FREE) & (abs((255 - grey if section.negate else grey) - UNMAPPED_GREY) <= tolerance)
        cells[is_unmapped] = UNKNOWN
        if is_unmapped.any() and not (cells == FREE).any():
            cause = f"it makes only grey {UNMAPPED_GREY} free, which stands for unmapped space; paint the floor white"
            document.report_error(("free_thresh",), cause)
    grid = OccupancyGrid(cells[::-1].copy(), section.resolution, section.origin)
    if (side := max(grid.crop_unknown_border().cells.shape) * grid.resolution) > MAX_SIDE and (
        grid.cells != UNKNOWN
    ).any():
        document.report_error(("resolution",), f"the map is {side:,.0f} m across, and the limit is {MAX_SIDE:g} m")
    document.raise_diagnostics()
    if files is not None:
        files += [path.resolve(), image_path.resolve()]
    return LoadedMap(grid, thresholded_grid)


def write_map(grid: OccupancyGrid, path: Path) -> None:
    """Write a map as a YAML file and a PGM image. Each file is replaced atomically.

    Args:
        grid: The map.
        path: The YAML file. The image has the same path with the suffix `.pgm`.

    Raises:
        InputError: A file cannot be written.
    """
    image_path, image_buffer = path.with_suffix(".pgm"), io.BytesIO()
    grey = np.select([grid.cells == FREE, grid.cells == OCCUPIED], [254, 0], UNMAPPED_GREY).astype(np.uint8)
    Image.fromarray(grey[::-1]).save(image_buffer, "PPM")
    metadata = {
        "image": image_path.name,
        "mode": "trinary",
        "resolution": grid.resolution,
        "origin": [round(float(number), 9) for number in grid.origin],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,  # at which grey 205 stays unknown
    }
    text = yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True, default_flow_style=None)
    for file, content in ((image_path, image_buffer.getvalue()), (path, text.encode())):
        try:
            with write_atomically(file, file.with_name(f".{file.name}.{os.getpid()}")) as temporary_file:
                temporary_file.write(content)
        except OSError as error:
            raise InputError(f"cannot write the map {str(file)!r}: {error.strerror}") from None


def _find_image(directory: Path, name: str) -> Path:
    """Return the image's path. YAML text is normalised to NFC, but a file name from macOS may be in NFD."""
    decomposed_path = directory / unicodedata.normalize("NFD", name)
    return decomposed_path if os.path.isfile(decomposed_path) else directory / name  # noqa: PTH113 - never raises


def _read_pixels(path: Path) -> tuple[Array, Array, int]:
    """Return each pixel's grey level (0 to 255) and opacity, and the format's tolerance on a grey level."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(path, formats=IMAGE_FORMATS)
    except Image.DecompressionBombError:
        raise ValueError(_SIZE_LIMIT_MESSAGE) from None
    with image:
        if image.width * image.height > MAX_CELLS:
            raise ValueError(_SIZE_LIMIT_MESSAGE)
        if image.mode.startswith("I"):  # 16 bits
            return np.asarray(image) / 257, np.array(True), GREY_TOLERANCE
        pixels = np.asarray(image.convert("RGBA"))
    tolerance = JPEG_GREY_TOLERANCE if image.format in ("JPEG", "MPO") else GREY_TOLERANCE
    return pixels[..., :3].sum(axis=2, dtype=np.uint16) / 3, pixels[..., 3] == 255, tolerance


def _threshold_pixels(grey: Array, is_opaque: Array, section: MapSection) -> Array:
    if section.mode == "raw":  # the grey level is the occupancy probability, in percent
        probability = np.where(grey.round() <= 100, grey.round() / 100, np.nan)
    else:
        probability = (grey if section.negate else 255 - grey) / 255
    cells = np.full(grey.shape, UNKNOWN, np.int8)
    cells[is_opaque & (probability <= section.free_thresh)] = FREE
    cells[is_opaque & (probability >= section.occupied_thresh)] = OCCUPIED
    return cells
