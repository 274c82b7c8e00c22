"""No output of a command overwrites one of its inputs, or another of its outputs."""

import shutil

import pytest

from tests.memory.samples import DIRECTORY
from tests.paths import EXAMPLES

FILES = {
    "domain.yaml": "facts: {lit: {}}\nactions: {switch: {effect: lit}}\nmission: switch\ndone: lit",
    "scenario.yaml": "include: domain.yaml",
    "robot.yaml": "include: domain.yaml\nworld: {kind: python, skills: {switch: 'lamp_skills:switch'}}",
    "lamp_skills.py": "def switch():\n    import lamp_driver",
    "lamp_driver.py": "",
    "unrelated/tool.py": "print('kept')",
    "priced.yaml": "include: domain.yaml\nactions: {switch: {cost: 'lamp_costs:get_cost'}}",
    "lamp_costs.py": "def get_cost(state):\n    return 2",
    "post.yaml": "hddl: {domain: domain.hddl, problem: problem.hddl}",
    "counts.csv": "state,action,next_state,count\nhall,go,dock,1\n",
    "table.yaml": "decisions: 3\nworld: {kind: table, transitions: counts.csv, start: hall, terminal: [dock]}",
    "study.yaml": "scenario: table.yaml\nseeds: 1",
    "suite.yaml": "parts: {first: study.yaml}\nrows: {reward: {part: first}}",
    "mapping.yaml": "include: navigation\nworld: {map: room.yaml, starts: [1, 1], goal: [2, 1.5], save_map: a.yaml}",
}


@pytest.fixture
def check_refused(run_cli, write_file, tmp_path):
    """Run a command in a directory with FILES. It must exit with status 2, name the output, and change no file."""
    for name, text in FILES.items():
        write_file(text, name)
    for path in (*EXAMPLES.glob("hddl/*.hddl"), *DIRECTORY.glob("room.*"), DIRECTORY / "clean-table.json"):
        shutil.copy(path, tmp_path)

    def check_refused(command, output_name):
        contents = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        result = run_cli(*command.split())
        assert result.returncode == 2
        assert output_name in result.stderr
        assert "is the same file as" in result.stderr
        assert {path: path.read_bytes() for path in contents} == contents

    return check_refused


@pytest.mark.parametrize(
    ("command", "output_name", "input_name"),
    [
        ("run scenario.yaml --trace out.csv", "out.csv", "domain.yaml"),
        ("run scenario.yaml --film out.gif", "out.gif", "scenario.yaml"),
        ("run robot.yaml --record out.mcap", "out.mcap", "lamp_skills.py"),
        ("run robot.yaml --record out.mcap", "out.mcap", "lamp_driver.py"),
        ("run post.yaml --trace out.csv", "out.csv", "problem.hddl"),
        ("run table.yaml --trace out.csv", "out.csv", "counts.csv"),
        ("run mapping.yaml --trace out.csv", "out.csv", "room.pgm"),
        ("run clean-table --memory clean-table.json --trace out.csv", "out.csv", "clean-table.json"),
        ("plan scenario.yaml --plot out.svg", "out.svg", "domain.yaml"),
        ("plan priced.yaml --plot out.svg", "out.svg", "lamp_costs.py"),
        ("plan domain.hddl problem.hddl --plot out.svg", "out.svg", "domain.hddl"),
        ("export scenario.yaml --force --out out", "out/problem.hddl", "domain.yaml"),
        ("export scenario.yaml --force --out .", "problem.hddl", "domain.hddl"),
        ("experiment study.yaml --out out", "out/runs.csv", "counts.csv"),
        ("experiment suite.yaml --out out", "out/first/report.html", "suite.yaml"),
    ],
)
def test_hard_link_to_a_file_in_use_is_refused(check_refused, tmp_path, command, output_name, input_name):
    (output_path := tmp_path / output_name).parent.mkdir(parents=True, exist_ok=True)
    output_path.unlink(missing_ok=True)
    output_path.hardlink_to(tmp_path / input_name)
    check_refused(command, output_name)


@pytest.mark.parametrize(
    "command",
    [
        "run scenario.yaml --trace unrelated/../domain.yaml",
        "run scenario.yaml --trace unrelated/tool.py",
        "run scenario.yaml --trace new --record unrelated/../new",
        "run scenario.yaml --memory new --trace new",
        "run clean-table --memory clean-table.json --trace clean-table.json.1",
        "run mapping.yaml --trace a.pgm",
        "run mapping.yaml --memory a.yaml",
    ],
)
def test_path_in_use_is_refused(check_refused, tmp_path, command):
    check_refused(command, command.split()[-1])
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("target_name", ["domain.yaml", "unrelated/tool.py", "new"])
def test_symbolic_link_to_a_file_in_use_is_refused(check_refused, tmp_path, target_name):
    (tmp_path / "alias").symlink_to(target_name)
    check_refused("run scenario.yaml --trace new --record alias", "alias")


def test_existing_outputs_and_devices_may_be_written(run_cli, write_file):
    trace_path = write_file("old", "trace.csv")
    assert run_cli("run", "fetch-coffee", "--trace", trace_path).returncode == 0
    assert trace_path.read_text().startswith("decision,")
    assert run_cli("run", "fetch-coffee", "--trace", "/dev/null", "--record", "/dev/null").returncode == 0
