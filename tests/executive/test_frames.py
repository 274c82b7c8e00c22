"""The frames of a recording hold every step."""

import math

import pytest

from habitree.trees.telemetry.frames import FramePublisher

YARD = """
objects: {crane: robot, cart: robot}
actions:
  hoist: {by: crane, duration: 500}
  shuttle: {by: cart}
procedures: {work: {do: [parallel: [hoist, {loop: 100, do: shuttle}]]}}
mission: work
"""


@pytest.mark.parametrize("rate", [math.inf, 1])
def test_long_step_stays_in_frames_while_many_others_start(start, rate):
    executive, frames = start(YARD), []
    FramePublisher(executive, frames.append, rate)
    executive.run()
    assert [step["name"] for frame in frames for step in frame["ended"]] == ["shuttle"] * 100 + ["hoist"]
    assert all(frame["running"][0]["name"] == "hoist" for frame in frames if frame["time"] < 500)
