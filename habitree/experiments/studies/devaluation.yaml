description: >-
  Outcome devaluation. After 5, 40 or 240 training trials, a rat eats ten pellets with a negative reward (or, as a
  control, the usual reward). Does it still press in five trials without food? A rate of 1 is a press in every trial.
scenario: worlds/lever-press.yaml
conditions:
  habit: {decision.experts: habit, decision.habit: &textbook {temperature: 0.2, relative: false, initial: 0}}
  model: {decision.experts: model}
  vpi: {decision.arbiter: vpi, decision.habit: *textbook}
  uncertainty: {decision.arbiter: uncertainty, decision.habit: *textbook}
  auto: {}
grid:
  training:
    5 trials, devalued:
      decisions: 25
      world.changes:
        - &illness {at: 10, start: pellet, rewards: {fed: -1}}
        - &test
          at: 20
          start: box
          rewards: {}
          counts: {box: {press: {unfed: 1}, wait: {unfed: 1}}, pellet: {eat: {fed: 1}}}
    5 trials, control:
      decisions: 25
      world.changes: [{at: 10, start: pellet}, *test]
    40 trials, devalued:
      decisions: 95
      world.changes: [{<<: *illness, at: 80}, {<<: *test, at: 90}]
    40 trials, control:
      decisions: 95
      world.changes: [{at: 80, start: pellet}, {<<: *test, at: 90}]
    240 trials, devalued:
      decisions: 495
      world.changes: [{<<: *illness, at: 480}, {<<: *test, at: 490}]
    240 trials, control:
      decisions: 495
      world.changes: [{at: 480, start: pellet}, {<<: *test, at: 490}]
seeds: 50
actions: press
measure: rate of press
periods:
  first test trial: {start: -5, stop: -4}
  five test trials: {start: -5}
window: 10
