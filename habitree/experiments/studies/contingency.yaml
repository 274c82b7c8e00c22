description: >-
  Contingency degradation. After 5, 40 or 240 training trials, food arrives in half the trials regardless of the action,
  so a press only has a cost. How long does pressing persist? A trial is two decisions, so a rate of 0.5 is a press in
  every trial.
scenario: worlds/lever-press.yaml
conditions:
  habit: {decision.experts: habit, decision.habit: &textbook {temperature: 0.2, relative: false, initial: 0}}
  model: {decision.experts: model, decision.model: {temperature: 0.2, relative: false}}
  vpi: {decision.arbiter: vpi, decision.habit: *textbook}
  uncertainty: {decision.arbiter: uncertainty, decision.habit: *textbook}
  auto: {}
grid:
  training:
    5 trials:
      decisions: 210
      world.changes:
        - &degraded
          at: 10
          rewards: {fed: 1, pellet: -0.1, miss: -0.1}
          counts:
            box: {press: {pellet: 1, miss: 1}, wait: {gift: 1, nothing: 1}}
            pellet: {eat: {fed: 1}}
            gift: {eat: {fed: 1}}
            miss: {wait: {unfed: 1}}
            nothing: {wait: {unfed: 1}}
    40 trials:
      decisions: 280
      world.changes: [{<<: *degraded, at: 80}]
    240 trials:
      decisions: 680
      world.changes: [{<<: *degraded, at: 480}]
seeds: 50
actions: press
measure: rate of press
periods:
  first 20 trials: {start: -200, stop: -160}
  last 20 trials: {start: -40}
window: 10
