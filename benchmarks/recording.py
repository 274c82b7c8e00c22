"""Measures opening and seeking a long recording: python benchmarks/recording.py [DECISIONS].

The frames of 60 real decisions are repeated through the Recorder, with shifted times and totals. Each decision keeps
one of its frames, with all its events. Times are CPU time of the process, which is the server and the client.
"""

import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import median
from urllib.request import urlopen

import habitree
from habitree.trees.telemetry.frames import Frame, FramePublisher
from habitree.trees.telemetry.recorder import Recorder
from habitree.trees.telemetry.recording import Recording
from habitree.viewer.server import ViewerServer

SCENARIO = Path(__file__).parents[1] / "examples/procedures/alarm.yaml"
SEEK_COUNT = 50


def collect_frames() -> list[Frame]:
    """Return the frame at the start of each decision, with the events and fact changes since the previous one."""
    executive = habitree.load(SCENARIO, overrides={"decisions": 60, "world.failures": 0.05}).executive()
    frames: list[Frame] = []

    def merge_frame(frame: Frame) -> None:
        if frames and frames[-1]["decisions"] == (frames[-2]["decisions"] if frames[1:] else 0):
            earlier = frames.pop()
            facts = frame["facts"] if frame["reset"] else earlier["facts"] | frame["facts"]
            lists = {key: earlier[key] + frame[key] for key in ("events", "ended")}
            frame = {**frame, **lists, "reset": earlier["reset"] or frame["reset"], "facts": facts}
            frame["facts"] = {name: value for name, value in facts.items() if value is not None or not frame["reset"]}
        frames.append(frame)

    FramePublisher(executive, merge_frame)
    executive.run()
    return frames[:60]


def write_recording(path: Path, decision_count: int) -> None:
    frames = collect_frames()
    period, episode_count = frames[-1]["time"] + 1, frames[-1]["episode"]
    with path.open("wb") as file, closing(Recorder(file, "long")) as recorder:
        for number in range(decision_count):
            cycle, frame = number // len(frames), frames[number % len(frames)]
            events = [{**event, "time": event["time"] + cycle * period} for event in frame["events"]]
            position = {"time": frame["time"] + cycle * period, "episode": frame["episode"] + cycle * episode_count}
            recorder.add_frame({**frame, **position, "events": events, "decisions": number + 1})


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def measure_replay(label: str, path: Path) -> None:
    start_time = time.process_time()
    with ViewerServer(Recording(path)) as viewer:

        def fetch_json(query: str) -> dict:
            return json.load(urlopen(viewer.url + query))

        def seek_to(seconds: float) -> None:
            fetch_json("status")
            fetch_json(f"events?frame={fetch_json(f'moment?time={seconds}&past=150')['number']}")

        end_time, random = fetch_json("status")["end_time"], Random(0)
        fetch_json("timeline")
        seek_to(0)
        open_seconds = time.process_time() - start_time
        seeks = [measure_seconds(lambda: seek_to(random.uniform(0, end_time))) * 1e3 for _ in range(SEEK_COUNT)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{label}: opens in {open_seconds:.2f} s; seeks in {median(seeks):.0f} ms, at most {max(seeks):.0f} ms", end=""
    )
    print(f"; peak memory of the process {peak:.0f} MiB")


def main() -> None:
    decision_count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "long.mcap")
        seconds = measure_seconds(lambda: write_recording(path, decision_count))
        print(
            f"{decision_count:,} decisions: {path.stat().st_size / 1e9:.2f} GB, written in {seconds:.0f} s", flush=True
        )
        measure_replay("complete", path)
        os.truncate(path, path.stat().st_size * 999 // 1000)
        measure_replay("truncated", path)


if __name__ == "__main__":
    main()
