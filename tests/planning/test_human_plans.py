"""Plans in which humans choose, refuse, or must be protected from undesirable states."""

from tests.scenario_runner import format_actions, run_scenario


def test_repair_never_repeats_finished_mission_call(load_scenario):
    _, decisions = run_scenario(
        load_scenario("""
            facts: {charged: }
            objects: {robot: robot, ann: human}
            actions:
              give_pill: {by: [robot, ann]}
              wash: {by: ann}
              machine_wash: {when: charged, effect: not charged}
              hand_wash: {duration: 9}
              drive_home: {when: charged, by: [robot, ann]}
            tasks: {dishes: {methods: {by_ann: {do: wash}, machine: {do: machine_wash}, hand: {do: hand_wash}}}}
            initially: charged
            mission: give_pill, dishes, drive_home
            world: {humans: {ann: {manner: refusing, refuses: wash}}}
        """)
    )
    assert format_actions(decisions) == ["give_pill", "hand_wash", "drive_home"]


def test_refusal_by_one_human_does_not_affect_another(load_scenario):
    summary, decisions = run_scenario(
        load_scenario("""
            facts: {washed: , cooked: }
            objects: {robot: robot, ann: human, bob: human}
            actions:
              wash: {by: ann, effect: washed}
              robot_wash: {effect: washed}
              cook: {by: bob, effect: cooked, duration: 600}
            tasks: {dishes: {methods: {ok: {when: washed}, by_ann: {do: wash}, by_robot: {do: robot_wash}}}}
            mission: dishes, cook
            done: washed and cooked
            world: {humans: {ann: refusing}}
        """)
    )
    assert (format_actions(decisions), summary.reward) == (["robot_wash"], 1)


def test_direct_request_is_cheaper_than_choice_that_needs_communication(load_scenario):
    plan = load_scenario("""
        types: [item]
        facts: {there: {i: item}}
        objects: {robot: robot, ann: human, honey: item, sugar: item}
        actions: {take: {params: {i: item}, by: ann, when: there(i), cost: 1}, stir: {by: ann}}
        tasks:
          pick: {chosen_by: ann, methods: {h: {when: there(honey), do: take(honey)}, s: {do: take(sugar)}}}
          sweeten: {methods: {leave_it_to_her: {do: pick}, ask: {do: take(sugar)}}}
        beliefs: {ann: {initially: there(honey)}}
        initially: there(sugar)
        mission: sweeten, stir
    """).plan(optimal=True)
    assert (plan.cost, plan.is_optimal) == (2, True)


def test_human_choice_is_ordered_after_its_condition_is_achieved(load_scenario):
    plan = load_scenario("""
        facts: {lit: }
        objects: {robot: robot, ann: human}
        actions: {switch_on: {effect: lit, duration: 30}, read: {by: ann}, nap: {by: ann}}
        tasks: {relax: {chosen_by: ann, methods: {book: {when: lit, do: read}, sleep: {do: nap}}}}
        mission: switch_on, relax
    """).plan()
    assert (str(plan.steps[1]), plan.times[1][0]) == ("read", 30)


def test_parallel_streams_do_not_enter_unpenalized_undesirable_state(load_scenario):
    plan = load_scenario("""
        facts: {hot: , near: }
        objects: {robot: robot, ann: human}
        actions: {heat: {effect: hot}, cool: {effect: not hot, duration: 10}, enter: {by: ann, effect: near}}
        mission: heat, cool, enter
        social: {undesirable_states: [{when: hot and near, weight: 100}]}
    """).plan()
    assert (plan.terms["undesirable_states"], plan.times[2][0]) == (0, 11)
