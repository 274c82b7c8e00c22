import pytest

import habitree
from habitree.robots.tabletop.feeder_scene import BIN

pytest.importorskip("mink")


def test_habit_clears_boxes_that_it_has_never_seen():
    executive, decisions = habitree.load("arrivals-physics", overrides={"world.count": 5}).executive(), []
    executive.listeners.append(decisions.append)
    assert list(executive.facts.objects) == ["arm"]
    summary, scene = executive.run(), executive.context.world.scene
    assert (summary.missions_done, summary.as_dict()["failed_actions"]) == (1, 0)
    assert sum(BIN.distance_to(scene.get_box_pose(box).xy) == 0 for box in scene.boxes) == 5
    assert [(decision.action[1], decision.expert) for decision in decisions[::2]][-2:] == [
        ("item_4", "habit"),
        ("item_5", "habit"),
    ]


def test_removal_during_grasp_stops_arm():
    with habitree.load("arrivals-physics", overrides={"world.count": 1}).executive() as executive:
        while executive.clock.now() < 1:
            executive.tick()
        robot = executive.context.world.robot
        assert not robot.is_stationary()
        executive.facts.remove_object("item_1")
        summary = executive.run()
    assert summary.last_reasons == {"clear_item": "item_1 was removed"}
    assert robot.is_stationary()


def test_unknown_skill_is_reported_on_load():
    with pytest.raises(habitree.InputError, match="has only the skills"):
        habitree.load("arrivals-physics", overrides={"actions.drop.skill": "throw"})
