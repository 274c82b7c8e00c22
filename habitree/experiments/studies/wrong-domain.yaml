description: >-
  The domain's first plan depends on a grasp that fails 8 times in 10, or on a human who stops helping. The alternative
  takes 50% more actions. Each mission has a reward of 1.
set: {decisions: 600}
conditions:
  grasp, auto: &grasp {scenario: worlds/slippery-cup.yaml}
  grasp, htn alone: {<<: *grasp, decision.experts: htn}
  grasp, habit alone: {<<: *grasp, decision.experts: habit, executive.max_failures: 1000}
  grasp, auto without learnt costs: {<<: *grasp, executive.learn_costs: false}
  grasp, htn told the truth: {<<: *grasp, decision.experts: htn, executive.learn_costs: false, actions.grasp.cost: 5}
  human, auto: &human {scenario: worlds/tired-helper.yaml}
  human, htn alone: {<<: *human, decision.experts: htn}
  human, habit alone: {<<: *human, decision.experts: habit, executive.max_failures: 1000}
  human, auto without learnt costs: {<<: *human, executive.learn_costs: false}
  human, htn told the truth:
    {<<: *human, decision.experts: htn, executive.learn_costs: false, actions.lift_down.cost: 1000}
seeds: 30
periods:
  episodes 21 to 50: {start: 20, stop: 50, unit: episodes}
