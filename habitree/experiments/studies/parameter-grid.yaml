description: Each expert alone on the regular conveyor, over the grid from which chapter 7 took its parameters
scenario: conveyor
set: {decisions: 2000, decision.preset: chapter-7}
conditions:
  habit:
    decision.experts: habit
    grid:
      decision.habit.alpha: &alphas [0.0001, 0.001, 0.01, 0.1, 0.5, 0.9]
      decision.habit.gamma: &gammas [0.1, 0.5, 0.98, 0.9999]
      decision.habit.temperature: &temperatures [0.01, 0.1, 0.5, 1, 5]
  model:
    decision.experts: model
    grid:
      decision.model.alpha: *alphas
      decision.model.gamma: *gammas
      decision.model.temperature: *temperatures
seeds: 10
