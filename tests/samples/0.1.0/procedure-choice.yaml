facts: {lit: {}}
actions:
  walk_to_switch: {effect: lit, duration: 8}
  clap: {effect: lit}
procedures:
  by_hand: {achieves: lit, do: walk_to_switch}
  by_sound: {achieves: lit, do: clap}
  practise: {do: [{loop: 20, do: [{achieve: lit}, {retract: lit}]}]}
mission: practise
executive: {choice: learn}
