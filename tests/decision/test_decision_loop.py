"""The order of learning that the behaviour tree and the direct runner share."""

from habitree.decision.decision_loop import DecisionLoop


def create_loop(running=()):
    learnt = []
    return DecisionLoop(lambda *call: learnt.append(call), int, lambda transition: transition not in running), learnt


def test_transition_to_new_state_is_learnt_when_next_action_begins():
    loop, learnt = create_loop()
    loop.begin_action("hall")
    loop.pending.append("leave")
    loop.observe_state("dock")
    assert learnt == []
    loop.begin_action("dock")
    assert learnt == [("leave", False)]
    loop.pending.append("return")
    loop.observe_state("hall")
    assert learnt == [("leave", False), ("return", False)]


def test_running_action_delays_later_transitions():
    loop, learnt = create_loop(running=["second"])
    loop.pending.extend(["first", "second", "third"])
    loop.learn_pending(terminated=True)
    assert (learnt, list(loop.pending)) == ([("first", True)], ["second", "third"])


def test_effort_is_attributed_once():
    loop = DecisionLoop(print, iter([5, 5, 12]).__next__)
    assert [loop.take_effort() for _ in range(3)] == [5, 0, 7]
