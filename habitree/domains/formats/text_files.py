"""Reads a user's text file, with a size limit and located errors."""

import unicodedata
from pathlib import Path

from habitree.common.errors import Diagnostic, InputError, Location, find_closest_name

MAX_CHARACTERS = 32_000_000


def read_text(path: Path, reference_location: Location | None = None) -> str:
    """Read a UTF-8 file.

    Args:
        path: The file.
        reference_location: Where the file is named, which the error cites if it cannot be opened.

    Returns:
        The text in Unicode normal form C, without a byte order mark.

    Raises:
        InputError: The file cannot be read, is not UTF-8, or exceeds `MAX_CHARACTERS`.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InputError(Diagnostic("this is not UTF-8 text; save it as UTF-8", Location(path))) from None
    except FileNotFoundError:
        suggestion = find_closest_name(path.name, (other.name for other in path.parent.glob("*")))
        hint = f"; did you mean {suggestion!r}?" if suggestion else ""
        raise InputError(Diagnostic(f"there is no file {str(path)!r}{hint}", reference_location)) from None
    except (OSError, ValueError) as error:
        cause = f"cannot read {str(path)!r}: {getattr(error, 'strerror', error)}"
        raise InputError(Diagnostic(cause, reference_location)) from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(Diagnostic(f"the file is over the limit of {MAX_CHARACTERS:,} characters", Location(path)))
    return unicodedata.normalize("NFC", text)
