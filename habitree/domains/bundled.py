"""The scenarios that are bundled with habitree."""

from pathlib import Path


def list_bundled_scenarios() -> dict[str, Path]:
    """Return the path of each bundled scenario, by name."""
    return {path.stem: path for path in sorted(Path(__file__).with_name("scenarios").glob("*.yaml"))}


def find_scenario(name: str | Path, directory: Path = Path()) -> Path:
    """Return the path of the bundled scenario `name`, or else of the file `name` in `directory`.

    A bundled name takes precedence, so a file with the same name must be written as `./name`.
    """
    return list_bundled_scenarios().get(str(name), directory / name)
