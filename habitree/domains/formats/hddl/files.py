"""Loads problems from PDDL and HDDL files. HDDL is a superset of PDDL, so one reader serves both."""

from pathlib import Path

from habitree.common.errors import InputError, Location
from habitree.common.threads import prioritize_ticks
from habitree.domains.formats.hddl.reader import HddlReader
from habitree.domains.formats.pddl.reader import get_definition_kind
from habitree.domains.formats.s_expressions import Form, parse_definition
from habitree.domains.formats.text_files import read_text
from habitree.domains.model.problem import Problem


def is_hddl(file: str | Path) -> bool:
    """Return whether `file` has the suffix `.hddl` or `.pddl`."""
    return Path(file).suffix.lower() in (".hddl", ".pddl")


@prioritize_ticks()  # full garbage collections would take more than half the time for a large file
def read_definition(file: str | Path, reference_location: Location | None = None) -> Form:
    """Parse the `(define ...)` in `file`. An error in opening it cites `reference_location`."""
    return parse_definition(read_text(Path(file), reference_location), Path(file))


def find_domain_file(problem_path: Path) -> Path | None:
    """Return the file NAME-domain or else domain, with the suffix and directory of `problem_path`, if it exists."""
    candidates = (problem_path.with_stem(stem) for stem in (f"{problem_path.stem}-domain", "domain"))
    return next((path for path in candidates if path.is_file() and path != problem_path), None)


def load_hddl(*files: str | Path) -> Problem:
    """Read `files` and return their problem. See `build_hddl`."""
    return build_hddl(*map(read_definition, files))


@prioritize_ticks()
def build_hddl(*definitions: Form) -> Problem:
    """Build a problem from parsed definitions.

    Args:
        definitions: A domain and a problem, in either order, or only one of them. For a problem alone, the domain is
            read from `find_domain_file`, and must have the name that the problem gives.

    Returns:
        The problem. For a domain alone, it has no mission and no goal.

    Raises:
        InputError: A definition is invalid or unsupported, or the domain is missing.
    """
    kinds = list(map(get_definition_kind, definitions))
    if kinds == ["domain", "domain"]:
        definitions[1].raise_error("expected a domain and a problem, but both files hold a domain")
    if (lacks_domain := kinds == ["problem"]) and (path := find_domain_file(Path(definitions[0].origin[0]))):
        definitions += (read_definition(path),)
    reader = HddlReader(definitions)
    if lacks_domain and (mismatch := reader.find_domain_mismatch()):
        raise InputError(mismatch._replace(cause=f"{mismatch.cause}; name the domain's file before the problem's"))
    return reader.build_problem()
