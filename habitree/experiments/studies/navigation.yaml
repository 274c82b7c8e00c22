description: The thesis's navigation study, chapter 8, and a longer run with a goal that moves
scenario: navigation
set: {decisions: 1800, world.continuing: true}
conditions:
  habit: {decision.preset: chapter-8, decision.experts: habit}
  model: {decision.preset: chapter-8, decision.experts: model}
  learning-cost: {decision.preset: chapter-8}
  auto: {}
  latent:  # latent learning: the model alone, with no goal at first
    decision.preset: chapter-8
    decision.experts: model
    world.goal: none
    grid:
      goal:
        fixed: {world.changes: [{at: 300, goal: [3.75, 1.75]}]}
grid:
  goal:
    fixed: {}
    moved: {world.changes: [{at: 1200, goal: [5.25, 1.75]}]}
seeds: 5
baseline: learning-cost
measure: reward
window: 150
periods:
  thesis: {stop: 600}  # in which the habit reaches the goal as often as in the thesis's two hours
  its second hour: {start: 300, stop: 600}
  last third: {start: 1200}
