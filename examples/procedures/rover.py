"""The three forms of a skill, for a minimal simulated rover."""

import sys
import time

WAYPOINTS = {"dock": 0.0, "gate": 0.2, "shed": 0.4}
rover = {"position": 0.0, "speed": 0.0, "battery": 100.0}


def sense(facts):
    """Integrate the motion and report the battery level. Called at every tick."""
    rover["position"] += rover["speed"] * 0.01
    rover["battery"] -= abs(rover["speed"])
    facts.tell({"battery": rover["battery"]})


def drive_to(waypoint):
    """A generator advances to its next `yield` at each tick. `finally` stops the rover on every exit path."""
    try:
        while abs(error := WAYPOINTS[waypoint] - rover["position"]) > 0.01:
            rover["speed"] = 0.5 if error > 0 else -0.5
            yield
    finally:
        rover["speed"] = 0.0


class Charge:
    """A class is updated at each tick until it returns a result."""

    def update(self):
        rover["battery"] += 2
        return True if rover["battery"] >= 100 else None


def say():
    """A plain function may block: it runs in a thread."""
    print("Sorry!", file=sys.stderr)
    time.sleep(0.3)
