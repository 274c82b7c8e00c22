"""Encodes scene images as a GIF or MP4 video."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from habitree.common.errors import InputError, make_missing_extra_error
from habitree.trees.telemetry.scene_capture import SceneImage

FRAME_RATE = 20  # video frames per second
FINAL_FRAME_COUNT = FRAME_RATE  # for how many frames the last image is shown
FORMATS = {".gif": ("gif", "gif", "pal8"), ".mp4": ("mp4", "libx264", "yuv420p")}  # container, codec, pixel format

_RGB_CUBE = [level for r in range(4) for g in range(4) for b in range(4) for level in (85 * r, 85 * g, 85 * b)]


class VideoWriter:
    """Encodes each image on arrival, so memory use is constant. The file is created with the first image.

    Args:
        path: The output file, whose suffix selects the format.
        interval: Seconds of the run per video frame.

    Raises:
        InputError: The suffix is not in FORMATS, or PyAV is not installed.
    """

    def __init__(self, path: Path, interval: float) -> None:
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"--film {path}: the file name must end in {' or '.join(FORMATS)}")
        try:
            import av
        except ImportError:
            raise make_missing_extra_error("viewer", "video output needs PyAV") from None
        self._av: Any = av
        self._path = path
        self._interval = interval
        self._stream: Any = None
        self._palette: Image.Image | None = None
        self._last_frame: Any = None

    @property
    def is_empty(self) -> bool:
        """Whether no image has been written, or writing has failed."""
        return self._last_frame is None

    def __call__(self, image: SceneImage) -> None:
        """Append `image`, at the frame index that corresponds to its time."""
        height, width = (size - size % 2 for size in image.pixels.shape[:2])  # H.264 requires even sizes
        pixels, is_gif = np.ascontiguousarray(image.pixels[:height, :width]), self._path.suffix.lower() == ".gif"
        if self._stream is None:
            self._open_container(height, width)
        data, pixel_format = (self._quantize_pixels(pixels), "pal8") if is_gif else (pixels, "rgb24")
        index = max(int(image.time / self._interval + 1e-6), self._last_frame.pts + 1 if self._last_frame else 0)
        self._encode_frame(self._av.VideoFrame.from_ndarray(data, pixel_format), index)

    def close(self) -> None:
        """Hold the last image for one second, and finish the file."""
        if self._last_frame is not None:
            self._encode_frame(self._last_frame, self._last_frame.pts + FINAL_FRAME_COUNT)
            with self._container:
                self._container.mux(self._stream.encode())

    def _open_container(self, height: int, width: int) -> None:
        container, codec, pixel_format = FORMATS[self._path.suffix.lower()]
        # The path is absolute because FFmpeg would parse a name such as `a:b.gif` as a protocol prefix.
        self._container = self._av.open(str(self._path.absolute()), "w", format=container)
        self._stream = self._container.add_stream(codec, FRAME_RATE)
        encoder = self._stream.codec_context
        encoder.pix_fmt, encoder.height, encoder.width = pixel_format, height, width

    def _encode_frame(self, frame: Any, index: int) -> None:
        """Encode `frame` at `index`. After an exception `is_empty` is true, since the file cannot be finished."""
        frame.pts, frame.time_base, self._last_frame = index, Fraction(1, FRAME_RATE), None
        self._container.mux(self._stream.encode(frame))
        self._last_frame = frame

    def _quantize_pixels(self, pixels: Any) -> tuple[Any, Any]:
        """Return `pixels` as palette indices, and the palette.

        One palette serves the whole GIF, so only changed pixels are stored. It has the colours of the first image, and
        a coarse RGB cube for colours that appear later.
        """
        image = Image.fromarray(pixels)
        if self._palette is None:
            self._palette = image.quantize(256 - len(_RGB_CUBE) // 3, Image.Quantize.MAXCOVERAGE, kmeans=1)
            self._palette.putpalette([*(self._palette.getpalette() or []), *_RGB_CUBE, *[0] * 768][:768])
        colours = np.insert(np.reshape(self._palette.getpalette() or [], (256, 3)), 0, 255, axis=1).astype(np.uint8)
        return np.asarray(image.quantize(palette=self._palette, dither=Image.Dither.NONE)), colours
