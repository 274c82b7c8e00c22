world: {kind: gymnasium, env: FrozenLake-v1, options: {desc: [SF, FG], is_slippery: false}}
