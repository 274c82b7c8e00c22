"""The scripts select a supported interpreter, tested on a PATH that contains only mock interpreters."""

import shutil
import subprocess

import pytest

from tests.paths import ROOT

# Fails the version check below 3.12. `-m venv` reports the version, and ends the calling script with status 3.
INTERPRETER = """#!/bin/sh
[ "$1" = -c ] || {{ echo "venv with {version}"; exit 3; }}
[ {minor} -ge 12 ] && echo "$0"
"""
# Runs the selected version if it provides the command, as a shim of pyenv does.
SHIM = """#!/bin/sh
read -r local_version <{checkout}/.python-version
for interpreter in {versions}/${{PYENV_VERSION:-$local_version}}*; do :; done
case python${{interpreter##*/}} in ${{0##*/}}*) exec "$interpreter" "$@" ;; esac
exit 127
"""


def write_executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def write_interpreter(path, version):
    write_executable(path, INTERPRETER.format(version=version, minor=version.removeprefix("3.")))


@pytest.fixture
def run_script(tmp_path):
    """Return a function that runs a script in a copy of the checkout, with the given Python versions installed."""
    checkout, bin_directory = tmp_path / "checkout", tmp_path / "bin"
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    shutil.copytree(ROOT / "tests/ros", checkout / "tests/ros")
    shutil.copy(ROOT / "pyproject.toml", checkout)
    (checkout / ".python-version").write_text("3.14\n")
    bin_directory.mkdir()
    for name in ("bash", "cat", "cksum", "dirname"):
        (bin_directory / name).symlink_to(shutil.which(name))

    def run_script(command, versions, *, pyenv=False, **variables):
        for version in versions:
            write_interpreter(tmp_path / "versions" / version, version)
            for name in ("python3", f"python{version}"):  # python3 is the last version
                if pyenv:
                    shim = SHIM.format(checkout=checkout, versions=tmp_path / "versions")
                    write_executable(bin_directory / name, shim)
                else:
                    write_interpreter(bin_directory / name, version)
        environment = {"PATH": str(bin_directory), **variables}
        arguments = f"scripts/{command}".split()
        return subprocess.run(arguments, cwd=checkout, env=environment, capture_output=True, text=True, check=False)

    return run_script


@pytest.mark.parametrize("pyenv", [False, True])
@pytest.mark.parametrize(
    ("command", "versions", "expected_version"),
    [
        ("habitree", ["3.15"], "3.15"),
        ("test", ["3.15"], "3.15"),
        ("test", ["3.16"], "3.16"),
        ("test", ["3.14", "3.15"], "3.14"),
        ("test", ["3.12", "3.11"], "3.12"),
        ("test-ros", ["3.12", "3.14", "3.15"], "3.12"),
        ("test-ros --distro kilted", ["3.12", "3.14", "3.15"], "3.14"),
    ],
)
def test_script_selects_interpreter(run_script, command, versions, expected_version, pyenv):
    assert f"venv with {expected_version}" in run_script(command, versions, pyenv=pyenv).stderr


@pytest.mark.parametrize("pyenv", [False, True])
@pytest.mark.parametrize(
    ("command", "versions", "expected_message"),
    [
        ("test", ["3.11"], "needs Python 3.12 or later"),
        ("test-ros", ["3.14", "3.15"], "jazzy need Python 3.12"),
        ("test-ros --distro kilted", ["3.15"], "kilted need Python 3.14"),
        ("test-ros --distro humble", ["3.12"], "must be jazzy or kilted, not 'humble'"),
        ("test-wheel", ["3.14"], "python3.15 is not on PATH"),
    ],
)
def test_script_names_missing_interpreter(run_script, command, versions, expected_message, pyenv):
    result = run_script(command, versions, pyenv=pyenv)
    assert result.returncode in (1, 2)
    assert expected_message in result.stderr


def test_python_variable_overrides_selection(run_script):
    assert "venv with 3.15" in run_script("test", ["3.14", "3.15"], PYTHON="python3.15").stderr
    assert "PYTHON=python3.11 is not" in run_script("test", ["3.11"], PYTHON="python3.11").stderr


def test_outdated_environment_is_reported_and_not_deleted(run_script, tmp_path):
    bin_directory = tmp_path / "checkout/.venv/bin"
    for name in ("python", "pip"):
        write_interpreter(bin_directory / name, "3.11")
    assert ".venv does not run Python 3.12 or later" in run_script("test", ["3.15"]).stderr
    assert (bin_directory / "python").exists()
