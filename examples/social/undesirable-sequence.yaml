# Penalises two consecutive sawing steps by the robot, which overheat the blade.
include: workshop.yaml
social:
  undesirable_sequences:
    - calls: saw, saw
      weight: 5
