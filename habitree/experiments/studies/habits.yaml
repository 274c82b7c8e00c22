description: >-
  The reward and effort of the default arbiter, auto, with one set of parameters on every task. It is compared with the
  best published arbiter, each expert alone and a plan cache, and with ablations that each disable one component.
parts:
  measured: habits/measured.yaml
  other-goals: habits/other-goals.yaml
  generated: habits/generated.yaml
  conveyor: habits/conveyor.yaml
  clean-table: habits/clean-table.yaml
  wrong-domain: habits/wrong-domain.yaml
  gymnasium: habits/gymnasium.yaml
rows:
  measured arena, reward at first: {part: measured, at: goal, period: first, measure: reward}
  measured arena, reward after the goal moves: {part: measured, at: goal, period: second, measure: reward}
  measured arena, reward after the wall: {part: measured, at: wall, period: second, measure: reward}
  measured arena, effort in 3,200 decisions: {part: measured, at: goal, period: first two, measure: effort}
  measured arena, habit's share of 1,201 to 1,600: {part: measured, at: goal, period: end of first, measure: share of habit}
  measured arena, habit's share of 2,801 to 3,200: {part: measured, at: goal, period: end of second, measure: share of habit}
  measured arena, effort a decision in 1,201 to 1,600: {part: measured, at: goal, period: end of first, measure: effort a decision}
  measured arena, effort a decision in 2,801 to 3,200: {part: measured, at: goal, period: end of second, measure: effort a decision}
  measured arena, decisions to recover from the move: {part: measured, at: goal, period: second, measure: decisions to recover}
  measured arena, decisions to recover from the return: {part: measured, at: goal, period: third, measure: decisions to recover}
  other goals, share of the best at first: {part: other-goals, period: first}
  other goals, share of the best after the goal moves: {part: other-goals, period: second}
  generated, share of the best at first: {part: generated, at: goal, period: first}
  generated, share of the best after the goal moves: {part: generated, at: goal, period: second}
  generated, share of the best after the wall: {part: generated, at: wall, period: second}
  generated, effort in 3,200 decisions: {part: generated, at: goal, period: first two, measure: effort}
  generated, habit's share of 1,201 to 1,600: {part: generated, at: goal, period: end of first, measure: share of habit}
  generated, habit's share of 2,801 to 3,200: {part: generated, at: goal, period: end of second, measure: share of habit}
  generated, effort a decision in 1,201 to 1,600: {part: generated, at: goal, period: end of first, measure: effort a decision}
  generated, effort a decision in 2,801 to 3,200: {part: generated, at: goal, period: end of second, measure: effort a decision}
  generated, decisions to recover from the move: {part: generated, at: goal, period: second, measure: decisions to recover}
  generated, decisions to recover from the return: {part: generated, at: goal, period: third, measure: decisions to recover}
  conveyor, share of the best before the shift: {part: conveyor, period: before, measure: reward against the best}
  conveyor, share of the best at the end: {part: conveyor, period: after, measure: reward against the best}
  clean-table, reward an action in episode 1: {part: clean-table, period: first episode}
  clean-table, reward an action in episodes 6 to 20: {part: clean-table, period: episodes 6 to 20}
  clean-table, share planned in episodes 6 to 20: {part: clean-table, period: episodes 6 to 20, measure: share of htn}
  slippery grasp, share of a planner told the truth:
    {part: wrong-domain, at: grasp, period: episodes 21 to 50, over: told the truth}
  tired helper, share of a planner told the truth:
    {part: wrong-domain, at: human, period: episodes 21 to 50, over: told the truth}
  FrozenLake, regret: {part: gymnasium, at: FrozenLake}
  Taxi, regret: {part: gymnasium, at: Taxi}
  CliffWalking, regret: {part: gymnasium, at: CliffWalking}
  FrozenLake, regret against the best Q-learning: {part: gymnasium, at: FrozenLake, over: best Q-learning}
  Taxi, regret against the best Q-learning: {part: gymnasium, at: Taxi, over: best Q-learning}
  CliffWalking, regret against the best Q-learning: {part: gymnasium, at: CliffWalking, over: best Q-learning}
tables:
  Beside the baselines: [auto, entropy-cost, planner alone, habit alone, cache, best Q-learning]
  With one part off: [auto, no hope, no doubt, no analogy, no surprise, no contexts, no checks]
figures:
  measured:
    title: A measured arena. The goal moves after 1,600 decisions, and returns after 3,200
    part: measured
    at: goal
    conditions: &compared [auto, entropy-cost, planner alone, habit alone, cache]
  generated:
    title: Generated arenas. The goal moves after 1,600 decisions, and returns after 3,200
    part: generated
    at: goal
    conditions: *compared
    measures: [reward against the best, effort a decision]
