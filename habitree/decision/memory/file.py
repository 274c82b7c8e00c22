"""Memory file I/O, with a writer lock and atomic replacement."""

import os
import shutil
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from habitree.common.atomic_write import write_atomically
from habitree.common.errors import InputError, LimitError
from habitree.decision.memory.contents import Contents
from habitree.decision.memory.format import decode_memory, encode_memory

MAX_BYTES = 1 << 30


def read_memory(path: str | Path) -> Contents:
    """Read a memory file. No lock is needed, because the file is only ever replaced atomically.

    Args:
        path: The file.

    Returns:
        Its decoded contents.

    Raises:
        InputError: The file is unreadable, too large or invalid.
    """
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise InputError("expected a regular file")
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError("the file is larger than the limit of 1 GiB")
        return decode_memory(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}. The file was not modified.") from None


def list_written_paths(path: str | Path) -> list[Path]:
    """Return the files that a run with the memory `path` may write: itself, its temporary file, lock and backup."""
    real_path = Path(os.path.realpath(path))
    hidden_paths = [_get_hidden_path(real_path, suffix) for suffix in ("part", "lock")]
    return [Path(path), *hidden_paths, _find_backup_path(real_path)]


def _get_hidden_path(path: Path, suffix: str) -> Path:
    return path.parent / f".{path.name}.{suffix}"


def _find_backup_path(path: Path) -> Path:
    return next(name for number in count(1) if not os.path.lexists(name := Path(f"{path}.{number}")))


class MemoryFile:
    """Locks a memory file against other writers until `close`, or until the process ends for any reason.

    Args:
        path: The file, which need not exist.

    Attributes:
        initial_contents: The contents at the time of opening, or None if the file did not exist.

    Raises:
        InputError: The file is locked, invalid or not writable.
    """

    def __init__(self, path: str | Path) -> None:
        self.name = str(path)
        self._path = path = Path(os.path.realpath(path))
        if path.is_dir() or not path.parent.is_dir():
            cause = "expected a file, found a directory" if path.is_dir() else "its directory does not exist"
            raise InputError(f"{self.name}: {cause}")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError(f"{self.name}: expected a writable regular file")
        self._temporary_path = _get_hidden_path(path, "part")
        self._lock = FileLock(_get_hidden_path(path, "lock"), thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.name}: another run is using this memory. The file was not modified.") from None
        except OSError as error:
            raise InputError(f"{self.name}: cannot write in its directory: {error.strerror}") from None
        try:
            self.initial_contents = read_memory(self.name) if path.exists() else None
        except BaseException:
            self.close()
            raise

    def write(self, contents: Contents) -> None:
        """Replace the file with `contents`. On failure, such as a full disk, raise LimitError and keep the old file."""
        self._write_atomically(self._path, lambda file: file.writelines(encode_memory(contents)))

    def create_backup(self) -> Path:
        """Copy the file to the first unused path of FILE.1, FILE.2, ..., and return that path."""
        backup_path = _find_backup_path(self._path)
        self._write_atomically(backup_path, lambda file: file.write(self._path.read_bytes()))
        return backup_path

    def close(self) -> None:
        """Release the lock."""
        self._lock.release()

    def _write_atomically(self, target_path: Path, write_contents: Callable[[BinaryIO], object]) -> None:
        try:
            with write_atomically(target_path, self._temporary_path) as file:
                if self._path.exists():
                    shutil.copymode(self._path, self._temporary_path)
                write_contents(file)
                if file.tell() > MAX_BYTES:
                    raise OSError(0, "the file would be larger than the limit of 1 GiB")
        except OSError as error:
            message = f"{self.name}: the memory was not saved; the file is unchanged: {error.strerror}"
            raise LimitError(message) from None
