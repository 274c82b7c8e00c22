import pytest

import habitree

pytest.importorskip("mink")


def test_towers_follow_the_choice_and_the_true_tray():
    overrides = {"world.truth": "on(cap, right_tray)", "world.humans.worker.prefers": {"red_body": 0, "on_the_left": 0}}
    executive = habitree.load("assembly-physics", overrides=overrides).executive()
    summary, perception = executive.run(), executive.context.world.perception
    assert (summary.missions_done, summary.failed_actions) == (1, 0)
    towers = [("green", "site"), ("yellow", "green"), ("cap", "yellow"), ("red", "right"), ("blue", "red")]
    assert all(perception.on(box, support) for box, support in towers)
