description: The first plan depends on a grasp that fails 8 times in 10, or on a human who stops helping
include: htn.yaml
set: {decisions: 600}
conditions:
  told the truth:
    decision.experts: htn
    executive.learn_costs: false
    grid:
      fault:
        grasp: {scenario: ../worlds/slippery-cup.yaml, actions.grasp.cost: 5}
        human: {scenario: ../worlds/tired-helper.yaml, actions.lift_down.cost: 1000}
grid:
  fault:
    grasp: {scenario: ../worlds/slippery-cup.yaml}
    human: {scenario: ../worlds/tired-helper.yaml}
periods:
  episodes 21 to 50: {start: 20, stop: 50, unit: episodes}
