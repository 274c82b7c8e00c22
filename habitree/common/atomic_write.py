"""Atomic file replacement that survives a killed process or a power failure."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def write_atomically(target_path: Path, temporary_path: Path) -> Iterator[BinaryIO]:
    """Write a temporary file, then rename it to `target_path`.

    Args:
        target_path: File to replace. It is unchanged if the block raises.
        temporary_path: File to write, in the same directory.

    Yields:
        The temporary file, open for binary writing.
    """
    try:
        temporary_path.unlink(missing_ok=True)
        with temporary_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()
    with suppress(OSError):  # persist the rename; some platforms cannot open a directory
        directory_descriptor = os.open(target_path.parent, os.O_RDONLY)
        try:
            os.fsync(directory_descriptor)
        finally:
            os.close(directory_descriptor)
