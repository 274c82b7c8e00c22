# arrivals with an arm under MuJoCo. A feeder drops `count` boxes on the table, one every `interval` seconds.
name: arrivals-physics
description: The same task for an arm under physics, as boxes keep arriving
include: arrivals
initially: feeding
world: {kind: feeder, count: 12, interval: 4}
