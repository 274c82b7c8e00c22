"""Answers the page's queries about any moment of a run, reading only the blocks that each needs."""

import base64
import math
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import attrgetter, itemgetter
from typing import NamedTuple

from habitree.trees.telemetry.blocks import BlockInfo, BlockSource, UnreadableBlockError
from habitree.viewer.decoded_block import DecodedBlock, Json

MAX_FACTS = 300  # in one response
MAX_EVENTS = 60
MAX_BARS = 400  # of past steps and resource grants
MAX_BAR_BLOCKS = 64  # the blocks that are searched for them
MAX_SCENE_BLOCKS = 3
TIMELINE_BINS = 400
MAX_EXACT_BLOCKS = 8  # the timeline of a longer run has the resolution of blocks
SEARCH_TIMEOUT = 0.1  # seconds, after which a search returns a cursor

_SEARCHED_FIELDS = "name", "outcome", "reason", "expert", "why", "source", "step", "message", "text", "holder"
_EVENT_KINDS = "step", "fact", "log"


class EventFilter(NamedTuple):
    """Selects events that have all the words of `text`, of one `kind` or `failure`, or the changes of one `fact`."""

    text: str = ""
    kind: str = ""
    fact: str = ""

    def list_kinds(self) -> Sequence[str]:
        """Return the kinds of message that may match."""
        return ["fact"] if self.fact else [self.kind] if self.kind in _EVENT_KINDS else _EVENT_KINDS

    def list_needles(self) -> list[bytes]:
        """Return the words that the JSON of a matching event contains as they are."""
        words = f"{self.text} {self.fact}".lower().split()
        return [word.encode() for word in words if word.isascii() and word.isprintable() and not {*word} & {*'"\\'}]

    def matches_event(self, event: Json) -> bool:
        """Return whether `event`, which has one of the kinds, is selected."""
        if (self.fact and event["name"] != self.fact) or (self.kind == "failure" and not event["is_failure"]):
            return False
        content = " ".join([*(str(event.get(key) or "") for key in _SEARCHED_FIELDS), *event.get("agents", ())]).lower()
        return all(word in content for word in self.text.lower().split())


class RunHistory:
    """Queries over a `source`, from any thread. Each raises UnreadableBlockError if its moment cannot be read."""

    def __init__(self, source: BlockSource) -> None:
        self.source = source

    def get_status(self) -> Json:
        """Return the identity and the state of the run, and the range of its frames."""
        source = self.source
        state = source.get_state()  # before the frames, so that a final state implies the final frame
        status = {"run": source.run_id, "name": source.scenario, "is_live": source.is_live, "note": source.note}
        if not (blocks := source.list_blocks()):
            return {**status, "state": state, "first": 0, "last": -1, "start_time": 0, "end_time": 0}
        first, last = blocks[0], blocks[-1]
        numbers = {"first": first.first_frame, "last": last.first_frame + last.frame_count - 1}
        end_time = source.get_current_time() or last.end_time
        return {**status, "state": state, **numbers, "start_time": first.start_time, "end_time": end_time}

    def find_frame_at(self, seconds: float) -> int:
        """Return the number of the last frame that is not later than `seconds`, or else of the first frame."""
        blocks = self._list_blocks()
        block = self._read_block(blocks[max(bisect_right(blocks, seconds, key=attrgetter("start_time")) - 1, 0)])
        return block.info.first_frame + max(bisect_right(block.frames, seconds, key=itemgetter("time")) - 1, 0)

    def find_mission(self, episode: float) -> int:
        """Return the number of the first frame of the mission `episode`, or of the last frame if there is none."""
        blocks = self._list_blocks()
        block = self._read_block(blocks[min(bisect_left(blocks, episode, key=attrgetter("episode")), len(blocks) - 1)])
        index = bisect_left(block.frames, episode, key=itemgetter("episode"))
        return block.info.first_frame + min(index, len(block.frames) - 1)

    def find_failure(self, frame_number: float, is_forward: bool) -> int | None:
        """Return the nearest frame with a failure after `frame_number`, or before it. None if there is none."""
        blocks, index = self._locate_frame(frame_number)
        candidates = blocks[index:] if is_forward else blocks[index::-1]
        for block in self._iterate_readable(info for info in candidates if info.failure_count):
            failed: list[int] = [
                event["frame"] for event in block.iterate_events(("step", "log")) if event["is_failure"]
            ]
            if numbers := [each for each in failed if (each > frame_number if is_forward else each < frame_number)]:
                return min(numbers) if is_forward else max(numbers)
        return None

    def get_frame(self, frame_number: float) -> Json:
        """Return the frame `frame_number`, which is clamped to those that exist, as it was published."""
        blocks, index = self._locate_frame(frame_number)
        return _select_frame(self._read_block(blocks[index]), frame_number)

    def get_moment(self, frame_number: float, fact_filter: str = "", past_seconds: float = 60.0) -> Json:
        """Return a frame with all that the page shows for it.

        Args:
            frame_number: It is clamped to the frames that exist.
            fact_filter: Only facts that contain all its words are included, up to MAX_FACTS.
            past_seconds: How far back the ended steps and resource grants reach.
        """
        blocks, index = self._locate_frame(frame_number)
        block = self._read_block(blocks[index])
        frame, words = _select_frame(block, frame_number), fact_filter.lower().split()
        number, earlier = frame["number"], blocks[max(index - MAX_BAR_BLOCKS, 0) : index + 1][::-1]
        facts = [item for item in block.get_facts(number).items() if all(word in item[0].lower() for word in words)]
        changed = set() if frame["reset"] else frame["facts"].keys()
        shown = sorted(facts, key=lambda item: (item[0] not in changed, item[0]))[:MAX_FACTS]
        start_time = frame["time"] - past_seconds
        recent = self._iterate_past(
            (info for info in earlier if info.end_time >= start_time), ("step", "resource"), number
        )
        bars = list(islice((event for event in recent if event["time"] >= start_time), MAX_BARS))
        oldest = earlier[-1].start_time if earlier[-1].first_frame else -math.inf
        scene = next(self._iterate_scenes(earlier, number), None)
        is_before_reset = scene is not None and self.get_frame(scene["frame"])["episode"] != frame["episode"]
        return {
            **frame,
            "facts": [[name, value, name in changed] for name, value in sorted(shown, key=itemgetter(0))],
            "fact_count": len(facts),
            "ended": bars,
            "ended_since": bars[-1]["time"] if len(bars) == MAX_BARS else max(oldest, start_time),
            "scene": scene and {"frame": scene["frame"], "time": scene["time"], "is_before_reset": is_before_reset},
            "has_scenes": any(info.scene_count for info in blocks),
            "last_failure": self._get_last_failure(blocks[index::-1], number),
        }

    def get_scene(self, frame_number: float) -> bytes | None:
        """Return the last JPEG image up to the frame `frame_number`, or None if there is no recent one."""
        blocks, index = self._locate_frame(frame_number)
        scene = next(self._iterate_scenes(blocks[index::-1], frame_number), None)
        return base64.b64decode(scene["data"]) if scene else None

    def search_events(self, selection: EventFilter, frame_number: float, index: float = math.inf) -> Json:
        """Return the `events` that match, latest first, and the `cursor` from which to continue, or None at the start.

        Args:
            selection: The events to find.
            frame_number: The search starts at this frame.
            index: In that frame, it starts before the event with this index.
        """
        blocks, position = self._locate_frame(frame_number)
        events, deadline = [], time.monotonic() + SEARCH_TIMEOUT
        candidates = (info for info in blocks[position::-1] if info.failure_count or selection.kind != "failure")
        for block in self._iterate_readable(candidates):
            for event in block.iterate_events(selection.list_kinds(), selection.list_needles()):
                if (event["frame"], event["index"]) < (frame_number, index) and selection.matches_event(event):
                    events.append(event)
                    if len(events) == MAX_EVENTS:
                        return {"events": events, "cursor": {"frame": event["frame"], "index": event["index"]}}
            if time.monotonic() > deadline and block.info.first_frame > blocks[0].first_frame:
                return {"events": events, "cursor": {"frame": block.info.first_frame - 1}}
        return {"events": events, "cursor": None}

    def get_timeline(self) -> Json:
        """Return the times of the `failures`, and `points` of time, reward, effort and mission, over the whole run."""
        blocks = self._list_blocks()
        failed = [info for info in blocks if info.failure_count]
        failures = [(info.start_time + info.end_time) / 2 for info in failed]
        if len(failed) <= MAX_EXACT_BLOCKS:
            events = self._iterate_past(failed, ("step", "log"), math.inf)
            failures = sorted(event["time"] for event in events if event["is_failure"])
        points = [(info.end_time, info.reward, info.effort, info.episode) for info in blocks]
        if len(blocks) <= MAX_EXACT_BLOCKS:
            frames = (frame for block in self._iterate_readable(blocks) for frame in block.frames)
            points = list(map(itemgetter("time", "reward", "effort", "episode"), frames))
        bin_seconds = (blocks[-1].end_time - blocks[0].start_time) / TIMELINE_BINS or 1.0

        def keep_one_per_bin[T](items: Iterable[T], get_time: Callable[[T], float]) -> list[T]:
            return list({get_time(item) // bin_seconds: item for item in items}.values())

        return {
            "failures": keep_one_per_bin(failures, float),
            "failure_count": sum(info.failure_count for info in failed),
            "points": keep_one_per_bin(points, itemgetter(0)),
        }

    def _get_last_failure(self, blocks: Iterable[BlockInfo], frame_number: float) -> Json | None:
        events = self._iterate_past((info for info in blocks if info.failure_count), ("step", "log"), frame_number)
        return next((event for event in events if event["is_failure"]), None)

    def _iterate_scenes(self, blocks: Sequence[BlockInfo], frame_number: float) -> Iterator[Json]:
        return self._iterate_past(
            (info for info in blocks[:MAX_SCENE_BLOCKS] if info.scene_count), ["scene"], frame_number
        )

    def _iterate_past(self, blocks: Iterable[BlockInfo], kinds: Sequence[str], frame_number: float) -> Iterator[Json]:
        for block in self._iterate_readable(blocks):
            yield from (event for event in block.iterate_events(kinds) if event["frame"] <= frame_number)

    def _iterate_readable(self, blocks: Iterable[BlockInfo]) -> Iterator[DecodedBlock]:
        for info in blocks:
            with suppress(UnreadableBlockError):
                yield self._read_block(info)

    def _list_blocks(self) -> Sequence[BlockInfo]:
        if not (blocks := self.source.list_blocks()):
            raise UnreadableBlockError("the run has no frame yet")
        return blocks

    def _locate_frame(self, frame_number: float) -> tuple[Sequence[BlockInfo], int]:
        """Return the blocks, and the index of the one that is nearest to `frame_number`."""
        blocks = self._list_blocks()
        return blocks, max(bisect_right(blocks, frame_number, key=attrgetter("first_frame")) - 1, 0)

    def _read_block(self, info: BlockInfo) -> DecodedBlock:
        return DecodedBlock(info, self.source.read_block(info))


def _select_frame(block: DecodedBlock, frame_number: float) -> Json:
    return block.frames[int(min(max(frame_number - block.info.first_frame, 0), len(block.frames) - 1))]
