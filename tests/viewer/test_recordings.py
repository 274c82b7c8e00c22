"""Recordings: their topics, their index, and truncated, damaged and older files."""

import base64
import json
import math
import shutil
import subprocess
from random import Random
from xml.etree import ElementTree

import pytest
from mcap.reader import make_reader

import habitree
from habitree.trees.telemetry import blocks
from habitree.trees.telemetry.recording import Recording
from habitree.viewer import run_history
from habitree.viewer.run_history import EventFilter, RunHistory
from tests.viewer.scenarios import ALARM, FORMAT_1_RECORDING, TROLLEY, WORKSHOP

MARKUP = '<img src=x onerror=top.hacked=1>"\\N&amp;'
JSON_TYPES = {"string": str, "number": int | float, "integer": int, "boolean": bool, "array": list, "object": dict}


@pytest.fixture
def long_recording(load_scenario, record_run, monkeypatch):
    """A recording of ten missions in many blocks."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 8_000)
    return record_run(load_scenario(WORKSHOP, decisions=40).executive())


def check_schema(value, schema):
    assert isinstance(value, JSON_TYPES[schema["type"]])
    for item in value if schema["type"] == "array" else ():
        check_schema(item, schema["items"])
    for key in value if schema.get("properties") else ():
        if key in schema["properties"]:
            check_schema(value[key], schema["properties"][key])
        else:
            assert key in ("outcome", "deadline", "priority", "previous")  # their type varies


def test_messages_match_their_schemas_and_foxglove_types(run_cli, tmp_path):
    run_cli("run", TROLLEY, "--record", "run.mcap")
    topics = {}
    with (tmp_path / "run.mcap").open("rb") as file:
        for schema, channel, message in make_reader(file, validate_crcs=True).iter_messages():
            check_schema(content := json.loads(message.data), json.loads(schema.data))
            topics[channel.topic] = schema.name, content
    assert {f"/habitree/{name}" for name in ("frames", "steps", "facts", "logs", "scene")} <= topics.keys()
    (image_type, image), (log_type, log) = topics["/habitree/scene"], topics["/habitree/logs"]
    assert (image_type, image["format"], base64.b64decode(image["data"])[:2]) == (
        "foxglove.CompressedImage",
        "jpeg",
        b"\xff\xd8",
    )
    assert image["timestamp"]["sec"] + image["timestamp"]["nsec"] / 1e9 == pytest.approx(image["time"])
    assert (log_type, log["level"], log["message"]) == ("foxglove.Log", 2, "finished")


def test_index_agrees_with_sequential_reading(long_recording, monkeypatch):
    monkeypatch.setattr(run_history, "SEARCH_TIMEOUT", 0)
    history, facts = RunHistory(recording := Recording(long_recording)), {}
    frames = list(recording)
    assert len(recording.list_blocks()) > 10
    for number, frame in enumerate(frames):
        blocks.apply_fact_changes(facts, frame)
        assert {name: value for name, value, _ in history.get_moment(number)["facts"]} == facts
        assert history.find_frame_at(frame["time"]) == max(
            i for i, each in enumerate(frames) if each["time"] == frame["time"]
        )
        assert history.find_mission(frame["episode"]) == [each["episode"] for each in frames].index(frame["episode"])
    failed = [number for number, frame in enumerate(frames) if any(map(blocks.is_failure, frame["ended"]))]
    assert [history.find_failure(number, is_forward=True) for number in (0, *failed)] == [*failed, None]
    assert [history.find_failure(number, is_forward=False) for number in failed] == [None, *failed[:-1]]
    assert len(history.get_timeline()["failures"]) == len(failed) == 10
    found, cursor = [], {"frame": math.inf}
    while cursor:
        result = history.search_events(EventFilter("refused"), *cursor.values())
        found, cursor = found + result["events"], result["cursor"]
    assert [event["frame"] for event in found] == failed[::-1]


@pytest.mark.parametrize("version", [1, 2])
def test_truncated_recording_yields_its_complete_frames(long_recording, tmp_path, version):
    source, path = FORMAT_1_RECORDING if version == 1 else long_recording, tmp_path / "truncated.mcap"
    content, frames, frame_counts = source.read_bytes(), list(Recording(source)), []
    for size in [*range(0, len(content), len(content) // 60), len(content) - 1]:
        path.write_bytes(content[:size])
        try:
            read_frames = list(recording := Recording(path))
        except habitree.InputError:
            read_frames = []
        else:
            assert recording.note == "the recording is truncated"
        assert read_frames == frames[: len(read_frames)]
        frame_counts.append(len(read_frames))
    assert frame_counts == sorted(frame_counts)
    assert len(set(frame_counts)) > 10
    assert frame_counts[-1] == len(frames)


def test_changed_byte_is_reported_as_damage_and_other_blocks_stay_readable(long_recording, tmp_path):
    content, random, path = long_recording.read_bytes(), Random(0), tmp_path / "damaged.mcap"
    frames, infos = list(recording := Recording(long_recording)), recording.list_blocks()
    for info in infos:
        damaged = bytearray(content)
        damaged[info.offset + random.randrange(info.size)] ^= 1
        path.write_bytes(damaged)
        recording = Recording(path)
        assert recording.note == f"the recording is damaged at or after byte {info.offset:,}"
        assert list(recording) == frames[: info.first_frame] + frames[info.first_frame + info.frame_count :]
        with pytest.raises(habitree.InputError, match="damaged from"):
            RunHistory(recording).get_moment(info.first_frame)


@pytest.mark.parametrize("is_truncated", [False, True])
def test_damage_outside_blocks_gives_result_or_input_error(long_recording, tmp_path, is_truncated):
    content, random, path = long_recording.read_bytes(), Random(1), tmp_path / "damaged.mcap"
    infos, outcomes = Recording(long_recording).list_blocks(), set()
    content = content[: infos[-1].offset + infos[-1].size] if is_truncated else content
    for _ in range(100):
        damaged = bytearray(content)
        index = random.choice([random.randrange(infos[0].offset), random.randrange(infos[-2].offset, len(content))])
        damaged[index] = random.randrange(256)
        path.write_bytes(damaged)
        try:
            outcomes.add(bool(list(Recording(path))))
        except habitree.InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_damaged_recording_of_format_1_is_not_called_truncated(tmp_path):
    content = FORMAT_1_RECORDING.read_bytes()
    index = content.rindex(b'{"time"')
    (tmp_path / "run.mcap").write_bytes(content[:index] + b"?" + content[index + 1 :])
    assert "damaged" in Recording(tmp_path / "run.mcap").note


@pytest.fixture
def markup_recording(load_scenario, write_file, record_run):
    """A recording in which the scenario, a state and an action are named with markup."""
    cell = '"' + MARKUP.replace('"', '""') + '"'
    write_file(f"state,action,next_state,count\n{cell},{cell},{cell},1", "table.csv")
    world = {"kind": "table", "transitions": "table.csv", "start": [MARKUP]}
    return record_run(load_scenario(json.dumps({"name": MARKUP, "decisions": 2, "world": world})).executive())


def test_dot_output_escapes_markup_in_names(run_cli, markup_recording):
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not on PATH")
    dot = run_cli("view", markup_recording, "--format", "dot", "--at", "0.5").stdout
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True, check=True).stdout
    assert [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")].count(MARKUP) == 2


def test_recording_is_deterministic_mcap_and_prints_as_text(run_cli, tmp_path):
    for name in ("first.mcap", "second.mcap"):
        run_cli("run", ALARM, "--record", name)
    assert (tmp_path / "first.mcap").read_bytes() == (tmp_path / "second.mcap").read_bytes()
    with (tmp_path / "first.mcap").open("rb") as file:
        messages = [message for _, _, message in make_reader(file).iter_messages(["/habitree/frames"])]
    assert json.loads(messages[-1].data)["reward"] == 1
    assert (
        "mission [*] -- suspended: waits for make_way"
        in run_cli("view", "first.mcap", "--format", "text", "--at", 35).stdout
    )


def test_skill_exception_leaves_complete_recording_and_reports_cause(run_cli, write_file, tmp_path):
    write_file("def lift():\n    yield\n    raise OSError('the cable is out')", "mine.py")
    write_file("actions: {lift: }\nmission: lift\nworld: {kind: python, skills: {lift: mine:lift}}")
    result = run_cli("run", "scenario.yaml", "--record", "run.mcap", "--json")
    assert result.returncode == 70
    assert "the cable is out" in result.stderr
    assert "the cable is out" in json.loads(result.stdout)["failure"]
    recording = Recording(tmp_path / "run.mcap")
    assert list(recording)[-1]["tree"]["status"] == "FAILURE"
    assert recording.is_complete


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name: x", "not a recording"),
        (FORMAT_1_RECORDING.read_bytes().replace(b"\0\0\x001", b"\0\0\x009", 1), "a newer habitree"),
    ],
    ids=["other", "newer"],
)
def test_invalid_recording_is_rejected(run_cli, tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    result = run_cli("view", "file")
    assert result.returncode == 2
    assert cause in result.stderr
