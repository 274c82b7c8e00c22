include: navigation
world: {map: room.yaml, starts: [0.5, 0.5], goal: [2, 1.5]}
