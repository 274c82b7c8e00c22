description: The planner and the habit of the thesis's chapter 8, alone and under random arbitration, with a human partner
scenario: clean-table
set: {decisions: 2000, executive.max_failures: 1000000}
conditions:
  planner: {decision.experts: htn}
  habit:                          # chapter 7's network, without an action mask
    decision: &thesis {experts: habit, preset: chapter-7, placement: before, budget: 10}
  combined:
    decision: {<<: *thesis, experts: [htn, habit]}
  defaults: {}
seeds: 10
baseline: combined
periods:
  first 500: {stop: 500}
  last 500: {start: -500}
