"""Encoding and whitespace variants of input files parse like clean ones; corrupt files give a result or an error."""

import csv
import io
import unicodedata
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import habitree
from habitree.common.errors import Location
from habitree.domains.formats.hddl.files import load_hddl
from habitree.domains.formats.yaml.nodes import parse_yaml
from habitree.robots.worlds.transition_counts import COLUMNS, read_counts
from habitree.trees.telemetry.recording import Recording
from tests.paths import EXAMPLES, ROOT

HDDL = EXAMPLES / "hddl"
COFFEE = (ROOT / "habitree/domains/scenarios/fetch-coffee.yaml").read_text().replace("kitchen", "café")
TABLE = 'state,action,next_state,count\nhall,go,café,9\nhall,go,hall,1.5\n"café",go,hall,12\n'


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: unicodedata.normalize("NFD", text).encode(),
        lambda text: ("\n\n" + text.replace("\n", "  \n\n").rstrip()).encode(),
    ],
    ids=["Windows", "old Mac", "decomposed accents", "blank lines"],
)
def test_yaml_hddl_and_csv_variants_parse_like_clean_files(tmp_path, encode):
    texts = {"task.yaml": COFFEE, "table.csv": TABLE} | {file.name: file.read_text() for file in HDDL.glob("*.hddl")}

    def read_files(directory, encode):
        directory.mkdir()
        for name, text in texts.items():
            (directory / name).write_bytes(encode(text))
        problem = load_hddl(directory / "problem.hddl")
        steps = [step.call for step in habitree.load(directory / "task.yaml").plan().steps]
        return steps, problem.initially, problem.mission, read_counts(directory / "table.csv", Location("here"))

    assert read_files(tmp_path / "mes tâches", encode) == read_files(tmp_path / "clean", str.encode)


names = st.sampled_from(["a", "b", "on", "no"])
calls = names | st.builds(lambda name, parts: f"{name}({', '.join(parts)})", names, st.lists(names, max_size=3))


@given(st.dictionaries(calls, st.lists(calls, min_size=1, max_size=2), min_size=1, max_size=4))
def test_calls_in_flow_mappings_parse_as_whole_values(entries):
    def parse_text(text):
        return parse_yaml(text, Location("it"), []).to_python()

    lists = {key: f"[{', '.join(items)}]" for key, items in entries.items()}
    texts = {key: ", ".join(items) for key, items in entries.items()}
    for serialised, expected in ((lists, entries), (texts, texts)):
        assert parse_text("{" + ", ".join(f"{key}: {value}" for key, value in serialised.items()) + "}") == expected


cells = st.text('ab é,;"=', min_size=1, max_size=4).filter(lambda name: name == name.strip())


@given(
    st.dictionaries(st.tuples(cells, cells, cells), st.integers(1, 99), min_size=1, max_size=5),
    st.permutations(range(4)),
    st.sampled_from(",;\t|"),
)
def test_csv_round_trips_with_any_column_order_and_separator(tmp_path_factory, rows, order, separator):
    writer = csv.writer(file := io.StringIO(), delimiter=separator)
    for row in [[column.title() for column in COLUMNS], *([*key, count] for key, count in rows.items())]:
        writer.writerow([row[index] for index in order])
    (path := tmp_path_factory.getbasetemp() / "shuffled.csv").write_bytes(file.getvalue().encode())
    counts = read_counts(path, Location("here"))
    assert {
        (state, action, next_state): count
        for state in counts
        for action in counts[state]
        for next_state, count in counts[state][action].items()
    } == rows


def replay_recording(path):
    from habitree.cli.commands.view import command

    with suppress(SystemExit):
        command([str(path), "--format", "text"])
    return list(Recording(path))


@pytest.mark.parametrize(
    ("content", "read"),
    [
        (TABLE.encode(), lambda path: read_counts(path, Location(path))),
        ((HDDL / "domain.hddl").read_bytes(), lambda path: load_hddl(path, HDDL / "problem.hddl")),
        ((HDDL / "problem.hddl").read_bytes(), lambda path: load_hddl(HDDL / "domain.hddl", path)),
        ((EXAMPLES / "procedures/rover.yaml").read_bytes(), habitree.load),
        ((EXAMPLES / "social/false-belief.yaml").read_bytes(), habitree.load),
        ((ROOT / "tests/samples/recording-format-1.mcap").read_bytes(), replay_recording),
    ],
    ids=["table", "domain", "problem", "procedures", "beliefs", "recording"],
)
def test_corrupt_file_gives_result_or_located_error(tmp_path, content, read):
    random, path, outcomes = Random(0), tmp_path / "damaged", set()
    for _ in range(150):
        damaged = bytearray(content)
        for _ in range(random.randint(1, 2)):
            start, source, size = random.randrange(len(damaged)), random.randrange(len(content)), random.randint(0, 9)
            fragment = content[source : source + size] if random.random() < 0.7 else random.randbytes(1)
            damaged[start : start + random.choice([0, 1, size])] = fragment
        path.write_bytes(damaged)
        try:
            outcomes.add(bool(read(path)))
        except habitree.InputError as error:
            outcomes.add("refused" if error.diagnostics[0].location else error)
    assert outcomes == {True, "refused"}
