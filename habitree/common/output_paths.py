"""Validation that no output path of a command overwrites one of its inputs or another output."""

import os
import stat
import sys
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from habitree.common.errors import InputError


def check_outputs(outputs: Sequence[tuple[str, Path]], input_paths: Iterable[Path]) -> None:
    """Reject outputs that are the same file as an input or another output, including through links.

    Args:
        outputs: Pairs of the flag or key that names an output, and its path.
        input_paths: Files that the command reads. Imported modules and existing `.py` files are always included.

    Raises:
        InputError: Two paths refer to the same file. Nothing has been written.
    """
    if not outputs:
        return
    module_files = [getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.copy().values()]
    module_paths = [Path(name) for name in module_files if isinstance(name, str)]
    module_paths += [path for _, path in outputs if os.path.realpath(path).endswith(".py") and path.exists()]
    descriptions = {_identify_file(path): f"the input {path}" for path in (*module_paths, *input_paths)}
    for source, path in outputs:
        identity = _identify_file(path)
        if identity is not None and identity in descriptions:
            cause = f"it is the same file as {descriptions[identity]}, so it will not be overwritten"
            raise InputError(f"{source} {path}: {cause}")
        descriptions[identity] = f"the output of {source}, {path}"


def _identify_file(path: Path) -> Hashable:
    """Return a key that is equal for all paths to one file, or None for a device or a pipe, which loses no data."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
