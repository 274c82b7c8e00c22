description: Gymnasium's FrozenLake as a world
decisions: 5000
world:
  kind: gymnasium
  env: FrozenLake-v1
  options: {map_name: 4x4, is_slippery: true}
