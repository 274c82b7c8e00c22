"""The scenarios of the viewer's tests."""

from tests.paths import EXAMPLES, ROOT

ALARM = EXAMPLES / "procedures/alarm.yaml"
TROLLEY = EXAMPLES / "robot/trolley.yaml"
FORMAT_1_RECORDING = ROOT / "tests/samples/recording-format-1.mcap"

WORKSHOP = """
name: workshop
types: [part]
objects: {arm: robot, bolt: part, nut: part}
facts: {fitted: {what: part}, lit: }
actions:
  fit: {params: {what: part}, effect: fitted(what), duration: 10}
  polish: {params: {what: part}, when: lit, duration: 5}
procedures:
  work: {do: [fit(bolt), {choice: [polish(bolt), fit(nut)]}, {wait: lit}, polish(nut)]}
mission: work
world: {script: [{at: 30, tell: lit}]}
"""
"""`polish(bolt)` is refused at 10 s, and the mission ends at 35 s."""

SERVICE = WORKSHOP.partition("procedures:")[0] + "procedures: {light: {do: [assert: lit]}}\nexecutive: {stay: true}"
"""Waits for goals, and never ends."""
