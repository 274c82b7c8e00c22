name: toy-text
description: One of Gymnasium's toy-text environments, with enough decisions for 1,000 episodes
decisions: 1000000
world: {kind: gymnasium, env: FrozenLake8x8-v1}
