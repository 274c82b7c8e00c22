"""Quick checks of the wheel. scripts/check-install performs a real installation on each Python version."""

import os
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes

import pytest

from tests.paths import ROOT


@pytest.fixture(scope="module")
def built_wheel(tmp_path_factory):
    """Yield a copy of the source tree, and the wheel built from it."""
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "habitree", source / "habitree")
    (cache_directory := source / "habitree/decision/__pycache__").mkdir(exist_ok=True)
    (cache_directory / "kernel.nbi").touch()
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build_code = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build_code], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        yield source, wheel


def test_wheel_contains_exactly_the_package_files(built_wheel):
    source, wheel = built_wheel
    paths = (path for path in (source / "habitree").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    files = {path.relative_to(source).as_posix() for path in paths}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
    assert "habitree/py.typed" in files


def test_base_install_has_no_heavy_dependencies(built_wheel):
    _, wheel = built_wheel
    [metadata] = (message_from_bytes(wheel.read(name)) for name in wheel.namelist() if name.endswith("/METADATA"))
    base_requirements = " ".join(line for line in metadata.get_all("Requires-Dist") if "extra ==" not in line).lower()
    assert "numba" in base_requirements
    assert [
        name for name in ("qt", "trees-js", "mujoco", "mink", "dask", "distributed") if name in base_requirements
    ] == []


def test_scenario_runs_from_wheel_without_writable_cache(built_wheel, tmp_path):
    """A regular file occupies each cache directory's path, which also prevents root from writing."""
    built_wheel[1].extractall(site := tmp_path / "site")
    for package in site.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    variables = {"PYTHONPATH": str(site), "HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    code = "import habitree; print(habitree.__file__, habitree.load('fetch-coffee').executive().run().reward)"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
    )
    assert result.stdout.split() == [str(site / "habitree/__init__.py"), "1.0"], result.stderr
