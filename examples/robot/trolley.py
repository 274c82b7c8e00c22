"""A simulated trolley on a rail: a complete world with perception, a durative skill and rendering."""

import numpy as np

import habitree


class TrolleySettings(habitree.WorldSettings):
    stops: dict[str, float]  # metres along the rail
    speed: float = 1.0


class Drive(habitree.Skill):
    def __init__(self, trolley, goal):
        self.trolley, self.goal = trolley, goal

    def update(self):
        gap = self.goal - self.trolley.position
        top_speed = self.trolley.setup.settings.speed
        self.trolley.velocity = max(-top_speed, min(2 * gap, top_speed))
        return habitree.Result(True) if abs(gap) < 0.05 else None

    def stop(self):  # called once, however the step ends
        self.trolley.velocity = 0.0


class Trolley(habitree.World):
    Settings = TrolleySettings
    simulated = True  # follows the injected clock, so it can run faster than real time

    def reset(self):
        self.position, self.velocity, self.time = 0.0, 0.0, self.setup.clock.now()

    def sense(self):
        now = self.setup.clock.now()
        self.position, self.time = self.position + self.velocity * (now - self.time), now
        stops = self.setup.settings.stops
        return habitree.Percept({("at", name): abs(x - self.position) < 0.1 or None for name, x in stops.items()})

    def start(self, step, facts):
        _, [stop] = step.skill(facts)
        return Drive(self, self.setup.settings.stops[stop])

    def picture(self):
        pixels = np.full((120, 480, 3), 235, np.uint8)
        pixels[80:83] = 90  # the rail
        for x in self.setup.settings.stops.values():
            pixels[83:100, get_pixel_column(x) - 2 : get_pixel_column(x) + 2] = 90
        pixels[50:80, get_pixel_column(self.position) - 20 : get_pixel_column(self.position) + 20] = (30, 110, 220)
        return pixels


def get_pixel_column(metres):
    return round(40 + 80 * metres)
