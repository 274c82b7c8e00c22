"""Tabs and no-break spaces in YAML."""

import pytest

SCENARIO = """\
objects: {r: robot, s: robot}
actions:
  rest:
    by: r
    duration: 2 # seconds
mission:
  - rest
"""


@pytest.mark.parametrize(
    ("character", "name"),
    [("\u00a0", "no-break space (U+00A0)"), ("\u202f", "narrow no-break space"), ("\u200b", "zero width space")],
)
@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("  rest:", "__rest:", 3),
        ("    by", "  __by", 4),
        ("    duration", "   _duration", 5),
        ("by: r", "by:_r", 4),
        ("r: robot", "r:_robot", 1),
        ("2 #", "2_#", 5),
        ("- rest", "-_rest", 7),
        ("actions:", "actions:_", 2),
    ],
)
def test_structural_unicode_space_is_reported_with_line_number(get_diagnostics, character, name, old, new, line):
    [diagnostic] = get_diagnostics(SCENARIO.replace(old, new.replace("_", character)))
    assert diagnostic.startswith(f"{line}: ")
    assert name in diagnostic


@pytest.mark.parametrize(
    ("old", "new", "line"), [("  rest:", "\trest:", 3), ("    duration", "\tduration", 5), ("  - rest", "\t- rest", 7)]
)
def test_tab_in_indentation_is_reported_with_line_number(get_diagnostics, old, new, line):
    [diagnostic] = get_diagnostics(SCENARIO.replace(old, new))
    assert diagnostic.startswith(f"{line}: ")
    assert "column 1 holds a tab" in diagnostic


@pytest.mark.parametrize(("old", "new"), [("by: r", "by: r_"), ("by: r", "by: _r"), ("by:", "by_:"), (", s:", ",_s:")])
def test_non_structural_no_break_space_is_ignored(load_scenario, old, new):
    assert load_scenario(SCENARIO.replace(old, new.replace("_", "\u00a0"))).settings == load_scenario(SCENARIO).settings


@pytest.mark.parametrize("text", ["10\u00a0kg", "Load:\u00a010\u00a0kg", "'\u00a010\u00a0kg'", "10\u00a0kg # a\u00a0"])
def test_no_break_space_within_scalar_is_kept(load_scenario, text):
    assert load_scenario(f"description: {text}\n{SCENARIO}").settings.description.endswith("10\u00a0kg")


@pytest.mark.parametrize(("line", "character"), [("```yaml", "`"), ("description: [été, @home]", "@")])
def test_invalid_first_character_of_scalar_is_reported(get_diagnostics, line, character):
    [diagnostic] = get_diagnostics(f"name: café\n{line}\n{SCENARIO}")
    assert diagnostic.startswith(f"2: not valid YAML: a text cannot start with {character!r}")
