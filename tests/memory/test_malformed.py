"""A memory with a valid checksum and invalid contents is rejected with a message, and is not modified."""

import hashlib
import json
import os
from functools import reduce
from operator import getitem
from random import Random

import pytest

import habitree
from habitree.cli.output.habit_report import format_habits
from habitree.decision.memory.habit_reader import StoredHabits
from habitree.domains.learnt import Table
from tests.memory.samples import AGENTS, DIRECTORY, SCENARIOS, run_agent, run_scenario

MUTATION_COUNT = int(os.environ.get("HABITREE_SEEDS", "25"))
REMOVED = object()
REPLACEMENTS = [REMOVED, None, True, "text", 0, -1, 0.5, 10**400, [], [["text"]], {}, {"set": [0]}, {"float": "nan"}]


def write_mutation(name, keys, value, path):
    """Write the sample `name` to `path`, with `value` at `keys` and a valid checksum."""
    document = json.loads((DIRECTORY / f"{name}.json").read_text())
    del document["sha256"]
    parent = reduce(getitem, keys[:-1], document)
    if value is REMOVED:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    body = json.dumps(document).removesuffix("}") + ",\n"
    path.write_text(f'{body}"sha256": "{hashlib.sha256(body.encode()).hexdigest()}"}}\n')
    return path.read_bytes()


def list_key_paths(value, keys=()):
    """Yield the key path of each nested value. Of a table, only the last row is included."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in list(items)[-1 if keys[-1:] == ("rows",) else 0 :]:
        if key != "sha256":
            yield (*keys, key)
            yield from list_key_paths(item, (*keys, key))


@pytest.mark.parametrize("name", [*AGENTS, *(name for name in SCENARIOS if name != "turtlebot-world")])
def test_random_mutation_is_rejected_or_harmless(name, tmp_path):
    rng, path, rejection_count = Random(name), tmp_path / "memory.json", 0
    key_paths = list(list_key_paths(json.loads((DIRECTORY / f"{name}.json").read_text())))
    for _ in range(MUTATION_COUNT):
        content = write_mutation(name, rng.choice(key_paths), rng.choice(REPLACEMENTS), path)
        try:
            if name in AGENTS:
                run_agent(habitree.Agent.load(path), 20, seed=0)
            else:
                format_habits(StoredHabits(path))
                run_scenario(name, path, SCENARIOS[name][1], seed=0)
        except habitree.InputError as error:
            assert str(error).startswith(str(path))  # noqa: PT017
            assert path.read_bytes() == content
            rejection_count += 1
    assert rejection_count


@pytest.mark.parametrize("command", [("run", "clean-table", "--memory"), ("habits",)], ids=["run", "habits"])
@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (("about", "scenario", "purpose"), REMOVED, "['purpose']: Field required"),
        (("parts", 0, "domain", "actions"), [], "part 'costs', domain['actions']"),
        (("parts", 0, "tables", "usual", "rows", 0, 1), "slow", "table 'usual', column 'pace', rows[0]"),
        (("parts", 0, "tables", "attempts", "rows", 0, 0), -1, "expected the index of one of"),
    ],
    ids=["key", "domain", "cell", "term"],
)
def test_command_exits_with_status_2_and_names_the_cause(run_cli, tmp_path, command, keys, value, cause):
    content = write_mutation("clean-table", keys, value, tmp_path / "memory.json")
    result = run_cli(*command, "memory.json")
    assert result.returncode == 2
    assert result.stderr.startswith("memory.json: the file is damaged")
    assert cause in result.stderr
    assert (tmp_path / "memory.json").read_bytes() == content


def test_corrupt_map_is_rejected(tmp_path):
    keys = "parts", 0, "tables", "map", "rows", 0, 5
    content = write_mutation("turtlebot-world", keys, {"bytes": "AAAA"}, path := tmp_path / "memory.json")
    with pytest.raises(habitree.InputError, match="part 'world' cannot be recalled"):
        run_scenario("turtlebot-world", path, 1, seed=0)
    assert path.read_bytes() == content


class Labeller(habitree.Expert):
    """Has a table with the name and the columns of a built-in one, and cells of another type."""

    def propose(self, situation):
        return 0

    def remember(self):
        return {"values": Table(("state", "action", "value"), [(0, None, "unknown")])}

    def recall(self, rows):
        self.recalled = rows["values"]


def test_cells_of_a_user_class_may_have_any_type(tmp_path):
    habitree.Agent(2, 2, experts=[name := f"{__name__}:Labeller"]).save(tmp_path / "memory.json")
    assert habitree.Agent.load(tmp_path / "memory.json").experts[name].recalled == [(0, None, "unknown")]
