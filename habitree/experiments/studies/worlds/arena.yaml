name: arena
description: A grid of 8 by 6 cells, whose obstacles, starts and goal are sampled from the seed
decisions: 3200
world: {kind: arena}
