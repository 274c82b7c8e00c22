"""Fixtures that all tests share."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from hypothesis import settings

import habitree

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes dedented text to a file in `tmp_path`, and returns its path."""

    def write_file(text, name="scenario.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write_file


@pytest.fixture
def load_scenario(write_file):
    """Return a function that loads a scenario from YAML text, with keyword arguments as overrides."""
    return lambda text, **overrides: habitree.load(write_file(text), overrides=overrides)


@pytest.fixture
def get_diagnostics(load_scenario):
    """Return a function that loads invalid YAML text, and returns its diagnostics as "line: cause"."""

    def get_diagnostics(text):
        with pytest.raises(habitree.InputError) as error_info:
            load_scenario(text)
        return [f"{diagnostic.location.line}: {diagnostic.cause}" for diagnostic in error_info.value.diagnostics]

    return get_diagnostics


@pytest.fixture
def run_cli(tmp_path):
    """Return a function that runs the habitree command in a subprocess, in `tmp_path`."""

    def run_cli(*arguments):
        command = [sys.executable, "-m", "habitree", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)

    return run_cli


@pytest.fixture
def shared_data():
    """Return the directory of the external data, which cannot be redistributed. Skip the test if it is absent."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the external data is not in ../shared/data")
    return directory
