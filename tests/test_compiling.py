"""numba is imported whichever version of coverage is installed."""

import subprocess
import sys

import pytest


@pytest.fixture
def run_with_old_coverage(write_file, tmp_path):
    """Return a function that runs code beside a coverage package without `types.Tracer`, as before 7.6.1."""
    write_file("from coverage import types", "coverage/__init__.py")
    write_file("", "coverage/types.py")

    def run_code(code):
        return subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False)

    return run_code


@pytest.mark.parametrize("prelude", ["pass", "import coverage"])
def test_scenario_runs_with_old_coverage(run_with_old_coverage, prelude):
    result = run_with_old_coverage(
        f"{prelude}; import sys; original = sys.modules.get('coverage');"
        "import habitree; reward = habitree.load('fetch-coffee').executive().run().reward;"
        "import habitree.decision.mdp.kernels, coverage; print(reward, original in (None, coverage))"
    )
    assert result.stdout.split() == ["1.0", "True"], result.stderr


def test_numba_jit_coverage_exposes_coverage_to_numba(run_with_old_coverage, monkeypatch):
    monkeypatch.setenv("NUMBA_JIT_COVERAGE", "1")
    assert "'coverage.types' has no attribute" in run_with_old_coverage("import habitree.common.jit").stderr
