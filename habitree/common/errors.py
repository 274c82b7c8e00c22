"""The exception hierarchy, diagnostics and error message helpers. Each exception has a command-line exit status."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from typing import NamedTuple

MAX_HINT_CANDIDATES = 1_000


class Location(NamedTuple):
    """A source location: a line of a file, a whole file, or a command-line flag."""

    source: Path | str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else str(self.source)


class Diagnostic(NamedTuple):
    """One problem in the input, with its location if known."""

    cause: str
    location: Location | None = None

    def __str__(self) -> str:
        return f"{self.location}: {self.cause}" if self.location else self.cause


class HabitreeError(Exception):
    """Base class of the exceptions that habitree raises deliberately.

    Attributes:
        exit_status: Exit status of the command line for this exception.
    """

    exit_status = 1


class FailureError(HabitreeError):
    """A goal failed. A skill or procedure raises it, with the reason, to fail; a procedure may catch it."""

    code = ""  # machine-readable failure category, as in `Result.code`


class NoPlanError(HabitreeError):
    """The planner exhausted its search space: the mission has no plan."""


class InvalidPlanError(HabitreeError, ValueError):
    """The checker rejected a plan, which is therefore neither printed nor executed.

    The exit status is 70, that of an internal error: it is no proof that no plan exists.
    """

    exit_status = 70


class InputError(HabitreeError, ValueError):
    """A file, flag or argument is invalid. The exit status is 2.

    Args:
        *diagnostics: The problems, as messages or as diagnostics with a location.

    Attributes:
        diagnostics: Every problem that was found.
    """

    exit_status = 2

    def __init__(self, *diagnostics: Diagnostic | str) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = [Diagnostic(item) if isinstance(item, str) else item for item in diagnostics]

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class LimitedResource(Enum):
    """The resource whose limit a `LimitError` reports."""

    TIME = auto()
    MEMORY = auto()
    OTHER = auto()


class LimitError(HabitreeError):
    """A resource limit was reached before a result was found. The exit status is 3.

    Args:
        *args: The message.
        resource: The exhausted resource, available as the attribute `resource`.
    """

    exit_status = 3

    def __init__(self, *args: object, resource: LimitedResource = LimitedResource.OTHER) -> None:
        super().__init__(*args)
        self.resource = resource


class RefusalError(FailureError):
    """A call about objects or data was refused. If a skill does not catch it, its step fails and the run continues."""


class RefusedInputError(InputError, RefusalError):
    """The refusal of an invalid call."""


class RefusedLimitError(LimitError, RefusalError):
    """The refusal of a call that exceeds a limit."""


def make_missing_extra_error(extra: str, cause: str) -> InputError:
    """Return an InputError that states `cause` and the command that installs the optional dependency `extra`."""
    return InputError(f"{cause}: in the checkout, run `pip install '.[{extra}]'`")


def find_closest_name(name: str, valid_names: Iterable[str]) -> str | None:
    """Return the one of `valid_names` most similar to `name`, ignoring case, or None if none is close."""
    names_by_casefold = {candidate.casefold(): candidate for candidate in valid_names}
    matches = get_close_matches(name.casefold(), names_by_casefold, n=1)
    return names_by_casefold[matches[0]] if matches else None


def describe_unknown(kind: str, name: str, valid_names: Iterable[str]) -> str:
    """Return a message that `name` is not a known `kind`, with the closest match or a list of `valid_names`."""
    names = list(islice(valid_names, MAX_HINT_CANDIDATES))
    if match := find_closest_name(name, names):
        return f"unknown {kind} {name!r}; did you mean {match!r}?"
    if not names:
        return f"unknown {kind} {name!r}; none is declared"
    return f"unknown {kind} {name!r}; expected one of {', '.join(names[:16])}{', ...' if len(names) > 16 else ''}"
