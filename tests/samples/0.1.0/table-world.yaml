world:
  kind: table
  start: hall
  terminal: [dock]
  rewards: {dock: 1}
  counts:
    hall: {left: {store: 3, hall: 1}, right: {lab: 1}}
    lab: {left: {hall: 1}}
    store: {plug_in: {dock: 1}, right: {hall: 1}}
decision: {experts: [habit, model, q-learning], q_learning: {network: true}}
